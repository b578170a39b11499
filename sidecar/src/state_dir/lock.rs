//! The directory's lock: `fcntl`, as Java's is, so that Weir and Kafka Streams exclude each other.
//! The kernel drops it with the process, so a kill leaves nothing stale.

use std::{
    fs::{File, OpenOptions},
    io,
    path::Path,
};

use rustix::{
    fs::{FlockOperation, fcntl_lock},
    io::Errno,
};

use super::{StateDirError, failed_to, layout::LOCK_FILE};

/// Closing any descriptor of the file would release the lock, so nothing else opens it.
pub struct Lock {
    _file: File,
}

impl Lock {
    pub fn create(app: &Path) -> Result<Self, StateDirError> {
        let path = app.join(LOCK_FILE);
        let file = OpenOptions::new().write(true).create(true).truncate(false).open(&path);
        Self::take(file.map_err(failed_to("open", &path))?, app)
    }

    /// `None` if there is no lock file, and so no engine.
    pub fn existing(app: &Path) -> Result<Option<Self>, StateDirError> {
        let path = app.join(LOCK_FILE);
        match OpenOptions::new().write(true).open(&path) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                Ok(None)
            }
            opened => Self::take(opened.map_err(failed_to("open", &path))?, app).map(Some),
        }
    }

    fn take(file: File, app: &Path) -> Result<Self, StateDirError> {
        match fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
            Ok(()) => Ok(Self { _file: file }),
            Err(Errno::AGAIN | Errno::ACCESS) => Err(StateDirError::InUse(app.to_owned())),
            Err(errno) => Err(failed_to("lock", app)(errno.into())),
        }
    }
}
