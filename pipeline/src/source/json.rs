//! Values as JSON, with nothing lost.
//!
//! `arrow-json` does the work. Added here is what it would lose or refuse: floats that aren't finite, UUIDs, maps whose
//! keys aren't strings, and times out of range.

use std::fmt::Write as _;
use std::io::Write as _;
use std::sync::{Arc, LazyLock};

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float16Type, Float32Type, Float64Type};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_json::writer::{NullableEncoder, make_encoder};
use arrow_json::{Encoder, EncoderFactory, EncoderOptions};
use arrow_schema::{ArrowError, DataType, FieldRef};

use super::columns::is_uuid;
use super::int96;

/// Encoders can't fail, so one that meets a value that it can't write leaves this byte, which JSON never holds.
const UNWRITABLE: u8 = 0;

static OPTIONS: LazyLock<EncoderOptions> =
    LazyLock::new(|| EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(Exact)));
static PLAIN: LazyLock<EncoderOptions> = LazyLock::new(EncoderOptions::default);

/// One column as its JSON, or several as an object.
pub(super) struct Json<'a> {
    members: Vec<(String, NullableEncoder<'a>)>,
    is_object: bool,
}

impl<'a> Json<'a> {
    pub fn new(columns: &[(&str, &'a FieldRef, &'a dyn Array)], is_object: bool) -> Result<Self, ArrowError> {
        let member = |(name, field, array): &(&str, &'a FieldRef, &'a dyn Array)| {
            Ok((serde_json::Value::from(*name).to_string(), make_encoder(field, *array, &OPTIONS)?))
        };
        Ok(Self { members: columns.iter().map(member).collect::<Result<_, ArrowError>>()?, is_object })
    }

    /// Writes the row into `out`. A lone column's null is a null value.
    pub fn encode<'o>(&mut self, row: usize, out: &'o mut Vec<u8>) -> Result<Option<&'o [u8]>, String> {
        out.clear();
        let is_object = self.is_object;
        for (index, (name, encoder)) in self.members.iter_mut().enumerate() {
            if is_object {
                out.push(if index == 0 { b'{' } else { b',' });
                out.extend(name.as_bytes());
                out.push(b':');
            } else if encoder.is_null(row) {
                return Ok(None);
            }
            let start = out.len();
            encode_or_null(encoder, row, out);
            if out[start..].contains(&UNWRITABLE) {
                return Err(format!("column {name} holds a date or time that is out of range"));
            }
        }
        out.extend(is_object.then_some(b'}'));
        Ok(Some(out))
    }
}

fn encode_or_null(encoder: &mut NullableEncoder<'_>, row: usize, out: &mut Vec<u8>) {
    if encoder.is_null(row) { out.extend(b"null") } else { encoder.encode(row, out) }
}

struct With<F>(F);

impl<F: FnMut(usize, &mut Vec<u8>)> Encoder for With<F> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        (self.0)(row, out);
    }
}

fn with<'a>(encode: impl FnMut(usize, &mut Vec<u8>) + 'a) -> Box<dyn Encoder + 'a> {
    Box::new(With(encode))
}

fn quoted(text: impl std::fmt::Display, out: &mut Vec<u8>) {
    // Writing to a vector can't fail.
    let _ = write!(out, "\"{text}\"");
}

#[derive(Debug)]
struct Exact;

impl EncoderFactory for Exact {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        options: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let encoder = match array.data_type() {
            DataType::Float16 => float(field, array, |row| array.as_primitive::<Float16Type>().value(row).into())?,
            DataType::Float32 => float(field, array, |row| array.as_primitive::<Float32Type>().value(row).into())?,
            DataType::Float64 => float(field, array, |row| array.as_primitive::<Float64Type>().value(row))?,
            DataType::FixedSizeBinary(16) if is_uuid(field) => with(|row, out| {
                quoted(uuid::Uuid::from_slice(array.as_fixed_size_binary().value(row)).unwrap_or_default(), out);
            }),
            DataType::FixedSizeBinary(12) if int96::is_int96(field) => {
                with(|row, out| match int96::format(array.as_fixed_size_binary().value(row)) {
                    Some(time) => quoted(time, out),
                    None => out.push(UNWRITABLE),
                })
            }
            // These two pass each child its own field, where `arrow-json` passes the parent's.
            DataType::List(item) => list(item, array, options)?,
            DataType::Map(..) => map(array, options)?,
            kind if kind.is_temporal() => temporal(array)?,
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(encoder, array.nulls().cloned())))
    }
}

fn float<'a>(
    field: &'a FieldRef,
    array: &'a dyn Array,
    at: impl Fn(usize) -> f64 + 'a,
) -> Result<Box<dyn Encoder + 'a>, ArrowError> {
    let mut finite = make_encoder(field, array, &PLAIN)?;
    Ok(with(move |row, out| match at(row) {
        f64::INFINITY => quoted("Infinity", out),
        f64::NEG_INFINITY => quoted("-Infinity", out),
        number if number.is_nan() => quoted("NaN", out),
        _ => finite.encode(row, out),
    }))
}

fn temporal<'a>(array: &'a dyn Array) -> Result<Box<dyn Encoder + 'a>, ArrowError> {
    let formatter = ArrayFormatter::try_new(array, &FormatOptions::new().with_display_error(false))?;
    let mut text = String::new();
    Ok(with(move |row, out| {
        text.clear();
        match write!(text, "{}", formatter.value(row)) {
            Ok(()) => quoted(&text, out),
            Err(_) => out.push(UNWRITABLE),
        }
    }))
}

fn each_child(
    offsets: &[i32],
    row: usize,
    [open, close]: [u8; 2],
    out: &mut Vec<u8>,
    mut child: impl FnMut(usize, &mut Vec<u8>),
) {
    out.push(open);
    for index in offsets[row]..offsets[row + 1] {
        out.extend((index > offsets[row]).then_some(b','));
        child(index as usize, out);
    }
    out.push(close);
}

fn list<'a>(
    item: &'a FieldRef,
    array: &'a dyn Array,
    options: &'a EncoderOptions,
) -> Result<Box<dyn Encoder + 'a>, ArrowError> {
    let list = array.as_list::<i32>();
    let mut items = make_encoder(item, list.values(), options)?;
    Ok(with(move |row, out| {
        each_child(list.value_offsets(), row, *b"[]", out, |item, out| encode_or_null(&mut items, item, out))
    }))
}

/// An object. A key that isn't a string is written as a string that holds its JSON.
fn map<'a>(array: &'a dyn Array, options: &'a EncoderOptions) -> Result<Box<dyn Encoder + 'a>, ArrowError> {
    let map = array.as_map();
    let fields = map.entries().fields();
    let mut keys = make_encoder(&fields[0], map.keys(), options)?;
    let mut values = make_encoder(&fields[1], map.values(), options)?;
    let mut entry = move |index: usize, out: &mut Vec<u8>| {
        let start = out.len();
        encode_or_null(&mut keys, index, out);
        if out[start] != b'"' && !out[start..].contains(&UNWRITABLE) {
            let key = serde_json::Value::from(String::from_utf8_lossy(&out.split_off(start)));
            out.extend(key.to_string().into_bytes());
        }
        out.push(b':');
        encode_or_null(&mut values, index, out);
    };
    Ok(with(move |row, out| each_child(map.value_offsets(), row, *b"{}", out, &mut entry)))
}
