//! One term as the writer of an app's control topic. It ends at the first error.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use weir_crds::Reason;
use weir_kafka::{
    Admin, ClientSettings, CommittedOffset, TopicPartition, Waker,
    control::{ControlReader, ControlWriter},
};
use weir_plan::{
    AppNames, Ordinal, TaskId,
    commit::ProducerEpoch,
    control::{Assignment, ControlRecord, ControlState, Owner, PodRecord, ResetRecord},
    handover::{Fence, awaiting_release, next_grant},
};

use super::NotReady;

pub const READ_TIMEOUT: Duration = Duration::from_secs(15);

pub type Offsets = BTreeMap<TopicPartition, CommittedOffset>;

/// Who wants to write an app's control topic.
pub struct Claim {
    pub application_id: String,
    pub owner: Owner,
    /// Takes the topic from another owner.
    pub adopt: bool,
    /// Whoever administers the cluster lets it adopt the id from outside its own namespace.
    pub handed_over: bool,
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
    owner: Owner,
    /// As in the claim.
    pub handed_over: bool,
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
    pub fn open(settings: &ClientSettings, admin: &Admin, claim: &Claim) -> Result<Self, NotReady> {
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
            owner: claim.owner.clone(),
            handed_over: claim.handed_over,
            state,
            reader,
            writer,
            broken: false,
            unfinished_commits: BTreeMap::new(),
        };
        session.claim(claim)?;
        Ok(session)
    }

    fn claim(&mut self, claim: &Claim) -> Result<(), NotReady> {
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
    pub fn wait(&mut self, timeout: Duration) -> Result<(), NotReady> {
        if self.reader.poll(timeout)? {
            self.state = self.reader.state()?.clone();
        }
        self.check_still_owner()
    }

    /// Call it before a deletion. No transaction covers that, so a writer that was fenced would not notice.
    pub fn confirm_owner(&mut self) -> Result<(), NotReady> {
        self.state = self.reader.catch_up(&self.admin, READ_TIMEOUT)?.clone();
        self.check_still_owner()
    }

    fn check_still_owner(&mut self) -> Result<(), NotReady> {
        let Some(other) = self.state.owner.as_ref().filter(|owner| **owner != self.owner) else {
            return Ok(());
        };
        self.broken = true;
        Err(taken(other, "choose another applicationId"))
    }

    pub fn commit(&mut self, records: &[ControlRecord]) -> Result<(), NotReady> {
        self.commit_with_offsets(records, &Offsets::new())
    }

    pub fn commit_with_offsets(
        &mut self,
        records: &[ControlRecord],
        offsets: &Offsets,
    ) -> Result<(), NotReady> {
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
    pub fn fence(&self, ordinal: Ordinal) -> Result<Vec<ControlRecord>, NotReady> {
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
    pub fn stop_all_tasks(&mut self, with: Option<ControlRecord>) -> Result<(), NotReady> {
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

fn check_owner(state: &ControlState, claim: &Claim) -> Result<(), NotReady> {
    let Some(other) = state.owner.as_ref().filter(|owner| **owner != claim.owner) else { return Ok(()) };
    let is_neighbour = matches!(
        (other, &claim.owner),
        (Owner::Operator { namespace: theirs, .. }, Owner::Operator { namespace: ours, .. }) if theirs == ours
    );
    let may_adopt = is_neighbour || claim.handed_over;
    if claim.adopt && may_adopt {
        return Ok(());
    }
    let how = how_to_adopt(&claim.application_id, may_adopt);
    Err(taken(other, &format!("choose another applicationId, or stop that app and {how}")))
}

pub fn how_to_adopt(application_id: &str, may_adopt: bool) -> String {
    if may_adopt {
        return "set internalTopics.adopt".to_owned();
    }
    format!(
        "set internalTopics.adopt, and have the prefix {application_id}- given to this namespace in spec.handovers of \
         the KafkaConnection (see \"Tenants\" under Upgrading in CHANGELOG.md)"
    )
}

fn taken(by: &Owner, remedy: &str) -> NotReady {
    let other = match by {
        Owner::Standalone => "a `weir-sidecar run -f`".to_owned(),
        Owner::Operator { installation, namespace, name } => {
            format!("the StreamApp {namespace}/{name} of the installation {installation}")
        }
    };
    NotReady::new(Reason::ApplicationIdTaken, format!("the control topic belongs to {other}; {remedy}"))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn app(namespace: &str, name: &str) -> Owner {
        Owner::Operator { installation: "weir".into(), namespace: namespace.into(), name: name.into() }
    }

    #[rstest]
    #[case::its_own(app("shop", "new"), false, false, true)]
    #[case::a_neighbours(app("shop", "old"), false, false, false)]
    #[case::a_neighbours_adopted(app("shop", "old"), true, false, true)]
    #[case::another_namespaces_adopted(app("bank", "new"), true, false, false)]
    #[case::another_namespaces_handed_over(app("bank", "new"), false, true, false)]
    #[case::another_namespaces_with_both(app("bank", "new"), true, true, true)]
    #[case::a_laptops_adopted(Owner::Standalone, true, false, false)]
    #[case::a_laptops_with_both(Owner::Standalone, true, true, true)]
    fn an_id_comes_from_outside_the_namespace_only_by_a_handover_and_adopt(
        #[case] owner: Owner,
        #[case] adopt: bool,
        #[case] handed_over: bool,
        #[case] succeeds: bool,
    ) {
        let state = ControlState { owner: Some(owner), ..Default::default() };
        let claim = Claim {
            application_id: "id".to_owned(),
            owner: app("shop", "new"),
            adopt,
            handed_over,
            ordinals: 1,
            reset_sequence: 0,
        };
        assert_eq!(check_owner(&state, &claim).is_ok(), succeeds);
    }
}
