//! Whether an app's pods can run a plan. No I/O.

use std::collections::BTreeSet;

use weir_kafka::deploy::Blocker;

use super::fleet::Fleet;

pub struct Versions<'a> {
    pub app_name: &'a str,
    pub fleet: &'a Fleet,
    /// The app names its own sidecar image, which may be of any release.
    pub is_pinned: bool,
}

impl Versions<'_> {
    /// Fails if a pod has said that it lacks one of these features.
    pub fn none_lacks(&self, features: &BTreeSet<String>) -> Result<(), Blocker> {
        for (ordinal, report) in
            self.fleet.pods.iter().filter_map(|(ordinal, pod)| Some((ordinal, pod.report.as_ref()?)))
        {
            let lacking: Vec<_> = features.difference(&report.features).map(String::as_str).collect();
            if !lacking.is_empty() {
                let remedy = match self.is_pinned {
                    true => "raise or remove spec.sidecar.image",
                    false => "it gets the operator's sidecar image when the rollout reaches it",
                };
                let (name, lacking) = (self.app_name, lacking.join(", "));
                let message =
                    format!("pod {name}-{ordinal} is too old for a plan that uses {lacking}; {remedy}");
                return Err(Blocker::new("SidecarTooOld", message));
            }
        }
        Ok(())
    }

    /// Succeeds only if every pod has said that it knows these features, which the plan in force does without.
    pub fn all_know(&self, features: &BTreeSet<String>) -> Result<(), Blocker> {
        if features.is_empty() {
            return Ok(());
        }
        self.none_lacks(features)?;
        let unknown = |who: String| {
            let features = Vec::from_iter(features.iter().map(String::as_str)).join(", ");
            let message =
                format!("the last plan stays in force until {who} has said that it knows {features}");
            Err(Blocker::new("CheckingVersions", message))
        };
        match self.fleet.pods.iter().find(|(_, pod)| pod.report.is_none()) {
            Some((ordinal, _)) => unknown(format!("pod {}-{ordinal}", self.app_name)),
            None if self.fleet.pods.is_empty() && self.is_pinned => {
                unknown("a pod of spec.sidecar.image".to_owned())
            }
            None => Ok(()),
        }
    }
}
