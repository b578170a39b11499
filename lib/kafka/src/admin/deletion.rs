//! Deleting topics. There is no call that deletes by name.

use kafka_protocol::messages::DeleteTopicsRequest;
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use weir_plan::TopicId;

use super::{Admin, Each, in_chunks};
use crate::error::Result;
use crate::ffi;
use crate::retry::Deadline;
use crate::wire::check;

impl Admin {
    /// A topic that was made again under the same name has another id, and is safe from this.
    /// An id that is gone already, perhaps by a first attempt whose answer was lost, gives `NotFound`.
    pub fn delete_topics(&self, ids: &[TopicId]) -> Result<Each<TopicId, ()>> {
        in_chunks(ids.iter().map(|id| (*id, ())), |chunk| {
            self.check_cluster()?;
            let topics =
                chunk.iter().map(|(id, ())| DeleteTopicState::default().with_name(None).with_topic_id(id.0));
            let request = DeleteTopicsRequest::default()
                .with_topics(topics.collect())
                .with_timeout_ms(ffi::millis(self.timeout));
            let deadline = Deadline::after(self.timeout);
            let response = deadline.retry(|| self.wire.call_any(6, &request, &deadline))?;
            let answers = response.responses.iter().map(|topic| {
                let outcome = check(topic.error_code, topic.error_message.as_ref());
                (TopicId(topic.topic_id), outcome.map_err(|error| error.needing("Delete on the topic")))
            });
            Ok(answers.collect())
        })
    }
}
