//! The connections that other controllers may use, by name.

pub mod credentials;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use futures::{StreamExt, channel::mpsc, stream::BoxStream};
use kube::ResourceExt;
use parking_lot::Mutex;
use weir_crds::{
    Reason,
    connection::{Auth, KafkaConnection},
};
use weir_deploy::NotReady;
use weir_kafka::{
    Admin, ClientSettings,
    admin::{Brokers, Cluster},
};

/// A cluster that answered the last check, with the expected id.
#[derive(Clone)]
pub struct Connection {
    pub name: String,
    pub object: Arc<KafkaConnection>,
    /// With the operator's own login, so never for a pod.
    pub settings: ClientSettings,
    /// It checks the cluster's id again around each write and each look at topics.
    pub admin: Admin,
    pub cluster: Cluster,
    pub brokers: Brokers,
    /// Changes when the settings or the cluster do. Clients made under another epoch must be made again.
    pub epoch: u64,
}

#[derive(Clone, Default)]
pub struct Connections(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    listed: bool,
    entries: BTreeMap<String, Entry>,
    subscribers: Vec<mpsc::UnboundedSender<String>>,
}

struct Entry {
    object: Arc<KafkaConnection>,
    connection: Result<Arc<Connection>, NotReady>,
    /// The last settings that led to the right cluster.
    proven: Option<ClientSettings>,
}

impl Connections {
    pub fn get(&self, name: &str) -> Result<Arc<Connection>, NotReady> {
        self.0.lock().entry(name)?.connection.clone()
    }

    /// The latest version of the resource, whether or not its cluster answers.
    pub fn object(&self, name: &str) -> Option<Arc<KafkaConnection>> {
        self.0.lock().entries.get(name).map(|entry| entry.object.clone())
    }

    /// The same, or why there is none.
    pub fn known(&self, name: &str) -> Result<Arc<KafkaConnection>, NotReady> {
        Ok(self.0.lock().entry(name)?.object.clone())
    }

    #[cfg(test)]
    pub fn of(objects: impl IntoIterator<Item = KafkaConnection>) -> Self {
        let connections = Self::default();
        connections.load(objects.into_iter().map(Arc::new).collect());
        connections
    }

    /// Every present name, and then each name whose spec, availability, brokers or epoch changed.
    pub fn changes(&self) -> BoxStream<'static, String> {
        let (sender, changes) = mpsc::unbounded();
        let mut state = self.0.lock();
        state.subscribers.push(sender);
        futures::stream::iter(state.entries.keys().cloned().collect::<Vec<_>>()).chain(changes).boxed()
    }

    /// What a pod needs for this connection, with the app's login in place of the operator's. Each
    /// key of a Secret is expected at `<secrets>/<secret>/<key>`.
    ///
    /// Only settings that have reached the right cluster are given out, so a mistaken edit of the
    /// connection never gets to running pods.
    pub fn pod_settings(
        &self,
        name: &str,
        auth: Option<&Auth>,
        secrets: impl AsRef<Path>,
    ) -> Result<ClientSettings<PathBuf>, NotReady> {
        let state = self.0.lock();
        let entry = state.entry(name)?;
        let Some(proven) = &entry.proven else {
            return Err(entry.connection.clone().err().unwrap_or_else(|| connecting(name)));
        };
        credentials::for_pod(proven, auth, secrets.as_ref()).map_err(|problem| {
            NotReady::new(Reason::InvalidCredentials, format!("spec.credentials for {name}: {problem}"))
        })
    }

    /// Takes the first full list. Only from then on does a missing name mean a missing resource.
    pub fn load(&self, objects: Vec<Arc<KafkaConnection>>) {
        for object in objects {
            self.observe(object);
        }
        self.0.lock().listed = true;
    }

    pub fn observe(&self, object: Arc<KafkaConnection>) {
        let name = object.name_any();
        let mut state = self.0.lock();
        match state.entries.get_mut(&name).filter(|entry| entry.object.uid() == object.uid()) {
            Some(entry) => {
                let same_spec = entry.object.metadata.generation == object.metadata.generation;
                if let Ok(connection) = &mut entry.connection {
                    Arc::make_mut(connection).object = object.clone();
                }
                entry.object = object;
                if same_spec {
                    return;
                }
            }
            None => {
                state
                    .entries
                    .insert(name.clone(), Entry { object, connection: Err(connecting(&name)), proven: None });
            }
        }
        state.announce(&name);
    }

    pub fn remove(&self, name: &str) {
        let mut state = self.0.lock();
        state.entries.remove(name);
        state.announce(name);
    }

    /// Records the outcome of a check of `object`, unless the resource has been replaced meanwhile.
    pub fn publish(&self, object: &KafkaConnection, outcome: Result<Connection, NotReady>) {
        let name = object.name_any();
        let mut state = self.0.lock();
        let Some(entry) = state.entries.get_mut(&name).filter(|entry| entry.object.uid() == object.uid())
        else {
            return;
        };
        let outcome = match outcome {
            Ok(connection) => Ok(Arc::new(Connection { object: entry.object.clone(), ..connection })),
            Err(NotReady { reason, message }) => {
                Err(NotReady::new(reason, format!("KafkaConnection {name}: {message}")))
            }
        };
        let unchanged = match (&entry.connection, &outcome) {
            (Ok(old), Ok(new)) => {
                old.epoch == new.epoch && old.cluster == new.cluster && old.brokers == new.brokers
            }
            (Err(old), Err(new)) => old == new,
            _ => false,
        };
        if let Ok(connection) = &outcome {
            entry.proven = Some(connection.settings.clone());
        }
        entry.connection = outcome;
        if !unchanged {
            state.announce(&name);
        }
    }
}

impl State {
    fn entry(&self, name: &str) -> Result<&Entry, NotReady> {
        self.entries.get(name).ok_or_else(|| {
            if !self.listed {
                return connecting(name);
            }
            NotReady::new(
                Reason::ConnectionNotFound,
                format!("there is no KafkaConnection {name}; apply one, or name another"),
            )
        })
    }

    fn announce(&mut self, name: &str) {
        self.subscribers.retain(|subscriber| subscriber.unbounded_send(name.to_owned()).is_ok());
    }
}

/// The first check has not ended, as after every start of the operator. It is no news for a status.
fn connecting(name: &str) -> NotReady {
    NotReady::new(Reason::Connecting, format!("KafkaConnection {name} has not been checked yet"))
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn object(uid: &str, generation: i64) -> Arc<KafkaConnection> {
        let mut object = KafkaConnection::new("a", Default::default());
        (object.metadata.uid, object.metadata.generation) = (Some(uid.to_owned()), Some(generation));
        Arc::new(object)
    }

    #[test]
    fn a_connection_is_missing_only_after_a_full_list() {
        let connections = Connections::default();
        assert!(connections.get("a").is_err_and(|problem| problem.reason == Reason::Connecting));
        connections.load(Vec::new());
        assert!(connections.get("a").is_err_and(|problem| problem.reason == Reason::ConnectionNotFound));
    }

    #[test]
    fn the_check_of_a_deleted_resource_says_nothing_about_its_successor() {
        let connections = Connections::default();
        connections.load(vec![object("old", 1), object("new", 1)]);
        connections.publish(&object("old", 1), Err(NotReady::new(Reason::KafkaUnreachable, "")));
        assert!(connections.get("a").is_err_and(|problem| problem.reason == Reason::Connecting));
    }

    #[test]
    fn subscribers_hear_of_a_new_spec_and_not_of_a_new_status() {
        let connections = Connections::default();
        connections.load(vec![object("uid", 1)]);
        let mut changes = connections.changes();
        let mut heard = || changes.next().now_or_never().flatten();
        assert_eq!(heard().as_deref(), Some("a"));

        connections.observe(object("uid", 1));
        assert_eq!(heard(), None);
        connections.observe(object("uid", 2));
        assert_eq!(heard().as_deref(), Some("a"));
    }
}
