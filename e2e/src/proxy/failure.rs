//! Error responses. Each kind of request carries its errors in another place.

use anyhow::{Result, bail};
use kafka_protocol::{
    ResponseError,
    messages::{
        ApiKey, CreateTopicsRequest, CreateTopicsResponse, DeleteTopicsRequest, DeleteTopicsResponse,
        EndTxnResponse, IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse,
        InitProducerIdResponse, ListOffsetsResponse, OffsetFetchResponse,
        create_topics_response::CreatableTopicResult, delete_topics_response::DeletableTopicResult,
        incremental_alter_configs_response::AlterConfigsResourceResponse,
    },
};

use super::{Action, Request};

impl Request {
    /// Fails everything that the request asks for. It changes nothing on the broker.
    pub fn fail(&self, error: ResponseError) -> Result<Action> {
        let code = error.code();
        match self.api {
            ApiKey::EndTxn => self.answer(&EndTxnResponse::default().with_error_code(code)),
            ApiKey::InitProducerId => self.answer(&InitProducerIdResponse::default().with_error_code(code)),
            ApiKey::ListOffsets => self.edit_response(move |response: &mut ListOffsetsResponse| {
                for partition in response.topics.iter_mut().flat_map(|topic| &mut topic.partitions) {
                    (partition.error_code, partition.offset) = (code, -1);
                }
            }),
            ApiKey::OffsetFetch => self.edit_response(move |response: &mut OffsetFetchResponse| {
                if response.groups.is_empty() {
                    (response.error_code, response.topics) = (code, Vec::new());
                }
                response
                    .groups
                    .iter_mut()
                    .for_each(|group| (group.error_code, group.topics) = (code, Vec::new()));
            }),
            ApiKey::CreateTopics => {
                let topics = self.decode::<CreateTopicsRequest>()?.topics.into_iter();
                let results = topics
                    .map(|topic| CreatableTopicResult::default().with_name(topic.name).with_error_code(code));
                self.answer(&CreateTopicsResponse::default().with_topics(results.collect()))
            }
            ApiKey::DeleteTopics => {
                let request = self.decode::<DeleteTopicsRequest>()?;
                let failed = |name| DeletableTopicResult::default().with_name(name).with_error_code(code);
                let by_id =
                    request.topics.into_iter().map(|topic| failed(topic.name).with_topic_id(topic.topic_id));
                let by_name = request.topic_names.into_iter().map(Some).map(failed);
                self.answer(&DeleteTopicsResponse::default().with_responses(by_id.chain(by_name).collect()))
            }
            ApiKey::IncrementalAlterConfigs => {
                let results =
                    self.decode::<IncrementalAlterConfigsRequest>()?.resources.into_iter().map(|resource| {
                        AlterConfigsResourceResponse::default()
                            .with_resource_type(resource.resource_type)
                            .with_resource_name(resource.resource_name)
                            .with_error_code(code)
                    });
                self.answer(&IncrementalAlterConfigsResponse::default().with_responses(results.collect()))
            }
            other => bail!("the proxy cannot fail {other:?}; use `answer` or `edit_response`"),
        }
    }
}
