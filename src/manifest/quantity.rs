use serde_json::Value;

/// An exact Kubernetes quantity, so that `1Gi` equals `1024Mi` and `2` equals `"2"`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity {
    /// The API server keeps nothing finer than billionths.
    nanos: i128,
}

const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

impl Quantity {
    pub fn of(value: &Value) -> Option<Self> {
        match value {
            Value::String(text) => Self::parse(text),
            Value::Number(number) => Self::parse(&number.to_string()),
            _ => None,
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = format!("{whole}{fraction}").parse().ok()?;

        let (twos, tens) = scale(suffix)?;
        let scaled = digits.checked_mul(1 << twos)?;
        let tens = tens.checked_add(9)?.checked_sub(fraction.len().try_into().ok()?)?;
        let power = 10u128.checked_pow(tens.unsigned_abs())?;
        let nanos = if tens < 0 { scaled.div_ceil(power) } else { scaled.checked_mul(power)? };
        let nanos = i128::try_from(nanos).ok()?;
        Some(Self { nanos: if text.starts_with('-') { -nanos } else { nanos } })
    }

    /// Whole units, rounded up as the scheduler does.
    pub fn units(self) -> u64 {
        u128::try_from(self.nanos)
            .map_or(0, |nanos| nanos.div_ceil(1_000_000_000).try_into().unwrap_or(u64::MAX))
    }
}

/// The powers of two and of ten that a suffix stands for.
fn scale(suffix: &str) -> Option<(usize, i32)> {
    if let Some(position) = BINARY.iter().position(|&known| known == suffix) {
        return Some((10 * (position + 1), 0));
    }
    match DECIMAL.iter().position(|&known| known == suffix) {
        Some(position) => Some((0, 3 * position as i32 - 9)),
        None => Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn fuzzed_quantities_are_refused_or_have_their_sign() {
        crate::fuzz::run(&["1.5Gi", "-12e-3", "+500m", "8Ei", "1E9"], |bytes| {
            let text = String::from_utf8_lossy(bytes);
            let Some(quantity) = Quantity::parse(&text) else { return };
            assert_eq!(quantity.units() > 0, quantity.nanos != 0 && !text.starts_with('-'));
        });
    }

    #[test]
    fn spellings_of_one_amount_are_equal() {
        for (a, b) in [
            (json!(2), json!("2")),
            (json!("1Gi"), json!("1024Mi")),
            (json!(0.5), json!("500m")),
            (json!("1.5Gi"), json!("1536Mi")),
            (json!("1e3"), json!("1k")),
            (json!("1E"), json!("1000P")),
            (json!("0.1n"), json!("1n")),
        ] {
            assert_eq!(Quantity::of(&a).unwrap(), Quantity::of(&b).unwrap(), "{a} and {b}");
        }
        assert_ne!(Quantity::parse("1G"), Quantity::parse("1Gi"));
        assert_eq!(Quantity::parse("1500m").unwrap().units(), 2);
    }

    #[test]
    fn other_text_is_no_quantity() {
        for text in ["", "Gi", ".", "1.2.3", "1GB", "1 Gi", "1K", "--1", "1e", "1e99999"] {
            assert_eq!(Quantity::parse(text), None, "{text:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn a_binary_suffix_is_1024_of_the_one_before(amount in 0u32.., step in 0usize..3) {
            let small = Quantity::parse(&format!("{}{}", u64::from(amount) * 1024, BINARY[step]));
            prop_assert!(small.is_some());
            prop_assert_eq!(small, Quantity::parse(&format!("{amount}{}", BINARY[step + 1])));
        }

        #[test]
        fn a_sign_mirrors_any_text(text in "[0-9.]{0,45}[eEKMGimn-]{0,2}[0-9]{0,12}") {
            prop_assume!(!text.starts_with('-'));
            let mirrored = Quantity::parse(&text).map(|quantity| Quantity { nanos: -quantity.nanos });
            prop_assert_eq!(Quantity::parse(&format!("-{text}")), mirrored);
        }
    }
}
