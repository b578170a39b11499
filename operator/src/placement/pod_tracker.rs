//! What the operator believes about an app's pods. A wrong belief costs time, never correctness.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use weir_plan::{
    Ordinal, TaskId,
    commit::ProducerEpoch,
    report::{QueriesReport, SidecarReport, TaskReport, TaskState},
};

use super::view::{Freshness, Health, Member, Members};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodFacts {
    pub uid: String,
    pub ip: Option<IpAddr>,
    pub node: Option<String>,
    pub zone: Option<String>,
    pub terminating: bool,
}

pub enum Answer {
    Report(Arc<SidecarReport>),
    /// Nothing listens there, so the process is gone.
    Refused,
    Silence(String),
}

#[derive(Clone, Debug, Default)]
pub struct TrackedPod {
    pub facts: Option<PodFacts>,
    /// The last one of the running process, even if it has gone silent since.
    pub report: Option<Arc<SidecarReport>>,
    /// The last that it said of its queries.
    pub queries: Option<Arc<QueriesReport>>,
    pub silence: Option<String>,
    pub was_ready: bool,
    /// Absent while it works.
    pub failing_since: Option<Instant>,
    last_worked: Option<Instant>,
    /// The process that last worked is known to be gone.
    died: bool,
    /// These outlast the pod, whose volume will probably bring it back to the same place.
    node: Option<String>,
    zone: Option<String>,
}

impl TrackedPod {
    pub fn works(&self) -> bool {
        self.failing_since.is_none()
    }

    /// Its report, unless that is out of date.
    pub fn live_report(&self) -> Option<&SidecarReport> {
        self.report.as_deref().filter(|_| self.silence.is_none())
    }
}

#[derive(Clone, Debug)]
pub struct Expectations<'a> {
    pub replicas: u32,
    pub replace: Option<&'a str>,
    /// A pod that is replaced gives its stateful tasks away first.
    pub evacuate: bool,
    pub failure_timeout: Duration,
    pub reassign_after: Duration,
    pub acceptable_lag: u64,
}

#[derive(Clone, Debug, Default)]
pub struct PodTracker {
    pub pods: BTreeMap<Ordinal, TrackedPod>,
    /// Since when some pod has worked without a break. While none does, the fault is more likely in
    /// Kafka or in the network, or the app is only starting, and so no pod is blamed.
    working_since: Option<Instant>,
}

impl PodTracker {
    fn track(&mut self, ordinal: Ordinal, now: Instant) -> &mut TrackedPod {
        self.pods
            .entry(ordinal)
            .or_insert_with(|| TrackedPod { failing_since: Some(now), ..Default::default() })
    }

    /// Tracks the ordinals below `replicas`, whether or not they have a pod, and no other without one.
    pub fn resize(&mut self, replicas: u32, now: Instant) {
        self.pods.retain(|ordinal, pod| ordinal.0 < replicas || pod.facts.is_some());
        for ordinal in 0..replicas {
            self.track(Ordinal(ordinal), now);
        }
    }

    pub fn set_pod(&mut self, ordinal: Ordinal, facts: Option<PodFacts>, now: Instant) {
        let pod = self.track(ordinal, now);
        if pod.facts.as_ref().map(|facts| &facts.uid) != facts.as_ref().map(|facts| &facts.uid) {
            (pod.report, pod.silence, pod.was_ready, pod.died) = (None, None, false, true);
            pod.queries = None;
            pod.failing_since.get_or_insert(now);
        }
        if let Some(facts) = facts.as_ref().filter(|facts| facts.node.is_some()) {
            (pod.node, pod.zone) = (facts.node.clone(), facts.zone.clone());
        }
        pod.facts = facts;
        self.update_working_since(now);
    }

    /// `asked` is when the request began.
    pub fn hear(&mut self, ordinal: Ordinal, uid: &str, answer: Answer, asked: Instant) {
        let pod = self.pods.get_mut(&ordinal);
        let Some(pod) = pod.filter(|pod| pod.facts.as_ref().is_some_and(|facts| facts.uid == uid)) else {
            return;
        };
        let works = matches!(&answer, Answer::Report(report) if report.problem.is_none());
        match answer {
            Answer::Report(report) => {
                pod.was_ready |= report.ready;
                (pod.report, pod.silence) = (Some(report), None);
            }
            Answer::Refused => {
                (pod.report, pod.silence, pod.died) = (None, Some("nothing listens there".to_owned()), true);
            }
            Answer::Silence(cause) => pod.silence = Some(cause),
        }
        if works {
            (pod.failing_since, pod.last_worked, pod.died) = (None, Some(asked), false);
        } else {
            pod.failing_since.get_or_insert(asked);
        }
        self.update_working_since(asked);
    }

    pub fn unfinished_commits(&self) -> BTreeMap<Ordinal, ProducerEpoch> {
        let of = |(ordinal, pod): (&Ordinal, &TrackedPod)| {
            Some((*ordinal, pod.report.as_ref()?.unfinished_commit?))
        };
        self.pods.iter().filter_map(of).collect()
    }

    fn update_working_since(&mut self, now: Instant) {
        let any_works = self.pods.values().any(TrackedPod::works);
        self.working_since = any_works.then(|| self.working_since.unwrap_or(now));
    }

    pub fn members(&self, expected: &Expectations, now: Instant) -> Members {
        let member = |ordinal: Ordinal, pod: &TrackedPod| {
            let replaced =
                pod.facts.as_ref().is_some_and(|facts| Some(facts.uid.as_str()) == expected.replace);
            let health = self.health(pod, replaced, expected, now);
            let trusted = !matches!(health, Health::Down | Health::Lost);
            let copies = pod.report.as_deref().map(|report| copies(report, trusted, expected.acceptable_lag));
            Member {
                health,
                wanted: ordinal.0 < expected.replicas,
                evacuate: replaced && expected.evacuate,
                node: pod.node.clone(),
                zone: pod.zone.clone(),
                copies: copies.unwrap_or_default(),
            }
        };
        self.pods.iter().map(|(ordinal, pod)| (*ordinal, member(*ordinal, pod))).collect()
    }

    fn health(&self, pod: &TrackedPod, replaced: bool, expected: &Expectations, now: Instant) -> Health {
        let Some(failing_since) = pod.failing_since else {
            let terminating = pod.facts.as_ref().is_some_and(|facts| facts.terminating);
            let draining = pod.report.as_ref().is_some_and(|report| report.draining);
            return if replaced || terminating || draining { Health::Leaving } else { Health::Up };
        };
        let Some(working_since) = self.working_since else { return Health::Unsure };
        let blamed_for = now.saturating_duration_since(failing_since.max(working_since));
        let died_alone = pod.died && pod.last_worked.is_some_and(|worked| worked >= working_since);
        if !died_alone && blamed_for < expected.failure_timeout {
            Health::Unsure
        } else if blamed_for < expected.reassign_after {
            Health::Down
        } else {
            Health::Lost
        }
    }
}

fn copies(report: &SidecarReport, trusted: bool, acceptable_lag: u64) -> BTreeMap<TaskId, Freshness> {
    let stored = report.stored_tasks.iter().map(|task| (task.clone(), Freshness::Files));
    let open = report.tasks.iter().filter(|_| trusted);
    stored.chain(open.map(|task| (task.id.clone(), freshness(task, acceptable_lag)))).collect()
}

pub fn freshness(task: &TaskReport, acceptable_lag: u64) -> Freshness {
    match (task.state, task.restore) {
        (TaskState::Running, _) => Freshness::CaughtUp,
        (TaskState::Restoring | TaskState::Standby, Some(restore)) if task.problem.is_none() => {
            if restore.remaining <= acceptable_lag { Freshness::CaughtUp } else { Freshness::Behind }
        }
        _ => Freshness::Files,
    }
}

#[cfg(test)]
pub mod tests {
    use uuid::Uuid;
    use weir_plan::ProcessId;

    use super::*;

    pub fn report(ordinal: u32, process: u128) -> Answer {
        Answer::Report(Arc::new(SidecarReport {
            unfinished_commit: None,
            features: Default::default(),
            application_id: "app".into(),
            process_id: ProcessId(Uuid::from_u128(process)),
            ordinal: Ordinal(ordinal),
            pod_uid: format!("uid-{ordinal}"),
            ready: true,
            draining: false,
            revision: Some(1),
            problem: None,
            tasks: Vec::new(),
            stored_tasks: Vec::new(),
        }))
    }

    /// Pod `n` works, and shows `processes[n]`.
    pub fn working(processes: &[u128], now: Instant) -> PodTracker {
        let mut tracker = PodTracker::default();
        for (ordinal, process) in (0..).zip(processes) {
            let uid = format!("uid-{ordinal}");
            tracker.set_pod(Ordinal(ordinal), Some(PodFacts { uid: uid.clone(), ..Default::default() }), now);
            tracker.hear(Ordinal(ordinal), &uid, report(ordinal, *process), now);
        }
        tracker
    }

    fn health(tracker: &PodTracker, start: Instant, seconds: u64) -> Health {
        let expected = Expectations {
            replicas: 2,
            replace: None,
            evacuate: false,
            failure_timeout: Duration::from_secs(5),
            reassign_after: Duration::from_secs(60),
            acceptable_lag: 0,
        };
        tracker.members(&expected, start + Duration::from_secs(seconds))[&Ordinal(1)].health
    }

    #[test]
    fn a_silent_pod_is_down_after_the_timeout_and_lost_after_the_wait() {
        let start = Instant::now();
        let mut tracker = working(&[1, 2], start);
        tracker.hear(Ordinal(1), "uid-1", Answer::Silence("timed out".into()), start);
        assert_eq!(
            [4, 5, 60].map(|at| health(&tracker, start, at)),
            [Health::Unsure, Health::Down, Health::Lost]
        );
    }

    #[test]
    fn a_killed_or_deleted_pod_is_down_at_once() {
        let start = Instant::now();
        let (mut killed, mut deleted) = (working(&[1, 2], start), working(&[1, 2], start));
        killed.hear(Ordinal(1), "uid-1", Answer::Refused, start);
        deleted.set_pod(Ordinal(1), None, start);
        assert_eq!([&killed, &deleted].map(|tracker| health(tracker, start, 0)), [Health::Down; 2]);
    }

    #[test]
    fn no_pod_is_blamed_for_an_outage_of_all() {
        let start = Instant::now();
        let mut tracker = working(&[1, 2], start);
        tracker.hear(Ordinal(0), "uid-0", Answer::Refused, start);
        tracker.hear(Ordinal(1), "uid-1", Answer::Refused, start);
        assert_eq!(health(&tracker, start, 600), Health::Unsure);
        tracker.hear(Ordinal(0), "uid-0", report(0, 1), start + Duration::from_secs(600));
        assert_eq!([604, 605].map(|at| health(&tracker, start, at)), [Health::Unsure, Health::Down]);
    }

    #[test]
    fn an_answer_from_an_earlier_pod_is_ignored() {
        let start = Instant::now();
        let mut tracker = working(&[1, 2], start);
        tracker.hear(Ordinal(1), "an-earlier-uid", Answer::Refused, start);
        assert_eq!(health(&tracker, start, 9), Health::Up);
    }
}
