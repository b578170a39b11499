//! Decides whether a resource owns its topic, and what the ledger has to record first. Pure.
//!
//! The ledger has no compare-and-set, so a claim is written first and judged afterwards: the caller records
//! what this returns, reads the ledger to its end, and asks again.
//!
//! Invariant: a topic changes owner only by the new owner's `adopt`, and namespace only by a handover as well.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use kube::{Resource, ResourceExt};
use weir_crds::topic::{DROP_RECORDS_ANNOTATION, ManagedTopic};
use weir_crds::{DeletionPolicy, Reason, app::StreamApp};
use weir_plan::TopicId;

use super::problem::Problem;
use crate::ledger::{Claim, ClaimState, DeletionState, LedgerState, Owner};

/// How long brokers may go on listing a topic after its deletion.
const LISTED_AFTER_DELETION_MS: i64 = 60_000;

pub struct Inputs<'a> {
    pub ledger: &'a LedgerState,
    pub cluster_uid: &'a str,
    pub now: i64,
    /// Whether this very resource, by its UID, is still there.
    pub exists: &'a dyn Fn(&Owner) -> bool,
    pub terms: Terms<'a>,
}

/// What is known about one resource, apart from the ledger.
#[derive(Clone, Copy, Default)]
pub struct Terms<'a> {
    /// It is an app's changelog or repartition topic.
    pub is_internal: bool,
    /// Its topic's name is reserved. It may keep a topic that it has, but neither get nor delete one.
    pub is_reserved: bool,
    /// The connection's administrator lets it adopt the topic from another namespace.
    pub is_handed_over: bool,
    /// Another resource that has owned a topic of this name, and is still there.
    pub incumbent: Option<&'a Owner>,
    /// How its settings would make the broker drop records that the topic holds.
    pub drops: Option<&'a str>,
}

/// The topic that bears the resource's name.
#[derive(Clone, Copy)]
pub struct Found<'a> {
    pub id: TopicId,
    /// Whether it is certain that the topic has no record of anybody else's.
    pub untouched: bool,
    /// The config keys that are Weir's on this topic.
    pub keys: &'a BTreeSet<String>,
}

#[derive(Debug, PartialEq)]
pub enum Ownership {
    Create,
    Record(Box<Claim>),
    Owned(Box<Claim>),
    Refused(Problem),
}

pub fn decide(resource: &ManagedTopic, found: Option<Found>, inputs: &Inputs) -> Ownership {
    let Some(found) = found else {
        let problem = lost(resource).or_else(|| bar_to_newcomer(resource, &inputs.terms));
        return problem.map_or(Ownership::Create, Ownership::Refused);
    };
    let (ledger, me) = (inputs.ledger, Owner::of(resource));
    let own = ledger.own_claim(found.id).map(|claim| &claim.record);
    let just_deleted = ledger.deletion(found.id, DeletionState::Deleted);
    if just_deleted.is_some_and(|deletion| inputs.now.saturating_sub(deletion.at) < LISTED_AFTER_DELETION_MS)
    {
        return refused(
            Reason::Pending,
            "the old topic is deleted, and is made anew once every broker knows",
        );
    }
    if let Some(holder) =
        ledger.holder(found.id).filter(|holder| holder.installation != ledger.installation())
    {
        if let Some(own) = own.filter(|own| own.state == ClaimState::Claimed) {
            return Ownership::Record(Box::new(Claim { state: ClaimState::Withdrawn, ..own.clone() }));
        }
        let (owner, installation) = (&holder.record.owner, &holder.installation);
        let message = format!(
            "the topic belongs to {owner} of installation {installation:?}; delete that resource first"
        );
        return refused(Reason::Conflict, message);
    }
    let claim = match own {
        Some(own) if own.state == ClaimState::Cleared && !(own.when_unused && own.owner.has_name_of(&me)) => {
            return Ownership::Refused(recreating(own));
        }
        Some(own) if matches!(own.state, ClaimState::Claimed | ClaimState::Cleared) && own.owner == me => {
            renewed(resource, found, own, inputs)
        }
        _ => match take(resource, found, own, inputs) {
            Ok(claim) => claim,
            Err(problem) => return Ownership::Refused(problem),
        },
    };
    if own != Some(&claim) {
        return Ownership::Record(Box::new(claim));
    }
    if claim.state == ClaimState::Cleared {
        return Ownership::Refused(recreating(&claim));
    }
    // A reaper that read the ledger before this claim was in it may still send its request.
    if let Some(deleting) = ledger.deletion(found.id, DeletionState::Deleting) {
        let message = format!(
            "installation {:?} has begun to delete the topic; it either yields, or the topic is made anew",
            deleting.installation
        );
        return refused(Reason::BeingDeleted, message);
    }
    Ownership::Owned(Box::new(claim))
}

/// The owner's claim as its spec now has it. A wipe that still waits is called off when the spec no longer asks.
fn renewed(resource: &ManagedTopic, found: Found, own: &Claim, inputs: &Inputs) -> Claim {
    let claim = Claim {
        incarnation: own.incarnation,
        since: own.since,
        ..new_claim(resource, found, own.unproven, inputs)
    };
    let is_internal = inputs.terms.is_internal;
    if is_raised(resource, own) && (is_internal || claim.policy == DeletionPolicy::Delete) {
        Claim { state: ClaimState::Cleared, when_unused: !is_internal, ..claim }
    } else {
        claim
    }
}

fn is_raised(resource: &ManagedTopic, claim: &Claim) -> bool {
    resource.spec.incarnation.unwrap_or(0) > claim.incarnation
}

/// Why the topic of a claim that stands is not replaced, although the spec asks for that.
pub fn refused_incarnation(resource: &ManagedTopic, claim: &Claim) -> Option<Problem> {
    let remedy = match resource.spec.deletion_policy {
        DeletionPolicy::Retain => "set spec.deletionPolicy to Delete",
        DeletionPolicy::Delete if claim.unproven => set_adopt(resource),
        DeletionPolicy::Delete => "have its reserved name allowed in spec.namespaces of the KafkaConnection",
    };
    is_raised(resource, claim).then(|| {
        let message = format!(
            "spec.incarnation was raised, but the topic is retained; put it back to {}, or {remedy} to delete \
             the topic with its records",
            claim.incarnation
        );
        Problem::new(Reason::IncarnationRefused, message)
    })
}

fn recreating(claim: &Claim) -> Problem {
    let when = if claim.when_unused { "once it has been unused for the grace period" } else { "first" };
    let message = format!(
        "spec.incarnation was raised, so the reaper deletes the topic {when}; if this lasts, see status.reaper of \
         the KafkaConnection"
    );
    Problem::new(Reason::Recreating, message)
}

/// The claim of a resource that does not hold the topic yet, if it has a right to one.
fn take(
    resource: &ManagedTopic,
    found: Found,
    own: Option<&Claim>,
    inputs: &Inputs,
) -> Result<Claim, Problem> {
    let me = Owner::of(resource);
    let live = own.filter(|own| own.state == ClaimState::Claimed);
    if let Some(live) = live.filter(|live| (inputs.exists)(&live.owner)) {
        return Err(conflict(resource, &live.owner));
    }
    if inputs.ledger.has_unreadable_record(found.id) {
        let message =
            "a ledger record about the topic cannot be read, and may be a claim; upgrade this operator";
        return Err(Problem::new(Reason::Conflict, message));
    }
    if status_id(resource) != Some(found.id)
        && let Some(problem) = lost(resource)
    {
        return Err(problem);
    }
    let claim = |unproven| Claim {
        since: live.and_then(|live| live.since),
        ..new_claim(resource, found, unproven, inputs)
    };
    let unrivalled = inputs.ledger.rival(found.id).is_none();
    let intent = inputs.ledger.intent(resource.topic_name());
    let ours = own.filter(|_| live.is_some() || unrivalled);
    if let Some(ours) = ours.filter(|ours| ours.owner.has_name_of(&me)) {
        return Ok(claim(ours.unproven));
    }
    let is_unclaimed = ours.is_none() && unrivalled;
    if is_unclaimed && status_id(resource) == Some(found.id) {
        // The ledger was lost, and the status still knows.
        return Ok(claim(false));
    }
    if let Some(problem) = bar_to_newcomer(resource, &inputs.terms) {
        return Err(problem);
    }
    if let Some(last) = inputs.ledger.last_owner(found.id, resource.topic_name()) {
        check_handover(resource, last, inputs.terms.is_handed_over)?;
    } else if resource.spec.adopt
        && resource.topic_name().ends_with("-weir-control")
        && !inputs.terms.is_handed_over
    {
        // An app of `run -f` is in no ledger.
        let message = "the topic exists, and is the control topic of an app that no namespace is known to own; to adopt \
                       it, give this namespace its name in the KafkaConnection's spec.handovers (see Tenants in CHANGELOG.md)";
        return Err(Problem::new(Reason::TopicExists, message));
    }
    // An intent shows that Weir meant to make the topic, not that it did. Someone else may have been
    // quicker, and records that are there already would be theirs.
    let is_intended = is_unclaimed && intent.is_some_and(|intent| intent.owner.has_name_of(&me));
    if resource.spec.adopt || is_intended {
        check_drops(resource, found.id, inputs.terms.drops)?;
        return Ok(claim(!found.untouched));
    }
    let whose = match (ours, status_id(resource)) {
        (Some(ours), _) => format!("it was made for {}", ours.owner),
        (None, Some(old)) if old != found.id => {
            format!("it is not the one that this resource owned, whose id was {old}")
        }
        (None, _) => "the ledger does not give it to this resource".to_owned(),
    };
    let message = format!(
        "the topic exists with id {}, and {whose}; {} to take it over",
        found.id,
        set_adopt(resource)
    );
    Err(Problem::new(Reason::TopicExists, message))
}

/// What keeps a resource that has never had a topic from getting one, even if nobody claims it.
fn bar_to_newcomer(resource: &ManagedTopic, terms: &Terms) -> Option<Problem> {
    if status_id(resource).is_some() {
        return None;
    }
    if terms.is_reserved {
        let message = "names that start with _ are reserved; choose another, or have the KafkaConnection's \
                       spec.namespaces give this namespace a prefix that starts with _";
        return Some(Problem::new(Reason::NameNotAllowed, message));
    }
    terms.incumbent.map(|holder| conflict(resource, holder))
}

fn check_handover(resource: &ManagedTopic, last: &Owner, is_handed_over: bool) -> Result<(), Problem> {
    let (to, topic) = (resource.namespace().unwrap_or_default(), resource.topic_name());
    if last.namespace == to || is_handed_over {
        return Ok(());
    }
    let message = format!(
        "the topic was last owned by {last}, and stays with that namespace; choose another name, or have \
         {{to: {to}, prefixes: [{topic}]}} added to spec.handovers of the KafkaConnection and {}",
        set_adopt(resource)
    );
    Err(Problem::new(Reason::TopicExists, message))
}

fn check_drops(resource: &ManagedTopic, id: TopicId, drops: Option<&str>) -> Result<(), Problem> {
    let is_confirmed = resource.annotations().get(DROP_RECORDS_ANNOTATION) == Some(&id.to_string());
    let Some(drops) = drops.filter(|_| !is_confirmed) else { return Ok(()) };
    let message = format!(
        "taking the topic over would drop records that it holds: {drops}. Declare what it has now, or confirm: \
         kubectl annotate managedtopic {} -n {} --overwrite {DROP_RECORDS_ANNOTATION}={id}",
        resource.name_any(),
        resource.namespace().unwrap_or_default()
    );
    Err(Problem::new(Reason::WouldDropRecords, message))
}

fn new_claim(resource: &ManagedTopic, found: Found, unproven: bool, inputs: &Inputs) -> Claim {
    let unproven = unproven && !resource.spec.adopt;
    Claim {
        topic_id: found.id,
        topic: resource.topic_name().to_owned(),
        state: ClaimState::Claimed,
        owner: Owner::of(resource),
        connection: resource.spec.connection.clone(),
        cluster_uid: inputs.cluster_uid.to_owned(),
        policy: if unproven || inputs.terms.is_reserved {
            DeletionPolicy::Retain
        } else {
            resource.spec.deletion_policy
        },
        unproven,
        // Only raising the number on a live resource deletes. Applying a manifest never does.
        incarnation: resource.spec.incarnation.unwrap_or(0),
        when_unused: false,
        keys: found.keys.clone(),
        since: None,
    }
}

/// What the ledger records when the claim's owner is deleted. `may_delete` is false while the CRD is being
/// removed, which deletes every resource and says nothing about any topic.
pub fn release(resource: &ManagedTopic, claim: &Claim, may_delete: bool) -> Claim {
    let proven = !claim.unproven || resource.spec.adopt;
    if may_delete && proven && resource.spec.deletion_policy == DeletionPolicy::Delete {
        Claim {
            state: ClaimState::Released,
            policy: DeletionPolicy::Delete,
            when_unused: false,
            ..claim.clone()
        }
    } else {
        Claim {
            state: ClaimState::Retained,
            policy: DeletionPolicy::Retain,
            when_unused: false,
            ..claim.clone()
        }
    }
}

/// An app's `ManagedTopic`s take the field from the app.
fn set_adopt(resource: &ManagedTopic) -> &'static str {
    match resource.owner_references().iter().any(|owner| owner.kind == StreamApp::kind(&())) {
        true => "set spec.adopt (for an app, internalTopics.adopt)",
        false => "set spec.adopt",
    }
}

fn conflict(resource: &ManagedTopic, holder: &Owner) -> Problem {
    let message = format!(
        "the topic belongs to {holder}; choose another name, or delete that resource and {}",
        set_adopt(resource)
    );
    Problem::new(Reason::Conflict, message)
}

/// An empty topic in place of a changelog would restart every count from zero, and nothing would show it.
fn lost(resource: &ManagedTopic) -> Option<Problem> {
    let status = resource.status.as_ref().filter(|_| resource.spec.create_once)?;
    let id = status.topic_id.as_ref()?;
    let raised = resource.spec.incarnation.unwrap_or(0) > status.incarnation.unwrap_or(0);
    let message = format!(
        "the topic with id {id} is gone, and spec.createOnce forbids another; to start empty, raise \
         spec.incarnation, or give its StreamApp a Clear reset"
    );
    (!raised).then(|| Problem::new(Reason::TopicLost, message))
}

fn status_id(resource: &ManagedTopic) -> Option<TopicId> {
    resource.status.as_ref()?.topic_id.as_ref()?.parse().ok()
}

fn refused(reason: Reason, message: impl Into<String>) -> Ownership {
    Ownership::Refused(Problem::new(reason, message))
}
