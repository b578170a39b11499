//! A note on the volume that a commit was asked for, so that the next holder of the lock can finish it.
//!
//! Invariant: a note that counts names an epoch under which only a whole transaction is open. So it is
//! cleared on disk before the next one begins, and it counts only in the very file and boot that it was
//! written in: the writer of a copied volume may live on.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
};

use serde::{Deserialize, Serialize};
use weir_plan::commit::ProducerEpoch;

/// Always the same, so that a write needs no new room, and no update of the file's size.
const LENGTH: usize = 256;

#[derive(Serialize, Deserialize)]
struct Content {
    epoch: ProducerEpoch,
    origin: String,
}

pub struct PendingCommitFile {
    file: File,
    text: String,
}

impl PendingCommitFile {
    /// It starts out clear.
    pub fn create(path: &Path, epoch: ProducerEpoch) -> io::Result<Self> {
        let file = File::options().create(true).truncate(false).write(true).open(path)?;
        let content = serde_json::to_string(&Content { epoch, origin: origin(&file)? })?;
        let note = Self { file, text: format!("{content:LENGTH$}") };
        note.clear().map(|()| note)
    }

    pub fn find(path: &Path) -> Option<ProducerEpoch> {
        let file = File::open(path).ok()?;
        let content: Content = serde_json::from_reader((&file).take(LENGTH as u64)).ok()?;
        (content.origin == origin(&file).ok()?).then_some(content.epoch)
    }

    pub fn set(&self) -> io::Result<()> {
        self.file.write_all_at(self.text.as_bytes(), 0)
    }

    pub fn clear(&self) -> io::Result<()> {
        self.file.write_all_at(&[b' '; LENGTH], 0).and_then(|()| self.file.sync_data())
    }
}

fn origin(file: &File) -> io::Result<String> {
    let (boot, file) = (fs::read_to_string("/proc/sys/kernel/random/boot_id"), file.metadata()?);
    Ok(format!("{} {} {}", boot.unwrap_or_default().trim(), file.dev(), file.ino()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_counts_while_it_is_set_and_never_in_a_copy() {
        let (dir, epoch) = (tempfile::tempdir().unwrap(), ProducerEpoch { producer_id: i64::MAX, epoch: 7 });
        let [path, copy] = ["note", "copy"].map(|name| dir.path().join(name));
        let note = PendingCommitFile::create(&path, epoch).unwrap();
        assert_eq!(PendingCommitFile::find(&path), None);
        note.set().unwrap();
        fs::copy(&path, &copy).unwrap();
        assert_eq!((PendingCommitFile::find(&path), PendingCommitFile::find(&copy)), (Some(epoch), None));
        note.clear().unwrap();
        assert_eq!(PendingCommitFile::find(&path), None);
    }
}
