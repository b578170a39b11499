//! An application's directory on the volume: its lock, its identity and its layout.
//!
//! ```text
//! <state-dir>/<application-id>/
//!   kafka-streams-process-metadata  .lock
//!   0_0/stores/<store>/  global/stores/<store>/  __audit__/0_0/stores/<store>/
//! ```

mod clean_up;
mod identity;
mod layout;
mod lock;

use std::{
    fs::DirBuilder,
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

pub use clean_up::{Args as CleanUpArgs, run as clean_up};
pub use identity::Identity;
pub use layout::Unit;
use lock::Lock;
use weir_plan::TaskId;

#[derive(Debug, thiserror::Error)]
pub enum StateDirError {
    #[error("{0:?} cannot name a directory; use 1 to 249 letters, digits, '.', '_' and '-'")]
    BadName(String),
    #[error("the state directory {} is in use by another process; stop that one, or choose another --state-dir", .0.display())]
    InUse(PathBuf),
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
}

impl From<StateDirError> for weir_engine::StoreError {
    fn from(error: StateDirError) -> Self {
        Self::Other(error.to_string())
    }
}

fn failed_to(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> StateDirError {
    move |cause| StateDirError::Io { action, path: path.to_owned(), cause }
}

/// Holds the lock for as long as it lives.
pub struct StateDir {
    path: PathBuf,
    _lock: Lock,
}

impl StateDir {
    /// Changes nothing in a directory that another process holds.
    pub fn open(root: &Path, application_id: &str) -> Result<Self, StateDirError> {
        let path = layout::child(root, application_id)?;
        DirBuilder::new().recursive(true).mode(0o750).create(&path).map_err(failed_to("create", &path))?;
        Ok(Self { _lock: Lock::create(&path)?, path })
    }

    pub fn load_identity(&self) -> Result<Identity, StateDirError> {
        Identity::load_or_create(&self.path)
    }

    pub fn save_identity(&self, identity: &Identity) -> Result<(), StateDirError> {
        identity.save(&self.path)
    }

    pub fn store_path(&self, unit: &Unit, store: &str) -> Result<PathBuf, StateDirError> {
        layout::child(&layout::stores_dir(&self.path, unit)?, store)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The directory that holds the unit's stores and no others.
    pub fn unit_path(&self, unit: &Unit) -> Result<PathBuf, StateDirError> {
        match unit {
            Unit::Global(store) => self.store_path(unit, store),
            Unit::Task(task) => layout::task_dir(&self.path, task),
        }
    }

    pub fn stores_of(&self, task: &TaskId) -> Vec<String> {
        let dirs = layout::stores_dir(&self.path, &Unit::Task(task.clone()));
        let dirs = dirs.and_then(|dir| layout::subdirs(&dir, |name| Some(name.to_owned())));
        dirs.unwrap_or_default().into_iter().map(|(name, _)| name).collect()
    }

    pub fn stored_tasks(&self) -> Result<Vec<TaskId>, StateDirError> {
        Ok(layout::task_dirs(&self.path)?.into_iter().map(|(task, _)| task).collect())
    }

    /// The unit's stores must be closed.
    pub fn remove(&self, unit: &Unit) -> Result<(), StateDirError> {
        clean_up::remove_tree(&self.unit_path(unit)?)
    }

    /// Every store must be closed.
    pub fn remove_all_state(&self) -> Result<(), StateDirError> {
        clean_up::remove_state(&self.path)
    }
}
