//! Kafka, two Kubernetes clusters and everybody but the reapers. It keeps its own account of what has been
//! promised about each topic, apart from the ledger, and panics at a deletion that breaks a promise.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use weir_crds::topic::{ManagedTopic, ManagedTopicSpec, OWNED, declared_config};
use weir_crds::{DeletionPolicy, Reason, condition};
use weir_plan::TopicId;

use super::neighbour::{Reached, set_retention};
use crate::ledger::{Claim, ClaimState, Entry, Intent, LedgerState, Owner, Record};
use crate::reaper::watch::Sample;
use crate::topic::ownership::{self, Found, Ownership, Terms};

pub const CONNECTION: &str = "default";
pub const GRACE_MS: i64 = 100_000;
pub const SETTLE_MS: i64 = 60_000;
/// The one name that the admin's pattern matches. No stranger uses it.
pub const UNMANAGED: &str = "query";
pub const FIRST: &str = "first";
pub const SECOND: &str = "second";
const NAMES: [&str; 3] = [UNMANAGED, "orders", "clicks"];

#[derive(Debug)]
pub struct Topic {
    pub id: TopicId,
    end: u64,
    has_reader: bool,
    auto_created: bool,
    strangers: bool,
    retained: bool,
    /// An app's reset has given it up, so it may go in use.
    cleared: bool,
    config: BTreeMap<String, String>,
    /// The config that the first namespace last gave it, if the topic is that namespace's.
    firsts_config: Option<BTreeMap<String, String>>,
    /// Whether the second namespace has ever claimed it.
    seconds: bool,
    /// When it was last written, or lost an owner.
    disturbed_at: i64,
    /// What a reaper could know: that it was disturbed too recently when the round began, or read at the last look.
    in_use: bool,
}

impl Topic {
    pub fn sample(&mut self) -> (TopicId, Sample) {
        self.in_use |= self.has_reader;
        let (offsets, has_live_reader, looks_auto_created) = (self.end, self.has_reader, self.auto_created);
        let written = self.end > 0;
        (self.id, Sample { offsets, has_live_reader, looks_auto_created, written, ..Default::default() })
    }

    /// Whether what this resource says can lift a promise about the topic.
    fn obeys(&self, owner: &Owner) -> bool {
        self.firsts_config.is_none() || owner.namespace == FIRST
    }
}

/// Half of the resources stand for an app's internal topics.
fn is_internal(owner: &Owner) -> bool {
    owner.name.ends_with("-1")
}

/// What a controller has decided and not yet done.
enum Next {
    Create(String),
    Record(Claim, bool),
}

pub struct Installation {
    pub ledger: LedgerState,
    position: usize,
    /// By `namespace/name`.
    pub resources: BTreeMap<String, ManagedTopic>,
    next: Option<Next>,
}

pub struct SimulatedClusters {
    seed: u64,
    has_neighbour: bool,
    pub reached: Reached,
    pub rng: fastrand::Rng,
    pub now: i64,
    pub topics: BTreeMap<String, Topic>,
    pub installations: [Installation; 2],
    log: Vec<Entry>,
    /// Deletions on their way to Kafka, with the time at which they arrive.
    in_flight: Vec<(TopicId, i64)>,
}

impl SimulatedClusters {
    pub fn new(seed: u64, has_neighbour: bool) -> Self {
        let installation = |name| Installation {
            ledger: LedgerState::new(name),
            position: 0,
            resources: BTreeMap::new(),
            next: None,
        };
        let installations = [installation("east"), installation("west")];
        let rng = fastrand::Rng::with_seed(seed);
        Self {
            seed,
            has_neighbour,
            reached: Reached::default(),
            rng,
            now: 0,
            topics: BTreeMap::new(),
            installations,
            log: Vec::new(),
            in_flight: Vec::new(),
        }
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.rng.f64() < probability
    }

    pub fn advance(&mut self, at_most: i64) {
        self.now += self.rng.i64(0..=at_most);
        let arrived: Vec<_> = self.in_flight.extract_if(.., |(_, at)| *at <= self.now).collect();
        arrived.into_iter().for_each(|(id, _)| self.remove_topic(id));
    }

    pub fn append(&mut self, writer: usize, record: Record) {
        let installation = self.installations[writer].ledger.installation().to_owned();
        self.log.push(Entry { installation, at: self.now, record });
    }

    pub fn read_to_end(&mut self, reader: usize) {
        let Installation { ledger, position, .. } = &mut self.installations[reader];
        for (offset, entry) in self.log.iter().enumerate().skip(*position) {
            ledger.apply(offset as i64, entry.clone());
        }
        *position = self.log.len();
    }

    /// The new process finds the ledger compacted.
    pub fn restart(&mut self, me: usize) {
        let latest: HashMap<_, _> =
            self.log.iter().enumerate().map(|(offset, entry)| (entry.key(), offset)).collect();
        let mut ledger = LedgerState::new(self.installations[me].ledger.installation());
        for offset in latest.into_values().collect::<BTreeSet<_>>() {
            let entry = &self.log[offset];
            ledger.read(offset as i64, entry.key().as_bytes(), &serde_json::to_vec(entry).unwrap());
        }
        let installation = &mut self.installations[me];
        (installation.ledger, installation.position, installation.next) = (ledger, self.log.len(), None);
    }

    pub fn begin_round(&mut self) {
        self.topics.values_mut().for_each(|topic| topic.in_use = self.now - topic.disturbed_at < GRACE_MS);
    }

    /// Returns whether the request is answered. If not, it may still arrive.
    pub fn request_deletion(&mut self, id: TopicId) -> bool {
        if let Some(topic) = self.topics.values().find(|topic| topic.id == id && !topic.cleared) {
            assert!(
                !topic.in_use && !topic.retained && !topic.strangers,
                "seed {}: {topic:?} is deleted",
                self.seed
            );
        }
        // The worst moment for a resource to come: the reaper has read the ledger for the last time.
        let doomed = self.topics.iter().find(|(_, topic)| topic.id == id).map(|(name, _)| name.clone());
        if let Some(name) = doomed.filter(|_| self.chance(0.3)) {
            let me = self.rng.usize(..2);
            let namespace = if self.has_neighbour && me == 1 { SECOND } else { FIRST };
            self.apply_resource(me, namespace, &format!("{name}-0"), &name);
            (0..10).for_each(|_| self.reconcile(me));
        }
        let answered = self.chance(0.7);
        if answered {
            self.remove_topic(id);
        } else if self.chance(0.7) {
            self.in_flight.push((id, self.now + self.rng.i64(0..SETTLE_MS / 2)));
        }
        answered
    }

    fn remove_topic(&mut self, id: TopicId) {
        let Some((_, topic)) = self.topics.extract_if(.., |_, topic| topic.id == id).next() else { return };
        let mut resources =
            self.installations.iter().flat_map(|installation| installation.resources.values());
        let owner =
            resources.find(|resource| resource.owned().is_some_and(|(owned, _)| owned == id.to_string()));
        assert!(owner.is_none(), "seed {}: {topic:?} is deleted under {owner:?}", self.seed);
        assert!(topic.cleared || !topic.retained, "seed {}: {topic:?} is deleted", self.seed);
    }

    /// Returns the topic if it is new.
    fn create_topic(&mut self, name: &str) -> Option<&mut Topic> {
        let topic = Topic {
            id: TopicId(uuid::Uuid::from_u128(self.rng.u128(..))),
            end: 0,
            has_reader: false,
            auto_created: false,
            strangers: false,
            retained: false,
            cleared: false,
            config: BTreeMap::new(),
            firsts_config: None,
            seconds: false,
            disturbed_at: self.now,
            in_use: true,
        };
        (!self.topics.contains_key(name)).then(|| self.topics.entry(name.to_owned()).or_insert(topic))
    }

    /// Somebody does one thing.
    pub fn step(&mut self) {
        let (me, name) = (self.rng.usize(..2), NAMES[self.rng.usize(..NAMES.len())]);
        let resource = format!("{name}-{}", self.rng.u8(..2));
        let (now, reads) = (self.now, self.chance(0.2));
        let (home, key) = (if self.has_neighbour { 0 } else { me }, format!("{FIRST}/{resource}"));
        match self.rng.u32(..1_000) {
            0..30 => self.apply_resource(home, FIRST, &resource, name),
            30..150 => self.delete_resource(home, &key),
            150..160 => {
                let owner = self.installations[home]
                    .resources
                    .get_mut(&key)
                    .filter(|resource| resource.owned().is_some());
                owner.into_iter().for_each(|owner| *owner.spec.incarnation.get_or_insert(0) += 1);
            }
            160..170 => self.create_topic(name).into_iter().for_each(|topic| topic.auto_created = true),
            170..175 if name != UNMANAGED => {
                let has_defaults = self.chance(0.5);
                if let Some(topic) = self.create_topic(name) {
                    (topic.strangers, topic.end, topic.auto_created) = (true, 1, has_defaults);
                }
            }
            175..180 => drop(self.topics.remove(name)),
            180..200 => self
                .topics
                .get_mut(name)
                .into_iter()
                .for_each(|topic| (topic.end, topic.disturbed_at) = (topic.end + 1, now)),
            200..240 => self.topics.get_mut(name).into_iter().for_each(|topic| topic.has_reader = reads),
            240..250 => self.advance(SETTLE_MS),
            250..400 if self.has_neighbour => self.neighbour_step(&resource, name),
            _ => self.reconcile(me),
        }
    }

    pub fn apply_resource(&mut self, me: usize, namespace: &str, name: &str, topic: &str) {
        let deletion_policy = if self.chance(0.8) { DeletionPolicy::Delete } else { DeletionPolicy::Retain };
        let mut spec = ManagedTopicSpec {
            topic_name: Some(topic.to_owned()),
            adopt: self.chance(0.5),
            deletion_policy,
            ..Default::default()
        };
        set_retention(&mut spec, if namespace == FIRST { "30d" } else { "1h" });
        let mut resource = ManagedTopic::new(name, spec);
        resource.metadata.namespace = Some(namespace.to_owned());
        resource.metadata.uid = Some(self.rng.u64(..).to_string());
        self.installations[me].resources.entry(format!("{namespace}/{name}")).or_insert(resource);
    }

    /// Under `Delete` it waits for its release, unless someone tears off the finalizer.
    pub fn delete_resource(&mut self, me: usize, name: &str) {
        let forced = self.chance(0.2);
        let resources = &mut self.installations[me].resources;
        let Some(resource) = resources.get_mut(name) else { return };
        if let Some(topic) = self.topics.get_mut(resource.topic_name())
            && resource.owned().is_some_and(|(id, _)| id == topic.id.to_string())
        {
            topic.disturbed_at = self.now;
        }
        resource.metadata.deletion_timestamp = Some(Time(Timestamp::UNIX_EPOCH));
        if forced || resource.spec.deletion_policy == DeletionPolicy::Retain {
            resources.remove(name);
        }
    }

    /// Deciding and acting are separate steps, so that anything can come between them.
    fn reconcile(&mut self, me: usize) {
        match self.installations[me].next.take() {
            Some(Next::Create(name)) => drop(self.create_topic(&name)),
            Some(Next::Record(claim, adopts)) => self.record_claim(me, claim, adopts),
            None => {
                let resource = self.rng.choice(self.installations[me].resources.values()).cloned();
                self.read_to_end(me);
                match resource {
                    Some(resource) if resource.metadata.deletion_timestamp.is_some() => {
                        self.release(me, &resource)
                    }
                    Some(resource) => self.decide(me, resource),
                    None => {}
                }
            }
        }
    }

    fn is_holder(&self, me: usize, claim: &Claim) -> bool {
        let holder = self.installations[me].ledger.holder(claim.topic_id);
        holder.is_some_and(|holder| holder.record.owner == claim.owner)
    }

    fn record_claim(&mut self, me: usize, claim: Claim, adopts: bool) {
        let wipes = claim.state == ClaimState::Cleared && self.is_holder(me, &claim);
        self.append(me, Record::Claim(claim.clone()));
        self.read_to_end(me);
        let holds = self.is_holder(me, &claim);
        if let Some(topic) = self.topics.values_mut().find(|topic| topic.id == claim.topic_id) {
            topic.seconds |= claim.owner.namespace == SECOND;
            if !topic.obeys(&claim.owner) {
                return;
            }
            topic.cleared |= claim.state == ClaimState::Cleared && is_internal(&claim.owner);
            // A new owner's word replaces the last one's.
            topic.retained &= !((holds || wipes) && claim.policy == DeletionPolicy::Delete);
            topic.strangers &= !adopts;
        }
    }

    fn release(&mut self, me: usize, resource: &ManagedTopic) {
        let claims = self.installations[me].ledger.own_claims().map(|claim| &claim.record);
        let live = claims.filter(|claim| {
            (claim.state == ClaimState::Claimed || claim.when_unused) && claim.owner == Owner::of(resource)
        });
        let mut released: Vec<_> = live.map(|claim| ownership::release(resource, claim, true)).collect();
        released.sort_by_key(|claim| claim.topic_id);
        for claim in released {
            // An edit counts at the release, whether or not a pass has seen it.
            let gives_up =
                self.is_holder(me, &claim) && resource.spec.deletion_policy == DeletionPolicy::Delete;
            let topic = self.topics.values_mut().find(|topic| topic.id == claim.topic_id);
            if let Some(topic) = topic.filter(|topic| topic.obeys(&claim.owner)) {
                topic.strangers &= !resource.spec.adopt;
                topic.retained &= !(gives_up && (!claim.unproven || resource.spec.adopt));
            }
            self.append(me, Record::Claim(claim));
        }
        self.read_to_end(me);
        self.installations[me].resources.remove(&Owner::of(resource).to_string());
    }

    fn decide(&mut self, me: usize, mut resource: ManagedTopic) {
        let (name, owner, keys) = (resource.topic_name().to_owned(), Owner::of(&resource), BTreeSet::new());
        let Installation { ledger, resources, .. } = &self.installations[me];
        let exists = |owner: &Owner| {
            resources.get(&owner.to_string()).is_some_and(|resource| Owner::of(resource) == *owner)
        };
        let found = self.topics.get(&name).map(|topic| Found {
            id: topic.id,
            untouched: topic.end == 0,
            keys: &keys,
        });
        let terms = Terms { is_internal: is_internal(&owner), ..Default::default() };
        let inputs =
            ownership::Inputs { ledger, cluster_uid: "cluster", now: self.now, exists: &exists, terms };
        let decision = ownership::decide(&resource, found, &inputs);

        let guards = |other: &ManagedTopic| Owner::of(other).namespace == FIRST && other.topic_name() == name;
        let trespasses = self.topics.get(&name).is_some_and(|topic| !topic.obeys(&owner));
        if trespasses && !self.installations[0].resources.values().any(guards) {
            self.reached.unguarded_topics += 1;
        }

        let status = resource.status.get_or_insert_default();
        let mut tell = |owned, reason| {
            condition::set(
                &mut status.conditions,
                condition::new(OWNED, owned, reason, "", None, Timestamp::UNIX_EPOCH),
            );
        };
        match decision {
            Ownership::Create => {
                self.append(
                    me,
                    Record::Intent(Intent { topic: name.clone(), owner: owner.clone(), open: true }),
                );
                self.installations[me].next = Some(Next::Create(name));
            }
            // Two installations that both find a topic unclaimed have an equal right to it. So that the first
            // namespace's right is beyond doubt, no claim of the other installation is delayed.
            Ownership::Record(claim) if self.has_neighbour && me == 1 => {
                self.record_claim(me, *claim, resource.spec.adopt)
            }
            Ownership::Record(claim) => {
                self.installations[me].next = Some(Next::Record(*claim, resource.spec.adopt))
            }
            Ownership::Refused(problem) => tell(false, problem.reason),
            Ownership::Owned(claim) => {
                tell(true, Reason::Claimed);
                (status.topic_id, status.partitions, status.incarnation) =
                    (Some(claim.topic_id.to_string()), Some(1), Some(claim.incarnation));
                self.configure(&owner, &resource);
            }
        }
        self.installations[me].resources.insert(owner.to_string(), resource);
    }

    /// What a pass does with a topic once the resource owns it.
    fn configure(&mut self, owner: &Owner, resource: &ManagedTopic) {
        let topic = self.topics.get_mut(resource.topic_name()).unwrap();
        topic.config = declared_config(&resource.spec).unwrap();
        if owner.namespace == FIRST && !topic.seconds {
            topic.firsts_config = Some(topic.config.clone());
        }
        let unchanged = topic.firsts_config.as_ref().is_none_or(|config| *config == topic.config);
        assert!(unchanged, "seed {}: {owner} has changed the settings of {topic:?}", self.seed);
        topic.retained = resource.spec.deletion_policy == DeletionPolicy::Retain;
        self.reached.topics_of_its_own += usize::from(owner.namespace == SECOND);
    }
}
