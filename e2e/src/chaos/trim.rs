//! Deletes the head of a changelog, and waits until its task has written it anew.
//!
//! Meanwhile the volumes have the only copy, and to lose them too is a rightful halt. So this fault
//! overlaps with no other. Volumes that are lost later show whether the repair was whole.

use std::{collections::BTreeMap, thread::sleep, time::Duration};

use anyhow::{Result, ensure};
use weir_e2e::{
    cluster::{ENGINE, Pod},
    eventually,
    report::State,
    wait::within,
};

use crate::{APP, PARTITIONS, RECOVERY, World, schedule::Fault};

/// Those whose recent records are all still needed. A window's may have expired by the time of the trim.
const STORES: [&str; 4] = ["counts", "groups", "pairs-this-join-store", "pairs-other-join-store"];
/// Longer than `WEIR_FLUSH_INTERVAL` in `app.yaml`.
const FLUSH: Duration = Duration::from_secs(4);

const COUNTER: &str = "weir_changelog_rewrites_total";
const LOG_LINE: &str = "wrote the changelog anew";

/// What one run of an engine has counted and logged.
#[derive(Clone, Copy, Debug, Default)]
struct Rewrites {
    counted: u64,
    logged: usize,
}

impl World<'_> {
    pub fn trim_changelog(&self, fault: &Fault, note: impl Fn(&str)) -> Result<()> {
        let kafka = &self.sandbox.kafka;
        let topic = format!("{}-{}-changelog", self.sandbox.name, STORES[fault.pick % STORES.len()]);
        let partition = fault.pick / STORES.len() % PARTITIONS;
        // A lower offset might hit only what an earlier repair has replaced.
        let offset = eventually(&format!("records in {topic}"), || {
            let (start, end) =
                (kafka.start_offsets(&topic)?[partition], kafka.stable_offsets(&topic)?[partition]);
            ensure!(start < end, "partition {partition} is empty");
            Ok(end)
        })?;
        self.await_health()?;
        within(RECOVERY, "every task to run where it will stay", || self.ensure_settled())?;
        // Only files outlive a session, so they must have what the log is about to lose.
        sleep(FLUSH);

        let before = eventually("the pods' rewrites so far", || self.rewrites())?;
        self.delete_head(&topic, partition, offset)?;
        note(&format!("partition {partition} of {topic}, below offset {offset}"));
        within(RECOVERY, "the changelog to be written anew", || {
            let now = self.rewrites()?;
            let repaired = now.iter().any(|(engine, now)| {
                let before = before.get(engine).copied().unwrap_or_default();
                now.counted > before.counted && now.logged > before.logged
            });
            ensure!(repaired, "the engines had {before:?}, and have {now:?}");
            Ok(())
        })?;
        self.timeline.note("the changelog is written anew");
        Ok(())
    }

    /// The pods are asked too, as the app's status may be from before the last fault.
    fn ensure_settled(&self) -> Result<()> {
        let app = self.sandbox.get("streamapp", APP)?;
        app.ensure_ready()?;
        ensure!(app.condition("Balanced")?["status"] == "True", "its status is {}", app["status"]);
        let mut running = 0;
        for pod in self.sandbox.pods_of(APP)? {
            ensure!(!pod.is_deleting(), "{} is being deleted", pod.name());
            running += pod.report()?.tasks.iter().filter(|task| task.state == State::Running).count();
        }
        let total = &app["status"]["tasks"]["total"];
        ensure!(*total == running, "{running} of {total} tasks run");
        Ok(())
    }

    fn delete_head(&self, topic: &str, partition: usize, offset: i64) -> Result<()> {
        let kafka = &self.sandbox.kafka;
        let configs = eventually("the changelog's configs", || kafka.configs(topic))?;
        let is_only_compacted = configs.get("cleanup.policy").is_some_and(|policy| policy == "compact");
        eventually("the changelog's head to go", || {
            // Such a topic refuses, and the operator may set it back at any moment. With a limit on
            // its retention, a task would take the loss for the broker's own expiry.
            if is_only_compacted {
                kafka.set_configs(topic, &[("cleanup.policy", "compact,delete"), ("retention.ms", "-1")])?;
            }
            kafka.delete_records(topic, partition, offset)
        })?;
        if is_only_compacted {
            eventually("the changelog's policy to be set back", || {
                kafka.set_configs(topic, &[("cleanup.policy", "compact")])
            })?;
        }
        Ok(())
    }

    /// By container, since a restart begins at zero.
    fn rewrites(&self) -> Result<BTreeMap<String, Rewrites>> {
        let pods = self.sandbox.pods_of(APP)?;
        pods.iter().map(|pod| Ok((pod.container_id(ENGINE)?, rewrites_of(pod)?))).collect()
    }
}

fn rewrites_of(pod: &Pod) -> Result<Rewrites> {
    let metrics = pod.http("/metrics")?;
    let series = metrics.lines().filter(|line| line.starts_with(COUNTER));
    let values = series.map(|line| line.rsplit(' ').next().unwrap_or_default().parse::<u64>());
    Ok(Rewrites {
        counted: values.sum::<Result<_, _>>()?,
        logged: pod.logs(ENGINE)?.matches(LOG_LINE).count(),
    })
}
