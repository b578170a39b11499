//! Where the topics of `global` and `sourceAsChangelog` tables began.

use std::collections::BTreeMap;

use weir_kafka::OffsetSpec;
use weir_plan::{Plan, control::Deployment};

use super::{NotReady, bind::Pins, offsets::partitions, session::Session};

/// A table keeps the starts that it has, for as long as it reads the same topic.
pub fn starts(
    session: &Session,
    kept: Option<&Deployment>,
    plan: &Plan,
    pins: &Pins,
) -> Result<BTreeMap<String, Vec<i64>>, NotReady> {
    let mut starts = BTreeMap::new();
    for store in plan.stores().filter(|store| store.changelog_is_source) {
        let id = |pins: &Pins| pins.get(&store.changelog).map(|pin| pin.id);
        let is_same = |kept: &&Deployment| {
            id(&kept.pins) == id(pins)
                && kept
                    .plan
                    .stores()
                    .any(|old| (&old.name, &old.changelog) == (&store.name, &store.changelog))
        };
        let own = match kept.filter(is_same).and_then(|kept| kept.table_starts.get(&store.name)) {
            Some(known) => known.clone(),
            None => {
                let partitions = partitions(pins, &store.changelog);
                session.admin.list_offsets(&partitions, OffsetSpec::Start)?.into_values().collect()
            }
        };
        starts.insert(store.name.clone(), own);
    }
    Ok(starts)
}
