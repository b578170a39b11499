//! The rows of global tables that a rehearsal has read, which the real run reads again.
//!
//! Global tables move on during a call. Were a row to change faster than a call takes, no answer would ever fit.

use hashbrown::HashMap;

use crate::{Blob, Store, StoreError};

#[derive(Default)]
pub(crate) struct PinnedRows {
    /// By the table's position and the key.
    rows: HashMap<(usize, Blob), Option<Blob>>,
    bytes: usize,
    /// Real work has been done with them.
    have_served: bool,
}

impl PinnedRows {
    /// Reads `table` for a key that is not pinned, and pins it if `pin` says so.
    #[inline]
    pub fn get(
        &mut self,
        (position, table): (usize, &dyn Store),
        key: &[u8],
        pin: bool,
    ) -> Result<Option<Blob>, StoreError> {
        if self.rows.is_empty() && !pin {
            return table.get(key);
        }
        let place = (position, Blob::from_slice(key));
        if let Some(row) = self.rows.get(&place) {
            return Ok(row.clone());
        }
        let row = table.get(key)?;
        if pin {
            self.bytes += key.len() + row.as_ref().map_or(0, |row| row.len());
            self.rows.insert(place, row.clone());
        }
        Ok(row)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// `needed` tells whether answers are left that were given for these rows.
    #[inline]
    pub fn note_work(&mut self, needed: impl FnOnce() -> bool) {
        if !self.rows.is_empty() {
            self.have_served = true;
            if !needed() {
                self.clear();
            }
        }
    }

    /// They stay until they have served, since one record can need several calls.
    pub fn begin_rehearsal(&mut self) {
        if self.have_served {
            self.clear();
        }
    }

    pub fn clear(&mut self) {
        *self = Self::default();
    }
}
