//! What the control topic says, once its records are folded together.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    Assignment, ControlRecord, Deployment, GrantNumber, Owner, PodRecord, QueryRecord, ResetRecord,
    SavedOffset,
};
use crate::{Ordinal, QueryId, TaskId};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ControlState {
    pub owner: Option<Owner>,
    pub deployment: Option<Arc<Deployment>>,
    pub pods: BTreeMap<Ordinal, PodRecord>,
    pub assignments: BTreeMap<TaskId, Assignment>,
    /// The highest grant of each task that was released.
    pub releases: BTreeMap<TaskId, GrantNumber>,
    pub reset: Option<ResetRecord>,
    pub saved_offsets: Vec<SavedOffset>,
    /// Shared, since the state is copied for every record that a reader sees.
    pub queries: Arc<BTreeMap<QueryId, Arc<QueryRecord>>>,
    pub query_revision: u64,
    /// In PEM. Only the pods of a queryable app have one.
    pub certificates: BTreeMap<Ordinal, Arc<str>>,
}

impl ControlState {
    pub fn apply(&mut self, record: ControlRecord) {
        match record {
            ControlRecord::Owner(owner) => self.owner = Some(owner),
            ControlRecord::Deployment(deployment) => self.deployment = Some(deployment.into()),
            ControlRecord::Pod { ordinal, pod } => {
                self.pods.insert(ordinal, pod);
            }
            ControlRecord::Assignment { task, assignment } => {
                self.assignments.insert(task, assignment);
            }
            ControlRecord::Release { task, grant } => {
                let highest = self.releases.entry(task).or_insert(grant);
                *highest = grant.max(*highest);
            }
            ControlRecord::Reset(reset) => self.reset = Some(reset),
            ControlRecord::SavedOffsets(offsets) => self.saved_offsets = offsets,
            ControlRecord::Query(query) => {
                drop(Arc::make_mut(&mut self.queries).insert(query.id, query.into()))
            }
            ControlRecord::QueryRemoved(id) => drop(Arc::make_mut(&mut self.queries).remove(&id)),
            ControlRecord::QueryRevision(revision) => self.query_revision = revision,
            ControlRecord::Certificate(certificate) => {
                self.certificates.insert(certificate.ordinal, certificate.pem.into());
            }
        }
    }
}
