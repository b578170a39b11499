//! `weir-sidecar clean-up`: Kafka Streams' `cleanUp` contract.
//!
//! The process id stays, so that the next start is known as the same instance. The lock file stays,
//! since a process that has it open and one that made it anew could both hold a lock.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::{
    StateDirError, failed_to,
    identity::DRAFT_FILE,
    layout::{self, GLOBAL_DIR, LOCK_FILE, METADATA_FILE, PENDING_COMMIT_FILE},
    lock::Lock,
};
use crate::crash::{self, Point};

#[derive(clap::Args)]
pub struct Args {
    /// The directory that holds one directory for each application.
    #[arg(long, env = "WEIR_STATE_DIR")]
    state_dir: PathBuf,
    /// The application whose state is removed.
    #[arg(long, env = "WEIR_APPLICATION_ID")]
    application_id: String,
    /// Remove the process id too.
    #[arg(long)]
    identity: bool,
}

pub fn run(args: &Args) -> Result<(), StateDirError> {
    let app = layout::child(&args.state_dir, &args.application_id)?;
    match fs::read_dir(&app) {
        Ok(_) => {}
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            tracing::info!(path = %app.display(), "there is nothing to clean up");
            return Ok(());
        }
        Err(cause) => {
            tracing::warn!(path = %app.display(), %cause, "the application directory cannot be listed, so it stays");
            return Ok(());
        }
    }
    let _lock = Lock::existing(&app)?;
    remove_state(&app)?;
    [PENDING_COMMIT_FILE, DRAFT_FILE].iter().try_for_each(|file| remove_file(&app.join(file)))?;
    if args.identity {
        remove_file(&app.join(METADATA_FILE))?;
    }
    remove_if_empty(&app)
}

/// One directory that cannot be removed does not stop the others.
fn remove_state(app: &Path) -> Result<(), StateDirError> {
    let outcomes: Vec<_> = layout::task_dirs(app)?.iter().map(|(_, dir)| remove_tree(dir)).collect();
    outcomes.into_iter().collect::<Result<(), _>>()?;
    crash::point(Point::CleanUpTasksRemoved);
    for (_, dir) in layout::topology_dirs(app)? {
        remove_tree(&dir.join(GLOBAL_DIR))?;
        [PENDING_COMMIT_FILE, DRAFT_FILE, METADATA_FILE]
            .iter()
            .try_for_each(|file| remove_file(&dir.join(file)))?;
        match fs::remove_dir(&dir) {
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {}
            removed => removed.map_err(failed_to("remove", &dir))?,
        }
    }
    remove_tree(&app.join(GLOBAL_DIR))
}

/// The state of one named topology, or of all that is outside any. The others may be running.
pub(super) fn remove_part(app: &Path, topology: Option<&str>) -> Result<(), StateDirError> {
    let dirs = layout::task_dirs(app)?.into_iter().filter(|(task, _)| task.topology.as_deref() == topology);
    let outcomes: Vec<_> = dirs.map(|(_, dir)| remove_tree(&dir)).collect();
    outcomes.into_iter().collect::<Result<(), _>>()?;
    crash::point(Point::CleanUpTasksRemoved);
    let home = topology.map_or_else(|| Ok(app.to_owned()), |name| layout::topology_dir(app, name))?;
    remove_tree(&home.join(GLOBAL_DIR))
}

/// A store that loses only some of its files reads as damaged, and is rebuilt.
pub(super) fn remove_tree(dir: &Path) -> Result<(), StateDirError> {
    unless_missing(fs::remove_dir_all(dir)).map_err(failed_to("remove", dir))?;
    crash::point(Point::CleanUpEntryRemoved);
    Ok(())
}

fn remove_file(path: &Path) -> Result<(), StateDirError> {
    unless_missing(fs::remove_file(path)).map_err(failed_to("remove", path))
}

fn unless_missing(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

fn remove_if_empty(app: &Path) -> Result<(), StateDirError> {
    let names = fs::read_dir(app).and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
    let mut names: Vec<_> = names.map_err(failed_to("list", app))?;
    if names.is_empty() {
        fs::remove_dir(app).map_err(failed_to("remove", app))?;
    }
    names.retain(|name| name != METADATA_FILE && name != LOCK_FILE);
    names.sort();
    if names.is_empty() {
        tracing::info!(path = %app.display(), "the state is removed");
    } else {
        tracing::warn!(path = %app.display(), files = ?names, "the application directory holds unexpected files, so it stays");
    }
    Ok(())
}
