//! The reaper's backend in production: Kafka, the ledger and the API server.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use kube::Api;
use weir_crds::topic::ManagedTopic;
use weir_kafka::{ErrorCode, KafkaError};
use weir_plan::TopicId;

use super::backend::Backend;
use super::orphans::Candidate;
use super::watch::{Failure, Sample};
use crate::connection_registry::Connection;
use crate::ledger::{LedgerState, Owner, Record};
use crate::topic_context::TopicContext;

pub struct LiveBackend<'a> {
    pub shared: &'a TopicContext,
    pub connection: &'a Connection,
}

impl Backend for LiveBackend<'_> {
    fn now(&self) -> i64 {
        Timestamp::now().as_millisecond()
    }

    fn ledger<T>(&self, read: impl FnOnce(&LedgerState) -> T) -> Result<T> {
        Ok(self.shared.ledger.read(read)?)
    }

    fn record(&mut self, decide: impl FnOnce(&LedgerState) -> Vec<Record>) -> Result<()> {
        Ok(self.shared.ledger.record(self.connection, decide)?)
    }

    fn list_topics(&mut self) -> Result<Vec<String>> {
        Ok(self.connection.admin.list_topics()?)
    }

    fn identify(&mut self, names: &[String]) -> Result<BTreeMap<String, Option<TopicId>>> {
        let answers = self.connection.admin.describe_topics(names)?.into_iter();
        Ok(answers.filter_map(|(name, answer)| Some((name, answer.ok()?.map(|topic| topic.id)))).collect())
    }

    fn sample(&mut self, candidates: &[&Candidate]) -> Result<BTreeMap<TopicId, Result<Sample, String>>> {
        // It holds these topics, and not the round, in which a reset may be waiting.
        let all_failed = |error: KafkaError| {
            candidates.iter().map(|candidate| (candidate.id, Err(error.to_string()))).collect()
        };
        Ok(super::sample::take(self.connection, candidates).unwrap_or_else(all_failed))
    }

    fn is_wanted(&mut self, owner: &Owner, topic: &str) -> Result<bool> {
        let api = Api::<ManagedTopic>::namespaced(self.shared.context.client.clone(), &owner.namespace);
        match self.shared.ask(async { Ok(api.get_opt(&owner.name).await) })? {
            Ok(resource) => Ok(resource.is_some_and(|resource| {
                resource.metadata.deletion_timestamp.is_none()
                    && resource.topic_name() == topic
                    && resource.spec.connection == self.shared.connection
            })),
            // A namespace that this operator no longer watches may well have the resource still.
            Err(kube::Error::Api(status)) if status.code == 403 => Ok(true),
            Err(error) => Err(error).with_context(|| format!("reading ManagedTopic {owner}")),
        }
    }

    fn delete(&mut self, ids: &[TopicId]) -> Result<BTreeMap<TopicId, Result<(), Failure>>> {
        let answers = self.connection.admin.delete_topics(ids)?.into_iter();
        let known = answers.filter_map(|(id, answer)| match answer {
            Ok(()) => Some((id, Ok(()))),
            Err(error) if error.is_not_found() => Some((id, Ok(()))),
            Err(error) if error.code() == Some(ErrorCode::TopicDeletionDisabled) => {
                Some((id, Err(Failure::DeletionDisabled)))
            }
            Err(error) if error.is_transient() => None,
            Err(error) => Some((id, Err(Failure::Deletion(error.to_string())))),
        });
        Ok(known.collect())
    }
}
