//! Rows as a build would store them, without a key or a build.

use arrow_array::Array;

use super::json::Json;
use super::{Found, Reader, Wanted, discover};
use crate::Error;

/// Calls `visit` with each row of some files as a JSON object of all its columns.
pub fn each_value(source: &str, mut visit: impl FnMut(&[u8]) -> std::io::Result<()>) -> Result<(), Error> {
    let Found::Files(files) = discover(&[source.into()])? else {
        return Err(Error::input(format!("{source} is not plain files")));
    };
    for file in &files {
        let reader = Reader::open(file, &Wanted::default(), &[])?;
        for group in reader.survey()?.row_groups {
            reader.read(group, 0..group.rows, |batch| {
                let (fields, mut text) = (batch.columns.schema_ref().fields().iter(), Vec::new());
                let columns: Vec<(_, _, &dyn Array)> = fields
                    .zip(batch.columns.columns())
                    .map(|(field, array)| (&**field.name(), field, &**array))
                    .collect();
                let mut json = Json::new(&columns, true).map_err(Error::system)?;
                (0..batch.columns.num_rows()).try_for_each(|row| {
                    visit(json.encode(row, &mut text).map_err(Error::input)?.unwrap_or_default()).map_err(Error::system)
                })
            })?;
        }
    }
    Ok(())
}
