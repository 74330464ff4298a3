//! How a text file is laid out: its encoding, its delimiter and the line of its header.

use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::Wanted;
use super::blob::Blob;
use crate::Error;

const EXTENSIONS: [&str; 5] = [".csv", ".tsv", ".tab", ".psv", ".txt"];
const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// The header must end within this many bytes.
const SAMPLE: u64 = 256 << 10;
/// Lines of title that may stand above it.
const MAX_TITLE_LINES: usize = 50;

pub(super) struct Dialect {
    /// `None` for a list of whole lines.
    pub delimiter: Option<u8>,
    /// Empty for a file with nothing in it.
    pub names: Vec<String>,
    /// The offset of the first row in the decoded text, and its line.
    pub body: (u64, u64),
    pub storage: Stored,
}

/// How the text is stored.
#[derive(Clone, Copy)]
pub(super) struct Stored {
    gzip: bool,
    utf16: bool,
}

pub(super) fn is_text(blob: &Blob, wanted: &Wanted) -> bool {
    let (name, bytes) = (blob.source().location.to_lowercase(), blob.source().bytes);
    let has_extension = EXTENSIONS.iter().any(|extension| name.trim_end_matches(".gz").ends_with(extension));
    let is_parquet =
        || name.ends_with(".parquet") || blob.read(bytes.saturating_sub(4)..bytes).is_ok_and(|end| end == b"PAR1"[..]);
    (has_extension || wanted.delimiter.is_some() || !wanted.text_columns.is_empty()) && !is_parquet()
}

impl Stored {
    fn of(blob: &Blob) -> io::Result<Self> {
        let start = |stored: Self| {
            let mut start = Vec::new();
            stored.decode(blob, 0)?.take(2).read_to_end(&mut start).map(|_| start)
        };
        let gzip = start(Self { gzip: false, utf16: false })? == [0x1f, 0x8b];
        Ok(Self { gzip, utf16: matches!(start(Self { gzip, utf16: false })?[..], [0xff, 0xfe] | [0xfe, 0xff]) })
    }

    /// Whether reading can start anywhere at no cost.
    pub fn is_seekable(self) -> bool {
        !self.gzip && !self.utf16
    }

    /// The text as UTF-8, from this offset in it.
    pub fn decode(self, blob: &Blob, offset: u64) -> io::Result<Box<dyn Read>> {
        let mut text: Box<dyn Read> = Box::new(blob.stream(if self.is_seekable() { offset } else { 0 }, SAMPLE));
        if self.gzip {
            text = Box::new(flate2::read::MultiGzDecoder::new(text));
        }
        if self.utf16 {
            text = Box::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(text));
        }
        io::copy(&mut text.by_ref().take(if self.is_seekable() { 0 } else { offset }), &mut io::sink())?;
        Ok(text)
    }
}

/// A line that isn't blank.
struct Line<'a> {
    number: u64,
    start: usize,
    end: usize,
    text: &'a [u8],
}

pub(super) fn parser(delimiter: Option<u8>) -> csv::ReaderBuilder {
    let mut parser = csv::ReaderBuilder::new();
    // No UTF-8 text holds the byte 0xff.
    parser.has_headers(false).flexible(true).delimiter(delimiter.unwrap_or(0xff)).quoting(delimiter.is_some());
    parser
}

impl Line<'_> {
    fn fields(&self, delimiter: u8) -> Vec<String> {
        let record = parser(Some(delimiter)).from_reader(self.text).byte_records().next().and_then(Result::ok);
        let name = |field: &[u8]| String::from_utf8_lossy(field).trim().to_owned();
        record.map(|record| record.iter().map(name).collect()).unwrap_or_default()
    }
}

fn lines(sample: &[u8]) -> Vec<Line<'_>> {
    let ending = if sample.contains(&b'\n') { b'\n' } else { b'\r' };
    let mut end = if sample.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
    let all = sample[end..].split_inclusive(move |byte| *byte == ending);
    let line = |(number, text): (u64, &'_ [u8])| {
        end += text.len();
        (number, end - text.len(), end)
    };
    let lines =
        (1..).zip(all).map(line).map(|(number, start, end)| Line { number, start, end, text: &sample[start..end] });
    let is_blank =
        |line: &Line<'_>| line.text.iter().all(|byte| byte.is_ascii_whitespace() || DELIMITERS.contains(byte));
    lines.filter(|line| !is_blank(line)).take(MAX_TITLE_LINES).collect()
}

impl Dialect {
    pub fn sniff(blob: &Blob, wanted: &Wanted) -> Result<Self, Error> {
        let name = &blob.source().name;
        blob.expect(std::iter::once(0..SAMPLE.min(blob.source().bytes)).collect(), 1);
        let mut sample = Vec::new();
        let storage = Stored::of(blob)
            .and_then(|stored| stored.decode(blob, 0)?.take(SAMPLE).read_to_end(&mut sample).map(|_| stored));
        let storage = storage.map_err(|error| Error::input(format!("can't read {name}: {error}")))?;
        if sample.iter().take(1024).any(|byte| *byte == 0) {
            return Err(Error::input(format!(
                "{name} holds zero bytes, so it is binary or UTF-16 without a byte-order mark"
            ))
            .help("save it as CSV in UTF-8"));
        }
        let mut lines = lines(&sample);
        // Excel's note of the delimiter.
        let noted = lines
            .first()
            .and_then(|line| line.text.strip_prefix(b"sep="))
            .filter(|rest| rest.trim_ascii_end().len() <= 1);
        let noted = noted.and_then(<[u8]>::first).copied().inspect(|_| _ = lines.remove(0));
        let mut delimiters = wanted.delimiter.or(noted).map_or(DELIMITERS.to_vec(), |delimiter| vec![delimiter]);
        if name.to_lowercase().trim_end_matches(".gz").ends_with(".tsv") {
            delimiters.sort_by_key(|delimiter| *delimiter != b'\t');
        }
        let Some(first) = lines.first() else {
            return Ok(Self {
                delimiter: None,
                names: wanted.text_columns.clone(),
                body: (sample.len() as u64, 1),
                storage,
            });
        };
        if !wanted.text_columns.is_empty() {
            let delimiter = without_header(name, &lines, &delimiters, wanted)?;
            return Ok(Self {
                delimiter,
                names: wanted.text_columns.clone(),
                body: (first.start as u64, first.number),
                storage,
            });
        }

        // The header is the line that has the most of the columns named, and then the most fields. If it lacks some,
        // that is reported with the columns that it has.
        let score = |names: &[String]| {
            let found = wanted
                .named()
                .filter(|wanted| names.iter().any(|name| name.to_lowercase() == wanted.to_lowercase()))
                .count();
            let fields = names.iter().filter(|name| !name.is_empty()).count();
            (found, fields.min(2), if found > 0 { fields } else { 0 })
        };
        let mut best = (score(&[]), first, delimiters[0], Vec::new());
        for line in &lines {
            let is_settled = best.0.0 > 0 && best.0.1 > 1;
            for delimiter in &delimiters {
                let names = line.fields(*delimiter);
                if score(&names) > best.0 && (!is_settled || score(&names).0 > best.0.0) {
                    best = (score(&names), line, *delimiter, names);
                }
            }
        }
        let (_, header, delimiter, names) = best;
        if names.iter().any(|name| name.contains('\u{fffd}')) {
            return Err(not_utf8(name, header.number));
        }
        Ok(Self { delimiter: Some(delimiter), names, body: (header.end as u64, header.number + 1), storage })
    }
}

/// The delimiter that cuts the first line, and the most of the next, into as many fields as `--columns` names.
fn without_header(name: &str, lines: &[Line<'_>], delimiters: &[u8], wanted: &Wanted) -> Result<Option<u8>, Error> {
    let count = wanted.text_columns.len();
    let fits = |line: &Line<'_>, delimiter: u8| line.fields(delimiter).len() == count;
    let score = |delimiter: &u8| lines.iter().filter(|line| fits(line, *delimiter)).count();
    let mut best: Vec<u8> = delimiters.iter().copied().filter(|delimiter| fits(&lines[0], *delimiter)).collect();
    let most = best.iter().map(score).max();
    best.retain(|delimiter| Some(score(delimiter)) == most);
    match (delimiters, &best[..]) {
        ([delimiter], _) => Ok(Some(*delimiter)),
        _ if count == 1 => Ok(None),
        (_, [delimiter]) => Ok(Some(*delimiter)),
        (_, []) => Err(Error::input(format!(
            "{name} line {}: no comma, semicolon, tab or bar cuts it into the {count} fields of --columns",
            lines[0].number
        ))
        .help("name every column, and pass --delimiter if it is another")),
        _ => Err(Error::input(format!("{name} could be cut at more than one delimiter")).help("pass --delimiter")),
    }
}

pub(super) fn not_utf8(name: &str, line: u64) -> Error {
    Error::input(format!("{name} line {line} is not UTF-8, and its encoding can't be told for sure"))
        .help("save it as CSV in UTF-8, or convert it with iconv")
}
