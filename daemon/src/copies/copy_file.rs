//! Finding an entry in a copy, whose file holds its entries in order of tag.

use std::fs::File;
use std::io;

use sotto_pir::copies::TAG;

/// Tags are uniform, so a few steps of interpolation search find one. After this many steps the search halves its range
/// instead, in case a client's tags aren't.
const INTERPOLATION_STEPS: usize = 8;

/// A copy that is open for lookups.
pub(super) struct CopyFile {
    pub file: File,
    /// How many entries it has.
    pub entries: u64,
    /// The length of an entry, with its tag.
    pub entry_bytes: usize,
}

impl CopyFile {
    /// What follows the tag in the entry that has this tag.
    pub fn find(&self, tag: [u8; TAG]) -> io::Result<Option<Vec<u8>>> {
        let wanted = u128::from_be_bytes(tag);
        // The entry can only be at one of these places, whose tags are all within this range.
        let mut places = 0..self.entries;
        let mut tags = 0..u128::MAX;
        let mut steps = 0;
        while !places.is_empty() {
            let fraction = if steps < INTERPOLATION_STEPS {
                wanted.saturating_sub(tags.start) as f64 / tags.end.saturating_sub(tags.start) as f64
            } else {
                0.5
            };
            steps += 1;
            let skipped = ((places.end - places.start) as f64 * fraction.min(1.0)) as u64;
            let place = (places.start + skipped).min(places.end - 1);
            let offset = place * self.entry_bytes as u64;

            let mut found = [0; TAG];
            self.read_at(offset, &mut found)?;
            let found = u128::from_be_bytes(found);
            if found < wanted {
                places.start = place + 1;
                tags.start = found;
            } else if found > wanted {
                places.end = place;
                tags.end = found;
            } else {
                let mut content = vec![0; self.entry_bytes - TAG];
                self.read_at(offset + TAG as u64, &mut content)?;
                return Ok(Some(content));
            }
        }
        Ok(None)
    }

    #[cfg(unix)]
    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        std::os::unix::fs::FileExt::read_exact_at(&self.file, bytes, offset)
    }

    #[cfg(not(unix))]
    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        io::Seek::seek(&mut &self.file, io::SeekFrom::Start(offset))?;
        io::Read::read_exact(&mut &self.file, bytes)
    }
}
