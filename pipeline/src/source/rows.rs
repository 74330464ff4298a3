//! A batch's rows as keys and values.

use std::fmt::Write as _;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{ArrowError, DataType};
use sotto_pir::record::{MAX_VALUE, Record};
use sotto_schemas::keys::{KeyColumn, KeyFormat, KeyType, SEPARATOR};
use sotto_schemas::manifest::ValueForm;

use super::json::Json;
use super::order::Ranks;
use super::reader::Batch;
use super::{Column, Encoding, Rank, Wanted, columns};
use crate::Error;
use crate::error::quote_key;

/// The columns of one batch, matched to an encoding.
pub(crate) struct Rows<'a> {
    key: Vec<KeyPart<'a>>,
    format: KeyFormat,
    value: Value<'a>,
    /// A text file can't tell an empty key from none.
    empty_is_null: bool,
    ranks: Option<Ranks>,
    deleted: Option<ArrayRef>,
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
    /// The file has no such column, which is fine if it only deletes.
    Absent(&'a str),
    /// The table is a set.
    None,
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
    pub fn new(batch: &'a Batch<'_>, wanted: &Wanted, encoding: &'a Encoding, file: &str) -> Result<Self, Error> {
        let (empty_is_null, batch) = (!batch.lines.is_empty(), &batch.columns);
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
        let member = |name: &'a String| {
            find(name).map(|index| (&**name, &fields[index], &**batch.column(index))).map_err(|_| name)
        };
        let value = match encoding.value.columns.iter().map(member).collect::<Result<Vec<_>, _>>().as_deref() {
            Err(name) => Value::Absent(name),
            Ok([]) => Value::None,
            Ok([(_, _, array)]) if encoding.value.form != ValueForm::Json => Value::Bytes(*array),
            Ok(members) => Value::Json(Json::new(members, members.len() > 1).map_err(unsupported)?),
        };
        let ranks = |name: &String| {
            find(name).and_then(|index| Ranks::new(&fields[index], batch.column(index)).map_err(unsupported))
        };
        let as_text =
            |name: &String| arrow_cast::cast(batch.column(find(name)?), &DataType::Utf8View).map_err(unsupported);
        Ok(Self {
            key,
            format: encoding.key.format,
            value,
            empty_is_null,
            ranks: wanted.order_by.as_ref().map(ranks).transpose()?,
            deleted: wanted.deleted.as_ref().map(as_text).transpose()?,
            text: String::new(),
            json: Vec::new(),
        })
    }

    /// Sets `key` to the row's key, in the form that clients will bring it to.
    pub fn key(&mut self, row: usize, key: &mut Vec<u8>) -> Result<(), BadRow> {
        key.clear();
        let is_missing = |array| is_null(array, row) || self.empty_is_null && bytes_at(array, row) == Some(&[]);
        if let Some(part) = self.key.iter().find(|part| is_missing(part.array)) {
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

    /// What the row says of its key, which is given for messages.
    pub fn record(&mut self, row: usize, key: &[u8]) -> Result<Record<&[u8]>, BadRow> {
        if self.is_deleted(row)? {
            return Ok(Record::Deleted);
        }
        let value = match &mut self.value {
            Value::Bytes(array) => bytes_at(*array, row).filter(|_| !is_null(*array, row)),
            Value::Json(json) => json.encode(row, &mut self.json).map_err(BadRow::Other)?,
            Value::None => None,
            Value::Absent(name) => {
                return Err(BadRow::Other(format!("it deletes nothing, but has no column {name:?}")));
            }
        };
        match value {
            Some(value) if value.len() > MAX_VALUE => Err(BadRow::Other(format!(
                "the value of key {} has {} bytes, over the limit of {} MiB\n  help: store a reference to it, or cut it up under several keys",
                quote_key(key),
                value.len(),
                MAX_VALUE >> 20
            ))),
            value => Ok(value.map_or(Record::Null, Record::Value)),
        }
    }

    fn is_deleted(&self, row: usize) -> Result<bool, BadRow> {
        let Some(marks) = self.deleted.as_ref().filter(|marks| !marks.is_null(row)) else { return Ok(false) };
        let mark = marks.as_string_view().value(row).trim();
        let is_among = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(mark));
        match is_among(&["true", "1", "1.0", "yes"]) {
            false if !is_among(&["false", "0", "0.0", "no", ""]) => Err(BadRow::Other(format!(
                "the column of --deleted holds {}, not true or false",
                quote_key(mark.as_bytes())
            ))),
            is_deleted => Ok(is_deleted),
        }
    }

    /// The row's place in the order of `--order-by`, if that was given.
    pub fn rank(&self, row: usize) -> Result<Option<Rank>, BadRow> {
        self.ranks.as_ref().map(|ranks| ranks.at(row).map_err(BadRow::Other)).transpose()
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
