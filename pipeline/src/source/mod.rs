//! Reading the source: finding its files, matching their columns, and turning rows into keys and values.

mod blob;
mod columns;
mod dialect;
mod files;
mod import;
mod int96;
mod json;
mod listing;
mod order;
mod parquet;
mod preview;
mod reader;
mod rows;
mod split;
mod text;

pub(crate) use columns::{Column, Encoding, Wanted};
pub(crate) use files::{Found, SourceFile, discover, require_unchanged};
pub(crate) use import::import;
pub use import::{Import, Importer, MEMORY_SCHEME, NoImporter, TableFormat, stage_part};
pub(crate) use order::Rank;
pub use preview::each_value;
pub(crate) use reader::{FileSurvey, Reader, RowGroup};
pub(crate) use rows::{BadRow, Rows};
pub(crate) use split::{Piece, Source};
