//! The value of `--order-by` as bytes that compare in the column's own order.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef};
use arrow_schema::{ArrowError, DataType, Field, TimeUnit};

use super::int96;

const TEXT_BYTES: usize = 62;

/// A kind, and then a number or a text. A null is all zeros, and so comes first.
pub(crate) type Rank = [u8; TEXT_BYTES + 2];

pub(super) enum Ranks {
    Int96(ArrayRef),
    /// With the nanoseconds in a unit, since files may differ in that.
    Time(ArrayRef, i128),
    Float(ArrayRef),
    /// Integers and decimals too. Text that is a number counts as one, since CSV and partitions have only text.
    Text(ArrayRef),
}

impl Ranks {
    pub fn new(field: &Field, array: &ArrayRef) -> Result<Self, ArrowError> {
        let cast = |to| arrow_cast::cast(array, &to);
        Ok(match array.data_type() {
            _ if int96::is_int96(field) => Self::Int96(array.clone()),
            DataType::Timestamp(unit, _) | DataType::Time32(unit) | DataType::Time64(unit) => {
                let nanoseconds = match unit {
                    TimeUnit::Second => 1_000_000_000,
                    TimeUnit::Millisecond => 1_000_000,
                    TimeUnit::Microsecond => 1_000,
                    TimeUnit::Nanosecond => 1,
                };
                Self::Time(cast(DataType::Int64)?, nanoseconds)
            }
            DataType::Date32 => Self::Time(cast(DataType::Int64)?, 1),
            kind if kind.is_floating() => Self::Float(cast(DataType::Float64)?),
            _ => Self::Text(cast(DataType::Utf8View)?),
        })
    }

    pub fn at(&self, row: usize) -> Result<Rank, String> {
        let (Self::Int96(array) | Self::Time(array, _) | Self::Float(array) | Self::Text(array)) = self;
        Ok(match self {
            _ if array.is_null(row) => [0; _],
            Self::Int96(_) => number(int96::nanoseconds(array.as_fixed_size_binary().value(row)), 0),
            Self::Time(_, unit) => number(i128::from(array.as_primitive::<Int64Type>().value(row)) * unit, 0),
            Self::Float(_) => {
                let bits = array.as_primitive::<Float64Type>().value(row).to_bits() as i64;
                number((if bits < 0 { bits ^ i64::MAX } else { bits }).into(), 0)
            }
            Self::Text(_) => text(array.as_string_view().value(row))?,
        })
    }
}

fn number(whole: i128, fraction: u128) -> Rank {
    let mut rank = [0; _];
    rank[0] = 1;
    rank[1..17].copy_from_slice(&(whole as u128 ^ 1 << 127).to_be_bytes());
    rank[17..33].copy_from_slice(&fraction.to_be_bytes());
    rank
}

fn text(text: &str) -> Result<Rank, String> {
    let mut rank = [0; _];
    if let Some(number) = decimal(text.trim()) {
        return Ok(number);
    } else if text.len() > TEXT_BYTES {
        return Err(format!("--order-by takes text of at most {TEXT_BYTES} bytes, but this row's has {}", text.len()));
    } else if !text.is_empty() {
        rank[0] = 2;
        rank[1..=text.len()].copy_from_slice(text.as_bytes());
        rank[TEXT_BYTES + 1] = text.len() as u8;
    }
    Ok(rank)
}

fn decimal(text: &str) -> Option<Rank> {
    const ONE: u128 = 10u128.pow(38);
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let fraction =
        format!("{fraction:0<38}").parse().ok().filter(|_| fraction.len() <= 38 && !fraction.starts_with('+'))?;
    let floor: i128 = whole.parse().ok()?;
    let is_below = whole.starts_with('-') && fraction > 0;
    Some(if is_below { number(floor.checked_sub(1)?, ONE - fraction) } else { number(floor, fraction) })
}

#[cfg(test)]
#[test]
fn numbers_in_text_rank_as_numbers() {
    let rising =
        ["", "-10", "-9.5", "-9.25", "-0.1", "0", "0.09", "0.1", "9", "010", "2026-01-09", "2026-01-10", "a", "a\0"];
    assert!(rising.windows(2).all(|pair| text(pair[0]).unwrap() < text(pair[1]).unwrap()));
    assert_eq!(text("1.50"), text("1.5"));
}
