//! The keys of `spec.secrets`, from files.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result, bail, ensure};
use weir_crds::app::StreamAppSpec;
use weir_expr::Secret;
use weir_plan::{Plan, secret_feature};

use super::NamedFile;

/// Only those that an expression uses must be given.
pub(super) fn read(
    files: &[NamedFile],
    spec: &StreamAppSpec,
    plan: &Plan,
) -> Result<BTreeMap<String, Secret>> {
    let (declared, features, mut secrets) = (spec.secret_names(), plan.features(), BTreeMap::new());
    for NamedFile { name, path } in files {
        ensure!(declared.contains(name), "--secret {name}: spec.secrets has no secret of that name");
        let key = fs::read(path).with_context(|| format!("--secret {name}={}", path.display()))?;
        ensure!(!key.is_empty(), "--secret {name}={}: the file is empty", path.display());
        // Every byte counts, as in a Secret that is made from this file.
        if key.ends_with(b"\n") {
            eprintln!("note: the secret {name} ends in a line break, which is part of the key");
        }
        secrets.insert(name.clone(), Secret::from(&key[..]));
    }
    match declared
        .iter()
        .find(|name| features.contains(&secret_feature(name)) && !secrets.contains_key(*name))
    {
        Some(name) => bail!("an expression uses the secret {name}; give its key: --secret {name}=FILE"),
        None => Ok(secrets),
    }
}
