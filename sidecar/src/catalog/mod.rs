//! What readers may know of one topology: its stores, where their tasks are, and this pod's copies.
//! The session writes it, as its supervisor says.

pub mod answer;
mod epoch_check;
pub mod placement;
mod sample;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use weir_format::{Codec, Part, SchemaRegistry};
use weir_kafka::TopicPartition;
use weir_plan::{
    Encoding, Op, Ordinal, StoreKind, StorePlan, SubTopology, SubTopologyId, TaskId, TopicId, TopicRef,
    WindowKind, Windows,
    control::{Assignment, Deployment},
};
use weir_supervisor::{TopicMetadata, Unit};

pub use self::epoch_check::{EpochCheck, LastCommit};
use self::{
    answer::{Kind, Reason, Refusal, StoreInfo},
    epoch_check::Recent,
    placement::{Placement, Placer, identity_codec},
    sample::Samples,
};
use crate::store::StateStore;

#[derive(Default)]
pub struct Catalog(Mutex<Contents>);

/// The stores, assignments and certificates outlast a session, so that the pod goes on forwarding.
#[derive(Default)]
struct Contents {
    stores: Option<Vec<Arc<QueryableStore>>>,
    topologies: BTreeSet<String>,
    assignments: BTreeMap<TaskId, Assignment>,
    certificates: BTreeMap<Ordinal, Arc<str>>,
    holdings: BTreeMap<Unit, UnitStores>,
    epoch_check: Option<Arc<EpochCheck>>,
}

pub struct UnitStores {
    pub stores: Vec<HeldStore>,
    /// Why the unit's other stores cannot be read.
    pub lack: Option<String>,
}

pub struct HeldStore {
    pub name: String,
    /// Of its changelog, unless that is missing.
    pub topic_id: Option<TopicId>,
    /// A reader must not keep it from closing.
    pub files: Weak<StateStore>,
    pub role: Role,
}

/// Decides how a copy shows that it is current.
#[derive(Clone)]
pub enum Role {
    Owner,
    /// A standby, or a global store.
    Follower,
    /// Its task is halted or parked, and it holds this commit.
    Stopped(Arc<LastCommit>),
    /// Its task has stopped, as this says, and nothing shows that it holds the last commit.
    Unproven(String),
}

pub struct LocalCopy {
    pub store: Weak<StateStore>,
    pub role: Role,
    pub epoch_check: Arc<EpochCheck>,
}

impl Catalog {
    pub fn open(&self, epoch_check: EpochCheck) {
        self.0.lock().epoch_check = Some(Arc::new(epoch_check));
    }

    pub fn close(&self) {
        let mut contents = self.0.lock();
        contents.epoch_check = None;
        contents.holdings.clear();
    }

    pub fn set_plan(
        &self,
        deployment: &Deployment,
        topics: &TopicMetadata,
        registry: Option<&Arc<dyn SchemaRegistry>>,
    ) {
        let plan = &deployment.plan;
        let of_tasks = plan
            .subtopologies
            .iter()
            .flat_map(|part| users_stores(part).map(move |store| (store, Some(part))));
        let stores = of_tasks.chain(plan.globals.iter().map(|store| (store, None)));
        let served =
            stores.filter_map(|(store, part)| QueryableStore::new(store, part, deployment, topics, registry));
        let served = served.map(Arc::new).collect();
        let mut contents = self.0.lock();
        (contents.stores, contents.topologies) = (Some(served), plan.topologies.clone());
    }

    pub fn set_places(
        &self,
        assignments: &BTreeMap<TaskId, Assignment>,
        holdings: BTreeMap<Unit, UnitStores>,
    ) {
        let mut contents = self.0.lock();
        contents.holdings = holdings;
        if contents.assignments != *assignments {
            contents.assignments.clone_from(assignments);
        }
    }

    pub fn set_certificates(&self, certificates: &BTreeMap<Ordinal, Arc<str>>) {
        self.0.lock().certificates.clone_from(certificates);
    }

    pub fn certificate(&self, pod: Ordinal) -> Option<Arc<str>> {
        self.0.lock().certificates.get(&pod).cloned()
    }

    /// It must come before the task's release.
    pub fn withdraw(&self, unit: &Unit) {
        self.0.lock().holdings.remove(unit);
    }

    pub fn stores(&self) -> Result<Vec<Arc<QueryableStore>>, Refusal> {
        self.0
            .lock()
            .stores
            .clone()
            .ok_or_else(|| Refusal::unavailable("this pod has not read the app's plan yet"))
    }

    pub fn topologies(&self) -> BTreeSet<String> {
        self.0.lock().topologies.clone()
    }

    /// The pods to ask, the best first.
    pub fn holders(&self, unit: &Unit, me: Ordinal, with_standbys: bool) -> Vec<Ordinal> {
        let Unit::Task(task) = unit else { return vec![me] };
        let contents = self.0.lock();
        let Some(Assignment { grant, standbys }) = contents.assignments.get(task) else { return Vec::new() };
        let standbys = standbys.iter().copied().filter(|pod| with_standbys && *pod != grant.owner);
        let mut pods: Vec<_> = [grant.owner].into_iter().chain(standbys).collect();
        pods.sort_by_key(|pod| *pod != me);
        pods
    }

    pub fn copy(&self, served: &QueryableStore, unit: &Unit) -> Result<LocalCopy, Refusal> {
        let contents = self.0.lock();
        let lacks = || Refusal::unavailable("the pod has no copy of it just now");
        let (holding, epoch_check) =
            contents.holdings.get(unit).zip(contents.epoch_check.clone()).ok_or_else(lacks)?;
        let is_it = |store: &&HeldStore| store.name == served.plan.name && store.topic_id == served.topic_id;
        let found = holding.stores.iter().find(is_it);
        let found = found.ok_or_else(|| holding.lack.as_ref().map_or_else(lacks, Refusal::unavailable))?;
        Ok(LocalCopy { store: found.files.clone(), role: found.role.clone(), epoch_check })
    }
}

/// An attachable pipeline keeps its queries' offsets and failures in a store of the same kind as a table's.
fn users_stores(part: &SubTopology) -> impl Iterator<Item = &StorePlan> {
    part.stores.iter().filter(move |store| {
        !part.nodes.iter().any(|node| matches!(&node.op, Op::Attach(own) if own.store == store.name))
    })
}

/// A store that holds a user's data, and not a step's inner workings.
pub struct QueryableStore {
    pub plan: StorePlan,
    pub kind: Kind,
    pub key: Codec,
    /// Reads the keys as the store has them. A global one has their identities.
    pub stored_key: Codec,
    pub value: Codec,
    pub partitions: u32,
    /// Of the changelog, unless that is missing.
    pub topic_id: Option<TopicId>,
    /// Absent for a global store.
    subtopology: Option<SubTopologyId>,
    pub placement: Placement,
    pub samples: Samples,
    pub ends: Recent<BTreeMap<TopicPartition, i64>>,
}

impl QueryableStore {
    fn new(
        plan: &StorePlan,
        part: Option<&SubTopology>,
        deployment: &Deployment,
        topics: &TopicMetadata,
        registry: Option<&Arc<dyn SchemaRegistry>>,
    ) -> Option<Self> {
        let kind = match plan.kind {
            StoreKind::KeyValue { .. } => Kind::KeyValue,
            StoreKind::Windowed(Windows { kind: WindowKind::Session { .. }, .. }) => Kind::Session,
            StoreKind::Windowed(_) => Kind::Window,
            _ => return None,
        };
        let codec = |encoding: &Encoding, part| encoding.codec(part, registry).ok();
        let changelog = topics.present(&TopicRef::local(&plan.changelog));
        let tasks = |part: &SubTopology| deployment.tasks.iter().find(|tasks| tasks.subtopology == part.id);
        let partitions =
            part.and_then(tasks).map(|tasks| tasks.count).or(changelog.map(|topic| topic.partitions));
        let inputs =
            part.iter().flat_map(|part| &part.sources).filter_map(|input| deployment.pins.get(&input.topic));
        let (key, partitions) = (codec(&plan.key, Part::Key)?, partitions.unwrap_or(1));
        Some(Self {
            plan: plan.clone(),
            kind,
            stored_key: if part.is_some() { key.clone() } else { identity_codec(&key).ok()? },
            placement: Placement {
                placer: part.map_or(Placer::Value, |part| Placer::of(plan, part, &deployment.plan)),
                key: key.clone(),
                partitions,
                inputs: inputs.map(|pin| pin.partitions).collect(),
            },
            key,
            value: codec(&plan.value, Part::Value)?,
            partitions,
            topic_id: changelog.map(|topic| topic.id),
            subtopology: part.map(|part| part.id.clone()),
            samples: Samples::default(),
            ends: Recent::default(),
        })
    }

    pub fn is_global(&self) -> bool {
        self.subtopology.is_none()
    }

    pub fn unit(&self, partition: u32) -> Unit {
        match &self.subtopology {
            Some(subtopology) => Unit::Task(subtopology.task(partition)),
            None => Unit::Global(self.plan.name.clone()),
        }
    }

    pub fn info(&self, topology: Option<&str>) -> StoreInfo {
        StoreInfo {
            name: self.plan.name.clone(),
            topology: topology.map(str::to_owned),
            kind: self.kind,
            global: self.is_global(),
            key_format: self.key.format(),
            value_format: self.value.format(),
            partitions: self.partitions,
            changelog: self.plan.changelog.clone(),
        }
    }
}

pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|error| Err(Refusal::new(Reason::StoreFailed, error)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_store_of_a_pipelines_queries_is_not_served() {
        let pipelines = json!([
            {"name": "events", "from": {"topic": "in"}, "attachable": true},
            {"name": "count", "from": {"topic": "in"}, "steps": [{"count": {"store": "counts"}}]},
        ]);
        let spec = serde_json::from_value(json!({"pipelines": pipelines})).unwrap();
        let plan = weir_plan::compile(&spec, "app", None).unwrap();
        let served = plan.subtopologies.iter().flat_map(users_stores).map(|store| store.name.as_str());
        assert_eq!(served.collect::<Vec<_>>(), ["counts"]);
        assert_eq!(plan.stores().count(), 2);
    }
}
