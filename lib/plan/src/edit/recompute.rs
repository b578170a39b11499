//! Finds what derives from a table in another way than before, and orders the scans that bring it into line.

use std::collections::BTreeSet;

use weir_crds::pipeline::JoinKind;

use super::derivation::{Derivation, Regrouped, TableSink, Target, derived_stores, is_windowed};
use super::{Edit, History, ResetRequest, refusal};
use crate::{Before, Fill, Plan, PlanError, Swap, View, ViewStep, Write};

const WINDOWS_ARE_GONE: &str = "holds results of windows that have closed, and so cannot be computed in a new way; \
    undo the edit, or start it again from the open windows, with a reset of state: Recompute that lists it in stores";

struct Planner<'a> {
    edit: &'a mut Edit,
    old: &'a Plan,
    new: &'a Plan,
    before: &'a [Derivation<'a>],
    after: &'a [Derivation<'a>],
    history: &'a History,
    request: &'a ResetRequest,
}

pub(super) fn plan(
    edit: &mut Edit,
    old: &Plan,
    new: &Plan,
    history: &History,
    request: &ResetRequest,
) -> Result<(), PlanError> {
    let (before, after) = (&Derivation::all(old), &Derivation::all(new));
    let mut planner = Planner { edit, old, new, before, after, history, request };
    planner.check_windows()?;
    after.iter().try_for_each(|derivation| match &derivation.target {
        Target::Groups { repartition, aggregates } => {
            planner.groups(derivation, repartition, aggregates);
            Ok(())
        }
        Target::Table(store) => {
            planner.table(derivation, store);
            Ok(())
        }
        Target::Sink(write) => planner.sink(derivation, write),
    })
}

impl Planner<'_> {
    /// A total over windows outlives them.
    fn check_windows(&self) -> Result<(), PlanError> {
        let is_kept = |store: &&str| {
            self.new.stores().any(|own| own.name == *store)
                && self.has_existed(store)
                && !self.request.stores.contains(*store)
        };
        let is_continued = |store: &str| {
            // The totals behind one repartition are computed together.
            let is_listed = |store: &&str| self.request.stores.contains(*store);
            let mut own = self
                .after
                .iter()
                .filter(|own| own.stores().contains(&store) && !own.stores().iter().any(is_listed));
            own.any(|own| self.before.iter().any(|earlier| own.continues(earlier)))
        };
        for derivation in self.after.iter().chain(self.before).filter(|it| it.is_of_windows()) {
            if let Some(store) =
                derivation.stores().into_iter().filter(is_kept).find(|store| !is_continued(store))
            {
                return Err(refusal(
                    derivation.node(),
                    format_args!("the store {store:?} {WINDOWS_ARE_GONE}"),
                ));
            }
        }
        Ok(())
    }

    fn groups(&mut self, derivation: &Derivation<'_>, repartition: &str, aggregates: &[Regrouped<'_>]) {
        // To step over a change leaves a row half moved.
        let is_torn = self.request.moved.contains(repartition) && !derivation.is_of_windows();
        if !is_torn && !self.is_due(derivation) {
            return;
        }
        self.fill(derivation, Before::Nothing, []);
        self.edit.superseded.insert(repartition.to_owned());
        self.edit.needs_stop |= self.old.channels().any(|channel| channel.topic == repartition);
        for Regrouped { part, store, .. } in aggregates {
            let swap = Swap { store: (*store).to_owned(), repartition: repartition.to_owned() };
            self.edit.scans.entry(part.id.clone()).or_default().swaps.push(swap);
            self.edit.needs_stop |= self.old.stores().any(|own| own.name == *store);
            self.note_store(derivation, store);
        }
    }

    fn table(&mut self, derivation: &Derivation<'_>, store: &str) {
        if self.is_due(derivation) {
            self.fill(derivation, Before::Unknown, [store.to_owned()]);
            self.note_store(derivation, store);
        }
    }

    /// Whether the stores that it fills have to be computed.
    fn is_due(&self, derivation: &Derivation<'_>) -> bool {
        let stores = derivation.stores();
        let is_shaken = |name: &String| {
            let mut own = self.new.stores().filter(|store| store.name == *name && store.changelog_is_source);
            self.edit.cleared.stores.contains(name)
                || own.any(|store| self.request.moved.contains(&store.changelog))
        };
        let is_in_line = !derivation.view.stores().any(is_shaken)
            && !stores.iter().any(|store| self.request.stores.contains(*store))
            && self
                .before
                .iter()
                .any(|earlier| derivation.continues(earlier) && earlier.unfinished().is_none());
        let is_all_new =
            self.is_empty(&derivation.view) && !stores.iter().any(|store| self.has_existed(store));
        !is_in_line && !is_all_new
    }

    fn sink(&mut self, derivation: &Derivation<'_>, write: &Write) -> Result<(), PlanError> {
        let (view, topic) = (&derivation.view, &write.topic.name);
        let (before, earlier_stores) = match self.earlier_sink(derivation, write) {
            None => (Before::Nothing, BTreeSet::new()),
            Some((earlier, unfinished)) => {
                self.check_replacement(derivation, &earlier.view, topic)?;
                let mut stores: BTreeSet<_> = earlier.view.stores().cloned().collect();
                let is_known = unfinished.is_none()
                    && earlier.write == *write
                    && stores == view.stores().cloned().collect();
                if is_known && earlier.view == *view {
                    return Ok(());
                }
                stores.extend(unfinished.into_iter().flat_map(|fill| fill.stores));
                stores.retain(|store| shares_keys(derivation, store));
                (if is_known { Before::Rows(earlier.view) } else { Before::Unknown }, stores)
            }
        };
        if self.is_empty(view) && earlier_stores.iter().all(|store| !self.has_existed(store)) {
            return Ok(());
        }
        if let Some(store) = view.stores().find(|store| self.edit.cleared.stores.contains(*store))
            && before != Before::Nothing
        {
            let cause = format!(
                "the store {store:?} has to show which rows {topic} must lose, so it cannot be emptied yet; \
                 apply the edit by itself, and reset once the app is ready"
            );
            return Err(refusal(derivation.node(), cause));
        }
        self.edit.withdrawing.extend((before != Before::Nothing).then(|| topic.clone()));
        self.edit.rewritten.entry(topic.clone()).or_default().extend(view.stores().cloned());
        self.fill(derivation, before, earlier_stores);
        Ok(())
    }

    /// Several pipelines may write one topic, and any of them may have been renamed.
    fn earlier_sink(&self, own: &Derivation<'_>, write: &Write) -> Option<(TableSink, Option<Fill>)> {
        let is_taken = |sink: &TableSink| {
            let mut others = self.after.iter().filter(|other| !std::ptr::eq(*other, own));
            sink.view != own.view && others.any(|other| other.sink().as_ref() == Some(sink))
        };
        let running = self.before.iter().filter_map(|earlier| {
            Some((
                earlier.sink()?,
                earlier.unfinished().cloned(),
                earlier.node().pipeline == own.node().pipeline,
            ))
        });
        let retired = self.history.retired_sinks.iter().filter(|sink| sink.view.store == own.view.store);
        let candidates = running.chain(retired.map(|sink| (sink.clone(), None, false)));
        let best = candidates
            .filter(|(sink, ..)| sink.write.topic == write.topic && !is_taken(sink))
            .max_by_key(|(sink, _, is_namesake)| {
                (sink.view == own.view, *is_namesake, sink.view.store == own.view.store)
            });
        best.map(|(sink, unfinished, _)| (sink, unfinished))
    }

    /// Only a scan of a store can withdraw its rows from a sink.
    fn check_replacement(
        &mut self,
        own: &Derivation<'_>,
        earlier: &View,
        topic: &str,
    ) -> Result<(), PlanError> {
        let outer = earlier.steps.iter().filter_map(|step| match step {
            ViewStep::Join { store, kind: JoinKind::Outer, .. } => Some(store),
            ViewStep::Join { .. } | ViewStep::Filter(_) | ViewStep::Map(_) | ViewStep::Headers(_) => None,
        });
        let Some(gone) = [&earlier.store].into_iter().chain(outer).find(|store| !shares_keys(own, store))
        else {
            return Ok(());
        };
        if derived_stores(self.old).contains(gone) && self.new.stores().all(|store| store.name != *gone) {
            let cause = format!(
                "{topic} would keep results of the store {gone:?} that nothing could withdraw; \
                 keep that store's name, and it is computed again, or write another topic"
            );
            return Err(refusal(own.node(), cause));
        }
        self.edit.stranded.insert(topic.to_owned(), gone.clone());
        Ok(())
    }

    fn fill(&mut self, derivation: &Derivation<'_>, before: Before, more: impl IntoIterator<Item = String>) {
        let stores = derivation.view.stores().cloned().chain(more).collect();
        let fill = Fill { node: derivation.index, stores, before };
        self.edit.scans.entry(derivation.part.id.clone()).or_default().fills.push(fill);
    }

    fn note_store(&mut self, derivation: &Derivation<'_>, store: &str) {
        self.edit.recomputed.insert(store.to_owned(), derivation.view.stores().cloned().collect());
        if self.has_existed(store) {
            self.edit.withdrawing.insert(store.to_owned());
        }
    }

    fn has_existed(&self, name: &str) -> bool {
        self.old.stores().chain(&self.old.retired_stores).any(|store| store.name == name)
    }

    /// A table that is restored from its topic has rows from the start.
    fn is_empty(&self, view: &View) -> bool {
        let mut stores = self.new.stores().filter(|store| view.stores().any(|name| *name == store.name));
        stores.all(|store| !store.changelog_is_source && !self.has_existed(&store.name))
    }
}

/// Whether the store is in the derivation's tasks, with keys that are laid out like those of its rows.
fn shares_keys(derivation: &Derivation<'_>, name: &str) -> bool {
    let (part, own) = (derivation.part, derivation.view.store.as_str());
    let format =
        |name: &str| part.stores.iter().find(|store| store.name == name).map(|store| store.key.format);
    name == own || (format(name) == format(own) && !is_windowed(part, name) && !is_windowed(part, own))
}
