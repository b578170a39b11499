//! What outlives a process.

use std::{collections::BTreeMap, sync::Arc};

use weir_engine::MemoryStore;
use weir_plan::{TaskId, commit::ProducerEpoch};

#[derive(Default)]
pub struct Volume {
    pub tasks: BTreeMap<TaskId, Files>,
    pub pending_commit: Option<ProducerEpoch>,
}

#[derive(Default)]
pub struct Files {
    pub store: Arc<MemoryStore>,
    /// In the changelog.
    pub offset: usize,
}
