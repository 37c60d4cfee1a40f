//! The types that kubectl's YAML 1.1 reader gives to unquoted text.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

#[derive(Debug, PartialEq)]
pub enum Scalar {
    Null,
    Bool(bool),
    Integer(i64),
    /// An integer that kubectl would round.
    Huge,
    Float(f64),
    Text(String),
}

impl Scalar {
    pub fn plain(text: &str) -> Self {
        match text {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
                Self::Bool(true)
            }
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
                Self::Bool(false)
            }
            ".nan" | ".NaN" | ".NAN" => Self::Float(f64::NAN),
            ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Self::Float(f64::INFINITY),
            "-.inf" | "-.Inf" | "-.INF" => Self::Float(f64::NEG_INFINITY),
            _ => number(text).unwrap_or_else(|| Self::Text(text.to_owned())),
        }
    }

    /// Nothing if the text is not of the tag's type.
    pub fn tagged(tag: &str, text: &str) -> Option<Self> {
        match (tag, Self::plain(text)) {
            ("str" | "timestamp" | "merge", _) => Some(Self::Text(text.to_owned())),
            ("binary", _) => {
                let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok()?;
                String::from_utf8(bytes).ok().map(Self::Text)
            }
            ("float", Self::Integer(integer)) => Some(Self::Float(integer as f64)),
            ("null", scalar @ Self::Null)
            | ("bool", scalar @ Self::Bool(_))
            | ("int", scalar @ (Self::Integer(_) | Self::Huge))
            | ("float", scalar @ Self::Float(_)) => Some(scalar),
            _ => None,
        }
    }

    /// Fails with the cause.
    pub fn into_value(self) -> Result<Value, &'static str> {
        Ok(match self {
            Self::Null => Value::Null,
            Self::Bool(bool) => bool.into(),
            Self::Integer(integer) => integer.into(),
            Self::Huge => return Err("the integer does not fit in 64 bits, so kubectl would round it"),
            Self::Float(float) if !float.is_finite() => return Err("JSON has no number for infinity or NaN"),
            // kubectl goes by way of JSON text, where a whole float looks like an integer.
            Self::Float(float) => float.to_string().parse::<i64>().map_or(float.into(), Value::from),
            Self::Text(text) => text.into(),
        })
    }

    /// Fails with the cause.
    pub fn into_key(self) -> Result<String, &'static str> {
        match self {
            Self::Null => Err("the key is null"),
            Self::Text(text) => Ok(text),
            Self::Float(float) => Ok(float_key(float as f32)),
            other => Ok(other.into_value()?.to_string()),
        }
    }
}

fn number(text: &str) -> Option<Scalar> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '+' | '-' | '.')) {
        return None;
    }
    let is_digit = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_digit);
    let between_digits =
        |at: usize| is_digit(text.as_bytes().get(at - 1)) && is_digit(text.as_bytes().get(at + 1));
    if text.starts_with('.') && !text.match_indices('_').all(|(at, _)| between_digits(at)) {
        return None;
    }
    let text = text.replace('_', "");
    let (sign, unsigned) = text.split_at(usize::from(text.starts_with(['+', '-'])));
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] if !unsigned.contains(['8', '9']) => (8, unsigned),
        _ => (10, unsigned),
    };
    if !digits.is_empty() && digits.chars().all(|c| c.is_digit(radix)) {
        return match i64::from_str_radix(&format!("{sign}{digits}"), radix) {
            Ok(integer) => Some(Scalar::Integer(integer)),
            Err(_) if u64::from_str_radix(digits, radix).is_ok() && sign.is_empty() => Some(Scalar::Huge),
            // What is not even a float, such as a long hexadecimal address, stays text.
            Err(_) => text.parse::<f64>().is_ok_and(f64::is_finite).then_some(Scalar::Huge),
        };
    }
    text.parse().ok().filter(|float: &f64| float.is_finite()).map(Scalar::Float)
}

/// Go's shortest `%g`.
fn float_key(float: f32) -> String {
    let scientific = format!("{float:e}");
    match scientific
        .split_once('e')
        .and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)))
    {
        Some((_, -4..6)) => float.to_string(),
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => scientific.to_lowercase().replace("inf", ".inf").replace("nan", ".nan"),
    }
}
