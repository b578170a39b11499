//! Whether an app's pods can run a plan. No I/O.

use std::collections::BTreeSet;

use weir_crds::Reason;
use weir_deploy::{NotReady, secrets};
use weir_plan::{Ordinal, secret_feature};

use super::{
    pod_tracker::PodTracker,
    view::{Health, Members},
};

pub struct Versions<'a> {
    pub app_name: &'a str,
    pub tracker: &'a PodTracker,
    /// The app names its own sidecar image, which may be of any release.
    pub is_pinned: bool,
}

impl Versions<'_> {
    /// Fails if a pod has said that it lacks one of these features.
    pub fn none_lacks(&self, features: &BTreeSet<String>) -> Result<(), NotReady> {
        for (ordinal, own) in self.reported() {
            let lacking = features.difference(own).map(String::as_str);
            let lacking: Vec<_> = lacking.filter(|feature| !secrets::is_secret(feature)).collect();
            if !lacking.is_empty() {
                let remedy = match self.is_pinned {
                    true => "raise or remove spec.sidecar.image",
                    false => "it gets the operator's sidecar image when the rollout reaches it",
                };
                let (name, lacking) = (self.app_name, lacking.join(", "));
                let message =
                    format!("pod {name}-{ordinal} is too old for a plan that uses {lacking}; {remedy}");
                return Err(NotReady::new(Reason::SidecarTooOld, message));
            }
        }
        secrets::names(features).try_for_each(|name| self.all_have(name, secrets::pin_of(features, name)))
    }

    fn all_have(&self, secret: &str, pin: Option<&String>) -> Result<(), NotReady> {
        let first = |test: &dyn Fn(&BTreeSet<String>) -> bool| {
            self.reported()
                .find(|(_, own)| test(own))
                .map(|(ordinal, _)| format!("pod {}-{ordinal}", self.app_name))
        };
        if let Some(pod) = first(&|own| own.contains(&secrets::absence(secret))) {
            return Err(secrets::missing(&pod, secret));
        }
        if let Some(pod) = first(&|own| !own.contains(&secret_feature(secret))) {
            let message =
                format!("the plan uses the secret {secret}, which {pod} gets when the rollout reaches it");
            return Err(NotReady::new(Reason::CheckingVersions, message));
        }
        match pin {
            Some(pin) => {
                first(&|own| !own.contains(pin)).map_or(Ok(()), |pod| Err(secrets::changed(&pod, secret)))
            }
            None if self.pins(secret).len() > 1 => Err(NotReady::new(
                Reason::SecretChanged,
                format!(
                    "the pods have read different keys for the secret {secret}; delete them, so that all read it anew"
                ),
            )),
            None => Ok(()),
        }
    }

    pub fn secret_pin(&self, secret: &str) -> Option<String> {
        let pins = self.pins(secret);
        pins.first().filter(|_| pins.len() == 1).map(ToString::to_string)
    }

    /// Whether a deployment waits for a pin that is now to be had.
    pub fn may_pin(&self, features: &BTreeSet<String>) -> bool {
        secrets::unpinned(features).any(|name| self.secret_pin(name).is_some())
    }

    fn pins(&self, secret: &str) -> BTreeSet<&String> {
        self.reported().filter_map(|(_, own)| secrets::pin_of(own, secret)).collect()
    }

    fn reported(&self) -> impl Iterator<Item = (Ordinal, &BTreeSet<String>)> {
        self.tracker.pods.iter().filter_map(|(ordinal, pod)| Some((*ordinal, &pod.report.as_ref()?.features)))
    }

    /// Succeeds only if every pod has said that it knows these features, which the plan in force does without.
    pub fn all_know(&self, features: &BTreeSet<String>) -> Result<(), NotReady> {
        if features.is_empty() {
            return Ok(());
        }
        self.none_lacks(features)?;
        let unknown = |who: String| {
            let features = Vec::from_iter(features.iter().map(String::as_str)).join(", ");
            let message =
                format!("the last plan stays in force until {who} has said that it knows {features}");
            Err(NotReady::new(Reason::CheckingVersions, message))
        };
        match self.tracker.pods.iter().find(|(_, pod)| pod.report.is_none()) {
            Some((ordinal, _)) => unknown(format!("pod {}-{ordinal}", self.app_name)),
            None if self.tracker.pods.is_empty() && self.is_pinned => {
                unknown("a pod of spec.sidecar.image".to_owned())
            }
            None => Ok(()),
        }
    }
}

pub fn any_knows(tracker: &PodTracker, features: &BTreeSet<String>) -> bool {
    let mut reports = tracker.pods.values().filter_map(|pod| pod.report.as_ref());
    features.is_empty() || reports.any(|report| features.is_subset(&report.features))
}

/// A pod that is too old for the plan in force gets no task.
pub fn exclude_old_pods(tracker: &PodTracker, features: &BTreeSet<String>, members: &mut Members) {
    for (ordinal, member) in members.iter_mut().filter(|(_, member)| member.health == Health::Up) {
        let report = tracker.pods.get(ordinal).and_then(|pod| pod.report.as_ref());
        if report.is_some_and(|report| !features.is_subset(&report.features)) {
            member.health = Health::Unsure;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{sync::Arc, time::Instant};

    use super::super::pod_tracker::Answer;
    use super::super::pod_tracker::tests::{report, working};
    use super::*;

    fn reason(tracker: &PodTracker, is_pinned: bool, features: &[&str]) -> Option<String> {
        let features = features.iter().map(ToString::to_string).collect();
        Versions { app_name: "app", tracker, is_pinned }
            .all_know(&features)
            .err()
            .map(|it| it.reason.to_string())
    }

    #[test]
    fn a_plan_waits_until_every_pod_has_said_that_it_knows_its_features() {
        let now = Instant::now();
        let mut tracker = working(&[1, 2], now);
        assert_eq!(reason(&tracker, false, &[]), None);
        for ordinal in 0..2 {
            assert_eq!(reason(&tracker, false, &["progress"]).as_deref(), Some("SidecarTooOld"));
            let Answer::Report(mut own) = report(ordinal, u128::from(ordinal) + 1) else { unreachable!() };
            Arc::make_mut(&mut own).features = weir_plan::known_features();
            tracker.hear(Ordinal(ordinal), &format!("uid-{ordinal}"), Answer::Report(own), now);
        }
        assert_eq!(reason(&tracker, true, &["progress"]), None);
        assert_eq!(reason(&tracker, true, &["teleport"]).as_deref(), Some("SidecarTooOld"));
    }

    #[test]
    fn a_secret_holds_a_plan_back_until_every_pod_has_the_same_key() {
        let has = |check| vec![secret_feature("p"), secrets::pin("p", check)];
        let (unpinned, absent) = (vec![secret_feature("p")], vec![secrets::absence("p")]);
        for (pods, plan, want, pin) in [
            (
                [vec![], has(1)],
                &unpinned,
                "CheckingVersions: the plan uses the secret p, which pod app-0",
                Some(1),
            ),
            ([vec![], absent], &unpinned, "SecretMissing: pod app-1", None),
            ([has(1), has(2)], &unpinned, "SecretChanged: the pods", None),
            ([has(1), has(2)], &has(1), "SecretChanged: pod app-1", None),
            ([has(2), has(2)], &has(1), "SecretChanged: pod app-0", Some(2)),
            ([has(1), has(1)], &unpinned, "fine", Some(1)),
            ([has(1), has(1)], &has(1), "fine", Some(1)),
        ] {
            let now = Instant::now();
            let mut tracker = working(&[1, 2], now);
            for (ordinal, features) in (0..).zip(pods) {
                let Answer::Report(mut own) = report(ordinal, u128::from(ordinal) + 1) else {
                    unreachable!()
                };
                Arc::make_mut(&mut own).features = features.into_iter().collect();
                tracker.hear(Ordinal(ordinal), &format!("uid-{ordinal}"), Answer::Report(own), now);
            }
            let versions = Versions { app_name: "app", tracker: &tracker, is_pinned: false };
            let outcome = versions.all_know(&plan.iter().cloned().collect());
            let got = outcome.map_or_else(|it| format!("{}: {it}", it.reason), |()| "fine".to_owned());
            assert!(got.starts_with(want), "{got}");
            assert_eq!(versions.secret_pin("p"), pin.map(|check| secrets::pin("p", check)), "{want}");
        }
    }

    #[test]
    fn with_no_pod_to_ask_only_the_operators_own_image_is_trusted() {
        assert_eq!(reason(&PodTracker::default(), false, &["progress"]), None);
        assert_eq!(reason(&PodTracker::default(), true, &["progress"]).as_deref(), Some("CheckingVersions"));
    }
}
