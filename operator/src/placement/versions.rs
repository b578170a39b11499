//! Whether an app's pods can run a plan. No I/O.

use std::collections::BTreeSet;

use weir_deploy::Blocker;

use super::{
    fleet::Fleet,
    view::{Health, Members},
};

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

pub fn any_knows(fleet: &Fleet, features: &BTreeSet<String>) -> bool {
    let mut reports = fleet.pods.values().filter_map(|pod| pod.report.as_ref());
    features.is_empty() || reports.any(|report| features.is_subset(&report.features))
}

/// A pod that is too old for the plan in force gets no task.
pub fn shun_old_pods(fleet: &Fleet, features: &BTreeSet<String>, members: &mut Members) {
    for (ordinal, member) in members.iter_mut().filter(|(_, member)| member.health == Health::Up) {
        let report = fleet.pods.get(ordinal).and_then(|pod| pod.report.as_ref());
        if report.is_some_and(|report| !features.is_subset(&report.features)) {
            member.health = Health::Unsure;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{sync::Arc, time::Instant};

    use weir_plan::Ordinal;

    use super::super::fleet::Answer;
    use super::super::fleet::tests::{report, working};
    use super::*;

    fn reason(fleet: &Fleet, is_pinned: bool, features: &[&str]) -> Option<String> {
        let features = features.iter().map(ToString::to_string).collect();
        Versions { app_name: "app", fleet, is_pinned }.all_know(&features).err().map(|it| it.reason)
    }

    #[test]
    fn a_plan_waits_until_every_pod_has_said_that_it_knows_its_features() {
        let now = Instant::now();
        let mut fleet = working(&[1, 2], now);
        assert_eq!(reason(&fleet, false, &[]), None);
        for ordinal in 0..2 {
            assert_eq!(reason(&fleet, false, &["progress"]).as_deref(), Some("SidecarTooOld"));
            let Answer::Report(mut own) = report(ordinal, u128::from(ordinal) + 1) else { unreachable!() };
            Arc::make_mut(&mut own).features = weir_plan::known_features();
            fleet.hear(Ordinal(ordinal), &format!("uid-{ordinal}"), Answer::Report(own), now);
        }
        assert_eq!(reason(&fleet, true, &["progress"]), None);
        assert_eq!(reason(&fleet, true, &["teleport"]).as_deref(), Some("SidecarTooOld"));
    }

    #[test]
    fn with_no_pod_to_ask_only_the_operators_own_image_is_trusted() {
        assert_eq!(reason(&Fleet::default(), false, &["progress"]), None);
        assert_eq!(reason(&Fleet::default(), true, &["progress"]).as_deref(), Some("CheckingVersions"));
    }
}
