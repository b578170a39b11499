//! Which `ManagedTopic`s are an app's changelogs and repartition topics.
//!
//! A user can write any label, owner reference or name. So only an app's driver says this, and only once the app
//! holds its control topic and its group.

use std::collections::HashSet;

use parking_lot::Mutex;
use weir_crds::topic::ManagedTopic;

/// By the resource's UID. After a restart, each driver names its own again.
#[derive(Default)]
pub struct InternalTopics(Mutex<HashSet<String>>);

impl InternalTopics {
    pub fn insert(&self, resource: &ManagedTopic) {
        self.0.lock().extend(resource.metadata.uid.clone());
    }

    pub fn remove(&self, resource: &ManagedTopic) {
        if let Some(uid) = &resource.metadata.uid {
            self.0.lock().remove(uid);
        }
    }

    pub fn contains(&self, resource: &ManagedTopic) -> bool {
        resource.metadata.uid.as_ref().is_some_and(|uid| self.0.lock().contains(uid))
    }
}
