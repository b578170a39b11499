//! The JSON file that tells a sidecar how to reach Kafka. It holds no secret, only paths to them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{ErrorKind, KafkaError, Result};
use crate::settings::{ClientSettings, Secret};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConnectionsFile {
    /// The cluster of the app's inputs, state and transactions.
    pub own: ClientSettings<PathBuf>,
    /// The clusters that a `to` names.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub others: BTreeMap<String, ClientSettings<PathBuf>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Connections {
    pub own: ClientSettings,
    pub others: BTreeMap<String, ClientSettings>,
}

impl Connections {
    /// For a file that a person wrote.
    pub fn check_cleartext(&self) -> Result<()> {
        self.own.check_cleartext().map_err(|error| error.context("own"))?;
        self.others.iter().try_for_each(|(name, other)| {
            other.check_cleartext().map_err(|error| error.context(format_args!("others.{name}")))
        })
    }
}

impl ConnectionsFile {
    /// Reads the file and the secrets that it points to; a relative path starts beside the file.
    /// After a rotation, the result differs from the last one.
    pub fn load(path: impl AsRef<Path>) -> Result<Connections> {
        let path = path.as_ref();
        let file: Self = serde_json::from_str(&read(path)?).map_err(|error| invalid(path, &error))?;
        let directory = path.parent().unwrap_or(path);
        let resolve = |settings: ClientSettings<PathBuf>| -> Result<ClientSettings> {
            let settings =
                settings.resolve(|file| read(&directory.join(file)).map(|text| Secret::new(&text)))?;
            settings.validate().map_err(|error| error.context(path.display()))?;
            Ok(settings)
        };
        let own = resolve(file.own)?;
        let others = file.others.into_iter().map(|(name, settings)| Ok((name, resolve(settings)?)));
        Ok(Connections { own, others: others.collect::<Result<_>>()? })
    }
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).map_err(|error| invalid(path, &error))
}

fn invalid(path: &Path, cause: &dyn std::error::Error) -> KafkaError {
    KafkaError::new(ErrorKind::Invalid, format!("cannot read {}: {cause}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = r#"{"own": {"bootstrapServers": ["kafka:9092"],
        "sasl": {"scramSha512": {"username": "shop", "password": "password"}}}}"#;

    #[test]
    fn a_secret_is_read_at_each_load_and_never_printed() {
        let directory = tempfile::tempdir().unwrap();
        let (file, password) = (directory.path().join("connections.json"), directory.path().join("password"));
        fs::write(&file, FILE).unwrap();
        let missing = ConnectionsFile::load(&file).unwrap_err().to_string();
        assert!(missing.contains(password.to_str().unwrap()), "{missing}");

        fs::write(&password, "first-word\n").unwrap();
        let first = ConnectionsFile::load(&file).unwrap();
        assert_eq!(first.own.client_config("test").get("sasl.password"), Some("first-word"));
        assert!(!format!("{first:?}").contains("first-word"));

        fs::write(&password, "second-word").unwrap();
        assert_ne!(ConnectionsFile::load(&file).unwrap(), first);
    }
}
