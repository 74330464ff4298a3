//! Reading the source: finding its files, matching their columns, and turning rows into keys and values.

mod columns;
mod files;
mod json;
mod parquet;
mod rows;
mod split;

pub(crate) use columns::{Column, Encoding, Wanted};
pub(crate) use files::{SourceFile, discover};
pub(crate) use parquet::{FileSurvey, ParquetFile};
pub(crate) use rows::{BadRow, Rows};
pub(crate) use split::{Piece, Source};
