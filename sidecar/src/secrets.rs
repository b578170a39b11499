//! The keys of `spec.secrets`. A key that has been read stays for the life of the process, whatever becomes of its file.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use anyhow::{Context, ensure};
use openssl::{hash::MessageDigest, pkcs5::pbkdf2_hmac};
use parking_lot::Mutex;
use weir_deploy::{NotReady, secrets};
use weir_expr::Secret;
use weir_plan::{report::Reason, secret_feature};

/// A check value is public, so each guess at the key behind it has to be slow.
const CHECK_ROUNDS: usize = 50_000;

pub struct Secrets {
    dir: Option<PathBuf>,
    /// Those that it should have.
    names: BTreeSet<String>,
    application_id: String,
    /// Each with its pin.
    keys: Mutex<BTreeMap<String, (Secret, String)>>,
}

impl Secrets {
    pub fn new(dir: Option<PathBuf>, names: BTreeSet<String>, application_id: &str) -> Self {
        Self { dir, names, application_id: application_id.to_owned(), keys: Mutex::default() }
    }

    pub fn read_all(&self) -> anyhow::Result<()> {
        self.names.iter().map(|name| self.key(name).map(drop)).fold(Ok(()), Result::and)
    }

    /// It looks again for the keys that it lacks, since a Secret may be made after its pods.
    pub fn features(&self) -> impl Iterator<Item = String> {
        self.names.iter().flat_map(|name| match self.pin(name) {
            Some(pin) => vec![secret_feature(name), pin],
            None => vec![secrets::absence(name)],
        })
    }

    pub fn pin(&self, name: &str) -> Option<String> {
        self.key(name).ok().map(|(_, pin)| pin)
    }

    /// The keys of a deployment with these features, if they are the very ones that it is held to.
    pub fn required_by(&self, features: &BTreeSet<String>) -> Result<BTreeMap<String, Secret>, NotReady> {
        let required = |name: &str| {
            let (key, own) = self.key(name).map_err(|_| secrets::missing("this process", name))?;
            match secrets::pin_of(features, name) {
                Some(pin) if *pin == own => Ok((name.to_owned(), key)),
                Some(_) => Err(secrets::changed("this process", name)),
                None => Err(NotReady::new(
                    Reason::WaitingForPlan,
                    format!("the operator has yet to record which key the secret {name} has"),
                )),
            }
        };
        secrets::names(features).map(required).collect()
    }

    fn key(&self, name: &str) -> anyhow::Result<(Secret, String)> {
        let mut keys = self.keys.lock();
        if let Some(known) = keys.get(name) {
            return Ok(known.clone());
        }
        let read = self.read(name).with_context(|| format!("the secret {name:?}"))?;
        Ok(keys.entry(name.to_owned()).or_insert(read).clone())
    }

    fn read(&self, name: &str) -> anyhow::Result<(Secret, String)> {
        let is_name = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        ensure!(is_name, "a name has only lower-case letters, digits and hyphens");
        let dir = self.dir.as_ref().context("give --secrets-dir DIR, with its key in a file of that name")?;
        let path = dir.join(name);
        let key = std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(
            !key.is_empty(),
            "{} is empty, and anybody could compute what an empty key gives",
            path.display()
        );
        let (salt, mut check) = (format!("weir/{}/{name}", self.application_id), [0; 4]);
        pbkdf2_hmac(&key, salt.as_bytes(), CHECK_ROUNDS, MessageDigest::sha256(), &mut check)?;
        Ok((key.as_slice().into(), secrets::pin(name, u32::from_be_bytes(check))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_key_that_a_deployment_is_held_to_runs_it() {
        let dir = tempfile::tempdir().unwrap();
        let write = |key: &[u8]| std::fs::write(dir.path().join("pepper"), key).unwrap();
        let start = || Secrets::new(Some(dir.path().into()), ["pepper".to_owned()].into(), "app");
        let refusal = |own: &Secrets, features: &_| own.required_by(features).err().map(|it| it.reason);
        let (first, unpinned) = (start(), BTreeSet::from([secret_feature("pepper")]));

        write(b"");
        assert!(format!("{:#}", first.read_all().unwrap_err()).contains("is empty"));
        assert_eq!(Vec::from_iter(first.features()), [secrets::absence("pepper")]);
        assert_eq!(refusal(&first, &unpinned), Some(Reason::SecretMissing));

        write(b"\xff\x00key");
        let pinned = BTreeSet::from_iter(first.features());
        assert_eq!(refusal(&first, &unpinned), Some(Reason::WaitingForPlan));
        assert_eq!(start().required_by(&pinned).unwrap().len(), 1);

        write(b"\xff\x00key\n");
        assert_eq!(refusal(&first, &pinned), None);
        assert_eq!(refusal(&start(), &pinned), Some(Reason::SecretChanged));
    }

    #[test]
    fn a_check_value_is_the_same_in_every_release() {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("pepper"), "key").unwrap();
        let secrets = Secrets::new(Some(dir.path().into()), BTreeSet::new(), "app");
        assert_eq!(secrets.pin("pepper").as_deref(), Some("secret:pepper=c5ee0112"));
        assert_eq!(secrets.pin("./pepper"), None);
    }
}
