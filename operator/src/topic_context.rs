//! What the topic worker and the reaper of one connection share, and how they wake each other.

use std::collections::HashMap;
use std::sync::{Arc, mpsc};

use kube::ResourceExt;
use kube::runtime::reflector::{ObjectRef, Store};
use tokio::runtime::Handle;
use weir_crds::app::{StreamApp, UsedTopic};
use weir_crds::topic::ManagedTopic;

use crate::api_server::in_time;
use crate::context::Context;
use crate::ledger::Ledger;
use crate::settings::TopicSettings;

pub enum WorkerSignal {
    Changed(ObjectRef<ManagedTopic>),
    /// Something has gone or changed that may have been in the way of the resources that are not Ready.
    Unready,
    /// The connection has changed.
    Everything,
    Stop,
}

pub enum ReaperSignal {
    Look,
    Stop,
}

pub struct TopicContext {
    pub connection: String,
    pub context: Arc<Context>,
    pub runtime: Handle,
    pub resources: Store<ManagedTopic>,
    pub apps: Store<StreamApp>,
    pub ledger: Ledger,
    pub to_worker: mpsc::Sender<WorkerSignal>,
    pub to_reaper: mpsc::Sender<ReaperSignal>,
}

impl TopicContext {
    pub fn settings(&self) -> &TopicSettings {
        &self.context.settings.topics
    }

    /// Waits for a request to the API server.
    pub fn ask<T>(&self, request: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
        self.runtime.block_on(in_time(request))
    }

    pub fn own_resources(&self) -> Vec<Arc<ManagedTopic>> {
        self.resources.state_filter(|resource| resource.spec.connection == self.connection)
    }

    /// The topics of this connection that running plans use in the given way, each with one such app.
    pub fn planned(&self, matches: impl Fn(&UsedTopic) -> bool) -> HashMap<String, String> {
        let mut apps = self.apps.state();
        apps.sort_by_key(|app| (app.namespace(), app.name_any()));
        let mut planned = HashMap::new();
        for app in apps {
            let used = app.status.iter().flat_map(|status| &status.topics);
            for topic in used.filter(|topic| topic.connection == self.connection && matches(topic)) {
                planned.insert(
                    topic.name.clone(),
                    format!("{}/{}", app.namespace().unwrap_or_default(), app.name_any()),
                );
            }
        }
        planned
    }
}
