//! Does a fault, and undoes it if it is of a kind that lasts.

use std::{thread::sleep, time::Duration};

use anyhow::{Result, ensure};
use serde_json::json;
use weir_e2e::{
    Record,
    cluster::{ENGINE, Pod},
    eventually, unique,
    wait::within,
    wait_until,
};

use crate::{
    APP, ENCODED, PARTITIONS, RECOVERY, World,
    schedule::{Fault, Kind},
};

const EMPTY: &str = r#"find "$0" -mindepth 1 -delete"#;
const CORRUPT: &str = r#"find "$0" -name '*.sst' -o -name 'MANIFEST-*' | while read -r file; do
    printf '%064d' 0 | dd of="$file" bs=1 seek=$(($(stat -c %s "$file") / 2)) conv=notrunc status=none
done"#;

/// Within the sidecar's timeout, so that its calls succeed.
const SLOW_ANSWER: Duration = Duration::from_secs(3);

impl World<'_> {
    pub fn inflict(&self, fault: &Fault) -> Result<()> {
        let note = |target: &str| self.timeline.note(format!("{:?}: {target}", fault.kind));
        let endure = |target: &str| {
            note(&format!("{target}, for {:.1?}", fault.lasts));
            sleep(fault.lasts);
        };
        match fault.kind {
            Kind::Kill => note(self.hit(fault, |pod| pod.signal(ENGINE, "KILL"))?.0.name()),
            Kind::DeletePod => note(self.hit(fault, Pod::delete)?.0.name()),
            Kind::ForceDeletePod => {
                let delete = ["delete", "pod", "--force", "--grace-period=0", "--wait=false"];
                note(
                    self.hit(fault, |pod| self.sandbox.kubectl(&[&delete[..], &[pod.name()]].concat()))?
                        .0
                        .name(),
                );
            }
            Kind::Freeze => {
                let (pod, ()) = self.hit(fault, |pod| pod.signal(ENGINE, "STOP"))?;
                endure(pod.name());
                self.signal_unless_gone(&pod, "CONT")?;
            }
            Kind::EmptyVolume => note(self.damage_volume(fault, EMPTY)?.name()),
            Kind::CorruptVolume => note(self.damage_volume(fault, CORRUPT)?.name()),
            Kind::SwitchOffNode => {
                let (pod, _outage) = self.hit(fault, |pod| pod.node().switch_off())?;
                endure(&format!("{}, with {}", pod.node().name, pod.name()));
            }
            Kind::CutFromKafka => {
                let (pod, _cut) = self.hit(fault, Pod::cut_from_kafka)?;
                endure(pod.name());
            }
            Kind::CutFromOperator => {
                let (pod, _cut) = self.hit(fault, Pod::cut_from_operator)?;
                endure(pod.name());
            }
            Kind::KillBroker => {
                self.await_brokers()?;
                let number = u8::try_from(fault.pick % usize::from(self.settings.brokers))? + 1;
                self.broker.kill(number)?;
                endure(&format!("broker {number}"));
                // Fewer have no quorum without it, so nothing would move.
                if self.settings.brokers >= 3 {
                    wait_until("its partitions to move", || Ok(!self.broker.live()?.contains(&number)))?;
                }
                self.broker.restart(number)?;
            }
            Kind::RestartBroker => self.restart_coordinator(fault, note)?,
            Kind::KillOperator => note(&self.kill_operator()?),
            Kind::Scale => {
                let now = self.sandbox.get("streamapp", APP)?["spec"]["replicas"].clone();
                let others: Vec<_> = (2..=4).filter(|replicas| now != *replicas).collect();
                let replicas = others[fault.pick % others.len()];
                self.sandbox.patch(
                    "streamapp",
                    &format!("{APP}/scale"),
                    &json!({"spec": {"replicas": replicas}}),
                )?;
                note(&format!("from {now} to {replicas} pods"));
            }
            Kind::Rollout => {
                let pod = json!({"annotations": {"chaos": fault.pick.to_string()}});
                self.sandbox.patch("streamapp", APP, &json!({"spec": {"pod": pod}}))?;
                note("a new pod template");
            }
            Kind::TrimChangelog => self.trim_changelog(fault, note)?,
            Kind::LongStop => self.stop_for_long(note)?,
            Kind::SlowRegistry => {
                // Its successor has no schema to write with.
                let (pod, ()) = self.hit(fault, Pod::delete)?;
                let (delay, how) = if fault.pick.is_multiple_of(2) {
                    (SLOW_ANSWER, "it is slow")
                } else {
                    (Duration::MAX, "it hangs")
                };
                self.registry.set_delay(delay);
                self.make_the_app_ask_the_registry()?;
                endure(&format!("{how}, and {} is deleted", pod.name()));
                self.registry.set_delay(Duration::ZERO);
            }
            Kind::EditTable => self.edit_table(fault, note)?,
            Kind::EditStream => self.edit_stream(fault, note)?,
            Kind::InterruptEdit => self.interrupt_edit(fault, note)?,
            Kind::RollBack => self.roll_back(fault, note)?,
        }
        Ok(())
    }

    /// Does `harm` to one of the pods whose engine answers. That pod may be gone a moment later,
    /// from an earlier fault, and then it picks again.
    fn hit<'a, T>(&'a self, fault: &Fault, harm: impl Fn(&Pod<'a>) -> Result<T>) -> Result<(Pod<'a>, T)> {
        eventually("a pod to hit", || {
            let mut pods = self.sandbox.pods_of(APP)?;
            pods.retain(|pod| !pod.is_deleting() && pod.ensure_ready().is_ok());
            ensure!(!pods.is_empty(), "no pod is ready");
            let pod = pods.swap_remove(fault.pick % pods.len());
            pod.report()?;
            harm(&pod).map(|result| (pod, result))
        })
    }

    /// The engine is stopped meanwhile and killed afterwards, as if the disk had failed under a crash.
    fn damage_volume(&self, fault: &Fault, script: &str) -> Result<Pod<'_>> {
        let (pod, volume) = self.hit(fault, |pod| {
            let volume = pod.volume_path()?;
            pod.signal(ENGINE, "STOP").map(|()| volume)
        })?;
        pod.node().run(&["sh", "-ec", script, &volume])?;
        self.signal_unless_gone(&pod, "KILL")?;
        Ok(pod)
    }

    /// kubelet or the operator may have put an end to a frozen container.
    fn signal_unless_gone(&self, pod: &Pod, signal: &str) -> Result<()> {
        let id = pod.container_id(ENGINE)?;
        eventually("the frozen container to get its signal, or to go", || {
            pod.signal(ENGINE, signal).or_else(|error| {
                let tasks = pod.node().run(&["ctr", "-n", "k8s.io", "tasks", "list", "--quiet"])?;
                if tasks.contains(&id) { Err(error) } else { Ok(()) }
            })
        })
    }

    /// One may still be starting. With a second away, the failover could outlast a transaction.
    fn await_brokers(&self) -> Result<()> {
        wait_until("every broker", || Ok(self.broker.live()?.len() == usize::from(self.settings.brokers)))
    }

    /// It is back before its partitions have moved, with any decision that only its own log holds.
    fn restart_coordinator(&self, fault: &Fault, note: impl Fn(&str)) -> Result<()> {
        // An edit fences every pod, and a fenced pod cannot finish its commit.
        if self.edits.is_pending.get() {
            self.await_health()?;
        }
        self.await_brokers()?;
        let (pod, number) = self.hit(fault, |pod| {
            self.broker.transaction_coordinator(&pod.name().replacen(APP, &self.sandbox.name, 1))
        })?;
        self.broker.kill(number)?;
        note(&format!("broker {number}, the coordinator of {}", pod.name()));
        self.broker.restart(number)?;
        // If the next fault took a pod or its volume before its commit is finished, a halt would be right.
        self.await_health()
    }

    fn stop_for_long(&self, note: impl Fn(&str)) -> Result<()> {
        let suspend = |is: bool| self.sandbox.patch("streamapp", APP, &json!({"spec": {"suspend": is}}));
        suspend(true)?;
        within(RECOVERY, "the pods to go", || {
            let left = self.sandbox.pods_of(APP)?.len();
            ensure!(left == 0, "there are {left}");
            Ok(())
        })?;
        note(&format!("no pods, for {:?}", self.settings.long_stop()));
        sleep(self.settings.long_stop());
        suspend(false).map(drop)
    }

    /// Gives each reader of Avro a record whose schema no pod has seen, and waits for a call.
    fn make_the_app_ask_the_registry(&self) -> Result<()> {
        let fields = json!([{"name": "number", "type": "long"}]);
        let schema = json!({"type": "record", "name": "Input", "doc": unique("new"), "fields": fields});
        let id = u32::try_from(self.registry.register(&format!("{ENCODED}-value"), schema))?;
        // The datum is -1, which the app drops once it has read it.
        let record = Record::new("new-schema", [&[0][..], &id.to_be_bytes(), &[1]].concat());
        let records = (0..).take(PARTITIONS).map(|partition| record.clone().on_partition(partition));
        let calls = self.registry.calls();
        self.sandbox.kafka.produce(ENCODED, records)?;
        within(RECOVERY, "a call to the registry", || {
            ensure!(self.registry.calls() > calls, "none has come");
            Ok(())
        })
    }

    fn kill_operator(&self) -> Result<String> {
        let leader = eventually("the operator to be killed", || {
            let leader = self.release.await_leader()?;
            leader.signal("operator", "KILL").map(|()| leader)
        })?;
        // Or kubelet's back-off would keep it away for minutes in a long run.
        if leader.container("operator")?["restartCount"] != 0 {
            leader.delete()?;
        }
        Ok(leader.name().to_owned())
    }
}
