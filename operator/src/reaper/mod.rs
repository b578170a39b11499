//! The reaper: finds the topics that have lost their resource, and deletes those that it has proof about.
//!
//! Whatever cannot be read ends the round. Missing or partial information never deletes anything.

mod backend;
mod deletion;
mod explain;
mod inputs;
mod limits;
mod live;
mod orphans;
mod report;
mod round;
mod sample;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
mod verdict;
mod watch;

use std::collections::HashSet;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use anyhow::Context as _;
use futures::future::try_join;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;

use self::explain::Halt;
use self::inputs::Inputs;
use self::live::LiveBackend;
use self::orphans::Wanted;
use self::report::Reporter;
pub use self::report::Reports;
use self::round::{Outcome, Reaper};
use self::verdict::{MIN_QUIET, Rules};
use weir_crds::Reason;

use crate::connection_registry::Connection;
use crate::crd;
use crate::topic_context::{ReaperSignal, TopicContext, WorkerSignal};

const AFTER_FAILURE: Duration = Duration::from_secs(5);
/// A mass release asks for a round with every resource. Rounds keep this far apart, and serve them together.
const BETWEEN_ROUNDS: Duration = Duration::from_millis(250);
/// A wait that ends later than this was not watched: the process or its node stood still.
const OVERSLEEP: Duration = Duration::from_secs(5);

pub fn run(shared: &TopicContext, reports: &Reports, signals: &Receiver<ReaperSignal>) {
    let (mut reaper, mut reporter) = (Reaper::default(), Reporter::new(shared, reports));
    let (mut next_scan, mut watched) = (Instant::now(), Duration::ZERO);
    loop {
        let started = Instant::now();
        let full_scan = next_scan <= started;
        let result = match shared.context.connections.get(&shared.connection) {
            Ok(connection) => round(shared, &connection, &mut reaper, watched, full_scan).inspect(|_| {
                let next = Instant::now() + connection.object.spec.reaper.interval.to_std().max(MIN_QUIET);
                next_scan = if full_scan { next } else { next_scan.min(next) };
            }),
            Err(unavailable) if unavailable.reason == Reason::Connecting => Err(Halt::Starting),
            Err(unavailable) => Err(Halt::Failed(unavailable.message)),
        };
        if !matches!(result, Err(Halt::Starting)) {
            shared.context.metrics.reconciled("reaper", started, result.is_ok());
        }
        let until_scan = next_scan.saturating_duration_since(Instant::now());
        let mut pause = result
            .as_ref()
            .map_or(AFTER_FAILURE, |outcome| outcome.next_round.unwrap_or(until_scan).min(until_scan));
        if result.as_ref().is_ok_and(|outcome| !outcome.deleted.is_empty()) {
            let _ = shared.to_worker.send(WorkerSignal::Unready);
        }
        if !reporter.report(&result) {
            pause = pause.min(AFTER_FAILURE);
        }
        let succeeded = result.is_ok();
        drop(result);

        let asleep = Instant::now();
        std::thread::sleep(BETWEEN_ROUNDS);
        let first = signals.recv_timeout(pause.saturating_sub(BETWEEN_ROUNDS)).ok();
        if first.into_iter().chain(signals.try_iter()).any(|signal| matches!(signal, ReaperSignal::Stop)) {
            return reporter.forget();
        }
        watched = if succeeded { asleep.elapsed().min(pause + OVERSLEEP) } else { Duration::ZERO };
    }
}

fn round(
    shared: &TopicContext,
    connection: &Connection,
    reaper: &mut Reaper,
    elapsed: Duration,
    full_scan: bool,
) -> Result<Outcome, Halt> {
    let spec = &connection.object.spec.reaper;
    let unmanaged = spec.unmanaged.as_ref();
    let patterns = orphans::patterns(unmanaged.map_or(&[], |unmanaged| &unmanaged.patterns))
        .map_err(Halt::InvalidPattern)?;
    check_definitions(shared)?;
    let keep_list = match unmanaged.and_then(|unmanaged| unmanaged.keep_list.as_deref()) {
        Some(name) => shared.ask(keep_list(shared, name)).map_err(Halt::KeepList)?,
        None => HashSet::new(),
    };
    let inputs = Inputs {
        connection: &shared.connection,
        rules: Rules {
            spec,
            cluster_uid: &shared.context.cluster_uid,
            keep_list: &keep_list,
            planned: &shared.planned(|_| true),
        },
        wanted: &Wanted::of(shared.resources.state().iter().map(AsRef::as_ref), &shared.connection),
        unmanaged: &patterns,
        elapsed,
        full_scan,
        rate_window: shared.settings().deletion_rate_window,
        settle_time: shared.settings().deletion_settle_time,
    };
    reaper
        .round(&mut LiveBackend { shared, connection }, &inputs)
        .map_err(|error| Halt::Failed(format!("{error:#}")))
}

/// These reads also show that the API server is there, without which nobody could undo a release.
fn check_definitions(shared: &TopicContext) -> Result<(), Halt> {
    let client = &shared.context.client;
    let definitions = shared.ask(try_join(crd::check(client), crd::check_connection(client)));
    let (topics, connections) =
        definitions.map_err(|error| Halt::Failed(format!("reading Weir's CRDs: {error}")))?;
    if topics.being_deleted {
        return Err(Halt::CrdBeingDeleted);
    }
    topics.lacks.or(connections.lacks).map_or(Ok(()), |lacks| Err(Halt::CrdOutdated(lacks)))
}

async fn keep_list(shared: &TopicContext, name: &str) -> anyhow::Result<HashSet<String>> {
    let namespace = &shared.context.settings.namespace;
    let list = Api::<ConfigMap>::namespaced(shared.context.client.clone(), namespace).get(name).await;
    let list = list.with_context(|| format!("reading ConfigMap {namespace}/{name}"))?;
    let binary = list
        .binary_data
        .into_iter()
        .flatten()
        .map(|(_, bytes)| String::from_utf8_lossy(&bytes.0).into_owned());
    let values: Vec<_> = list.data.into_iter().flatten().map(|(_, text)| text).chain(binary).collect();
    // No topic name holds any other character, so lines, commas and a JSON array all work.
    let separator = |c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c);
    Ok(values.iter().flat_map(|text| text.split(separator)).map(str::to_owned).collect())
}
