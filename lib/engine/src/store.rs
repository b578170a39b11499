//! What the engine needs of committed state.

use std::ops::ControlFlow;

/// A stored key or value. A count with its timestamp fits without an allocation.
/// `Blob::from_slice` copies one at once, where `clone` goes byte by byte.
pub type Blob = smallvec::SmallVec<[u8; 16]>;

/// Called with each key and value of a scan.
pub type Visit<'a> = dyn FnMut(&[u8], &[u8]) -> ControlFlow<()> + 'a;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("the store's files are damaged: {0}")]
    Corrupt(String),
    #[error("the disk is full: {0}")]
    DiskFull(String),
    #[error("the store failed: {0}")]
    Other(String),
}

/// One partition of one store, as of the last commit. The engine only reads it.
pub trait Store: Send + Sync {
    fn get(&self, key: &[u8]) -> Result<Option<Blob>, StoreError>;

    /// Visits `from <= key < to` in ascending order. `visit` must not call into this store.
    fn scan(&self, from: &[u8], to: Option<&[u8]>, visit: &mut Visit<'_>) -> Result<(), StoreError>;

    /// Visits keys in whatever order costs least. Some may have been deleted, or come twice.
    fn sample(&self, visit: &mut Visit<'_>) -> Result<(), StoreError> {
        self.scan(&[], None, visit)
    }
}

pub(crate) type KeyBuf = smallvec::SmallVec<[u8; 64]>;
