//! The exact bytes of a key.
//!
//! The build and every client bring a key to the same form. A client refuses what can't be a key of the table, so that a
//! key in the wrong form never passes for an absent one.

use serde::{Deserialize, Serialize};

/// Joins the parts of a composite key.
pub const SEPARATOR: u8 = b'\t';

/// The form of a table's keys.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyEncoding {
    /// The parts of a key, in order.
    pub columns: Vec<KeyColumn>,
    /// What is done to string and binary parts.
    pub format: KeyFormat,
}

/// One part of a key.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyColumn {
    /// The source's column.
    pub name: String,
    /// Its type.
    #[serde(flatten)]
    pub kind: KeyType,
}

/// The types that a key's part may have.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum KeyType {
    /// UTF-8.
    String,
    /// Any bytes.
    Binary {
        /// Their number, if the column fixes it.
        length: Option<u32>,
    },
    /// Decimal digits, without a plus or leading zeros.
    Integer,
    /// `true` or `false`.
    Boolean,
    /// ISO 8601, as in 2026-01-31.
    Date,
    /// Lower case, with hyphens.
    Uuid,
    /// Written in full.
    Decimal {
        /// Digits after the point.
        scale: u8,
    },
}

impl KeyType {
    /// The type's name in manifests and messages.
    pub fn name(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::Binary { .. } => "binary",
            Self::Integer => "integer",
            Self::Boolean => "boolean",
            Self::Date => "date",
            Self::Uuid => "uuid",
            Self::Decimal { .. } => "decimal",
        }
    }
}

impl std::fmt::Display for KeyType {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Binary { length: Some(length) } => write!(formatter, "binary of {length} bytes"),
            Self::Decimal { scale } => write!(formatter, "decimal of scale {scale}"),
            kind => formatter.write_str(kind.name()),
        }
    }
}

/// What is done to string and binary parts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KeyFormat {
    /// Nothing.
    #[default]
    Exact,
    /// ASCII letters are folded to lower case.
    Lowercase,
    /// The part is hex digits in either case. A binary column's key is the hex of its bytes.
    Hex,
}

/// No key of the table can look like the one given. The message doesn't repeat the key.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct KeyError(String);

impl KeyEncoding {
    /// The bytes that are hashed for a key as a user gives it.
    pub fn normalize(&self, key: &[u8]) -> Result<Vec<u8>, KeyError> {
        let composite = self.columns.len() > 1;
        let parts: Vec<&[u8]> = key.split(|byte| composite && *byte == SEPARATOR).collect();
        if parts.len() != self.columns.len() {
            let names: Vec<&str> = self.columns.iter().map(|column| &*column.name).collect();
            return Err(KeyError(format!("a key has {} parts joined by tabs: {}", names.len(), names.join(", "))));
        }
        let mut normal = Vec::with_capacity(key.len());
        for (index, (column, part)) in self.columns.iter().zip(parts).enumerate() {
            normal.extend((index > 0).then_some(SEPARATOR));
            column.append(part, self.format, &mut normal)?;
        }
        Ok(normal)
    }

    /// Whether a key is the hex of some bytes, so that hex given by a user needs no decoding.
    pub fn is_hex_of_bytes(&self) -> bool {
        self.format == KeyFormat::Hex && matches!(self.columns[..], [KeyColumn { kind: KeyType::Binary { .. }, .. }])
    }
}

impl KeyColumn {
    /// Appends the normal form of one part to `key`.
    pub fn append(&self, part: &[u8], format: KeyFormat, key: &mut Vec<u8>) -> Result<(), KeyError> {
        let refuse = |expected: &str| KeyError(format!("column {:?} holds {expected}", self.name));
        let typed = |parse: &dyn Fn(&str) -> Option<String>, expected: &str| {
            str::from_utf8(part).ok().and_then(parse).ok_or_else(|| refuse(expected))
        };
        let text = match self.kind {
            KeyType::String | KeyType::Binary { .. } => {
                self.check_bytes(part, format).map_err(|expected| refuse(&expected))?;
                let start = key.len();
                key.extend_from_slice(part);
                if format != KeyFormat::Exact {
                    key[start..].make_ascii_lowercase();
                }
                return Ok(());
            }
            KeyType::Integer => typed(&|text| Some(text.parse::<i128>().ok()?.to_string()), "whole numbers")?,
            KeyType::Boolean => {
                typed(&|text| Some(text.to_lowercase().parse::<bool>().ok()?.to_string()), "true or false")?
            }
            KeyType::Date => typed(&date, "dates, written as in 2026-01-31")?,
            KeyType::Uuid => typed(&|text| Some(uuid::Uuid::try_parse(text).ok()?.to_string()), "UUIDs")?,
            KeyType::Decimal { scale } => typed(
                &|text| decimal(text, scale.into()),
                &format!("numbers with at most {scale} digits after a point"),
            )?,
        };
        key.extend(text.into_bytes());
        Ok(())
    }

    /// Checks a string or binary part, and says what it should have been.
    fn check_bytes(&self, part: &[u8], format: KeyFormat) -> Result<(), String> {
        let is_hex = || part.iter().all(u8::is_ascii_hexdigit);
        match (self.kind, format) {
            (KeyType::Binary { length: Some(length) }, KeyFormat::Hex)
                if !is_hex() || part.len() as u64 != 2 * u64::from(length) =>
            {
                Err(format!("{length} bytes, written as {} hex digits", 2 * u64::from(length)))
            }
            (KeyType::Binary { .. }, KeyFormat::Hex) if !is_hex() || part.len() % 2 == 1 => {
                Err("bytes, written as pairs of hex digits".into())
            }
            (_, KeyFormat::Hex) => is_hex().then_some(()).ok_or_else(|| "hex digits".into()),
            (KeyType::Binary { length: Some(length) }, _) if part.len() != length as usize => {
                Err(format!("exactly {length} bytes, not {}", part.len()))
            }
            (KeyType::String, _) if str::from_utf8(part).is_err() => Err("UTF-8 text".into()),
            _ => Ok(()),
        }
    }
}

fn date(text: &str) -> Option<String> {
    // Only the exact form is taken: 26-1-2 would otherwise be a day in the year 26.
    Some(text.parse::<chrono::NaiveDate>().ok()?.to_string()).filter(|normal| normal == text)
}

fn decimal(text: &str, scale: usize) -> Option<String> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    if whole.len() + fraction.len() == 0 || !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
    let sign = if text.starts_with('-') && whole.len() + fraction.len() > 0 { "-" } else { "" };
    let point = if scale > 0 { "." } else { "" };
    (fraction.len() <= scale).then(|| format!("{sign}{whole:0>1}{point}{fraction:0<scale$}"))
}
