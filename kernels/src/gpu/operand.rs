//! The tables of a product on a device, and how their bytes get there.

use std::ops::Range;
use std::sync::Arc;

use super::backend::{ALIGN, Arguments, Backend, Buffer, Function, Rows, STAGING_BYTES};
use super::error::GpuError;
use crate::parallel;
use crate::table::{Block, GROUP_COLUMNS, PANEL_ROWS, Table};

/// A table in the host's memory or in the device's.
#[derive(Clone, Copy)]
pub(super) enum Operand<'a> {
    /// A table that is copied to the device tile by tile, during the product.
    Host(Table<'a>),
    /// A table that is on the device already.
    Device(&'a Resident),
}

impl Operand<'_> {
    /// The number of rows, without padding.
    pub fn rows(&self) -> usize {
        match self {
            Self::Host(table) => table.rows(),
            Self::Device(table) => table.rows,
        }
    }

    /// The number of panels, of which the last may be padded.
    pub fn panel_count(&self) -> usize {
        self.rows().div_ceil(PANEL_ROWS)
    }
}

/// A table that stays in a GPU's memory, row by row.
pub struct Resident {
    /// The rows of whole panels, each padded with zeros to a multiple of [`ALIGN`] bytes.
    buffer: Buffer,
    rows: usize,
    columns: usize,
}

impl Resident {
    /// Copies a table to a device, and waits until it is there.
    pub(super) fn new(backend: &Arc<dyn Backend>, table: Table<'_>) -> Result<Self, GpuError> {
        let rows = table.rows();
        let columns = table.columns();
        let stride = columns.next_multiple_of(ALIGN);
        let buffer = Buffer::new(backend, Table::stored_len(rows, stride))?;
        let panels: Vec<&[Block]> = table.panels().collect();
        // The widest table's panel is just the size of an upload.
        let upload_panels = (STAGING_BYTES / (PANEL_ROWS * columns)).max(1);
        let landing = Buffer::new(backend, upload_panels * PANEL_ROWS * columns)?;
        for (upload, panels) in panels.chunks(upload_panels).enumerate() {
            let first_row = upload * upload_panels * PANEL_ROWS;
            let to = Rows { start: buffer.at(first_row * stride), count: panels.len() * PANEL_ROWS, stride };
            // SAFETY: `landing` has room for `upload_panels` panels, and `to` lies inside `buffer`.
            unsafe { send_panels(&**backend, 0, panels, 0..columns, &landing, to)? };
        }
        backend.wait()?;
        Ok(Self { buffer, rows, columns })
    }

    /// The number of columns, without padding.
    pub(super) fn columns(&self) -> usize {
        self.columns
    }

    /// Whether the table is in this backend's memory.
    pub(super) fn is_on(&self, backend: &Arc<dyn Backend>) -> bool {
        Arc::ptr_eq(&self.buffer.backend, backend)
    }

    /// Where the rows of some panels lie, from `first_column` on.
    pub(super) fn rows_of(&self, panels: Range<usize>, first_column: usize) -> Rows {
        let stride = self.columns.next_multiple_of(ALIGN);
        let start = self.buffer.at(panels.start * PANEL_ROWS * stride + first_column);
        Rows { start, count: panels.len() * PANEL_ROWS, stride }
    }
}

/// Queues the copy of some panels' columns to the device. They arrive in `landing` in panel order, and the device then
/// writes them to `to` row by row.
///
/// # Safety
/// `landing` must have room for those columns of the panels, and `to` must lie inside a buffer of `backend`. Both must
/// live until the stream has been waited for.
pub(super) unsafe fn send_panels(
    backend: &dyn Backend,
    stream: usize,
    panels: &[&[Block]],
    columns: Range<usize>,
    landing: &Buffer,
    to: Rows,
) -> Result<(), GpuError> {
    let panel_bytes = PANEL_ROWS * columns.len();
    let groups = columns.start / GROUP_COLUMNS..columns.end / GROUP_COLUMNS;
    let fill = |staging: &mut [u8]| {
        parallel::for_each(staging.chunks_mut(panel_bytes).zip(panels), |(staging, panel)| {
            staging.copy_from_slice(panel[groups.clone()].as_flattened());
        });
    };
    let arguments = Arguments {
        from: landing.at(0),
        to: to.start,
        threads: (to.count * to.stride / GROUP_COLUMNS) as u64,
        columns: columns.len() as u32,
        stride: to.stride as u32,
        ..Arguments::default()
    };
    // SAFETY: the caller vouches that both buffers have room.
    unsafe {
        backend.upload(stream, landing.at(0), panels.len() * panel_bytes, &fill)?;
        backend.launch(stream, Function::Unpanel, arguments)
    }
}
