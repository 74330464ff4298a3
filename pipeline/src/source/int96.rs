//! INT96, the timestamp of Spark, Hive and Impala: nanoseconds of the day, and a Julian day.
//!
//! No 64-bit unit holds both its years and its nanoseconds, so such columns are read as their 12 bytes.

use std::sync::Arc;

use arrow_schema::Field;
use chrono::{DateTime, Datelike};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use parquet::basic::Type as PhysicalType;
use parquet::errors::Result;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

/// The size of an INT96.
pub(super) const BYTES: i32 = 12;

/// The field id that marks a column of bytes as INT96. An id is the one note that reaches nested Arrow fields.
const MARK: i32 = i32::MIN + 96;
const JULIAN_DAY_OF_1970: i64 = 2_440_588;
const MICROSECONDS_PER_DAY: i64 = 86_400_000_000;
const NANOSECONDS_PER_MICROSECOND: i64 = 1_000;
const NANOSECONDS_PER_SECOND: i128 = 1_000_000_000;
/// The calendar repeats after this many years.
const CYCLE_YEARS: i128 = 400;
/// The days in one cycle of the calendar.
const CYCLE_DAYS: i128 = 146_097;
/// The nanoseconds in one cycle of the calendar.
const CYCLE_NANOSECONDS: i128 = CYCLE_DAYS * (MICROSECONDS_PER_DAY * NANOSECONDS_PER_MICROSECOND) as i128;

/// The schema with every INT96 as bytes, which are encoded alike. `None` if it has none.
pub(super) fn as_bytes(schema: &SchemaDescriptor) -> Result<Option<SchemaDescriptor>> {
    if !schema.columns().iter().any(|column| column.physical_type() == PhysicalType::INT96) {
        return Ok(None);
    }
    Ok(Some(SchemaDescriptor::new(node_as_bytes(&schema.root_schema_ptr())?)))
}

/// A node of a schema, with every INT96 in or under it as marked bytes.
fn node_as_bytes(node: &TypePtr) -> Result<TypePtr> {
    let rewritten = match &**node {
        Type::GroupType { basic_info, fields } => Type::GroupType {
            basic_info: basic_info.clone(),
            fields: fields.iter().map(node_as_bytes).collect::<Result<_>>()?,
        },
        Type::PrimitiveType { physical_type: PhysicalType::INT96, basic_info, .. } => {
            Type::primitive_type_builder(basic_info.name(), PhysicalType::FIXED_LEN_BYTE_ARRAY)
                .with_length(BYTES)
                .with_repetition(basic_info.repetition())
                .with_id(Some(MARK))
                .build()?
        }
        _ => return Ok(node.clone()),
    };
    Ok(Arc::new(rewritten))
}

/// Whether a field holds INT96 timestamps that [`as_bytes`] has turned into bytes.
pub(super) fn is_int96(field: &Field) -> bool {
    field.metadata().get(PARQUET_FIELD_ID_META_KEY).is_some_and(|id| id.parse() == Ok(MARK))
}

/// A timestamp as nanoseconds since 1970.
pub(super) fn nanoseconds(bytes: &[u8]) -> i128 {
    let within_day = bytes.first_chunk().map_or(0, |bytes| i64::from_le_bytes(*bytes));
    let julian_day = bytes.last_chunk().map_or(0, |bytes| i32::from_le_bytes(*bytes));
    // Spark counts microseconds in 64 bits, and lets them wrap on the way to the Julian day. This wraps them back.
    let microseconds = (i64::from(julian_day) - JULIAN_DAY_OF_1970)
        .wrapping_mul(MICROSECONDS_PER_DAY)
        .wrapping_add(within_day / NANOSECONDS_PER_MICROSECOND);
    let rest = within_day % NANOSECONDS_PER_MICROSECOND;
    i128::from(microseconds) * i128::from(NANOSECONDS_PER_MICROSECOND) + i128::from(rest)
}

/// A timestamp in ISO 8601 without a zone, as other timestamps without one are written.
pub(super) fn format(bytes: &[u8]) -> Option<String> {
    // chrono knows too few years, so it gets the same moment of the cycle that began in 1970, and the year is put right.
    let since_1970 = nanoseconds(bytes);
    let cycles = since_1970.div_euclid(CYCLE_NANOSECONDS);
    let within_cycle = since_1970.rem_euclid(CYCLE_NANOSECONDS);
    let seconds = (within_cycle / NANOSECONDS_PER_SECOND) as i64;
    let fraction = (within_cycle % NANOSECONDS_PER_SECOND) as u32;
    let time = DateTime::from_timestamp(seconds, fraction)?.naive_utc();

    let year = i128::from(time.year()) + CYCLE_YEARS * cycles;
    let text = format!("{time:?}");
    let after_year = &text["1970".len()..];
    // A year that doesn't fit four digits has a sign.
    Some(if (0..=9999).contains(&year) { format!("{year:04}{after_year}") } else { format!("{year:+05}{after_year}") })
}
