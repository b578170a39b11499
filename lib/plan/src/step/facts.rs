//! All that the analyses of a plan, its edits and the engine's builder ask of a step.

use crate::{TopicRef, ViewStep, Write};

/// A step with state gives every field, so that a question which is added here has to be answered there.
pub struct Facts<'a> {
    /// A step's main store comes first.
    pub stores: Vec<StoreUse<'a>>,
    pub rows: RowRule,
    pub target: RowTarget<'a>,
    /// What a sidecar may have to know to run it, and whether it must. An older one then never gets the plan.
    pub features: Vec<(&'static str, bool)>,
    /// It picks among its records, and so may pass on only a kind that is always behind the others in time.
    pub filters: bool,
    /// Its results can have any timestamp.
    pub sets_any_time: bool,
    /// Its results leave only at a commit.
    pub emits_at_commit: bool,
    /// A record that would find its row expired waits for earlier ones that are still in a repartition.
    pub waits_before_expiry: bool,
    /// A repartition before it must keep the records that have no key.
    pub takes_null_keys: bool,
    /// No step before it may hold updates until the commit. A join reads the store, so it must have been told of
    /// every row in there. And a commit cannot wait for a function.
    pub needs_every_update: bool,
    pub runs_in_query: bool,
}

#[derive(Clone, Copy)]
pub struct StoreUse<'a> {
    pub name: &'a String,
    pub role: StoreRole,
    pub keys: StoreKeys,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StoreRole {
    /// It keeps there what follows from its records.
    State,
    /// State that joins can read as a table.
    Table,
    /// State in which results wait. An edit that removes it has it flushed first.
    Buffer,
    /// The state of a join's other side, whose stream time waits for this side too.
    OtherSide,
    /// It looks up each record there, and so waits for the table's rows.
    Lookup,
    /// It reads the other side of a join of tables there.
    Joined,
    /// A global table, which is in no task.
    Global,
    /// It writes there, but nothing that a replay could bring back.
    Bookkeeping,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StoreKeys {
    /// The step fills it with its records' own keys.
    OfRecords,
    /// The step goes by its records' keys there, so the two must be partitioned alike.
    Copartitioned,
    Unrelated,
}

/// Which table's updates a step gives. An edit finds that table's rows again by the same steps.
pub enum RowRule {
    /// It gives a stream.
    None,
    OfOwnTable,
    /// Those that it gets, after these steps.
    Then(Vec<ViewStep>),
    /// Those that it gets, joined with another table.
    Joined(ViewStep),
    /// The same as the node before it, which is the left side of its join.
    AsLeftSide,
}

/// What a step keeps in line with a table whose rows it gets. An edit of those rows computes it again.
#[derive(Clone, Copy)]
pub enum RowTarget<'a> {
    None,
    Table(&'a str),
    /// The aggregates behind this repartition.
    Groups(&'a str),
    Sink(&'a Write),
}

impl StoreRole {
    pub(super) fn of(self, name: &String, keys: StoreKeys) -> StoreUse<'_> {
        StoreUse { name, role: self, keys }
    }

    pub fn is_state(self) -> bool {
        match self {
            Self::State | Self::Table | Self::Buffer | Self::OtherSide => true,
            Self::Lookup | Self::Joined | Self::Global | Self::Bookkeeping => false,
        }
    }
}

impl<'a> Facts<'a> {
    /// Of a step that keeps nothing, and passes each record on at once.
    pub(super) fn stateless() -> Self {
        Self {
            stores: Vec::new(),
            rows: RowRule::None,
            target: RowTarget::None,
            features: Vec::new(),
            filters: false,
            sets_any_time: false,
            emits_at_commit: false,
            waits_before_expiry: false,
            takes_null_keys: false,
            needs_every_update: false,
            runs_in_query: false,
        }
    }

    pub fn state(&self) -> impl Iterator<Item = &'a String> {
        self.stores.iter().filter(|store| store.role.is_state()).map(|store| store.name)
    }

    /// The stores in which it looks for a record's key.
    pub fn keyed_stores(&self) -> Vec<&'a String> {
        self.stores
            .iter()
            .filter(|store| store.keys != StoreKeys::Unrelated)
            .map(|store| store.name)
            .collect()
    }

    pub fn store(&self, role: StoreRole) -> Option<&'a String> {
        self.stores.iter().find(|store| store.role == role).map(|store| store.name)
    }

    pub fn table(&self) -> Option<&'a String> {
        self.store(StoreRole::Table)
    }

    pub fn sink(&self) -> Option<&'a TopicRef> {
        if let RowTarget::Sink(write) = self.target { Some(&write.topic) } else { None }
    }
}
