//! Keeps this process's certificate in the control topic, from where its peers pin it.
//!
//! It does not go through the operator: a restarted pod is read while that is away, and only who may
//! write the topic can put a key there.

use std::{io, thread::JoinHandle, time::Instant};

use weir_kafka::{KafkaError, Producer, ProducerOptions, control::with_bytes};
use weir_plan::control::{ControlRecord, PodCertificate};

use super::session::Session;
use crate::threads;

pub struct Announcement {
    began: Instant,
    thread: JoinHandle<()>,
}

impl Session<'_> {
    /// It writes again if that failed, or if a pod that held the ordinal before wrote later. No task waits for it.
    pub fn announce_certificate(&mut self) -> io::Result<()> {
        let (process, timers) = (self.process, &self.process.settings.timers);
        let Some(pem) = &process.tls.certificate else { return Ok(()) };
        let is_recent = |last: &Announcement| {
            !last.thread.is_finished() || last.began.elapsed() < timers.metadata_interval
        };
        if self.control.certificates.get(&process.ordinal) == Some(pem)
            || self.announced.as_ref().is_some_and(is_recent)
        {
            return Ok(());
        }
        let record =
            ControlRecord::Certificate(PodCertificate { ordinal: process.ordinal, pem: pem.to_string() });
        let options = ProducerOptions { timeout: timers.call_timeout(), ..Default::default() };
        let (kafka, id) = (self.connections.own.clone(), process.transactional_id());
        let topic = process.names().control_topic();
        let write = move || -> Result<(), KafkaError> {
            let mut producer = Producer::without_idempotence(&kafka, &id, options)?;
            let topic = producer.destination(&topic)?;
            with_bytes(&record, |record| producer.send(topic, record))?;
            producer.flush().map(drop)
        };
        let thread = threads::spawn("certificate", move || {
            if let Err(error) = write() {
                tracing::warn!(%error, "cannot publish this pod's key, so its peers cannot read from it yet");
            }
        })?;
        self.announced = Some(Announcement { began: Instant::now(), thread });
        Ok(())
    }
}
