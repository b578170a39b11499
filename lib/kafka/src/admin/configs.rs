//! Topic and broker configuration.

use std::collections::BTreeMap;
use std::ptr;

use rdkafka::bindings as sys;
use sys::rd_kafka_AlterConfigOpType_t as Change;
use sys::rd_kafka_ConfigSource_t as Source;
use sys::rd_kafka_ResourceType_t as ResourceType;

use super::client::Operation;
use super::topics::{build_each, on_topic};
use super::{Admin, Cluster, Each, in_chunks, named, only};
use crate::error::Result;
use crate::ffi::{self, Owned};
use crate::retry::Deadline;

type Resource = sys::rd_kafka_ConfigResource_t;

pub type Configs = BTreeMap<String, ConfigEntry>;

/// A value sets the key, and `None` resets it to the broker's. Other keys are left alone.
pub type ConfigChanges = BTreeMap<String, Option<String>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigEntry {
    /// `None` if it is unset or sensitive.
    pub value: Option<String>,
    pub source: ConfigSource,
    /// Every setting that could give this value. The first one wins.
    pub synonyms: Vec<Synonym>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Synonym {
    pub name: String,
    pub value: Option<String>,
    pub source: ConfigSource,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConfigSource {
    /// An override on the topic.
    Topic,
    /// Set at run time, for one broker.
    DynamicBroker,
    /// Set at run time, for all brokers.
    DynamicCluster,
    /// The broker's properties file.
    StaticBroker,
    Default,
    Unknown,
}

impl Admin {
    /// The settings of the first live broker. Empty if they may not be read.
    pub fn broker_defaults(&self, cluster: &Cluster) -> Result<Configs> {
        let Some(broker) = cluster.brokers.first() else { return Ok(Configs::new()) };
        match self.describe_broker_config(broker.id) {
            Err(error) if !error.is_transient() => Ok(Configs::new()),
            answer => answer,
        }
    }

    /// A topic's entries take about 10 KiB. To hold many topics, use `describe_topic_configs_with`.
    pub fn describe_topic_configs(&self, topics: &[impl AsRef<str>]) -> Result<Each<String, Configs>> {
        self.describe_topic_configs_with(topics, |configs| configs)
    }

    /// Keeps only what `keep` makes of each topic's entries.
    pub fn describe_topic_configs_with<T>(
        &self,
        topics: &[impl AsRef<str>],
        mut keep: impl FnMut(Configs) -> T,
    ) -> Result<Each<String, T>> {
        in_chunks(named(topics), |chunk| {
            let mut answers = Each::new();
            // librdkafka needs some 20 KiB for each topic in an answer.
            for part in chunk.chunks(100) {
                for (name, configs) in self.describe_configs(ResourceType::RD_KAFKA_RESOURCE_TOPIC, part)? {
                    let kept =
                        configs.map(&mut keep).map_err(|error| on_topic(error, "DescribeConfigs", &name));
                    answers.insert(name, kept);
                }
            }
            Ok(answers)
        })
    }

    pub fn describe_broker_config(&self, broker: i32) -> Result<Configs> {
        only(self.describe_configs(ResourceType::RD_KAFKA_RESOURCE_BROKER, &[(broker.to_string(), ())])?)
            .map_err(|error| error.needing("DescribeConfigs on the cluster"))
    }

    /// Incremental, so keys that others have set, such as a reassignment's throttles, survive.
    pub fn alter_topic_configs(&self, changes: &BTreeMap<String, ConfigChanges>) -> Result<Each<String, ()>> {
        in_chunks(changes.iter().map(|(name, changes)| (name.clone(), changes)), |chunk| {
            self.check_cluster()?;
            let (resources, mut answers) = build_each(chunk, |name, changes| alteration(name, changes));
            if resources.is_empty() {
                return Ok(answers);
            }
            let operation = Operation::RD_KAFKA_ADMIN_OP_INCREMENTALALTERCONFIGS;
            // SAFETY: the functions are this operation's, and its event owns all that is read here.
            unsafe {
                let event = self.client.call_on(
                    operation,
                    sys::rd_kafka_IncrementalAlterConfigs,
                    &resources,
                    self.timeout,
                )?;
                let result = sys::rd_kafka_event_IncrementalAlterConfigs_result(event.ptr());
                for resource in ffi::children(sys::rd_kafka_IncrementalAlterConfigs_result_resources, result)
                {
                    let (name, outcome) = read_resource(resource);
                    let outcome = outcome.map(drop).map_err(|error| on_topic(error, "AlterConfigs", &name));
                    answers.insert(name, outcome);
                }
            }
            Ok(answers)
        })
    }

    fn describe_configs(&self, kind: ResourceType, names: &[(String, ())]) -> Result<Each<String, Configs>> {
        let (resources, mut answers) = build_each(names, |name, ()| resource(kind, name));
        if resources.is_empty() {
            return Ok(answers);
        }
        let deadline = Deadline::after(self.timeout);
        let event = deadline.retry(|| {
            let operation = Operation::RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS;
            // SAFETY: the function is this operation's.
            unsafe {
                self.client.call_on(operation, sys::rd_kafka_DescribeConfigs, &resources, deadline.left())
            }
        })?;
        // SAFETY: the event is this operation's result, and owns all that is read here.
        unsafe {
            let result = sys::rd_kafka_event_DescribeConfigs_result(event.ptr());
            let resources = ffi::children(sys::rd_kafka_DescribeConfigs_result_resources, result);
            answers.extend(resources.map(|resource| read_resource(resource)));
        }
        Ok(answers)
    }
}

fn resource(kind: ResourceType, name: &str) -> Result<Owned<Resource>> {
    let name = ffi::c_string(name)?;
    // SAFETY: the name is live and is copied; the new object is ours.
    unsafe {
        Owned::new(
            sys::rd_kafka_ConfigResource_new(kind, name.as_ptr()),
            sys::rd_kafka_ConfigResource_destroy,
        )
    }
    .ok_or_else(|| ffi::rejected("the name"))
}

fn alteration(topic: &str, changes: &ConfigChanges) -> Result<Owned<Resource>> {
    let resource = resource(ResourceType::RD_KAFKA_RESOURCE_TOPIC, topic)?;
    for (key, value) in changes {
        let (key, value) = (ffi::c_string(key)?, value.as_deref().map(ffi::c_string).transpose()?);
        let (change, value) = match &value {
            Some(value) => (Change::RD_KAFKA_ALTER_CONFIG_OP_TYPE_SET, value.as_ptr()),
            None => (Change::RD_KAFKA_ALTER_CONFIG_OP_TYPE_DELETE, ptr::null()),
        };
        // SAFETY: the resource and the strings are live; an error that comes back is ours.
        unsafe {
            ffi::check_owned(sys::rd_kafka_ConfigResource_add_incremental_config(
                resource.ptr(),
                key.as_ptr(),
                change,
                value,
            ))?;
        }
    }
    Ok(resource)
}

/// # Safety
/// `resource` is live.
unsafe fn read_resource(resource: *const Resource) -> (String, Result<Configs>) {
    // SAFETY: the caller's promise. Everything that is read belongs to the resource.
    unsafe {
        let detail = ffi::text(sys::rd_kafka_ConfigResource_error_string(resource));
        let configs = ffi::check(sys::rd_kafka_ConfigResource_error(resource), &detail).map(|()| {
            let entries = ffi::children(sys::rd_kafka_ConfigResource_configs, resource).map(|entry| {
                let synonyms = ffi::children(sys::rd_kafka_ConfigEntry_synonyms, entry);
                let synonyms = synonyms.map(|synonym| read_entry(synonym)).collect();
                let Synonym { name, value, source } = read_entry(entry);
                (name, ConfigEntry { value, source, synonyms })
            });
            entries.collect()
        });
        (ffi::text(sys::rd_kafka_ConfigResource_name(resource)), configs)
    }
}

/// # Safety
/// `entry` is live.
unsafe fn read_entry(entry: *const sys::rd_kafka_ConfigEntry_t) -> Synonym {
    // SAFETY: the caller's promise.
    unsafe {
        let value = sys::rd_kafka_ConfigEntry_value(entry);
        Synonym {
            name: ffi::text(sys::rd_kafka_ConfigEntry_name(entry)),
            value: (!value.is_null()).then(|| ffi::text(value)),
            source: match sys::rd_kafka_ConfigEntry_source(entry) {
                Source::RD_KAFKA_CONFIG_SOURCE_DYNAMIC_TOPIC_CONFIG => ConfigSource::Topic,
                Source::RD_KAFKA_CONFIG_SOURCE_DYNAMIC_BROKER_CONFIG => ConfigSource::DynamicBroker,
                Source::RD_KAFKA_CONFIG_SOURCE_DYNAMIC_DEFAULT_BROKER_CONFIG => ConfigSource::DynamicCluster,
                Source::RD_KAFKA_CONFIG_SOURCE_STATIC_BROKER_CONFIG => ConfigSource::StaticBroker,
                Source::RD_KAFKA_CONFIG_SOURCE_DEFAULT_CONFIG => ConfigSource::Default,
                _ => ConfigSource::Unknown,
            },
        }
    }
}
