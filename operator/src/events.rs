//! Kubernetes events. They are a courtesy: none delays or fails the work that it reports.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::{
    Client, Resource,
    runtime::events::{Event, EventType, Recorder, Reporter},
};
use tokio::sync::mpsc;
use weir_crds::Reason;

use crate::api_server::MANAGER;

/// The API server refuses a longer note.
const MAX_NOTE_BYTES: usize = 1024;
const QUEUE: usize = 1024;

#[derive(Clone)]
pub struct Events {
    queue: mpsc::Sender<(Event, ObjectReference)>,
}

impl Events {
    pub fn new(client: Client, instance: Option<String>) -> Self {
        let reporter = Reporter { controller: MANAGER.to_owned(), instance };
        let (queue, mut queued) = mpsc::channel::<(Event, ObjectReference)>(QUEUE);
        tokio::spawn(async move {
            while let Some((event, object)) = queued.recv().await {
                // A recorder folds events of one reason into a series that keeps only the first
                // note, so each event gets its own.
                let recorder = Recorder::new(client.clone(), reporter.clone());
                if let Err(error) = recorder.publish(&event, &object).await {
                    tracing::debug!(%error, reason = event.reason, "an event was not recorded");
                }
            }
        });
        Self { queue }
    }

    /// Call it when something changes, not at every pass: each call makes an event.
    pub fn normal(&self, object: &impl Resource<DynamicType = ()>, reason: Reason, note: impl AsRef<str>) {
        self.publish(object.object_ref(&()), EventType::Normal, reason, note.as_ref());
    }

    pub fn warning(&self, object: &impl Resource<DynamicType = ()>, reason: Reason, note: impl AsRef<str>) {
        self.publish(object.object_ref(&()), EventType::Warning, reason, note.as_ref());
    }

    fn publish(&self, object: ObjectReference, type_: EventType, reason: Reason, note: &str) {
        let reason = reason.as_str();
        let (kind, namespace, name) = (&object.kind, &object.namespace, &object.name);
        let app = name.as_ref().filter(|_| kind.as_deref() == Some("StreamApp"));
        match type_ {
            EventType::Normal => tracing::info!(kind, namespace, name, app, reason, "{note}"),
            EventType::Warning => tracing::warn!(kind, namespace, name, app, reason, "{note}"),
        }
        let event = Event {
            type_,
            reason: reason.to_owned(),
            note: Some(clip(note, MAX_NOTE_BYTES).to_owned()),
            action: "Reconcile".to_owned(),
            secondary: None,
        };
        // When the queue is full, the log line above is all that remains of it.
        let _ = self.queue.try_send((event, object));
    }
}

/// The longest start of `text` that fits in `bytes`.
pub fn clip(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_note_is_cut_between_characters() {
        assert_eq!(clip("añb", 2), "a");
        assert_eq!(clip("añb", 9), "añb");
    }
}
