//! One term as the writer of an app's control topic. It ends at the first error.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use weir_plan::{
    AppNames, Ordinal, TaskId,
    commit::ProducerEpoch,
    control::{Assignment, ControlRecord, ControlState, Owner, PodRecord, ResetRecord},
    handover::{Fence, awaiting_release, next_grant},
};

use super::Blocker;
use crate::{
    Admin, ClientSettings, CommittedOffset, TopicPartition, Waker,
    control::{ControlReader, ControlWriter},
};

const READ_TIMEOUT: Duration = Duration::from_secs(15);

pub type Offsets = BTreeMap<TopicPartition, CommittedOffset>;

/// Who wants to write an app's control topic.
pub struct Claim {
    pub application_id: String,
    pub owner: Owner,
    /// Takes the topic from another owner.
    pub adopt: bool,
    /// How many ordinals the app has or ever had, for all that is known outside the topic.
    pub ordinals: u32,
    /// The reset that counts as done for a new owner. One that comes with a new app has nothing of
    /// that app's to reset.
    pub reset_sequence: u64,
}

pub struct Session {
    pub settings: ClientSettings,
    pub admin: Admin,
    pub application_id: String,
    /// Only what the reader has seen committed, so that no step builds on a write that failed.
    pub state: ControlState,
    reader: ControlReader,
    writer: ControlWriter,
    /// After a failed write nobody knows what was committed, and only a new session can find out.
    pub broken: bool,
    /// What pods have said of their commits. However old, it is safe to act on.
    pub unfinished_commits: BTreeMap<Ordinal, ProducerEpoch>,
}

impl Session {
    /// The control topic must exist.
    pub fn open(settings: &ClientSettings, admin: &Admin, claim: &Claim) -> Result<Self, Blocker> {
        let names = AppNames(&claim.application_id);
        let mut reader = ControlReader::new(settings, names)?;
        // Initialising the writer would fence the rightful owner, so look first. Look again after it,
        // when nobody else can write any more.
        check_owner(reader.catch_up(admin, READ_TIMEOUT)?, claim)?;
        admin.check_cluster()?;
        let writer = ControlWriter::initialise(settings, admin, names)?;
        let state = reader.catch_up(admin, READ_TIMEOUT)?.clone();
        check_owner(&state, claim)?;

        let (settings, admin, application_id) =
            (settings.clone(), admin.clone(), claim.application_id.clone());
        let mut session = Self {
            settings,
            admin,
            application_id,
            state,
            reader,
            writer,
            broken: false,
            unfinished_commits: BTreeMap::new(),
        };
        session.claim(claim)?;
        Ok(session)
    }

    fn claim(&mut self, claim: &Claim) -> Result<(), Blocker> {
        let new_owner = self.state.owner.as_ref() != Some(&claim.owner);
        if new_owner {
            let mut records = vec![ControlRecord::Owner(claim.owner.clone())];
            if self.state.reset.is_none_or(|reset| reset.sequence < claim.reset_sequence) {
                records
                    .push(ControlRecord::Reset(ResetRecord { sequence: claim.reset_sequence, done: true }));
            }
            let unrecorded =
                (0..claim.ordinals).map(Ordinal).filter(|ordinal| !self.state.pods.contains_key(ordinal));
            records
                .extend(unrecorded.map(|ordinal| ControlRecord::Pod { ordinal, pod: PodRecord::default() }));
            self.commit(&records)?;
        }
        // Pods from before this control topic, or of its last owner, may still be committing. Every
        // ordinal that the app ever had is fenced before the first grant.
        if new_owner || self.state.assignments.is_empty() {
            for ordinal in self.state.pods.keys() {
                self.fence(*ordinal)?;
            }
        }
        Ok(())
    }

    pub fn names(&self) -> AppNames<'_> {
        AppNames(&self.application_id)
    }

    pub fn waker(&self) -> Waker {
        self.reader.waker()
    }

    /// Returns early for a new record, or when woken.
    pub fn wait(&mut self, timeout: Duration) -> Result<(), Blocker> {
        if self.reader.poll(timeout)? {
            self.state = self.reader.state()?.clone();
        }
        Ok(())
    }

    pub fn commit(&mut self, records: &[ControlRecord]) -> Result<(), Blocker> {
        self.commit_with_offsets(records, &Offsets::new())
    }

    pub fn commit_with_offsets(
        &mut self,
        records: &[ControlRecord],
        offsets: &Offsets,
    ) -> Result<(), Blocker> {
        if records.is_empty() {
            return Ok(());
        }
        self.broken = true;
        self.writer.commit(records, offsets)?;
        self.state = self.reader.catch_up(&self.admin, READ_TIMEOUT)?.clone();
        self.broken = false;
        Ok(())
    }

    /// Returns the releases of the grants that this fence ends.
    pub fn fence(&self, ordinal: Ordinal) -> Result<Vec<ControlRecord>, Blocker> {
        let fence = Fence::begin(&self.state, ordinal);
        let id = self.names().transactional_id(ordinal);
        // A fence aborts, and some partitions may have committed already.
        if let Some(epoch) = self.unfinished_commits.get(&ordinal) {
            self.admin.finish_commit(&id, *epoch)?;
        }
        self.admin.fence(&id)?;
        Ok(fence.succeeded())
    }

    /// Ends every grant, and commits `with` along with the revocations. Once it returns, no pod can commit.
    pub fn stop_all_tasks(&mut self, with: Option<ControlRecord>) -> Result<(), Blocker> {
        let revoke = |(task, old): (&TaskId, &Assignment)| {
            let assignment = Assignment { grant: next_grant(&self.state, task, None)?, standbys: [].into() };
            (assignment != *old).then(|| ControlRecord::Assignment { task: task.clone(), assignment })
        };
        let revocations: Vec<_> = self.state.assignments.iter().filter_map(revoke).chain(with).collect();
        self.commit(&revocations)?;

        let awaited = self.state.assignments.keys().filter_map(|task| awaiting_release(&self.state, task));
        let owners: BTreeSet<_> = awaited.map(|grant| grant.owner).collect();
        let mut releases = Vec::new();
        for owner in owners {
            releases.extend(self.fence(owner)?);
        }
        self.commit(&releases)
    }
}

fn check_owner(state: &ControlState, claim: &Claim) -> Result<(), Blocker> {
    let other = match &state.owner {
        Some(owner) if *owner == claim.owner || claim.adopt => return Ok(()),
        None => return Ok(()),
        Some(Owner::Standalone) => "a `weir-sidecar run -f`".to_owned(),
        Some(Owner::Operator { installation, namespace, name }) => {
            format!("the StreamApp {namespace}/{name} of the installation {installation}")
        }
    };
    let remedy = "choose another applicationId, or stop that app and set internalTopics.adopt";
    Err(Blocker::new("ApplicationIdTaken", format!("the control topic belongs to {other}; {remedy}")))
}
