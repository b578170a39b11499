//! Topics and their configs.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use kafka_protocol::{
    ResponseError,
    messages::{
        CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest, DescribeConfigsRequest,
        IncrementalAlterConfigsRequest, MetadataRequest,
        create_partitions_request::CreatePartitionsTopic,
        create_topics_request::{CreatableTopic, CreatableTopicConfig},
        describe_configs_request::DescribeConfigsResource,
        incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig},
        metadata_request::MetadataRequestTopic,
    },
};

use super::{
    Kafka,
    wire::{TIMEOUT_MS, succeeded, text, topic_name},
};
use crate::{eventually, wait_until};

const METADATA_VERSION: i16 = 12;
const TOPIC_RESOURCE: i8 = 2;
const SET_ON_THE_TOPIC: i8 = 1;

/// Holds nothing that a broker's restart changes, so two that differ mean that somebody changed the topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic {
    /// As Kafka's tools print it.
    pub id: String,
    pub partitions: usize,
    pub replication_factor: usize,
}

/// The address of each partition's leader, if it has one.
type Leaders = Vec<Option<String>>;

impl Topic {
    /// The id as it appears in requests.
    pub fn id_bytes(&self) -> Result<Vec<u8>> {
        Ok(URL_SAFE_NO_PAD.decode(&self.id)?)
    }
}

impl Kafka {
    pub fn cluster_id(&self) -> Result<String> {
        let metadata = self.call(METADATA_VERSION, &MetadataRequest::default().with_topics(Some(vec![])))?;
        Ok(metadata.cluster_id.context("Kafka gave no cluster id")?.to_string())
    }

    /// The sorted names of the topics that start with `prefix`.
    pub fn topics(&self, prefix: &str) -> Result<Vec<String>> {
        let metadata = self.call(METADATA_VERSION, &MetadataRequest::default().with_topics(None))?;
        let names = metadata.topics.iter().filter_map(|topic| Some(topic.name.as_ref()?.to_string()));
        let mut names: Vec<_> = names.filter(|name| name.starts_with(prefix)).collect();
        names.sort();
        Ok(names)
    }

    /// `None` if the topic does not exist.
    pub fn describe(&self, name: &str) -> Result<Option<Topic>> {
        Ok(self.metadata(name)?.map(|(topic, _)| topic))
    }

    /// Fails if the topic does not exist.
    pub fn leaders(&self, name: &str) -> Result<Leaders> {
        Ok(self.existing(name)?.1)
    }

    fn existing(&self, name: &str) -> Result<(Topic, Leaders)> {
        self.metadata(name)?.with_context(|| format!("topic {name} does not exist"))
    }

    fn metadata(&self, name: &str) -> Result<Option<(Topic, Leaders)>> {
        let request = MetadataRequest::default()
            .with_topics(Some(vec![MetadataRequestTopic::default().with_name(Some(topic_name(name)))]))
            .with_allow_auto_topic_creation(false);
        let mut metadata = self.call(METADATA_VERSION, &request)?;
        let mut topic = metadata.topics.pop().context("Kafka described no topic")?;
        if topic.error_code == ResponseError::UnknownTopicOrPartition.code() {
            return Ok(None);
        }
        succeeded(topic.error_code)?;
        topic.partitions.sort_by_key(|partition| partition.partition_index);
        let leaders = topic.partitions.iter().map(|partition| {
            let leader = metadata.brokers.iter().find(|broker| broker.node_id == partition.leader_id)?;
            Some(format!("{}:{}", leader.host, leader.port))
        });
        let described = Topic {
            id: URL_SAFE_NO_PAD.encode(topic.topic_id.as_bytes()),
            partitions: topic.partitions.len(),
            replication_factor: topic.partitions.first().map_or(0, |first| first.replica_nodes.len()),
        };
        Ok(Some((described, leaders.collect())))
    }

    /// Fails if the topic does not exist.
    pub fn topic(&self, name: &str) -> Result<Topic> {
        Ok(self.existing(name)?.0)
    }

    /// Returns once every partition takes records.
    pub fn create_topic(&self, name: &str, partitions: usize, config: &[(&str, &str)]) -> Result<Topic> {
        let configs = config.iter().map(|(key, value)| {
            CreatableTopicConfig::default().with_name(text(key)).with_value(Some(text(value)))
        });
        let topic = CreatableTopic::default()
            .with_name(topic_name(name))
            .with_num_partitions(partitions.try_into()?)
            .with_replication_factor(-1)
            .with_configs(configs.collect());
        let request = CreateTopicsRequest::default().with_topics(vec![topic]).with_timeout_ms(TIMEOUT_MS);
        for result in self.call(7, &request)?.topics {
            succeeded(result.error_code)
                .with_context(|| format!("creating {name}: {:?}", result.error_message))?;
        }
        self.await_partitions(name, partitions)
    }

    pub fn grow_topic(&self, name: &str, partitions: usize) -> Result<Topic> {
        let topic = CreatePartitionsTopic::default()
            .with_name(topic_name(name))
            .with_count(partitions.try_into()?)
            .with_assignments(None);
        let request = CreatePartitionsRequest::default().with_topics(vec![topic]).with_timeout_ms(TIMEOUT_MS);
        for result in self.call(3, &request)?.results {
            succeeded(result.error_code).with_context(|| format!("adding partitions to {name}"))?;
        }
        self.await_partitions(name, partitions)
    }

    fn await_partitions(&self, name: &str, partitions: usize) -> Result<Topic> {
        eventually(&format!("{partitions} partitions of {name}"), || {
            ensure!(self.end_offsets(name)?.len() == partitions, "some are missing");
            self.topic(name)
        })
    }

    /// Returns once the topic is gone, or has come back under another id.
    pub fn delete_topic(&self, name: &str) -> Result<()> {
        let id = self.topic(name)?.id;
        let request = DeleteTopicsRequest::default()
            .with_topic_names(vec![topic_name(name)])
            .with_timeout_ms(TIMEOUT_MS);
        for result in self.call(5, &request)?.responses {
            succeeded(result.error_code).with_context(|| format!("deleting {name}"))?;
        }
        wait_until(&format!("{name} to go"), || Ok(self.describe(name)?.is_none_or(|topic| topic.id != id)))
    }

    /// Deletes every topic whose name starts with `prefix`, and does not wait for them to go.
    pub fn delete_topics(&self, prefix: &str) -> Result<()> {
        let names = self.topics(prefix)?.iter().map(|name| topic_name(name)).collect();
        self.call(5, &DeleteTopicsRequest::default().with_topic_names(names).with_timeout_ms(TIMEOUT_MS))
            .map(drop)
    }

    /// The configs that are set on the topic itself, without the broker's defaults.
    pub fn configs(&self, name: &str) -> Result<BTreeMap<String, String>> {
        let resource = DescribeConfigsResource::default()
            .with_resource_type(TOPIC_RESOURCE)
            .with_resource_name(text(name))
            .with_configuration_keys(None);
        let request = DescribeConfigsRequest::default().with_resources(vec![resource]);
        let result = self.call(4, &request)?.results.pop().context("Kafka described no configs")?;
        succeeded(result.error_code).with_context(|| format!("reading the configs of {name}"))?;
        let own = result.configs.into_iter().filter(|config| config.config_source == SET_ON_THE_TOPIC);
        Ok(own
            .map(|config| (config.name.to_string(), config.value.unwrap_or_default().to_string()))
            .collect())
    }

    /// Sets these keys and leaves the others. The broker may show them a moment later.
    pub fn set_configs(&self, name: &str, config: &[(&str, &str)]) -> Result<()> {
        let configs = config.iter().map(|(key, value)| {
            AlterableConfig::default().with_name(text(key)).with_value(Some(text(value)))
        });
        let resource = AlterConfigsResource::default()
            .with_resource_type(TOPIC_RESOURCE)
            .with_resource_name(text(name))
            .with_configs(configs.collect());
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
        for result in self.call(1, &request)?.responses {
            succeeded(result.error_code)
                .with_context(|| format!("altering {name}: {:?}", result.error_message))?;
        }
        Ok(())
    }
}
