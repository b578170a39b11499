//! The process id, in Kafka Streams' metadata file. It ties tasks to the volume that has their state.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use weir_plan::ProcessId;
use weir_supervisor::Identity;

use super::{StateDirError, failed_to, layout::METADATA_FILE};

/// Where the next version of the file is written before it takes the place of the last.
pub const DRAFT_FILE: &str = "kafka-streams-process-metadata.tmp";

pub fn new_process_id() -> ProcessId {
    ProcessId(uuid::Uuid::new_v4())
}

pub(super) fn load_or_create(app: &Path) -> Result<Identity, StateDirError> {
    let path = app.join(METADATA_FILE);
    match fs::read(&path).map(|bytes| serde_json::from_slice(&bytes)) {
        Ok(Ok(identity)) => return Ok(identity),
        Ok(Err(cause)) => {
            tracing::warn!(path = %path.display(), %cause, "the metadata file is damaged; making a new process id");
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) => return Err(failed_to("read", &path)(error)),
    }
    let identity = Identity { process_id: new_process_id(), state_epoch: 0, identity_epoch: 0 };
    save(&identity, app)?;
    Ok(identity)
}

/// A kill or a power cut leaves the old file or the new one, whole.
pub(super) fn save(identity: &Identity, app: &Path) -> Result<(), StateDirError> {
    let (draft, path) = (app.join(DRAFT_FILE), app.join(METADATA_FILE));
    let write = || -> io::Result<()> {
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec(identity)?)?;
        file.sync_all()?;
        fs::rename(&draft, &path)?;
        File::open(app)?.sync_all()
    };
    write().map_err(failed_to("write", &path))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[test]
    fn a_new_identity_is_written_as_java_writes_it_and_then_kept() {
        let app = tempfile::tempdir().unwrap();
        let identity = load_or_create(app.path()).unwrap();
        let text = fs::read_to_string(app.path().join(METADATA_FILE)).unwrap();
        assert_eq!(text, format!(r#"{{"processId":"{}"}}"#, identity.process_id));
        assert_eq!(load_or_create(app.path()).unwrap(), identity);
    }

    #[rstest]
    fn a_damaged_file_is_replaced_once(
        #[values("", "{\"processId\":null}", "{\"processId\":\"1f")] text: &str,
    ) {
        let app = tempfile::tempdir().unwrap();
        fs::write(app.path().join(METADATA_FILE), text).unwrap();
        let identity = load_or_create(app.path()).unwrap();
        assert_eq!(load_or_create(app.path()).unwrap(), identity);
    }
}
