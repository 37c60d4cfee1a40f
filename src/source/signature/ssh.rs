//! SSH signatures, against a file of allowed signers.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use ssh_key::{HashAlg, PublicKey, SshSig};

use super::Signed;

pub struct Signer {
    key: PublicKey,
    signs_commits: bool,
    after: Timestamp,
    before: Timestamp,
}

/// Each line is `principals [options] type key [comment]`. As for Git, any principal will do.
pub fn parse(file: &[u8]) -> Result<Vec<Signer>, String> {
    let text = String::from_utf8_lossy(file);
    let lines =
        text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
    lines.map(|(line, number)| signer(line).map_err(|why| format!("line {number}: {why}"))).collect()
}

fn signer(line: &str) -> Result<Signer, String> {
    let fields = split_unquoted(line, char::is_whitespace);
    let key_at = |at| Some((at, PublicKey::from_openssh(&fields.get(at..at + 2)?.join(" ")).ok()?));
    let (at, key) = key_at(1).or_else(|| key_at(2)).ok_or("expected `name@example.com ssh-ed25519 AAAA…`")?;
    let mut signer = Signer { key, signs_commits: true, after: Timestamp::MIN, before: Timestamp::MAX };
    for option in fields[1..at].iter().flat_map(|options| split_unquoted(options, |c| c == ',')) {
        let (name, value) = option.split_once('=').unwrap_or((option, ""));
        let value = value.trim_matches('"');
        match name.to_lowercase().as_str() {
            "namespaces" => signer.signs_commits = admits_git(value),
            "valid-after" => signer.after = time(value)?,
            "valid-before" => signer.before = time(value)?,
            _ => return Err(format!("the option `{name}` is not supported")),
        }
    }
    Ok(signer)
}

fn split_unquoted(text: &str, is_separator: fn(char) -> bool) -> Vec<&str> {
    let mut quoted = false;
    let parts = text.split(|c| {
        quoted ^= c == '"';
        !quoted && is_separator(c)
    });
    parts.filter(|part| !part.is_empty()).collect()
}

fn admits_git(patterns: &str) -> bool {
    let matches =
        |pattern| globset::Glob::new(pattern).is_ok_and(|glob| glob.compile_matcher().is_match("git"));
    patterns.split(',').any(matches)
        && !patterns.split(',').filter_map(|it| it.strip_prefix('!')).any(matches)
}

/// `YYYYMMDD[HHMM[SS]]`, in local time unless `Z` follows.
fn time(text: &str) -> Result<Timestamp, String> {
    let (digits, zone) = text.strip_suffix('Z').map_or((text, TimeZone::system()), |it| (it, TimeZone::UTC));
    let time =
        DateTime::strptime("%Y%m%d%H%M%S", format!("{digits:0<14}")).and_then(|it| zone.to_timestamp(it));
    time.map_err(|_| format!("`{text}` is not a time such as 20300131"))
}

pub fn verify(signed: &Signed, signers: &[Signer], now: Timestamp) -> Result<(), String> {
    let signature = SshSig::from_pem(&signed.signature).map_err(|_| "its SSH signature is malformed")?;
    let key = signature.public_key().fingerprint(HashAlg::Sha256);
    let mut listed = signers.iter().filter(|it| it.key.key_data() == signature.public_key()).peekable();
    listed.peek().ok_or_else(|| format!("the SSH key {key} is not in --allowed-signers"))?;
    let valid = listed.find(|signer| signer.signs_commits && (signer.after..=signer.before).contains(&now));
    let signer = valid.ok_or_else(|| format!("the SSH key {key} is not valid now, or not for Git"))?;
    signer
        .key
        .verify("git", &signed.content, &signature)
        .map_err(|_| "its signature does not match it".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzzed_signers_are_read_or_refused_with_their_line() {
        let key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";
        let options = r#"namespaces="g?t,!file",valid-after=20200101,valid-before="203001311200Z""#;
        let file = format!("# Keys\nops@example.com {key} laptop\n*@example.com {options} {key}\n");
        assert_eq!(parse(file.as_bytes()).unwrap().len(), 2);
        crate::fuzz::run(&[&file], |bytes| {
            assert!(parse(bytes).err().is_none_or(|why| why.starts_with("line ")))
        });
    }
}
