//! Holds an app to the keys that it began with. No I/O.
//!
//! A Secret can change at any time, and a pod reads it when it starts. So a pod reports a check value of each key as one
//! more feature, the deployment takes the first that all agree on, and a pod that lacks that feature runs nothing.

use std::collections::BTreeSet;

use weir_crds::Reason;
use weir_plan::secret_feature;

use super::NotReady;

type Features = BTreeSet<String>;

/// A pod has it if its key has this check value.
pub fn pin(name: &str, check: u32) -> String {
    format!("{}={check:08x}", secret_feature(name))
}

/// A pod reports it if it should have the secret, and finds no key.
pub fn absence(name: &str) -> String {
    format!("no-{}", secret_feature(name))
}

/// Whether it stands for a secret or its pin, and so says nothing of a pod's release.
pub fn is_secret(feature: &str) -> bool {
    feature.starts_with(&secret_feature(""))
}

pub fn names(features: &Features) -> impl Iterator<Item = &str> {
    let prefix = secret_feature("");
    features.iter().filter_map(move |own| own.strip_prefix(&prefix)).filter(|name| !name.contains('='))
}

pub fn pin_of<'a>(features: &'a Features, name: &str) -> Option<&'a String> {
    let prefix = secret_feature(name) + "=";
    features.iter().find(|own| own.starts_with(&prefix))
}

pub fn unpinned(features: &Features) -> impl Iterator<Item = &str> {
    names(features).filter(|name| pin_of(features, name).is_none())
}

/// Each secret keeps the pin that it had `before`, or else takes the one that is offered.
pub fn pinned(
    mut features: Features,
    before: Option<&Features>,
    offered: impl Fn(&str) -> Option<String>,
) -> Features {
    let pin = |name| before.and_then(|before| pin_of(before, name).cloned()).or_else(|| offered(name));
    let pins: Vec<_> = names(&features).filter_map(pin).collect();
    features.extend(pins);
    features
}

/// `who` is a pod, or a process.
pub fn missing(who: &str, name: &str) -> NotReady {
    let message = format!(
        "{who} has no key for the secret {name}; the Secret and the key that spec.secrets names must exist, and not be empty"
    );
    NotReady::new(Reason::SecretMissing, message)
}

pub fn changed(who: &str, name: &str) -> NotReady {
    let message = format!(
        "{who} has another key for the secret {name} than the app has run with, and would give other results; put the \
         old key back and restart it, or give the new key a new name in spec.secrets and in the expressions"
    );
    NotReady::new(Reason::SecretChanged, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pin_lasts_as_long_as_its_secret_is_used() {
        let using = |names: &[&str]| Features::from_iter(names.iter().map(|name| secret_feature(name)));
        let first = pinned(using(&["a", "ab", "b"]), None, |name| (name != "a").then(|| pin(name, 1)));
        assert_eq!(Vec::from_iter(unpinned(&first)), ["a"]);

        let mut expected = using(&["a", "ab"]);
        expected.extend([pin("a", 2), pin("ab", 1)]);
        assert_eq!(pinned(using(&["a", "ab"]), Some(&first), |name| Some(pin(name, 2))), expected);
    }
}
