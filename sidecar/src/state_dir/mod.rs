//! An application's directory on the volume: its lock, its identity and its layout.
//!
//! ```text
//! <state-dir>/<application-id>/
//!   kafka-streams-process-metadata  .lock  .commit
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
    sync::Arc,
};

pub use clean_up::{Args as CleanUpArgs, run as clean_up};
pub use identity::new_process_id;
use lock::Lock;
use weir_plan::TaskId;
use weir_supervisor::{Identity, Unit};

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

/// Holds the lock for as long as it lives. It covers one named topology, or all that is outside any.
pub struct StateDir {
    path: PathBuf,
    topology: Option<String>,
    /// Where its identity and its global stores are.
    home: PathBuf,
    lock: Arc<Lock>,
}

impl StateDir {
    /// Changes nothing in a directory that another process holds.
    pub fn open(root: &Path, application_id: &str) -> Result<Self, StateDirError> {
        let path = layout::child(root, application_id)?;
        DirBuilder::new().recursive(true).mode(0o750).create(&path).map_err(failed_to("create", &path))?;
        Ok(Self { lock: Arc::new(Lock::create(&path)?), topology: None, home: path.clone(), path })
    }

    pub fn of_topology(&self, name: &str) -> Result<Self, StateDirError> {
        let home = layout::topology_dir(&self.path, name)?;
        DirBuilder::new().recursive(true).mode(0o750).create(&home).map_err(failed_to("create", &home))?;
        Ok(Self { path: self.path.clone(), topology: Some(name.to_owned()), home, lock: self.lock.clone() })
    }

    pub fn stored_topologies(&self) -> Vec<String> {
        let dirs = layout::topology_dirs(&self.home).unwrap_or_default();
        dirs.into_iter().map(|(name, _)| name).collect()
    }

    /// Its stores must be closed.
    pub fn remove_topology(&self, name: &str) -> Result<(), StateDirError> {
        clean_up::remove_tree(&layout::topology_dir(&self.path, name)?)
    }

    pub fn load_identity(&self) -> Result<Identity, StateDirError> {
        identity::load_or_create(&self.home)
    }

    pub fn save_identity(&self, identity: &Identity) -> Result<(), StateDirError> {
        identity::save(identity, &self.home)
    }

    pub fn pending_commit_file(&self) -> PathBuf {
        self.home.join(layout::PENDING_COMMIT_FILE)
    }

    pub fn store_path(&self, unit: &Unit, store: &str) -> Result<PathBuf, StateDirError> {
        let root = if matches!(unit, Unit::Global(_)) { &self.home } else { &self.path };
        layout::child(&layout::stores_dir(root, unit)?, store)
    }

    /// Whether the store at `path` is its own, and not another topology's.
    pub fn holds(&self, path: &Path) -> bool {
        path.strip_prefix(&self.home).is_ok_and(|within| !within.to_string_lossy().starts_with("__"))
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
        let tasks = layout::task_dirs(&self.path)?.into_iter().map(|(task, _)| task);
        Ok(tasks.filter(|task| task.topology == self.topology).collect())
    }

    /// The unit's stores must be closed.
    pub fn remove(&self, unit: &Unit) -> Result<(), StateDirError> {
        clean_up::remove_tree(&self.unit_path(unit)?)
    }

    /// Every store must be closed.
    pub fn remove_all_state(&self) -> Result<(), StateDirError> {
        clean_up::remove_part(&self.path, self.topology.as_deref())
    }
}
