//! Takes a batch of resources through observe, plan and apply, until Kafka shows what was asked of it.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use std::time::{Duration, Instant};

use jiff::Timestamp;
use kube::ResourceExt;
use weir_crds::{
    Reason,
    topic::{Drift, ManagedTopic, drops},
};

use weir_kafka::Result;

use super::apply::{Applier, Change};
use super::config;
use super::item::{Finding, Item, Owned, pending};
use super::observe::{self, Seen};
use super::ownership::{self, Found, Ownership, Terms};
use super::problem::Problem;
use super::queue::Key;

use super::shape;
use crate::connection_registry::Connection;
use crate::ledger::{Claim, ClaimState, LedgerState, Owner, Record};
use crate::topic_context::{ReaperSignal, TopicContext};

/// Brokers learn of a change a moment after it is acknowledged. These are the pauses before each look.
const PAUSES_MS: [u64; 7] = [0, 0, 10, 30, 100, 300, 1_000];
/// A claim is recorded, then perhaps withdrawn or amended, and then it stands.
const CLAIM_STEPS: usize = 4;

struct Pass<'a> {
    shared: &'a TopicContext,
    connection: &'a Connection,
    stateful_readers: HashMap<String, String>,
    reassigning: Option<BTreeSet<String>>,
    /// By topic name, the resources that have owned a topic.
    incumbents: OnceCell<HashMap<String, Owner>>,
}

/// What a resource would find in a topic that it takes over.
#[derive(Default)]
struct Contents {
    untouched: bool,
    drops: Option<String>,
}

/// Leaves a finding in each item. An error concerns all those that are not settled.
pub fn reconcile(shared: &TopicContext, connection: &Connection, items: &mut [Item]) -> Result<(), Problem> {
    for item in items.iter_mut() {
        let (resource, rules) = (item.resource.clone(), &connection.object.spec);
        let allowed =
            shape::check_name(rules, &resource.namespace().unwrap_or_default(), resource.topic_name());
        match (allowed, config::declared(&resource.spec)) {
            (Err(problem), _) => item.settle(Finding::NotOwned(problem)),
            (_, Err(problem)) => item.settle(Finding::Unknown(problem)),
            (_, Ok(declared)) => item.declared = declared,
        }
    }
    if items.iter().all(|item| item.settled) {
        return Ok(());
    }
    shared.ledger.record(connection, |_| Vec::new())?;
    let broker = connection.admin.broker_defaults(&connection.cluster)?;
    let mut pass = Pass {
        shared,
        connection,
        stateful_readers: shared.planned(|topic| topic.stateful),
        reassigning: None,
        incumbents: OnceCell::new(),
    };
    let mut applier = Applier::new(shared, connection, &broker);
    for pause in PAUSES_MS {
        let open: Vec<_> = items.iter_mut().filter(|item| !item.settled).collect();
        if open.is_empty() {
            break;
        }
        std::thread::sleep(Duration::from_millis(pause));
        let names: Vec<_> = open.iter().map(|item| item.resource.topic_name()).collect();
        let topics = observe::topics(&connection.admin, &names, &broker)?;
        applier.apply(pass.plan(open, &topics)?)?;
    }
    Ok(())
}

impl Pass<'_> {
    fn plan<'i>(
        &mut self,
        items: Vec<&'i mut Item>,
        topics: &BTreeMap<String, Result<Option<Seen>>>,
    ) -> Result<Vec<(&'i mut Item, Change)>> {
        let mut undecided = Vec::new();
        for item in items {
            match topics.get(item.resource.topic_name()) {
                Some(Ok(None)) if item.attempts.created => {}
                Some(Ok(seen)) => undecided.push((self.contents(item, seen.as_ref())?, item, seen.as_ref())),
                Some(Err(error)) if error.is_not_found() => {}
                Some(Err(error)) => item.settle(Finding::Unknown(error.clone().into())),
                None => {}
            }
        }
        let (mut changes, mut creating) = (Vec::new(), HashSet::new());
        for _ in 0..CLAIM_STEPS {
            let (mut records, mut claiming) = (Vec::new(), HashSet::new());
            for (contents, item, seen) in std::mem::take(&mut undecided) {
                // A younger resource of the same topic waits to see how the older one fares.
                let name = item.resource.topic_name().to_owned();
                if claiming.contains(&name) {
                    undecided.push((contents, item, seen));
                    continue;
                }
                match (self.shared.ledger.read(|ledger| self.decide(item, seen, &contents, ledger))?, seen) {
                    (Ownership::Refused(problem), _) => item.settle(Finding::NotOwned(problem)),
                    (Ownership::Create, _) if creating.insert(name.clone()) => {
                        changes.push((item, Change::Create))
                    }
                    (Ownership::Record(claim), _) => {
                        claiming.insert(name);
                        records.push(*claim);
                        undecided.push((contents, item, seen));
                    }
                    (Ownership::Owned(claim), Some(seen)) => {
                        let change = self.compare(item, seen, *claim);
                        changes.extend(change.map(|change| (item, change)));
                    }
                    (Ownership::Create | Ownership::Owned(_), _) => {}
                }
            }
            if records.is_empty() {
                break;
            }
            let cleared = self.shared.ledger.read(|ledger| {
                let was = |claim: &Claim| ledger.own_claim(claim.topic_id).map(|own| own.record.state);
                records
                    .iter()
                    .any(|claim| [Some(claim.state), was(claim)].contains(&Some(ClaimState::Cleared)))
            })?;
            self.shared
                .ledger
                .record(self.connection, |_| records.into_iter().map(Record::Claim).collect())?;
            if cleared {
                let _ = self.shared.to_reaper.send(ReaperSignal::Look);
            }
        }
        Ok(changes)
    }

    fn contents(&self, item: &Item, seen: Option<&Seen>) -> Result<Contents> {
        let Some(found) = seen else { return Ok(Contents::default()) };
        let (untouched, name) = (self.is_untouched(item, seen)?, item.resource.topic_name());
        let drops = drops(&found.effective, &item.declared);
        // A topic whose offsets cannot be read may well hold records.
        let is_at_risk = !untouched
            && !drops.is_empty()
            && !observe::is_empty(&self.connection.admin, name, found).unwrap_or(false);
        Ok(Contents { untouched, drops: is_at_risk.then(|| drops.join("; ")) })
    }

    /// The ledger knows topics by id, so it says nothing of a name whose topic is lost or is being replaced.
    fn incumbent(&self, resource: &ManagedTopic) -> Option<&Owner> {
        let has_owned =
            |it: &ManagedTopic| it.status.as_ref().is_some_and(|status| status.topic_id.is_some());
        if has_owned(resource) {
            return None;
        }
        let incumbents = self.incumbents.get_or_init(|| {
            let owners = self.shared.own_resources().into_iter().filter(|it| has_owned(it));
            owners.map(|it| (it.topic_name().to_owned(), Owner::of(&it))).collect()
        });
        incumbents.get(resource.topic_name()).filter(|owner| !owner.has_name_of(&Owner::of(resource)))
    }

    /// It matters only for a topic that is found under an intent.
    fn is_untouched(&self, item: &Item, seen: Option<&Seen>) -> Result<bool> {
        let name = item.resource.topic_name();
        match seen {
            Some(_) if item.attempts.created => Ok(true),
            Some(seen)
                if self.shared.ledger.read(|ledger| {
                    ledger.intent(name).is_some() && ledger.own_claim(seen.id).is_none()
                })? =>
            {
                observe::was_never_written(&self.connection.admin, name, seen)
            }
            _ => Ok(false),
        }
    }

    fn decide(
        &self,
        item: &Item,
        seen: Option<&Seen>,
        contents: &Contents,
        ledger: &LedgerState,
    ) -> Ownership {
        let (resource, rules, untouched) =
            (&*item.resource, &self.connection.object.spec, contents.untouched);
        let me = Owner::of(resource);
        let keys = seen.map(|seen| {
            // What an earlier owner set stays: a reset to the broker's retention could drop records.
            let own = ledger.own_claim(seen.id).filter(|claim| claim.record.owner.has_name_of(&me));
            let recorded = own.map(|claim| &claim.record.keys);
            config::managed_keys(&item.declared, recorded, &seen.overrides)
        });
        let found = seen.zip(keys.as_ref()).map(|(seen, keys)| Found { id: seen.id, untouched, keys });
        let exists = |owner: &Owner| {
            let resource = self.shared.resources.get(&Key::new(&owner.name).within(&owner.namespace));
            resource.is_some_and(|resource| resource.metadata.uid.as_ref() == Some(&owner.uid))
        };
        let (cluster_uid, now) = (&self.shared.context.cluster_uid, Timestamp::now().as_millisecond());
        let terms = Terms {
            is_internal: self.shared.context.internal_topics.contains(resource),
            is_reserved: shape::is_reserved(rules, &me.namespace, resource.topic_name()),
            is_handed_over: rules.hands_over(&me.namespace, resource.topic_name()),
            incumbent: self.incumbent(resource),
            drops: contents.drops.as_deref(),
        };
        ownership::decide(
            resource,
            found,
            &ownership::Inputs { ledger, cluster_uid, now, exists: &exists, terms },
        )
    }

    /// Compares an owned topic with its spec. What Weir will not do becomes a problem, and the rest a change.
    fn compare(&mut self, item: &mut Item, seen: &Seen, claim: Claim) -> Option<Change> {
        let resource = item.resource.clone();
        let (name, spec) = (resource.topic_name(), &resource.spec);
        let (now, resync) = (Instant::now(), self.shared.settings().topic_resync);
        let (mut problems, mut waiting, mut grow_to, mut alter) = (Vec::new(), false, None, Vec::new());

        problems.extend(ownership::refused_incarnation(&resource, &claim));
        let reader = self.stateful_readers.get(name).map(String::as_str);
        match (shape::growth(spec, seen.partitions(), reader), &item.attempts.growth) {
            (Ok(None), _) => {}
            (Err(problem), _) => problems.push(problem),
            (Ok(_), Some(Err(problem))) => problems.push(problem.clone()),
            (Ok(_), Some(Ok(()))) => waiting = true,
            (Ok(total), None) => grow_to = total.map(|total| (seen.partitions(), total)),
        }
        let mismatch = shape::replication_mismatch(spec, &seen.replicas, self.connection.brokers.count());
        problems.extend(mismatch.filter(|_| !self.is_reassigning(name)));

        item.memory.repairs.expire(now, resync);
        let drift = config::drift(&item.declared, &claim.keys, &seen.overrides, &seen.effective);
        for key in &drift {
            match item.attempts.keys.get(&key.key) {
                Some(Err(problem)) => problems.push(problem.clone()),
                Some(Ok(())) if item.memory.repairs.is_contested(key) => problems.push(contested(key)),
                Some(Ok(())) => waiting = true,
                None if item.memory.repairs.allows(key, now, resync) => alter.push(key.clone()),
                None => problems.push(contested(key)),
            }
        }
        let change = (grow_to.is_some() || !alter.is_empty()).then_some(Change::Update { grow_to, alter });
        item.settled = !waiting && change.is_none();
        problems.extend((!item.settled).then(pending));
        item.finding = Finding::Owned(Box::new(Owned {
            seen: seen.clone(),
            claim,
            drift,
            problems,
            disk: None,
            review: None,
        }));
        change
    }

    /// While a partition moves, Kafka lists its old and its new replicas together.
    fn is_reassigning(&mut self, topic: &str) -> bool {
        let admin = &self.connection.admin;
        self.reassigning.get_or_insert_with(|| admin.reassigning_topics().unwrap_or_default()).contains(topic)
    }
}

fn contested(drift: &Drift) -> Problem {
    let (wanted, actual) =
        (drift.wanted.as_deref().unwrap_or("unset"), drift.actual.as_deref().unwrap_or("unset"));
    let message = format!(
        "{} should be {wanted} but is {actual}, although Weir has written it several times, so it writes ever less \
         often; stop whatever else sets the key, or take it out of the spec",
        drift.key
    );
    Problem::new(Reason::ConfigContested, message)
}
