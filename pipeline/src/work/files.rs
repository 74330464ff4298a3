//! Reading and writing work files, each of which is an array of plain items.

use std::ops::Range;

use bytemuck::Pod;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sotto_store::{Workspace, Write};

use crate::error::Error;

/// Some consecutive items of a work file.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct FileRange {
    /// The file's name in the workspace.
    pub file: String,
    /// The items' numbers in the file, which are not offsets in bytes.
    pub items: Range<u64>,
}

/// Lets [`Bytes`] own a vector of items, so that writing them takes no copy.
struct ItemBytes<T>(Vec<T>);

impl<T: Pod> AsRef<[u8]> for ItemBytes<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

/// Writes a file of items, unless there are none, and returns its length in bytes.
pub(crate) fn write<T: Pod + Send>(workspace: &Workspace, name: &str, items: Vec<T>) -> Result<u64, Error> {
    let bytes = Bytes::from_owner(ItemBytes(items));
    if !bytes.is_empty() {
        workspace.store().storage().write(&workspace.path(name), bytes.clone(), Write::Scratch)?;
    }
    Ok(bytes.len() as u64)
}

/// The items in these ranges, one range after the other.
pub(crate) fn read<T: Pod>(
    workspace: &Workspace,
    ranges: impl IntoIterator<Item = FileRange>,
) -> Result<Vec<T>, Error> {
    let size = size_of::<T>() as u64;
    let in_bytes = |FileRange { file, items }| (workspace.path(&file), items.start * size..items.end * size);
    let wanted: Vec<_> = ranges.into_iter().map(in_bytes).collect();
    let contents = workspace.store().storage().read_ranges(&wanted)?;
    let mut items = Vec::with_capacity(contents.iter().map(Bytes::len).sum::<usize>() / size_of::<T>());
    for bytes in contents {
        items.extend(bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>));
    }
    Ok(items)
}
