//! The reaper: finds the topics that have lost their resource, and deletes those that it has proof about.
//!
//! Whatever cannot be read ends the round. Missing or partial information never deletes anything.

mod brakes;
mod deletion;
mod explain;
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
use self::live::Live;
use self::orphans::Wanted;
use self::report::Reporter;
pub use self::report::Reports;
use self::round::{Inputs, Outcome, Reaper};
use self::verdict::{MIN_QUIET, Rules};
use crate::connection::Connection;
use crate::topic::{self, Site, crd};

const AFTER_FAILURE: Duration = Duration::from_secs(5);
/// A mass release asks for a round with every resource. Rounds keep this far apart, and serve them together.
const BETWEEN_ROUNDS: Duration = Duration::from_millis(250);
/// A wait that ends later than this was not watched: the process or its node stood still.
const OVERSLEEP: Duration = Duration::from_secs(5);

pub enum Signal {
    Look,
    Stop,
}

pub fn run(site: &Site, reports: &Reports, signals: &Receiver<Signal>) {
    let (mut reaper, mut reporter) = (Reaper::default(), Reporter::new(site, reports));
    let (mut next_scan, mut watched) = (Instant::now(), Duration::ZERO);
    loop {
        let started = Instant::now();
        let full_scan = next_scan <= started;
        let result = match site.context.connections.get(&site.connection) {
            Ok(connection) => round(site, &connection, &mut reaper, watched, full_scan).inspect(|_| {
                let next = Instant::now() + connection.object.spec.reaper.interval.to_std().max(MIN_QUIET);
                next_scan = if full_scan { next } else { next_scan.min(next) };
            }),
            Err(unavailable) if unavailable.is_pending() => Err(Halt::Starting),
            Err(unavailable) => Err(Halt::Failed(unavailable.message)),
        };
        if !matches!(result, Err(Halt::Starting)) {
            site.context.metrics.reconciled("reaper", started, result.is_ok());
        }
        let until_scan = next_scan.saturating_duration_since(Instant::now());
        let mut pause = result
            .as_ref()
            .map_or(AFTER_FAILURE, |outcome| outcome.next_round.unwrap_or(until_scan).min(until_scan));
        if result.as_ref().is_ok_and(|outcome| !outcome.deleted.is_empty()) {
            let _ = site.to_worker.send(topic::Signal::Unready);
        }
        if !reporter.report(&result) {
            pause = pause.min(AFTER_FAILURE);
        }
        let succeeded = result.is_ok();
        drop(result);

        let asleep = Instant::now();
        std::thread::sleep(BETWEEN_ROUNDS);
        let first = signals.recv_timeout(pause.saturating_sub(BETWEEN_ROUNDS)).ok();
        if first.into_iter().chain(signals.try_iter()).any(|signal| matches!(signal, Signal::Stop)) {
            return reporter.forget();
        }
        watched = if succeeded { asleep.elapsed().min(pause + OVERSLEEP) } else { Duration::ZERO };
    }
}

fn round(
    site: &Site,
    connection: &Connection,
    reaper: &mut Reaper,
    elapsed: Duration,
    full_scan: bool,
) -> Result<Outcome, Halt> {
    let spec = &connection.object.spec.reaper;
    let unmanaged = spec.unmanaged.as_ref();
    let patterns = orphans::patterns(unmanaged.map_or(&[], |unmanaged| &unmanaged.patterns))
        .map_err(Halt::InvalidPattern)?;
    check_definitions(site)?;
    let keep_list = match unmanaged.and_then(|unmanaged| unmanaged.keep_list.as_deref()) {
        Some(name) => site.ask(keep_list(site, name)).map_err(Halt::KeepList)?,
        None => HashSet::new(),
    };
    let inputs = Inputs {
        connection: &site.connection,
        rules: Rules {
            spec,
            cluster_uid: &site.context.cluster_uid,
            keep_list: &keep_list,
            planned: &site.planned(|_| true),
        },
        wanted: &Wanted::of(site.resources.state().iter().map(AsRef::as_ref), &site.connection),
        unmanaged: &patterns,
        elapsed,
        full_scan,
        rate_window: site.settings().deletion_rate_window,
        settle_time: site.settings().deletion_settle_time,
    };
    reaper.round(&mut Live { site, connection }, &inputs).map_err(|error| Halt::Failed(format!("{error:#}")))
}

/// These reads also show that the API server is there, without which nobody could undo a release.
fn check_definitions(site: &Site) -> Result<(), Halt> {
    let client = &site.context.client;
    let definitions = site.ask(try_join(crd::check(client), crd::check_connection(client)));
    let (topics, connections) =
        definitions.map_err(|error| Halt::Failed(format!("reading Weir's CRDs: {error}")))?;
    if topics.being_deleted {
        return Err(Halt::CrdBeingDeleted);
    }
    topics.lacks.or(connections.lacks).map_or(Ok(()), |lacks| Err(Halt::CrdOutdated(lacks)))
}

async fn keep_list(site: &Site, name: &str) -> anyhow::Result<HashSet<String>> {
    let namespace = &site.context.settings.namespace;
    let list = Api::<ConfigMap>::namespaced(site.context.client.clone(), namespace).get(name).await;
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
