//! Where things are in an application's directory.

use std::{
    fs,
    path::{Path, PathBuf},
};

use weir_plan::TaskId;
use weir_supervisor::Unit;

use super::{StateDirError, failed_to};

pub const PENDING_COMMIT_FILE: &str = ".commit";
pub const LOCK_FILE: &str = ".lock";
pub const METADATA_FILE: &str = "kafka-streams-process-metadata";
pub const GLOBAL_DIR: &str = "global";

/// Names come from users, so none may lead out of `parent`.
pub fn child(parent: &Path, name: &str) -> Result<PathBuf, StateDirError> {
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if !plain || name.len() > 249 || matches!(name, "" | "." | "..") {
        return Err(StateDirError::BadName(name.to_owned()));
    }
    Ok(parent.join(name))
}

pub fn topology_dir(app: &Path, topology: &str) -> Result<PathBuf, StateDirError> {
    child(app, &format!("__{topology}__"))
}

pub fn task_dir(app: &Path, task: &TaskId) -> Result<PathBuf, StateDirError> {
    let parent = match &task.topology {
        Some(topology) => topology_dir(app, topology)?,
        None => app.to_owned(),
    };
    Ok(parent.join(TaskId::new(task.subtopology, task.partition).to_string()))
}

pub fn stores_dir(app: &Path, unit: &Unit) -> Result<PathBuf, StateDirError> {
    let dir = match unit {
        Unit::Global(_) => app.join(GLOBAL_DIR),
        Unit::Task(task) => task_dir(app, task)?,
    };
    Ok(dir.join("stores"))
}

pub fn topology_dirs(app: &Path) -> Result<Vec<(String, PathBuf)>, StateDirError> {
    subdirs(app, |name| Some(name.strip_prefix("__")?.strip_suffix("__")?.to_owned()))
}

/// Those of named topologies too, in task order.
pub fn task_dirs(app: &Path) -> Result<Vec<(TaskId, PathBuf)>, StateDirError> {
    let numbers = |name: &str| {
        let digits = name.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_');
        name.parse::<TaskId>().ok().filter(|_| digits && !name.contains("__"))
    };
    let mut dirs = subdirs(app, numbers)?;
    for (topology, dir) in topology_dirs(app)? {
        dirs.extend(subdirs(&dir, |name| {
            Some(TaskId { topology: Some(topology.clone()), ..numbers(name)? })
        })?);
    }
    dirs.sort();
    Ok(dirs)
}

/// Links are not followed.
pub fn subdirs<T>(dir: &Path, parse: impl Fn(&str) -> Option<T>) -> Result<Vec<(T, PathBuf)>, StateDirError> {
    let mut found = Vec::new();
    for entry in fs::read_dir(dir).map_err(failed_to("list", dir))? {
        let entry = entry.map_err(failed_to("list", dir))?;
        if entry.file_type().is_ok_and(|kind| kind.is_dir())
            && let Some(parsed) = entry.file_name().to_str().and_then(&parse)
        {
            found.push((parsed, entry.path()));
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    fn a_name_cannot_leave_its_directory(#[values("", ".", "..", "../x", "/x", "a/b", "a\0")] name: &str) {
        assert!(matches!(child(Path::new("state"), name), Err(StateDirError::BadName(_))));
    }

    #[test]
    fn task_directories_are_found_where_they_are_put() {
        let app = tempfile::tempdir().unwrap();
        let tasks = ["0_2", "0_10", "audit__1_0"].map(|task| task.parse().unwrap());
        for task in &tasks {
            fs::create_dir_all(task_dir(app.path(), task).unwrap()).unwrap();
        }
        for other in ["global", "+1_2", "x__1_2", "__audit__/notes"] {
            fs::create_dir(app.path().join(other)).unwrap();
        }
        assert!(app.path().join("__audit__/1_0").is_dir());
        let found: Vec<_> = task_dirs(app.path()).unwrap().into_iter().map(|(task, _)| task).collect();
        assert_eq!(found, tasks);
    }
}
