//! Decides whether a resource owns its topic, and what the ledger has to record first. Pure.
//!
//! The ledger has no compare-and-set, so a claim is written first and judged afterwards: the caller records
//! what this returns, reads the ledger to its end, and asks again.

use std::collections::BTreeSet;

use weir_crds::topic::{ManagedTopic, OWNED};
use weir_crds::{DeletionPolicy, condition};
use weir_plan::TopicId;

use super::problem::{Problem, Reason};
use crate::ledger::{Claim, ClaimState, DeletionState, LedgerState, Owner};

/// How long brokers may go on listing a topic after its deletion.
const LISTED_AFTER_DELETION_MS: i64 = 60_000;

pub struct World<'a> {
    pub ledger: &'a LedgerState,
    pub cluster_uid: &'a str,
    pub now: i64,
    /// Whether this very resource, by its UID, is still there.
    pub exists: &'a dyn Fn(&Owner) -> bool,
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

pub fn decide(resource: &ManagedTopic, found: Option<Found>, world: &World) -> Ownership {
    let Some(found) = found else {
        return lost(resource).map_or(Ownership::Create, Ownership::Refused);
    };
    let (ledger, me) = (world.ledger, Owner::of(resource));
    let own = ledger.own_claim(found.id).map(|claim| &claim.record);
    let just_deleted = ledger.deletion(found.id, DeletionState::Deleted);
    if just_deleted.is_some_and(|deletion| world.now.saturating_sub(deletion.at) < LISTED_AFTER_DELETION_MS) {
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
    if own.is_some_and(|own| own.state == ClaimState::Cleared) {
        let message = "spec.incarnation was raised, so the reaper deletes the topic first; \
                       if this lasts, see status.reaper of the KafkaConnection";
        return refused(Reason::Recreating, message);
    }

    let claim = match own {
        Some(own) if own.state == ClaimState::Claimed && own.owner == me => {
            let cleared = resource.spec.incarnation.unwrap_or(0) > own.incarnation;
            Claim {
                state: if cleared { ClaimState::Cleared } else { ClaimState::Claimed },
                incarnation: own.incarnation,
                since: own.since,
                ..new_claim(resource, found, own.unproven, world)
            }
        }
        _ => match take(resource, found, own, world) {
            Ok(claim) => claim,
            Err(problem) => return Ownership::Refused(problem),
        },
    };
    if own != Some(&claim) {
        return Ownership::Record(Box::new(claim));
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

/// The claim of a resource that does not hold the topic yet, if it has a right to one.
fn take(resource: &ManagedTopic, found: Found, own: Option<&Claim>, world: &World) -> Result<Claim, Problem> {
    let me = Owner::of(resource);
    let live = own.filter(|own| own.state == ClaimState::Claimed);
    if let Some(live) = live.filter(|live| (world.exists)(&live.owner)) {
        return Err(conflict(&live.owner));
    }
    if world.ledger.has_unreadable_record(found.id) {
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
        ..new_claim(resource, found, unproven, world)
    };
    if resource.spec.adopt {
        return Ok(claim(false));
    }
    let unrivalled = world.ledger.rival(found.id).is_none();
    let intent = world.ledger.intent(resource.topic_name());
    let ours = own.filter(|_| live.is_some() || unrivalled);
    if let Some(ours) = ours {
        let next_in_line = waits_in_conflict(resource) && ours.cluster_uid == world.cluster_uid;
        if ours.owner.has_name_of(&me) || next_in_line {
            return Ok(claim(ours.unproven));
        }
    } else if unrivalled && status_id(resource) == Some(found.id) {
        // The ledger was lost, and the status still knows.
        return Ok(claim(false));
    } else if unrivalled && intent.is_some_and(|intent| intent.owner.has_name_of(&me)) {
        // An intent shows that Weir meant to make the topic, not that it did. Someone else may have been
        // quicker, and records that are there already would be theirs.
        return Ok(claim(!found.untouched));
    }
    let whose = match (ours, status_id(resource)) {
        (Some(ours), _) => format!("it was made for {}", ours.owner),
        (None, Some(old)) if old != found.id => {
            format!("it is not the one that this resource owned, whose id was {old}")
        }
        (None, _) => "the ledger does not give it to this resource".to_owned(),
    };
    let message =
        format!("the topic exists with id {}, and {whose}; set spec.adopt to take it over", found.id);
    Err(Problem::new(Reason::TopicExists, message))
}

fn new_claim(resource: &ManagedTopic, found: Found, unproven: bool, world: &World) -> Claim {
    let unproven = unproven && !resource.spec.adopt;
    Claim {
        topic_id: found.id,
        topic: resource.topic_name().to_owned(),
        state: ClaimState::Claimed,
        owner: Owner::of(resource),
        connection: resource.spec.connection.clone(),
        cluster_uid: world.cluster_uid.to_owned(),
        policy: if unproven { DeletionPolicy::Retain } else { resource.spec.deletion_policy },
        unproven,
        // Only raising the number on a live resource deletes. Applying a manifest never does.
        incarnation: resource.spec.incarnation.unwrap_or(0),
        keys: found.keys.clone(),
        since: None,
    }
}

/// What the ledger records when the claim's owner is deleted. `may_delete` is false while the CRD is being
/// removed, which deletes every resource and says nothing about any topic.
pub fn release(resource: &ManagedTopic, claim: &Claim, may_delete: bool) -> Claim {
    let proven = !claim.unproven || resource.spec.adopt;
    if may_delete && proven && resource.spec.deletion_policy == DeletionPolicy::Delete {
        Claim { state: ClaimState::Released, policy: DeletionPolicy::Delete, ..claim.clone() }
    } else {
        Claim { state: ClaimState::Retained, policy: DeletionPolicy::Retain, ..claim.clone() }
    }
}

fn conflict(holder: &Owner) -> Problem {
    let message = format!("the topic belongs to {holder}; this resource takes over when that one is deleted");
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

fn waits_in_conflict(resource: &ManagedTopic) -> bool {
    let owned = resource.status.as_ref().and_then(|status| condition::find(&status.conditions, OWNED));
    owned.is_some_and(|owned| owned.reason == Reason::Conflict.name())
}

fn refused(reason: Reason, message: impl Into<String>) -> Ownership {
    Ownership::Refused(Problem::new(reason, message))
}
