//! Edits the running app, and rolls edits back.

use std::cell::{Cell, RefCell};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use weir_e2e::wait::within;

use crate::{
    APP, World,
    edition::Edition,
    schedule::{Fault, Kind},
};

/// Each takes away one of those who carry an edit out.
const INTERRUPTIONS: [Kind; 5] =
    [Kind::Kill, Kind::ForceDeletePod, Kind::Freeze, Kind::EmptyVolume, Kind::KillOperator];

#[derive(Default)]
pub struct Edits {
    /// Rollbacks too.
    applied: RefCell<Vec<Edition>>,
    /// The app has not been seen ready since the last one.
    pub is_pending: Cell<bool>,
}

impl Edits {
    pub fn last(&self) -> Edition {
        self.applied.borrow().last().copied().unwrap_or(Edition::FIRST)
    }

    pub fn editions(&self) -> Vec<Edition> {
        [&[Edition::FIRST], self.applied.borrow().as_slice()].concat()
    }
}

impl World<'_> {
    pub fn manifest(&self, edition: Edition) -> String {
        let tombstone_life = self.settings.tombstone_life().as_millis().to_string();
        edition.fill(include_str!("app.yaml")).replace("$TOMBSTONE_LIFE_MS", &tombstone_life)
    }

    pub fn edit_table(&self, fault: &Fault, note: impl Fn(&str)) -> Result<()> {
        self.edit(self.edits.last().with_other_table(fault.pick), note)
    }

    pub fn edit_stream(&self, fault: &Fault, note: impl Fn(&str)) -> Result<()> {
        self.edit(self.other_stream(fault), note)
    }

    pub fn interrupt_edit(&self, fault: &Fault, note: impl Fn(&str)) -> Result<()> {
        // Half go without a drain, which would come first and take the blow.
        let from = if fault.pick % 4 < 2 { self.other_stream(fault) } else { self.edits.last() };
        self.edit(from.with_other_table(fault.pick), note)?;
        let kinds: Vec<_> =
            INTERRUPTIONS.into_iter().filter(|kind| !self.settings.skip.contains(kind)).collect();
        let kind = kinds.get(fault.pick / 4 % kinds.len().max(1));
        kind.map_or(Ok(()), |&kind| self.inflict(&Fault { kind, ..*fault }))
    }

    pub fn roll_back(&self, fault: &Fault, note: impl Fn(&str)) -> Result<()> {
        let (before, moment) = (self.edits.last(), fault.pick % 3);
        // With no drain, the rollback meets the recomputation.
        let from = if moment == 0 { before } else { self.other_stream(fault) };
        self.edit(from.with_other_table(fault.pick), &note)?;
        if moment == 1 {
            self.await_health()?;
        }
        self.edit(before, |what| note(&format!("back {what}")))
    }

    /// No two edits get the same tag.
    fn other_stream(&self, fault: &Fault) -> Edition {
        self.edits.last().with_other_stream(fault.pick, self.edits.editions().len())
    }

    /// Returns once the edit is under way, so that whatever follows strikes in the middle of it.
    fn edit(&self, edition: Edition, note: impl Fn(&str)) -> Result<()> {
        let app: Value = serde_saphyr::from_str(&self.manifest(edition))?;
        // The whole manifest would undo a scale.
        self.sandbox.patch("streamapp", APP, &json!({"spec": {"pipelines": app["spec"]["pipelines"]}}))?;
        self.edits.applied.borrow_mut().push(edition);
        self.edits.is_pending.set(true);

        // An earlier fault may hold it up, and then the next one meets it waiting.
        let mut reason = "not seen yet".to_owned();
        let begun = within(self.settings.longest(), "the edit to begin", || {
            let app = self.sandbox.get("streamapp", APP)?;
            reason = app.condition("Ready")?.text("/reason").to_owned();
            ensure!(["Draining", "Recomputing", "Running"].contains(&reason.as_str()), "it is {reason}");
            Ok(())
        });
        note(&format!("to {edition:?}; {}{reason}", if begun.is_ok() { "" } else { "still " }));
        Ok(())
    }
}
