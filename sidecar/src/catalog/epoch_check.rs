//! Shows that a copy is not behind any answer that was complete when a request arrived.
//!
//! A task leaves a pod in one of two ways. The pod releases it, and has then taken it out of the
//! catalog first. Or somebody initialises the pod's transactional id, which raises its epoch: the
//! operator, or another process with the same ordinal. A pod that was frozen has heard of neither.
//! So a request finds the task in the catalog, and has the coordinator say that the epoch is still
//! this session's, both after it arrived. Then no later owner had started by then, and the earlier
//! ones' writes were restored before the task ran. No clock has a part in this: instants only
//! order events within the process.
//!
//! A task that has stopped cannot commit to show that an epoch is its own. The epoch that the coordinator
//! named when the session began stands in for that. It can be a twin's, who has the same grants, so the
//! task's committed offsets must also be those that its copy was brought to: every write changes them.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use crossbeam_channel::Sender;
use weir_kafka::{Admin, OffsetSpec, TopicPartition};
use weir_plan::commit::ProducerEpoch;
use weir_supervisor::{End, Event, Offsets};

use super::{answer::Refusal, blocking};

/// One session's hold on its transactional id.
pub struct EpochCheck {
    admin: Admin,
    transactional_id: String,
    supervisor: Sender<Event>,
    /// Commits at once, and answers if that has reached the broker.
    prove: Box<dyn Fn(Sender<()>) + Send + Sync>,
    timeout: Duration,
    epoch: Recent<ProducerEpoch>,
    first_epoch: ProducerEpoch,
}

/// The commit that a stopped task's stores hold.
pub struct LastCommit {
    group: String,
    inputs: Vec<TopicPartition>,
    offsets: Offsets,
    confirmed: Recent<()>,
    is_superseded: AtomicBool,
}

impl LastCommit {
    pub fn new(group: String, inputs: Vec<TopicPartition>, offsets: Offsets) -> Self {
        Self { group, inputs, offsets, confirmed: Recent::default(), is_superseded: false.into() }
    }

    /// A reader has found other offsets in the group.
    pub fn is_superseded(&self) -> bool {
        self.is_superseded.load(Ordering::Relaxed)
    }
}

fn doubt(cause: impl std::fmt::Display) -> Refusal {
    Refusal::unavailable(format!("its owner cannot confirm that it still is: {cause}"))
}

impl EpochCheck {
    pub fn new(
        admin: &Admin,
        transactional_id: String,
        first_epoch: ProducerEpoch,
        supervisor: Sender<Event>,
        prove: impl Fn(Sender<()>) + Send + Sync + 'static,
        timeout: Duration,
    ) -> Self {
        Self {
            admin: admin.with_timeout(timeout),
            transactional_id,
            supervisor,
            prove: Box::new(prove),
            timeout,
            epoch: Recent::default(),
            first_epoch,
        }
    }

    pub async fn confirm(self: &Arc<Self>, arrived: Instant) -> Result<(), Refusal> {
        let epoch_check = self.clone();
        self.epoch.since(arrived, move |own| epoch_check.check(own)).await.map(drop)
    }

    /// librdkafka does not tell its epoch. The one that the coordinator names is ours if we can
    /// commit afterwards. If we cannot, that commit also ends the session.
    fn check(&self, own: Option<&ProducerEpoch>) -> Result<ProducerEpoch, Refusal> {
        let epoch = self.admin.producer_epoch(&self.transactional_id).map_err(doubt)?;
        if own != Some(&epoch) {
            let (committed, proof) = crossbeam_channel::bounded(1);
            (self.prove)(committed);
            proof.recv_timeout(self.timeout).map_err(|_| doubt("it could not commit"))?;
        }
        Ok(epoch)
    }

    pub async fn confirm_stopped(
        self: &Arc<Self>,
        commit: &Arc<LastCommit>,
        arrived: Instant,
    ) -> Result<(), Refusal> {
        let (epoch_check, held) = (self.clone(), commit.clone());
        commit.confirmed.since(arrived, move |_| epoch_check.check_stopped(&held)).await
    }

    fn check_stopped(&self, commit: &LastCommit) -> Result<(), Refusal> {
        match self.admin.producer_epoch(&self.transactional_id) {
            Ok(epoch) if epoch == self.first_epoch => {}
            Err(error) if error.is_transient() => return Err(doubt(error)),
            // A pod that commits nothing would else never notice.
            lost => {
                let end = End::Outdated("this pod was fenced, or its transactional id has expired");
                let _ = self.supervisor.send(Event::Abort(end));
                return Err(lost.map_or_else(doubt, |_| doubt("it has been fenced")));
            }
        }
        if self.admin.committed_offsets(&commit.group, &commit.inputs).map_err(doubt)? != commit.offsets {
            commit.is_superseded.store(true, Ordering::Relaxed);
            return Err(doubt("the task's offsets have changed since it stopped"));
        }
        Ok(())
    }

    /// A global store has no owner. No pod's copy has got further than its topic's committed end, so
    /// one that has reached the end as it was after the request arrived is behind none.
    pub async fn ends(
        &self,
        known: &Recent<BTreeMap<TopicPartition, i64>>,
        partitions: Vec<TopicPartition>,
        arrived: Instant,
    ) -> Result<BTreeMap<TopicPartition, i64>, Refusal> {
        let admin = self.admin.clone();
        let ask = move |_: Option<&_>| {
            let ends = admin.list_offsets(&partitions, OffsetSpec::LastStable);
            ends.map_err(|error| Refusal::unavailable(format!("the end of its topic is not known: {error}")))
        };
        known.since(arrived, ask).await
    }
}

/// What Kafka last said, and when it was asked. One question is out at a time, and serves every
/// request that had arrived before it.
pub struct Recent<T>(Arc<tokio::sync::Mutex<Option<(Instant, T)>>>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T: Clone + Send + 'static> Recent<T> {
    async fn since(
        &self,
        arrived: Instant,
        ask: impl FnOnce(Option<&T>) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let mut last = self.0.clone().lock_owned().await;
        if let Some((_, answer)) = last.as_ref().filter(|(asked, _)| *asked > arrived) {
            return Ok(answer.clone());
        }
        blocking(move || {
            let asked = Instant::now();
            let answer = ask(last.as_ref().map(|(_, answer)| answer))?;
            *last = Some((asked, answer.clone()));
            Ok(answer)
        })
        .await
    }
}
