//! A test in the operator's place. It writes the control topic by hand, one step of a move at a time.

use std::{fs, time::Duration};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use weir_e2e::{
    Kafka, Record,
    kafka::Writer,
    sidecar::{Launch, Sidecar},
    unique, wait_until,
};

use super::{
    app::{App, quick},
    volume::Volume,
};

/// Longer than any test waits, so that no test passes because a transaction timed out.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(300);

/// One grant of the task `0_<partition>`.
#[derive(Clone, Copy, Debug)]
pub struct Grant {
    pub partition: u32,
    pub number: u64,
    pub owner: u32,
}

impl Grant {
    pub fn record(self, revoked: bool, standbys: &[u32]) -> Record {
        let grant = json!({"number": self.number, "owner": self.owner, "revoked": revoked});
        let body = json!({"task": self.task(), "assignment": {"grant": grant, "standbys": standbys}});
        control_record(format!("assignment/0_{}", self.partition), json!({"assignment": body}))
    }

    pub fn next(self, owner: u32) -> Self {
        Self { number: self.number + 1, owner, ..self }
    }

    fn task(self) -> Value {
        json!({"subtopology": 0, "partition": self.partition})
    }
}

pub fn control_record(key: String, record: Value) -> Record {
    Record::new(key, json!({"version": 1, "record": record}).to_string())
}

pub fn operator_as_owner(app: &App) -> Record {
    let operator = json!({"installation": "test", "namespace": "test", "name": app.id});
    control_record("owner".to_owned(), json!({"owner": {"operator": operator}}))
}

pub fn pod_record(ordinal: u32, pod: Value) -> Record {
    control_record(format!("pod/{ordinal}"), json!({"pod": {"ordinal": ordinal, "pod": pod}}))
}

/// A pod of `app` that reaches Kafka at `bootstrap`.
pub fn launch_pod(app: &App, ordinal: u32, uid: &str, bootstrap: &str, volume: &Volume) -> Result<Launch> {
    let connections = app.scratch().join(unique("connections"));
    fs::write(&connections, json!({"own": {"bootstrapServers": [bootstrap]}}).to_string())?;
    Ok(quick(Launch::pod(&app.id, ordinal, uid, &connections, &volume.root)))
}

pub fn uid(ordinal: u32) -> String {
    format!("uid-{ordinal}")
}

/// A recorded pod with an empty volume.
pub fn start_pod(app: &App, ordinal: u32) -> Result<(Sidecar, Volume)> {
    let volume = app.new_volume();
    Ok((launch_pod(app, ordinal, &uid(ordinal), app.kafka.bootstrap(), &volume)?.start()?, volume))
}

pub struct StandIn {
    kafka: Kafka,
    application_id: String,
    topic: String,
    writer: Writer,
}

impl StandIn {
    /// Lets `run -f` make the topics and the plan. Then it takes the app over, records three pods,
    /// and leaves every task without an owner.
    pub fn take_over(app: &App) -> Result<Self> {
        app.catch_up()?;
        let topic = app.control_topic();
        let writer = app.kafka.transactional_writer(&topic, TRANSACTION_TIMEOUT)?;
        let operator = Self { kafka: app.kafka.clone(), application_id: app.id.clone(), topic, writer };
        let pods = (0..3).map(|ordinal| pod_record(ordinal, json!({"uid": uid(ordinal), "retired": []})));
        let tasks = (0..app.partitions as u32).map(|partition| Self::unowned(partition).record(true, &[]));
        operator.write(&pods.chain(tasks).chain([operator_as_owner(app)]).collect::<Vec<_>>())?;
        Ok(operator)
    }

    /// The grant that [`StandIn::take_over`] leaves revoked.
    pub fn unowned(partition: u32) -> Grant {
        Grant { partition, number: 100, owner: 0 }
    }

    pub fn write(&self, records: &[Record]) -> Result<()> {
        self.write_without_commit(records)?;
        self.writer.commit()
    }

    pub fn write_without_commit(&self, records: &[Record]) -> Result<()> {
        self.writer.begin()?;
        self.writer.write(&self.topic, records)
    }

    pub fn grant(&self, grant: Grant, standbys: &[u32]) -> Result<Grant> {
        self.write(&[grant.record(false, standbys)]).map(|()| grant)
    }

    pub fn grant_first(&self, partition: u32, owner: u32) -> Result<Grant> {
        self.grant(Self::unowned(partition).next(owner), &[])
    }

    pub fn revoke(&self, grant: Grant, standbys: &[u32]) -> Result<()> {
        self.write(&[grant.record(true, standbys)])
    }

    pub fn is_released(&self, grant: Grant) -> Result<bool> {
        let release = json!({"release": {"task": grant.task(), "grant": grant.number}});
        for record in self.kafka.read(&self.topic)? {
            if serde_json::from_slice::<Value>(&record.value.context("a control record is null")?)?["record"]
                == release
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Revokes the grant and waits for its release.
    pub fn take_back(&self, grant: Grant, standbys: &[u32]) -> Result<()> {
        self.revoke(grant, standbys)?;
        wait_until(&format!("the release of {grant:?}"), || self.is_released(grant))
    }

    /// A clean move.
    pub fn hand_over(&self, grant: Grant, to: u32) -> Result<Grant> {
        self.take_back(grant, &[])?;
        self.grant(grant.next(to), &[])
    }

    pub fn fence(&self, ordinal: u32) -> Result<()> {
        self.kafka
            .transactional_writer(&format!("{}-{ordinal}", self.application_id), TRANSACTION_TIMEOUT)
            .map(drop)
    }
}
