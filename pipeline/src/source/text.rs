//! One CSV or TSV file. Every field stays text.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use arrow_array::builder::StringViewBuilder;
use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Field, Schema};
use serde::{Deserialize, Serialize};

use super::blob::Blob;
use super::dialect::{self, Dialect};
use super::{Column, RowGroup, Wanted};
use crate::Error;

/// A row group ends after this much text or this many rows, and a batch after the second pair.
const GROUP: (u64, u64) = (16 << 20, 1 << 18);
const BATCH: (usize, usize) = (4 << 20, 8192);

/// Where a row group starts in the decoded text.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct TextStart {
    offset: u64,
    line: u64,
}

pub(super) struct TextFile {
    blob: Blob,
    dialect: Dialect,
    /// The places in a row of the columns that have a name, or later of those selected.
    places: Vec<usize>,
}

impl TextFile {
    pub fn open(blob: Blob, wanted: &Wanted) -> Result<Self, Error> {
        let dialect = Dialect::sniff(&blob, wanted)?;
        // Spreadsheets save empty columns, and pandas its index, without a name.
        let places = (0..dialect.names.len()).filter(|place| !dialect.names[*place].is_empty()).collect();
        Ok(Self { blob, dialect, places })
    }

    fn fields(&self) -> Vec<Field> {
        self.places.iter().map(|place| Field::new(&self.dialect.names[*place], DataType::Utf8View, false)).collect()
    }

    pub fn columns(&self) -> Vec<Column> {
        self.fields().iter().map(Column::of).collect()
    }

    pub fn select(&mut self, columns: &[usize]) {
        self.places = columns.iter().map(|column| self.places[*column]).collect();
    }

    /// Reads the whole file, so that a fault in it shows before any work is done.
    pub fn row_groups(&self) -> Result<Vec<RowGroup>, Error> {
        let (offset, line) = self.dialect.body;
        let mut groups: Vec<RowGroup> = Vec::new();
        self.scan(TextStart { offset, line }, u64::MAX, |record, start| {
            let has_room = |group: &RowGroup| group.bytes < GROUP.0 && group.rows < GROUP.1;
            if !groups.last().is_some_and(|group| has_room(group) || !self.dialect.storage.is_seekable()) {
                groups.push(RowGroup { number: groups.len(), rows: 0, bytes: 0, text: Some(start) });
            }
            groups.iter_mut().next_back().into_iter().for_each(|group| {
                group.rows += 1;
                group.bytes += (record.as_slice().len() + record.len()) as u64;
            });
            Ok(true)
        })?;
        Ok(groups)
    }

    pub fn read(
        &self,
        group: RowGroup,
        rows: Range<u64>,
        mut visit: impl FnMut(RecordBatch, &[u64]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let start = group.text.ok_or_else(|| super::files::changed(&self.blob.source().name))?;
        let schema = Arc::new(Schema::new(self.fields()));
        let mut columns: Vec<_> = self.places.iter().map(|_| StringViewBuilder::new()).collect();
        let (mut lines, mut bytes, mut seen) = (Vec::new(), 0, 0);
        self.scan(start, group.bytes + group.bytes / 8 + 4096, |record, start| {
            seen += 1;
            if seen > rows.start {
                columns.iter_mut().zip(&self.places).for_each(|(column, place)| column.append_value(&record[*place]));
                lines.push(start.line);
                bytes += record.as_slice().len();
            }
            if bytes >= BATCH.0 || lines.len() >= BATCH.1 || seen == rows.end {
                let arrays = columns.iter_mut().map(|column| Arc::new(column.finish()) as ArrayRef).collect();
                let options = RecordBatchOptions::new().with_row_count(Some(lines.len()));
                visit(
                    RecordBatch::try_new_with_options(schema.clone(), arrays, &options).map_err(Error::system)?,
                    &lines,
                )?;
                (bytes, lines) = (0, Vec::new());
            }
            Ok(seen < rows.end)
        })
    }

    /// Calls `visit` on each row that isn't blank, while it returns true. About `bytes` will be read.
    fn scan(
        &self,
        from: TextStart,
        bytes: u64,
        mut visit: impl FnMut(&csv::StringRecord, TextStart) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        let (name, Dialect { delimiter, names, storage, .. }) = (&self.blob.source().name, &self.dialect);
        let (start, end) = (if storage.is_seekable() { from.offset } else { 0 }, self.blob.source().bytes);
        let likely = start.saturating_add(bytes).min(end);
        self.blob.expect(vec![start..likely, likely..end], 1);
        let unreadable = |error: &dyn std::fmt::Display| Error::input(format!("can't read {name}: {error}"));
        let text = storage.decode(&self.blob, from.offset).map_err(|error| unreadable(&error))?;
        let starts = Rc::new(RefCell::new(VecDeque::new()));
        let watched = Watched {
            text,
            delimiter: *delimiter,
            at: from,
            opened: 0,
            last: 0,
            state: State::Between,
            starts: starts.clone(),
        };
        let mut records = dialect::parser(*delimiter).from_reader(watched);

        let needed = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let mut record = csv::StringRecord::new();
        loop {
            let read = records.read_record(&mut record);
            let start = starts.borrow_mut().pop_front().unwrap_or(from);
            match read.as_ref().map_err(csv::Error::kind) {
                Ok(false) => return Ok(()),
                Ok(true) if record.as_slice().trim_matches([' ', '\t', '\x1a']).is_empty() => continue,
                Ok(true) => {}
                Err(csv::ErrorKind::Utf8 { .. }) => return Err(dialect::not_utf8(name, start.line)),
                Err(csv::ErrorKind::Io(error)) => return Err(unreadable(error)),
                Err(other) => return Err(unreadable(&format!("{other:?}"))),
            }
            if record.len() < needed || record.iter().skip(names.len()).any(|extra| !extra.trim().is_empty()) {
                let (line, found) = (start.line, record.len());
                return Err(Error::input(format!(
                    "{name} line {line} has {found} field{}, but the table has {needed} columns",
                    if found == 1 { "" } else { "s" }
                ))
                .help("quote fields that hold the delimiter, and remove notes and totals below the table"));
            } else if !visit(&record, start)? {
                return Ok(());
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Between,
    FieldStart,
    Plain,
    Quoted,
    AfterQuote,
}

/// Follows the text on its way to the parser, to note where each record starts and to refuse a quote that doesn't end
/// where a field does. The parser forgives that, and would take the rows up to the next quote for one field.
struct Watched {
    text: Box<dyn Read>,
    delimiter: Option<u8>,
    at: TextStart,
    /// The line of the last opening quote.
    opened: u64,
    last: u8,
    state: State,
    starts: Rc<RefCell<VecDeque<TextStart>>>,
}

impl Read for Watched {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = self.text.read(out)?;
        let stray = |line| {
            io::Error::other(format!(
                "line {line} opens a quote that doesn't close at a field's end\n  help: put the field in quotes, and write each quote in it twice"
            ))
        };
        let mut starts = self.starts.borrow_mut();
        for byte in &out[..length] {
            let ends_line = matches!(byte, b'\n' | b'\r');
            if self.state == State::Between && !ends_line {
                starts.push_back(self.at);
            }
            self.state = match (self.state, *byte) {
                (State::Quoted, b'"') => State::AfterQuote,
                (State::Quoted, _) | (State::AfterQuote, b'"') => State::Quoted,
                _ if ends_line => State::Between,
                _ if Some(*byte) == self.delimiter => State::FieldStart,
                (State::AfterQuote, _) => return Err(stray(self.opened)),
                (State::Between | State::FieldStart, b'"') if self.delimiter.is_some() => {
                    self.opened = self.at.line;
                    State::Quoted
                }
                _ => State::Plain,
            };
            self.at.offset += 1;
            self.at.line += u64::from(ends_line && (self.last, *byte) != (b'\r', b'\n'));
            self.last = *byte;
        }
        if length == 0 && self.state == State::Quoted { Err(stray(self.opened)) } else { Ok(length) }
    }
}
