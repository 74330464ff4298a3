//! Following a text on its way to the CSV parser, for what the parser doesn't tell.

use std::collections::VecDeque;
use std::io::{self, Read};

use crate::source::row_group::TextPosition;

/// Where in a row the next byte is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// At the start of a line, outside any row.
    BetweenRows,
    /// Just after a delimiter.
    FieldStart,
    /// In a field that didn't start with a quote.
    InPlainField,
    /// In a field that started with a quote.
    InQuotes,
    /// After a quote within quotes, which either ends the field or is the first of a pair.
    AfterQuote,
}

/// A reader that notes where each row starts, and refuses a quote that doesn't end where a field does. The parser
/// forgives that, and would take the rows up to the next quote for one field.
pub(super) struct RowTracker {
    text: Box<dyn Read>,
    /// `None` for a list of whole lines, in which quotes mean nothing.
    delimiter: Option<u8>,
    /// Where the next byte is.
    position: TextPosition,
    /// The line of the last opening quote.
    quote_line: u64,
    /// The byte before the next, so that CR LF counts as one line ending.
    previous_byte: u8,
    state: State,
    /// Where the rows start that the parser has been given and has not yet returned.
    row_starts: VecDeque<TextPosition>,
}

impl RowTracker {
    /// Follows `text`, which begins at `start`, between two rows.
    pub fn new(text: Box<dyn Read>, delimiter: Option<u8>, start: TextPosition) -> Self {
        Self {
            text,
            delimiter,
            position: start,
            quote_line: 0,
            previous_byte: 0,
            state: State::BetweenRows,
            row_starts: VecDeque::new(),
        }
    }

    /// Where the next row starts. Call it once for each row that the parser returns.
    pub fn next_row_start(&mut self) -> Option<TextPosition> {
        self.row_starts.pop_front()
    }

    fn unclosed_quote(&self) -> io::Error {
        io::Error::other(format!(
            "line {} opens a quote that doesn't close at a field's end\n  \
             help: put the field in quotes, and write each quote in it twice",
            self.quote_line
        ))
    }
}

impl Read for RowTracker {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = self.text.read(out)?;
        if length == 0 && self.state == State::InQuotes {
            return Err(self.unclosed_quote());
        }
        for &byte in &out[..length] {
            let ends_line = matches!(byte, b'\n' | b'\r');
            if self.state == State::BetweenRows && !ends_line {
                self.row_starts.push_back(self.position);
            }
            self.state = match (self.state, byte) {
                (State::InQuotes, b'"') => State::AfterQuote,
                (State::InQuotes, _) | (State::AfterQuote, b'"') => State::InQuotes,
                _ if ends_line => State::BetweenRows,
                _ if Some(byte) == self.delimiter => State::FieldStart,
                (State::AfterQuote, _) => return Err(self.unclosed_quote()),
                (State::BetweenRows | State::FieldStart, b'"') if self.delimiter.is_some() => {
                    self.quote_line = self.position.line;
                    State::InQuotes
                }
                _ => State::InPlainField,
            };
            let completes_crlf = self.previous_byte == b'\r' && byte == b'\n';
            self.position.offset += 1;
            self.position.line += u64::from(ends_line && !completes_crlf);
            self.previous_byte = byte;
        }
        Ok(length)
    }
}
