//! Checks before an app first runs: whatever Kafka already holds under its id has to fit together.

use weir_crds::Reason;
use weir_kafka::{IdleGroupMember, OffsetSpec, admin::all};
use weir_plan::{Layout, Plan};

use super::{
    NotReady,
    bind::partitions_of,
    session::{Session, how_to_adopt},
};

const START_OVER: &str = "or start over with a higher reset.sequence and reset.state: Clear";

/// Members of the group would commit beside the pods, unfenced.
pub fn check_group_is_idle(session: &Session) -> Result<(), NotReady> {
    let group = session.names().group();
    let described = all(session.admin.describe_groups(&[&group])?)?;
    let mut members = described.values().flat_map(|description| &description.members);
    match members.find(|member| member.client_id != IdleGroupMember::CLIENT_ID) {
        None => Ok(()),
        Some(member) => Err(group_in_use(&group, &format!("{} at {}", member.client_id, member.host))),
    }
}

pub fn group_in_use(group: &str, by: &str) -> NotReady {
    let remedy = "stop that application and wait for its session to end, or choose another applicationId";
    NotReady::new(Reason::GroupInUse, format!("the consumer group {group} has live members ({by}); {remedy}"))
}

/// Kafka does not say whose an idle group is, and an app that has it can reset and delete it.
pub fn check_group_is_free(session: &Session, adopt: bool) -> Result<(), NotReady> {
    let group = session.names().group();
    if adopt && session.handed_over || session.admin.group_offsets(&group)?.is_empty() {
        return Ok(());
    }
    let how = how_to_adopt(&group, session.handed_over);
    let remedy = format!("choose another applicationId, or to go on from them {how}");
    Err(NotReady::new(Reason::OffsetsExist, format!("the consumer group {group} has offsets; {remedy}")))
}

/// Call it before any changelog is made, since an empty one would hide that the real one is missing.
pub fn check_leftovers(session: &Session, plan: &Plan, layout: &Layout) -> Result<(), NotReady> {
    let (admin, group) = (&session.admin, session.names().group());
    let offsets = admin.group_offsets(&group)?;
    let names: Vec<_> = layout.internal_partitions.keys().collect();
    let found = all(admin.describe_topics(&names)?)?;
    let count = |topic: &str| Some(found.get(topic)?.as_ref()?.partition_count());
    let mut misfits = Vec::new();
    for (topic, needed) in &layout.internal_partitions {
        if let Some(has) = count(topic).filter(|has| has != needed) {
            misfits.push(format!("{topic} has {has} partitions, and the plan needs {needed}"));
        }
    }
    for subtopology in &plan.subtopologies {
        let reads = |topic: &str| subtopology.sources.iter().any(|source| source.topic == topic);
        let has_read = offsets.keys().any(|partition| reads(&partition.topic));
        for store in subtopology.stores.iter().filter(|store| !store.changelog_is_source) {
            let changelog = &store.changelog;
            match count(changelog) {
                None if has_read => {
                    misfits.push(format!("{changelog} does not exist, though its input has been read"))
                }
                Some(count) if !has_read && has_records(session, changelog, count)? => {
                    misfits
                        .push(format!("{changelog} holds state, but the group has no offsets for its input"));
                }
                _ => {}
            }
        }
    }
    if !offsets.is_empty() {
        // Records may wait in a repartition topic that the plan knows by another name.
        let ours = |topic: &str| topic.starts_with(&format!("{group}-")) && topic.ends_with("-repartition");
        let strays = offsets.keys().map(|partition| &partition.topic);
        let mut strays: Vec<_> = strays.filter(|topic| ours(topic) && !found.contains_key(*topic)).collect();
        strays.dedup();
        misfits.extend(
            strays.iter().map(|topic| format!("the group reads {topic}, which the plan does not have")),
        );
    }
    if misfits.is_empty() {
        return Ok(());
    }
    let remedy = format!("name the stores and repartitions as the earlier application did, {START_OVER}");
    Err(NotReady::new(Reason::TakeoverRefused, format!("{}; {remedy}", misfits.join("; "))))
}

pub fn has_records(session: &Session, topic: &str, count: u32) -> Result<bool, NotReady> {
    let partitions: Vec<_> = partitions_of(topic, count).collect();
    let admin = &session.admin;
    Ok(admin.list_offsets(&partitions, OffsetSpec::Start)?
        != admin.list_offsets(&partitions, OffsetSpec::HighWatermark)?)
}
