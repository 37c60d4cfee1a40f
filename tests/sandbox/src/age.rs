//! An age key for tests of SOPS. Its 32 bytes are all 0x42, so it protects nothing.

pub const AGE_RECIPIENT: &str = "age1zvkyg2lqzraa2lnjvqej32nkuu0ues2s82hzrye869xeexvn73equnujwj";

/// The content of a key file.
pub fn age_key() -> String {
    format!("AGE-SECRET-KEY-1{}GFPQ4EGAEX", "GFPYYSJZ".repeat(6))
}
