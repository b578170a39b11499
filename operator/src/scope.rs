//! Which objects this operator handles: those of its shard, in its namespaces.

use std::{
    collections::{BTreeMap, HashSet},
    fmt::Debug,
    sync::Arc,
};

use futures::{
    StreamExt,
    channel::mpsc,
    stream::{self, BoxStream},
};
use k8s_openapi::NamespaceResourceScope;
use kube::{
    Api, Client, Resource, ResourceExt,
    core::DeserializeGuard,
    runtime::{
        WatchStreamExt,
        reflector::{ObjectRef, Store, store::Writer},
        watcher::{self, Event},
    },
};
use serde::de::DeserializeOwned;

use crate::settings::Settings;

pub const SHARD_LABEL: &str = "weir.dev/shard";

/// While it is parsed, an object takes many times its size.
const PAGE: u32 = 100;

pub trait Watchable:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}
impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static> Watchable
    for K
{
}

/// A cache that keeps itself current, whether or not `changes` is read.
pub struct Watch<K: Watchable> {
    /// It is ready once every namespace has been listed in full.
    pub store: Store<K>,
    /// Each object that was added, changed or deleted, after the store has the change. It suits
    /// `Controller::for_stream`, `owns_stream` and `watches_stream`. Drop it if you do not read it.
    pub changes: BoxStream<'static, Result<K, watcher::Error>>,
}

#[derive(Clone)]
pub struct Scope {
    client: Client,
    shard: Option<String>,
    namespaces: Vec<String>,
}

impl Scope {
    pub fn new(client: Client, settings: &Settings) -> Self {
        let mut namespaces = settings.watch_namespaces.clone();
        namespaces.retain(|namespace| !namespace.is_empty());
        Self { client, shard: settings.shard.clone(), namespaces }
    }

    /// The labels that a generated object needs in order to stay in this shard.
    pub fn labels(&self) -> BTreeMap<String, String> {
        self.shard.iter().map(|shard| (SHARD_LABEL.to_owned(), shard.clone())).collect()
    }

    /// The label selector of this shard.
    pub fn selector(&self) -> String {
        self.shard.as_ref().map_or(format!("!{SHARD_LABEL}"), |shard| format!("{SHARD_LABEL}={shard}"))
    }

    /// Watches this shard's objects of a namespaced kind.
    pub fn watch<K: Watchable<Scope = NamespaceResourceScope>>(&self) -> Watch<K> {
        self.watch_selected(&self.selector())
    }

    /// For a kind that comes by the thousand: `trim` takes out of each object what its reader has no use for.
    pub fn watch_trimmed<K: Watchable<Scope = NamespaceResourceScope>>(&self, trim: fn(&mut K)) -> Watch<K> {
        start(self.namespaced(), &self.selector(), trim)
    }

    /// Watches the objects that `selector` matches in the operator's namespaces, of whatever shard.
    pub fn watch_selected<K: Watchable<Scope = NamespaceResourceScope>>(&self, selector: &str) -> Watch<K> {
        start(self.namespaced(), selector, |_| {})
    }

    fn namespaced<K: Watchable<Scope = NamespaceResourceScope>>(&self) -> Apis<K> {
        let api = |namespace: &String| Api::namespaced(self.client.clone(), namespace);
        let mut apis: Vec<_> = self.namespaces.iter().map(|name| (Some(name.clone()), api(name))).collect();
        if apis.is_empty() {
            apis.push((None, Api::all(self.client.clone())));
        }
        apis
    }

    /// Watches this shard's objects of a cluster-scoped kind.
    pub fn watch_cluster<K: Watchable>(&self) -> Watch<K> {
        self.watch_cluster_selected(&self.selector())
    }

    pub fn watch_cluster_selected<K: Watchable>(&self, selector: &str) -> Watch<K> {
        start(vec![(None, Api::all(self.client.clone()))], selector, |_| {})
    }
}

/// One for each namespace, or one for all.
type Apis<K> = Vec<(Option<String>, Api<DeserializeGuard<K>>)>;

fn start<K: Watchable>(apis: Apis<K>, selector: &str, trim: fn(&mut K)) -> Watch<K> {
    let mut merger = Merger::new(apis.iter().map(|(namespace, _)| namespace.clone()), trim);
    let store = merger.writer.as_reader();
    let config = watcher::Config::default().labels(selector).page_size(PAGE);
    let mut events = stream::select_all(apis.into_iter().map(|(namespace, api)| {
        let events = watcher::watcher(api, config.clone()).default_backoff();
        events.map(move |event| (namespace.clone(), event)).boxed()
    }));
    let (sender, changes) = mpsc::unbounded();
    tokio::spawn(async move {
        while let Some((namespace, event)) = events.next().await {
            match event {
                Ok(event) => {
                    for changed in merger.handle(namespace, event) {
                        let _ = sender.unbounded_send(changed);
                    }
                }
                Err(error) => tracing::warn!(kind = %K::kind(&()), namespace, %error, "a watch failed"),
            }
        }
    });
    Watch { store, changes: changes.map(|changed| Ok(Arc::unwrap_or_clone(changed))).boxed() }
}

/// Feeds one store from the watches of several namespaces. A plain reflector would let each
/// namespace's list replace the objects of the others.
struct Merger<K: Watchable> {
    writer: Writer<K>,
    trim: fn(&mut K),
    unlisted: HashSet<Option<String>>,
    listing: BTreeMap<Option<String>, HashSet<ObjectRef<K>>>,
}

impl<K: Watchable> Merger<K> {
    fn new(namespaces: impl Iterator<Item = Option<String>>, trim: fn(&mut K)) -> Self {
        Self { writer: Writer::default(), trim, unlisted: namespaces.collect(), listing: BTreeMap::new() }
    }

    /// Returns the objects that changed. Before the store is ready none has, and then all have.
    fn handle(&mut self, namespace: Option<String>, event: Event<DeserializeGuard<K>>) -> Vec<Arc<K>> {
        let changed = match event {
            Event::Apply(object) => self.put(object).into_iter().collect(),
            Event::Delete(object) => self.remove(&reference(&object)).into_iter().collect(),
            Event::Init => {
                self.listing.insert(namespace, HashSet::new());
                Vec::new()
            }
            Event::InitApply(object) => {
                self.listing.entry(namespace).or_default().insert(reference(&object));
                self.put(object).into_iter().collect()
            }
            Event::InitDone => {
                let gone = self.remove_unlisted(&namespace);
                if self.unlisted.remove(&namespace) && self.unlisted.is_empty() { self.open() } else { gone }
            }
        };
        if self.unlisted.is_empty() { changed } else { Vec::new() }
    }

    fn remove_unlisted(&mut self, namespace: &Option<String>) -> Vec<Arc<K>> {
        let listed = self.listing.remove(namespace).unwrap_or_default();
        let gone = self.writer.as_reader().state_filter(|object| {
            (namespace.is_none() || object.namespace() == *namespace)
                && !listed.contains(&ObjectRef::from_obj(object))
        });
        gone.iter().filter_map(|object| self.remove(&ObjectRef::from_obj(&**object))).collect()
    }

    /// A store becomes ready only by a list, so it is given its own contents as one. They move one at a
    /// time, or thousands of objects would be held twice.
    fn open(&mut self) -> Vec<Arc<K>> {
        self.writer.apply_watcher_event(&Event::Init);
        for object in self.writer.as_reader().state() {
            self.remove(&ObjectRef::from_obj(&*object));
            self.writer.apply_watcher_event(&Event::InitApply(Arc::unwrap_or_clone(object)));
        }
        self.writer.apply_watcher_event(&Event::InitDone);
        self.writer.as_reader().state()
    }

    /// An object that cannot be read keeps its last good version, so that it never looks deleted.
    fn put(&mut self, object: DeserializeGuard<K>) -> Option<Arc<K>> {
        match object.0 {
            Ok(mut object) => {
                object.meta_mut().managed_fields = None;
                (self.trim)(&mut object);
                let key = ObjectRef::from_obj(&object);
                self.writer.apply_watcher_event(&Event::Apply(object));
                self.writer.as_reader().get(&key)
            }
            Err(invalid) => {
                let (namespace, name) = (&invalid.metadata.namespace, &invalid.metadata.name);
                tracing::warn!(kind = %K::kind(&()), namespace, name, invalid.error, "an object cannot be read");
                None
            }
        }
    }

    fn remove(&mut self, key: &ObjectRef<K>) -> Option<Arc<K>> {
        let object = self.writer.as_reader().get(key)?;
        self.writer.apply_watcher_event(&Event::Delete(K::clone(&object)));
        Some(object)
    }
}

/// Unlike `ObjectRef::from_obj`, it copies neither uid nor version.
pub fn reference<K: Watchable>(object: &impl ResourceExt) -> ObjectRef<K> {
    let mut key = ObjectRef::new(&object.name_any());
    key.namespace = object.namespace();
    key
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use k8s_openapi::api::core::v1::ConfigMap;

    use super::*;

    /// Returns the names of the objects that changed.
    fn list(merger: &mut Merger<ConfigMap>, namespace: &str, names: &[&str]) -> Vec<String> {
        let scope = Some(namespace.to_owned());
        let objects = names.iter().map(|name| {
            let mut object = ConfigMap::default();
            (object.metadata.namespace, object.metadata.name) = (scope.clone(), Some((*name).to_owned()));
            Event::InitApply(DeserializeGuard(Ok(object)))
        });
        let events = [Event::Init].into_iter().chain(objects).chain([Event::InitDone]);
        sorted_names(events.flat_map(|event| merger.handle(scope.clone(), event)).collect())
    }

    fn sorted_names(objects: Vec<Arc<ConfigMap>>) -> Vec<String> {
        let mut names: Vec<_> = objects.iter().map(|object| object.name_any()).collect();
        names.sort();
        names
    }

    #[test]
    fn a_list_replaces_only_its_own_namespace_and_the_store_waits_for_all() {
        let mut merger = Merger::new(["a", "b"].into_iter().map(|name| Some(name.to_owned())), |_| {});
        let store = merger.writer.as_reader();
        assert_eq!(list(&mut merger, "a", &["old"]), [""; 0]);
        assert!(store.wait_until_ready().now_or_never().is_none());
        assert_eq!(list(&mut merger, "b", &["other"]), ["old", "other"]);
        assert!(store.wait_until_ready().now_or_never().is_some());

        assert_eq!(list(&mut merger, "a", &["new"]), ["new", "old"]);
        assert_eq!(sorted_names(store.state()), ["new", "other"]);
    }
}
