//! A batch's rows as keys and values.

use std::fmt::Write as _;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{ArrowError, DataType};
use sotto_schemas::keys::{KeyColumn, KeyFormat, KeyType, SEPARATOR};
use sotto_schemas::manifest::ValueForm;

use super::json::Json;
use super::{Column, Encoding, columns};
use crate::Error;
use crate::error::quote_key;

/// The columns of one batch, matched to an encoding.
pub(crate) struct Rows<'a> {
    key: Vec<KeyPart<'a>>,
    format: KeyFormat,
    value: Value<'a>,
    text: String,
    json: Vec<u8>,
}

struct KeyPart<'a> {
    column: &'a KeyColumn,
    array: &'a dyn Array,
    formatter: ArrayFormatter<'a>,
}

enum Value<'a> {
    Bytes(&'a dyn Array),
    Json(Json<'a>),
}

/// Why a row can't be stored. The caller knows where it is.
pub(crate) enum BadRow {
    NullKey(String),
    Other(String),
}

impl BadRow {
    pub fn at(self, place: &str) -> Error {
        match self {
            Self::NullKey(column) => Error::input(format!("the key column {column:?} is null in {place}"))
                .help("leave such rows out with --on-null-key skip"),
            Self::Other(problem) => Error::input(format!("{place}: {problem}")),
        }
    }
}

impl<'a> Rows<'a> {
    pub fn new(batch: &'a RecordBatch, encoding: &'a Encoding, file: &str) -> Result<Self, Error> {
        let fields = batch.schema_ref().fields();
        let present: Vec<Column> = fields.iter().map(|field| Column::of(field)).collect();
        let find = |name: &str| columns::find(name, &present, file);
        let unsupported = |error: ArrowError| Error::input(format!("can't read the columns of {file}: {error}"));

        let mut key = Vec::new();
        for column in &encoding.key.columns {
            let array = batch.column(find(&column.name)?);
            let options = FormatOptions::new().with_display_error(false);
            key.push(KeyPart {
                column,
                array,
                formatter: ArrayFormatter::try_new(array, &options).map_err(unsupported)?,
            });
        }
        let mut members = Vec::new();
        for name in &encoding.value.columns {
            let index = find(name)?;
            members.push((&**name, &fields[index], &**batch.column(index)));
        }
        let value = match (encoding.value.form, &members[..]) {
            (ValueForm::Text | ValueForm::Binary, [(_, _, array)]) => Value::Bytes(*array),
            _ => Value::Json(Json::new(&members).map_err(unsupported)?),
        };
        Ok(Self { key, format: encoding.key.format, value, text: String::new(), json: Vec::new() })
    }

    /// Sets `key` to the row's key, in the form that clients will bring it to.
    pub fn key(&mut self, row: usize, key: &mut Vec<u8>) -> Result<(), BadRow> {
        key.clear();
        if let Some(part) = self.key.iter().find(|part| is_null(part.array, row)) {
            return Err(BadRow::NullKey(part.column.name.clone()));
        }
        for (index, KeyPart { column, array, formatter }) in self.key.iter().enumerate() {
            key.extend((index > 0).then_some(SEPARATOR));
            self.text.clear();
            let unwritable = || BadRow::Other(format!("the key in column {:?} is out of range", column.name));
            let part = match (column.kind, bytes_at(*array, row)) {
                (KeyType::Binary { .. }, Some(bytes)) if self.format == KeyFormat::Hex => {
                    self.text.push_str(&hex::encode(bytes));
                    self.text.as_bytes()
                }
                (KeyType::String | KeyType::Binary { .. }, Some(bytes)) => bytes,
                _ => {
                    write!(self.text, "{}", formatter.value(row)).map_err(|_| unwritable())?;
                    self.text.as_bytes()
                }
            };
            if self.key.len() > 1 && part.contains(&SEPARATOR) {
                let (part, name) = (quote_key(part), &column.name);
                return Err(BadRow::Other(format!(
                    "{part} in column {name:?} holds a tab, which joins the parts of a key"
                )));
            } else if column.kind == KeyType::Integer {
                key.extend_from_slice(part);
            } else if let Err(error) = column.append(part, self.format, key) {
                return Err(BadRow::Other(format!("{} can't be a key: {error}", quote_key(part))));
            }
        }
        Ok(())
    }

    /// The row's value, or `None` for a null.
    pub fn value(&mut self, row: usize) -> Result<Option<&[u8]>, BadRow> {
        match &mut self.value {
            Value::Bytes(array) => Ok(bytes_at(*array, row).filter(|_| !is_null(*array, row))),
            Value::Json(json) => json.encode(row, &mut self.json).map_err(BadRow::Other),
        }
    }
}

fn is_null(array: &dyn Array, row: usize) -> bool {
    array.is_null(row) || array.data_type() == &DataType::Null
}

fn bytes_at(array: &dyn Array, row: usize) -> Option<&[u8]> {
    match array.data_type() {
        DataType::Utf8View => Some(array.as_string_view().value(row).as_bytes()),
        DataType::Utf8 => Some(array.as_string::<i32>().value(row).as_bytes()),
        DataType::BinaryView => Some(array.as_binary_view().value(row)),
        DataType::FixedSizeBinary(_) => Some(array.as_fixed_size_binary().value(row)),
        _ => None,
    }
}
