//! What becomes of records and results: which are drained, computed again, withdrawn or lost. No I/O.

use std::collections::BTreeSet;

use weir_crds::app::ResetState;
use weir_plan::{
    Plan, PlanGraph, StorePlan,
    edit::{Edit, reset},
};

use super::{
    change::{Action, Change, Fate, change},
    part::{Move, Part},
};

/// The names in these lines are those within the part's topology.
pub fn changes(part: &Part<'_>) -> Vec<Change> {
    let stops = part.reset.is_some() || part.edit.as_ref().is_some_and(|edit| edit.needs_stop);
    let stop = (stops && part.running.is_some())
        .then(|| change(Action::Change, "tasks", "*", "all stop for a moment").with(Fate::Stopped));
    let of_edit =
        part.edit.iter().flat_map(|edit| in_flight(part, edit).into_iter().chain(sinks(part, edit)));
    let moved = part.moves.iter().flat_map(|(topic, moved)| moved_input(part, topic, *moved));
    stop.into_iter().chain(of_edit).chain(moved).chain(gathered(part)).collect()
}

/// For a store of the part's new plan. `exists` says that Kafka has its changelog.
pub fn store(part: &Part<'_>, store: &StorePlan, is_running: bool, exists: bool) -> Change {
    let (name, edit) = (&store.name, part.edit.as_ref());
    let line =
        |action, effect: &str| change(if is_running { action } else { Action::Add }, "store", name, effect);
    if let Some((edit, tables)) = edit.and_then(|edit| Some((edit, edit.recomputed.get(name)?))) {
        let from = list(tables);
        let line = if part.clears {
            line(Action::Clear, &format!("is emptied, and computed from {from}"))
        } else if edit.withdrawing.contains(name) {
            let effect =
                format!("is computed again from {from}, and results that no longer hold are withdrawn");
            line(Action::Change, &effect).with(Fate::Withdrawn)
        } else {
            line(Action::Change, &format!("is computed from {from}"))
        };
        return line.with(Fate::Recomputed).counting(rows(part, tables), "row");
    }
    if part.is_replayed(name) {
        let emptied = if is_running { "is emptied, and" } else { "is" };
        let effect = format!("{emptied} filled by a replay of {}", list(inputs_of(&part.plan, name)));
        return line(Action::Clear, &effect).with(Fate::Replayed);
    }
    match (is_running, part.clears) {
        (true, true) => line(Action::Clear, "is emptied"),
        (true, false) => line(Action::Keep, "keeps its state"),
        (false, clears) if store.changelog_is_source || (exists && !clears) => {
            line(Action::Add, &format!("is filled from {}", store.changelog))
        }
        (false, _) => empty_store(part, name),
    }
}

fn empty_store(part: &Part<'_>, name: &str) -> Change {
    let line = |effect| change(Action::Add, "store", name, effect);
    let Some(kept) = part.kept() else { return line("starts empty") };
    let mut inputs = inputs_of(&part.plan, name);
    inputs.retain(|topic| {
        kept.plan.sources().any(|old| old.topic == *topic) || part.kafka_offsets.read(topic) > Some(0)
    });
    if inputs.is_empty() {
        line("starts empty")
    } else if part.reset.as_ref().is_some_and(|reset| inputs.iter().any(|topic| reset::moves(reset, topic))) {
        line("starts empty, where the reset puts its inputs")
    } else {
        let missed = inputs.iter().map(|topic| part.kafka_offsets.read(topic)).sum();
        line("starts empty; records that were read already are not in it")
            .with(Fate::Missed)
            .counting(missed, "record")
    }
}

fn in_flight(part: &Part<'_>, edit: &Edit) -> Vec<Change> {
    let mut changes = Vec::new();
    let Some(old) = part.kept().map(|kept| &kept.plan) else { return changes };
    let skipping = part.reset.as_ref().filter(|reset| reset::moves_all(reset));
    for source in old.sources().filter(|source| old.is_internal(&source.topic)) {
        let line = |action, effect| change(action, "repartition", &source.topic, effect);
        let line = if edit.drain.repartitions.contains(&source.topic) {
            line(Action::Change, "is drained under the old plan first").with(Fate::Drained)
        } else if skipping.is_some_and(|reset| reset::destination(old, reset, source).is_some()) {
            line(Action::Clear, "what waits in it is skipped").with(Fate::Skipped)
        } else {
            continue;
        };
        changes.push(line.counting(part.kafka_offsets.unread(&source.topic), "record"));
    }
    let buffer = |name, action, effect, fate| {
        change(action, "buffer", name, effect).with(fate).counting(rows(part, [name]), "result")
    };
    let sent = "what waits in it is sent early, as it stands";
    changes.extend(edit.drain.buffers.iter().map(|name| buffer(name, Action::Change, sent, Fate::Drained)));
    let dropped = "what waits in it is never sent";
    changes.extend(edit.discarded.iter().map(|name| buffer(name, Action::Clear, dropped, Fate::Discarded)));
    changes
}

fn sinks(part: &Part<'_>, edit: &Edit) -> Vec<Change> {
    let rewritten = edit.rewritten.iter().map(|(topic, tables)| {
        let (from, line) = (list(tables), |effect| change(Action::Change, "sink", topic, effect));
        let line = if edit.withdrawing.contains(topic) {
            line(format!("gets the rows of {from} that differ, and tombstones for those that no longer hold"))
                .with(Fate::Withdrawn)
        } else {
            line(format!("gets every row of {from}"))
        };
        line.with(Fate::Recomputed).counting(rows(part, tables), "row")
    });
    let stranded = edit.stranded.iter().map(|(topic, table)| {
        let effect = format!("keeps the rows of {table}, which no longer feeds it");
        change(Action::Clear, "sink", topic, effect).with(Fate::Stranded).counting(rows(part, [table]), "row")
    });
    rewritten.chain(stranded).collect()
}

fn moved_input(part: &Part<'_>, topic: &str, moved: Option<Move>) -> Vec<Change> {
    let kind = if part.plan.is_internal(topic) { "repartition" } else { "input" };
    let line = |action, effect: &str| change(action, kind, topic, effect);
    let (state, stores) =
        (part.reset.as_ref().map(|reset| reset.state), PlanGraph::new(&part.plan).stores_behind(topic));
    let back = match state {
        Some(ResetState::Recompute) => {
            let stores = list(stores.iter().filter(|store| part.is_replayed(store)));
            let line = line(
                Action::Change,
                &format!("is read again for {stores}, while other pipelines on it wait"),
            );
            return vec![line.with(Fate::Replayed).counting(moved.map(|moved| moved.back), "record")];
        }
        Some(ResetState::CountTwice) if !stores.is_empty() => {
            line(Action::Clear, &format!("is read again, and counts twice in {}", list(&stores)))
                .with(Fate::CountedTwice)
        }
        _ => line(Action::Change, "is read again"),
    };
    let Some(moved) = moved else {
        let is_guarded = !stores.is_empty() && matches!(state, Some(ResetState::Keep | ResetState::Rewrite));
        let effect =
            if is_guarded { "is moved, or the reset is refused if that is back" } else { "is moved" };
        return vec![line(Action::Change, effect).counting(None, "record")];
    };
    let ahead = line(Action::Clear, "unread records are skipped").with(Fate::Skipped);
    let lines = [(back.with(Fate::Replayed), moved.back), (ahead, moved.ahead)].into_iter();
    lines
        .filter(|(_, records)| *records > 0)
        .map(|(line, records)| line.counting(Some(records), "record"))
        .collect()
}

fn gathered(part: &Part<'_>) -> impl Iterator<Item = Change> {
    let effect = "has gained partitions, so a repartition brings each key's records together";
    part.plan
        .gathered
        .iter()
        .filter(|_| part.clears)
        .map(move |topic| change(Action::Change, "input", topic, effect))
}

fn inputs_of<'a>(plan: &'a Plan, store: &str) -> BTreeSet<&'a str> {
    let wiring = PlanGraph::new(plan);
    wiring.topics_before(wiring.owners(store)).into_iter().filter(|topic| !plan.is_internal(topic)).collect()
}

fn rows<'a>(part: &Part<'_>, stores: impl IntoIterator<Item = &'a String>) -> Option<u64> {
    let of_store = |name: &String| {
        let old = part.running.into_iter().flat_map(|running| running.plan.stores());
        let store = part.plan.stores().chain(old).find(|store| store.name == *name)?;
        if part.unmade.contains(&store.changelog) {
            Some(0)
        } else {
            part.kafka_offsets.held(&store.changelog)
        }
    };
    stores.into_iter().map(of_store).sum()
}

fn list(names: impl IntoIterator<Item: ToString>) -> String {
    names.into_iter().map(|name| name.to_string()).collect::<Vec<_>>().join(", ")
}
