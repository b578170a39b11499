//! The condition which says that a topic was lost and replaced, until a person acknowledges that. Pure.

use jiff::Timestamp;
use kube::ResourceExt;
use weir_crds::Reason;
use weir_crds::condition;
use weir_crds::topic::{ACKNOWLEDGE_LOSS_ANNOTATION, ManagedTopic, ManagedTopicStatus, RECORDS_LOST};

pub fn acknowledged(resource: &ManagedTopic) -> Option<&String> {
    resource.annotations().get(ACKNOWLEDGE_LOSS_ANNOTATION)
}

/// The condition is written together with the new id, so no crash can come between them. An acknowledgement
/// names that id, and so covers no later loss.
pub fn follow(resource: &ManagedTopic, status: &mut ManagedTopicStatus, now: Timestamp) {
    let (Some(old), Some(id)) = (&resource.status, &status.topic_id) else { return };
    if acknowledged(resource) == Some(id) {
        return condition::remove(&mut status.conditions, RECORDS_LOST);
    }
    let tell = |loss: &str| {
        format!(
            "{loss} was lost with its records, and another has taken its place; to acknowledge that: kubectl \
             annotate managedtopic {} -n {} --overwrite {ACKNOWLEDGE_LOSS_ANNOTATION}={id}",
            resource.name_any(),
            resource.namespace().unwrap_or_default()
        )
    };
    let replaced = old.topic_id.as_ref().filter(|old| *old != id);
    let message = match (replaced, condition::find(&old.conditions, RECORDS_LOST)) {
        (Some(lost), _) if status.incarnation <= old.incarnation => {
            tell(&format!("the topic with id {lost}"))
        }
        // The topic has been replaced on purpose since, so the acknowledgement takes another id.
        (Some(_), Some(_)) => tell("an earlier topic of this name"),
        (None, Some(standing)) => standing.message.clone(),
        (_, None) => return,
    };
    let lost =
        condition::new(RECORDS_LOST, true, Reason::Recreated, message, resource.metadata.generation, now);
    condition::set(&mut status.conditions, lost);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns whether the condition stands.
    fn find(resource: &mut ManagedTopic, id: &str, incarnation: Option<u64>) -> bool {
        let old = resource.status.clone().unwrap_or_default();
        let mut status = ManagedTopicStatus { topic_id: Some(id.to_owned()), incarnation, ..old };
        follow(resource, &mut status, Timestamp::UNIX_EPOCH);
        condition::is_true(&resource.status.insert(status).conditions, RECORDS_LOST)
    }

    #[test]
    fn a_loss_stands_until_it_is_acknowledged_and_a_raised_incarnation_is_none() {
        let resource = &mut ManagedTopic::new("a", Default::default());
        assert!(!find(resource, "first", None) && !find(resource, "second", Some(1)));
        assert!(find(resource, "third", Some(1)));
        let said = resource.status.clone();
        assert!(find(resource, "third", Some(1)));
        assert_eq!(resource.status, said);

        resource.annotations_mut().insert(ACKNOWLEDGE_LOSS_ANNOTATION.to_owned(), "third".to_owned());
        assert!(!find(resource, "third", Some(1)));
        assert!(find(resource, "fourth", Some(1)));

        assert!(find(resource, "fifth", Some(2)));
        assert!(resource.status.as_ref().unwrap().conditions[0].message.ends_with("=fifth"));
    }
}
