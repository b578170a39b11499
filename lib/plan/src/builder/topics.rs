//! The topics of a plan, each with one role.

use std::collections::{BTreeMap, BTreeSet};

use weir_crds::pipeline::CreateTopic;
use weir_crds::topic::{Limit, Retention};

use super::path::{Path, Result};
use crate::{PlannedTopic, StartAt, StoreKind, TopicRef, TopicRole};

#[derive(Default)]
pub(crate) struct Topics {
    pub planned: BTreeMap<TopicRef, PlannedTopic>,
    pub starts: BTreeMap<String, StartAt>,
    /// The sinks and dead-letter topics that the spec names.
    pub written: BTreeSet<TopicRef>,
}

impl Topics {
    /// Adds an input, a sink or a dead-letter topic. Several pipelines may name the same one.
    pub fn external(&mut self, path: &Path, topic: TopicRef, create: Option<&CreateTopic>) -> Result<()> {
        path.check_name(&topic.name)?;
        let new = PlannedTopic { topic, role: TopicRole::External, config: BTreeMap::new(), create: None };
        let planned = self.planned.entry(new.topic.clone()).or_insert(new);
        let name = &planned.topic.name;
        if !matches!(planned.role, TopicRole::External | TopicRole::Created) {
            return Err(path.invalid(format!("{name} is one of the app's internal topics; choose another")));
        }
        if let Some(create) = create {
            if planned.create.as_ref().is_some_and(|other| other != create) {
                return Err(
                    path.invalid(format!("{name} is created elsewhere with other settings; keep one create"))
                );
            }
            planned.role = TopicRole::Created;
            planned.create = Some(create.clone());
        }
        Ok(())
    }

    pub fn sink(&mut self, path: &Path, topic: TopicRef, create: Option<&CreateTopic>) -> Result<()> {
        self.written.insert(topic.clone());
        self.external(path, topic, create)
    }

    /// Unless its `create` says otherwise. A dead letter keeps its record's timestamp, by which the broker's retention
    /// could delete it at once.
    pub fn keep_for_ever(&mut self, topic: &str) {
        let create =
            self.planned.get_mut(&TopicRef::local(topic)).and_then(|planned| planned.create.as_mut());
        let Some(CreateTopic { retention, config, .. }) = create else { return };
        let is_open = |key: &str| !config.contains_key(key) && !config.contains_key("cleanup.policy");
        let Retention { time, size } = retention.take().unwrap_or_default();
        let time = time.or(is_open("retention.ms").then_some(Limit::Forever));
        let size = size.or(is_open("retention.bytes").then_some(Limit::Forever));
        *retention = (time.is_some() || size.is_some()).then_some(Retention { time, size });
    }

    pub fn start(&mut self, path: &Path, topic: &str, start: StartAt) -> Result<()> {
        match self.starts.insert(topic.to_owned(), start.clone()) {
            Some(other) if other != start => Err(path.invalid(format!(
                "another pipeline starts {topic} elsewhere, and they share one read of it; give both the same start"
            ))),
            _ => Ok(()),
        }
    }

    pub fn changelog(&mut self, path: &Path, topic: &str, kind: StoreKind) -> Result<()> {
        let policy = match kind {
            StoreKind::Windowed(_) => "compact,delete",
            StoreKind::JoinSide(_) => "delete",
            StoreKind::KeyValue { .. }
            | StoreKind::Final(_)
            | StoreKind::Unmatched(_)
            | StoreKind::Timers => "compact",
        };
        let mut config = vec![("cleanup.policy", policy)];
        if kind.retention().is_some() {
            // The task trims it by stream time. The broker's clock would delete the open windows of a backfill.
            config.extend([("retention.ms", "-1"), ("retention.bytes", "-1")]);
        }
        self.internal(path, topic, TopicRole::Changelog, &config)
    }

    pub fn repartition(&mut self, path: &Path, topic: &str) -> Result<()> {
        let config = [("cleanup.policy", "delete"), ("retention.ms", "-1"), ("segment.bytes", "52428800")];
        self.internal(path, topic, TopicRole::Repartition, &config)
    }

    fn internal(&mut self, path: &Path, name: &str, role: TopicRole, config: &[(&str, &str)]) -> Result<()> {
        path.check_name(name)?;
        let config = config.iter().chain(&[("message.timestamp.type", "CreateTime")]);
        let config = config.map(|(key, value)| (key.to_string(), value.to_string())).collect();
        let topic = TopicRef::local(name);
        match self.planned.insert(topic.clone(), PlannedTopic { topic, role, config, create: None }) {
            Some(_) => Err(path.invalid(format!("the topic {name} is already in use; choose another name"))),
            None => Ok(()),
        }
    }
}
