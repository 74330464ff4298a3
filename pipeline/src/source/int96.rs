//! INT96, the timestamp of Spark, Hive and Impala: nanoseconds of the day, and a Julian day.
//!
//! No 64-bit unit holds both its years and its nanoseconds, so such columns are read as their 12 bytes.

use std::sync::Arc;

use arrow_schema::Field;
use chrono::{DateTime, Datelike};
use parquet::basic::Type as Physical;
use parquet::errors::Result;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

/// The field id that marks them, since it is the one note that reaches nested Arrow fields.
const MARK: i32 = i32::MIN + 96;
const JULIAN_DAY_OF_1970: i32 = 2_440_588;
const DAY_MICROSECONDS: i64 = 86_400_000_000;
/// The calendar repeats after 400 years.
const CYCLE_DAYS: i64 = 146_097;

/// The schema with every INT96 as bytes, which are encoded alike. `None` if it has none.
pub(super) fn as_bytes(schema: &SchemaDescriptor) -> Result<Option<SchemaDescriptor>> {
    let has_any = schema.columns().iter().any(|column| column.physical_type() == Physical::INT96);
    has_any.then(|| rewrite(&schema.root_schema_ptr()).map(SchemaDescriptor::new)).transpose()
}

fn rewrite(node: &TypePtr) -> Result<TypePtr> {
    Ok(Arc::new(match &**node {
        Type::GroupType { basic_info, fields } => Type::GroupType {
            basic_info: basic_info.clone(),
            fields: fields.iter().map(rewrite).collect::<Result<_>>()?,
        },
        Type::PrimitiveType { physical_type: Physical::INT96, basic_info, .. } => {
            let bytes = Type::primitive_type_builder(basic_info.name(), Physical::FIXED_LEN_BYTE_ARRAY).with_length(12);
            bytes.with_repetition(basic_info.repetition()).with_id(Some(MARK)).build()?
        }
        _ => return Ok(node.clone()),
    }))
}

pub(super) fn is_int96(field: &Field) -> bool {
    field.metadata().get(parquet::arrow::PARQUET_FIELD_ID_META_KEY).is_some_and(|id| id.parse() == Ok(MARK))
}

/// Nanoseconds since 1970.
pub(super) fn nanoseconds(bytes: &[u8]) -> i128 {
    let nanoseconds = bytes.first_chunk().map_or(0, |bytes| i64::from_le_bytes(*bytes));
    let day = bytes.last_chunk().map_or(0, |bytes| i32::from_le_bytes(*bytes));
    // Spark counts microseconds in 64 bits, and lets them wrap on the way to the Julian day. This wraps them back.
    let microseconds = (i64::from(day) - i64::from(JULIAN_DAY_OF_1970)).wrapping_mul(DAY_MICROSECONDS);
    i128::from(microseconds.wrapping_add(nanoseconds / 1000)) * 1000 + i128::from(nanoseconds % 1000)
}

/// ISO 8601 without a zone, as other timestamps without one are written.
pub(super) fn format(bytes: &[u8]) -> Option<String> {
    let (since, cycle) = (nanoseconds(bytes), i128::from(CYCLE_DAYS * DAY_MICROSECONDS / 1000) * 1_000_000);
    let within = since.rem_euclid(cycle);
    let time = DateTime::from_timestamp((within / 1_000_000_000) as i64, (within % 1_000_000_000) as u32)?.naive_utc();
    let (year, text) = (i128::from(time.year()) + 400 * since.div_euclid(cycle), format!("{time:?}"));
    Some(if (0..=9999).contains(&year) {
        format!("{year:04}{}", &text[4..])
    } else {
        format!("{year:+05}{}", &text[4..])
    })
}
