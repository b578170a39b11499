//! The `ManagedTopic`s that an app needs.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Write,
};

use kube::ResourceExt;
use weir_crds::{
    Reason,
    app::StreamApp,
    condition,
    topic::{ManagedTopic, ManagedTopicSpec, OWNED, RECORDS_LOST},
};
use weir_deploy::{Environment, NotReady, Pins, lost, specs};
use weir_plan::{AppNames, PlannedTopic, control::PinnedTopic};

use super::{orders::Orders, versions::Versions};
use crate::{events::Events, internal_topics::InternalTopics};

/// An object's name, and its spec.
pub type WantedTopic = (String, ManagedTopicSpec);

/// Gets topics by asking the app controller for `ManagedTopic`s.
pub struct OperatorEnvironment<'a> {
    pub orders: &'a Orders,
    pub events: &'a Events,
    pub internal_topics: &'a InternalTopics,
    pub versions: &'a Versions<'a>,
    /// Filled as far as the attempt gets.
    pub wanted: BTreeMap<String, ManagedTopicSpec>,
}

impl Environment for OperatorEnvironment<'_> {
    fn has_run(&self) -> bool {
        // The pods may have run for the rest of the app, so a topology has to show that it had a control topic.
        let control = self.orders.topics.get(&control_topic(&self.orders.app).0);
        let loss =
            control.and_then(|topic| condition::find(&topic.status.as_ref()?.conditions, RECORDS_LOST));
        let is_named = self.orders.app.spec.selected_topology.is_some();
        self.orders.peak_replicas() > 0 && (!is_named || loss.is_some_and(|loss| loss.status == "True"))
    }

    fn pods_know(&self, features: &BTreeSet<String>) -> Result<(), NotReady> {
        self.versions.all_know(features)
    }

    fn secret_pin(&self, name: &str) -> Option<String> {
        self.versions.secret_pin(name)
    }

    fn created(&mut self, topics: &[&PlannedTopic]) -> Result<(), NotReady> {
        let wanted: Vec<_> = topics.iter().map(|planned| created_topic(&self.orders.app, planned)).collect();
        self.wanted.extend(wanted.iter().cloned());
        wanted.iter().try_for_each(|topic| owned(self.orders, topic).map(drop))
    }

    fn internal(
        &mut self,
        topics: &[(&PlannedTopic, u32)],
        _: &Pins,
        clear: Option<u64>,
    ) -> Result<Pins, NotReady> {
        let mut awaited = Vec::new();
        for (planned, partitions) in topics {
            let (name, mut spec) = internal_topic(&self.orders.app, planned, *partitions);
            let existing = self.orders.topics.get(&name).map(AsRef::as_ref);
            // A user may have made a resource of this name for another topic.
            let is_genuine = |it: &&ManagedTopic| {
                it.topic_name() == planned.topic.name && it.spec.connection == spec.connection
            };
            if let Some(genuine) = existing.filter(is_genuine) {
                self.internal_topics.insert(genuine);
            }
            spec.incarnation = incarnation(existing, clear);
            self.wanted.insert(name.clone(), spec.clone());
            spec.incarnation = spec.incarnation.max(clear);
            awaited.push((planned.topic.name.clone(), (name, spec)));
        }
        awaited.into_iter().map(|(topic, wanted)| Ok((topic, owned(self.orders, &wanted)?))).collect()
    }

    fn note(&mut self, reason: Reason, note: String) {
        self.events.normal(&*self.orders.app, reason, note);
    }
}

pub fn control_topic(app: &StreamApp) -> WantedTopic {
    named(
        app,
        None,
        &AppNames(&app.application_id()).control_topic(),
        specs::control(&app.spec.internal_topics),
    )
}

fn internal_topic(app: &StreamApp, planned: &PlannedTopic, partitions: u32) -> WantedTopic {
    named(app, None, &planned.topic.name, specs::internal(&app.spec.internal_topics, planned, partitions))
}

fn created_topic(app: &StreamApp, planned: &PlannedTopic) -> WantedTopic {
    named(app, planned.topic.connection.as_deref(), &planned.topic.name, specs::created(planned))
}

/// The ledger knows an owner by its name, so this must give the same name in every release.
fn named(app: &StreamApp, connection: Option<&str>, topic: &str, spec: ManagedTopicSpec) -> WantedTopic {
    let (app_name, connection) = (app.name_any(), connection.unwrap_or(&app.spec.connection));
    let own_part =
        topic.strip_prefix(app.spec.outer_id(&app.application_id())).unwrap_or(topic).to_ascii_lowercase();
    let words = own_part.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let hash = digest(&format!("{app_name}/{connection}/{topic}"));
    let readable: Vec<_> = [app_name.as_str()].into_iter().chain(words).collect();
    let readable: String = readable.join("-").chars().take(200).collect();
    let spec = ManagedTopicSpec {
        connection: connection.to_owned(),
        topic_name: Some(topic.to_owned()),
        adopt: app.spec.internal_topics.adopt,
        deletion_policy: app.spec.deletion_policy,
        ..spec
    };
    (format!("{readable}-{hash}"), spec)
}

/// Ten hex digits that stand for `text`.
pub fn digest(text: &str) -> String {
    openssl::sha::sha256(text.as_bytes()).iter().take(5).fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
}

/// The incarnation to declare. Raising it deletes the topic by id, but only on a resource that has
/// found its topic or knows that it is lost, so a `Clear` waits for that.
fn incarnation(existing: Option<&ManagedTopic>, clear: Option<u64>) -> Option<u64> {
    let existing = existing?;
    let lost = ownership(existing).is_some_and(|owned| owned.reason == Reason::TopicLost);
    existing.spec.incarnation.max(clear.filter(|_| lost || existing.owned().is_some()))
}

fn ownership(topic: &ManagedTopic) -> Option<&condition::Condition> {
    condition::find(&topic.status.as_ref()?.conditions, OWNED)
}

/// The topic's id and partitions once the app owns it, or else what stands in the way.
pub fn owned(orders: &Orders, (name, spec): &WantedTopic) -> Result<PinnedTopic, NotReady> {
    let existing = orders.topics.get(name).filter(|topic| topic.spec.incarnation >= spec.incarnation);
    owned_by(existing.map(AsRef::as_ref), spec.topic_name.as_deref().unwrap_or_default())
}

/// The same, for the `ManagedTopic` that was made for `topic`, if any was.
pub fn owned_by(existing: Option<&ManagedTopic>, topic: &str) -> Result<PinnedTopic, NotReady> {
    if let Some((id, partitions)) = existing.and_then(|topic| topic.owned())
        && let Ok(id) = id.parse()
    {
        return Ok(PinnedTopic { id, partitions });
    }
    let name = existing.map(ResourceExt::name_any).unwrap_or_default();
    let current = |topic: &ManagedTopic| {
        let ready = condition::find(&topic.status.as_ref()?.conditions, condition::READY);
        // `Owned` may give only the reason, and `Ready` the words for it.
        let refusals = ready.into_iter().chain(ownership(topic)).filter(|refusal| refusal.status == "False");
        let refusal =
            refusals.max_by_key(|refusal| (refusal.reason == Reason::TopicLost, !refusal.message.is_empty()));
        refusal.filter(|refusal| refusal.observed_generation == topic.metadata.generation).cloned()
    };
    Err(match existing.and_then(current) {
        Some(refusal) if refusal.reason == Reason::TopicLost => lost(topic),
        Some(refusal) => NotReady::new(
            condition::reason(&refusal),
            format!("topic {topic}, ManagedTopic {name}: {}", refusal.message),
        ),
        None => NotReady::new(Reason::CreatingTopics, format!("waiting for the topic {topic}")),
    })
}
