//! Says what a reset does, before it is ordered. No I/O.

use anyhow::{Context, Result};
use kube::ResourceExt;
use weir_crds::Time;
use weir_crds::app::{PartitionOffset, Reset, ResetPosition, ResetState, StreamApp};
use weir_plan::{
    Plan,
    edit::{Edit, History, reset::moves_all},
};

use super::last_done;

pub fn summary(reset: &Reset) -> String {
    let scope = reset.topology.as_ref().map(|name| format!(" of topology {name}")).unwrap_or_default();
    let state = match reset.state {
        ResetState::Keep => "keeps the state",
        ResetState::CountTwice => "keeps the state even if that counts records twice",
        ResetState::Clear => "empties the state",
        ResetState::Rewrite => "writes damaged changelogs anew from the volumes",
        ResetState::Recompute => {
            return format!(
                "stops the tasks{scope}, computes {} again, and keeps the other stores",
                reset.stores.join(", ")
            );
        }
    };
    format!("stops the tasks{scope}, {state}, and moves {}", moves(reset))
}

fn moves(reset: &Reset) -> String {
    let clears = reset.state == ResetState::Clear;
    let single = |at: &PartitionOffset| format!("{}:{} to offset {}", at.topic, at.partition, at.offset);
    let singles: Vec<_> = reset.to.iter().flat_map(|to| &to.offsets).map(single).collect();
    match position(reset) {
        Some(position) => format!("every input to {position}"),
        None if singles.is_empty() => {
            if clears { "every input to its from.start" } else { "no input" }.to_owned()
        }
        None => singles.join(", ") + if clears { ", and the others to their from.start" } else { "" },
    }
}

fn position(reset: &Reset) -> Option<String> {
    let to = reset.to.as_ref()?;
    match to.position {
        Some(ResetPosition::Earliest) => Some("its earliest record".to_owned()),
        Some(ResetPosition::Latest) => Some("its end".to_owned()),
        None => to.time.as_ref().map(|Time(time)| time.to_string()),
    }
}

/// It goes by the spec alone, so it also serves while the operator refuses that spec.
pub fn consequences(app: &StreamApp, reset: &Reset) -> Result<String> {
    let mut ordered = app.clone();
    ordered.spec.reset = Some(reset.clone());
    let (mut notes, mut deleted, mut has_state, mut skips) = (Vec::new(), Vec::new(), false, false);
    for part in ordered.parts().filter(|part| part.spec.reset.is_some()) {
        let plan = if reset.state == ResetState::Clear {
            weir_plan::compile(&part.spec, &part.application_id(), None)
        } else {
            weir_plan::outline(&part.spec, &part.application_id())
        };
        let plan = plan.context("no reset can run until the spec is mended")?;
        has_state |= plan.subtopologies.iter().any(|own| !own.stores.is_empty());
        skips |= moves_all(reset) && plan.channels().next().is_some();
        if reset.state == ResetState::Clear {
            let topics = plan.topics.iter().map(|planned| &planned.topic.name);
            deleted.extend(topics.filter(|topic| plan.is_internal(topic)).cloned());
        } else if reset.state == ResetState::Recompute {
            let edit = Edit::to(Some(&plan), &plan, &History::default(), Some(reset))?.unwrap_or_default();
            notes.extend(recomputation(&plan, &edit, reset));
            let emptied = plan.stores().filter(|store| edit.cleared.stores.contains(&store.name));
            deleted.extend(emptied.map(|store| store.changelog.clone()));
        }
    }
    if reset.to.is_some() && !matches!(reset.state, ResetState::Clear | ResetState::Recompute) {
        let back = match (has_state, reset.state) {
            (false, _) => "Records that are read again come out again.",
            (true, ResetState::CountTwice) => "Records that are read again count twice.",
            (true, _) => {
                "Going back in an input that feeds a store is refused; see --recompute, --clear and --count-twice."
            }
        };
        notes.extend([back, "Records that are passed over never count."].map(str::to_owned));
        notes.extend(
            skips.then(|| "A stream's records that wait in repartition topics are skipped.".to_owned()),
        );
    }
    if !deleted.is_empty() {
        notes.push("These topics are deleted at once, with their records:".to_owned());
        notes.extend(deleted.iter().map(|topic| format!("  {topic}")));
    }
    notes.push("Sinks keep what was written.".to_owned());
    let pending = app.spec.reset.as_ref().filter(|earlier| earlier.sequence > last_done(app));
    notes
        .extend(pending.map(|earlier| format!("It replaces reset {}, which is not done.", earlier.sequence)));
    let name = format!("{}/{}", app.namespace().unwrap_or_default(), app.name_any());
    let notes: String = notes.iter().map(|note| format!("  {note}\n")).collect();
    Ok(format!("Reset {} of {name} {}.\n{notes}", reset.sequence, summary(reset)))
}

fn recomputation(plan: &Plan, edit: &Edit, reset: &Reset) -> Vec<String> {
    let mut notes = Vec::new();
    for (store, tables) in &edit.recomputed {
        let tables = Vec::from_iter(tables.iter().cloned()).join(", ");
        notes.push(format!(
            "{store} is computed from the rows of {tables}, and results that no longer hold are withdrawn."
        ));
    }
    notes.extend(
        edit.cleared.stores.iter().map(|store| format!("{store} is emptied, and filled by a replay.")),
    );
    let start = position(reset).unwrap_or_else(|| "its from.start".to_owned());
    for source in plan.sources().filter(|source| edit.cleared.inputs.contains(&source.topic)) {
        notes
            .push(format!("{} is read again from {start}, and sinks get those results again.", source.topic));
    }
    notes
}
