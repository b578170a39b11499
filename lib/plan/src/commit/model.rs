//! Checks every interleaving of commits with those who finish them, around the real [`CommitGuard`].
//!
//! Each transaction writes a changelog partition, and then the offsets partition. The writer can
//! stop at any step, with or without its volume, and the operator acts on the last promise that it
//! saw, however old. Kafka commits whatever is open under an epoch. A coordinator can die with a
//! decision that only its own log holds, and then write markers while its successor sees the
//! transaction as open.

use rstest::rstest;
use stateright::{Checker, Model, Property};

use super::{CommitGuard, ProducerEpoch};

/// Enough for two under one epoch, and one more after whatever happened to them.
const TRANSACTIONS: u8 = 3;
const LAST_EPOCH: i16 = 4;

const NO_HALF: &str = "half a transaction is never committed";
const NO_SPLIT: &str = "no transaction is split where the note or the promise was available";
const NO_DISAGREEMENT: &str = "nobody runs on from a changelog and offsets that disagree";

/// A rule to break, to show that the check notices.
#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    NoteIgnored,
    PromiseIgnored,
    NoteNotCleared,
    NoteBeforeOffsets,
    FinishWithoutPromise,
    NoComparison,
}

/// The transactions that a partition has committed, a bit for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Log(u8);

impl Log {
    fn commit(&mut self, number: u8) {
        self.0 |= 1 << number;
    }

    fn has(self, number: u8) -> bool {
        self.0 & (1 << number) != 0
    }

    /// All that an owner can compare: the changelog's last record, or the end that the offsets name.
    fn last(self) -> Option<u32> {
        self.0.checked_ilog2()
    }
}

/// Open, as the present coordinator sees it. It has written the changelog.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Transaction {
    number: u8,
    has_offsets: bool,
    /// By a coordinator that died. Partitions take its markers until they have its successor's.
    decided: bool,
    note_is_lost: bool,
}

/// What the writer has last done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Phase {
    #[default]
    LockedVolume,
    FinishedNote,
    Initialised,
    Halted,
    Idle,
    ClearedNote,
    WroteChangelog,
    SentOffsets,
    WroteNote,
    Asked,
    /// Kafka knows this, and the writer does not yet.
    Committed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Writer {
    phase: Phase,
    epoch: Option<ProducerEpoch>,
    guard: CommitGuard,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Operator {
    promise: Option<ProducerEpoch>,
    is_about_to_fence: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Sender {
    Writer,
    VolumeHolder,
    Operator,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct World {
    epoch: i16,
    begun: u8,
    open: Option<Transaction>,
    changelog: Log,
    offsets: Log,
    writer: Writer,
    note: Option<ProducerEpoch>,
    operator: Operator,
    // Only the properties read the rest.
    half_committed: bool,
    needlessly_split: bool,
    /// Who last committed a transaction that had a marker in only one partition.
    mended_by: Option<Sender>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    WriterActs,
    /// Its commit has timed out, and only the guard holds it back.
    WriterStopsWaiting,
    /// It dies or drops its producer, and the volume's next holder starts.
    WriterStops,
    VolumeIsLost,
    OperatorReadsReport,
    OperatorFinishes,
    OperatorFences,
    /// Its sender has crashed or given up.
    LateFinish,
    CoordinatorDecidesAndDies,
    OldMarkerReachesChangelog,
    OldMarkerReachesOffsets,
    TransactionTimesOut,
}

impl World {
    fn producer(&self) -> ProducerEpoch {
        ProducerEpoch { producer_id: 0, epoch: self.epoch }
    }

    fn is_current(&self, epoch: Option<ProducerEpoch>) -> bool {
        epoch == Some(self.producer())
    }

    fn is_split(&self, transaction: Transaction) -> bool {
        self.changelog.has(transaction.number) != self.offsets.has(transaction.number)
    }

    /// An `EndTxn` that the present coordinator answers.
    fn commit(&mut self, epoch: Option<ProducerEpoch>, sender: Sender) {
        let is_current = self.is_current(epoch);
        let Some(open) = self.open.take_if(|_| is_current) else { return };
        if self.is_split(open) {
            self.mended_by = Some(sender);
        }
        self.changelog.commit(open.number);
        if open.has_offsets {
            self.offsets.commit(open.number);
        } else {
            self.half_committed = true;
        }
    }

    /// Aborts what is open. `could_finish` says that whoever does so had the note or the promise to go by.
    fn fence(&mut self, could_finish: bool) {
        self.epoch += 1;
        if let Some(open) = self.open.take() {
            self.needlessly_split |= could_finish && self.is_split(open);
        }
    }

    fn is_commit_under_way(&self) -> bool {
        match self.writer.phase {
            _ if self.is_current(self.operator.promise) => true,
            Phase::Asked => self.is_current(self.writer.epoch),
            Phase::LockedVolume => self.is_current(self.note),
            _ => false,
        }
    }

    fn has_halted(&self) -> bool {
        self.writer.phase == Phase::Halted
    }
}

struct Commits {
    flaw: Option<Flaw>,
}

impl Commits {
    fn has(&self, flaw: Flaw) -> bool {
        self.flaw == Some(flaw)
    }

    /// Gives the writer's next phase, if it can take a step.
    fn writer_acts(&self, world: &mut World) -> Option<Phase> {
        let epoch = world.writer.epoch;
        Some(match world.writer.phase {
            Phase::LockedVolume => {
                if !self.has(Flaw::NoteIgnored) {
                    world.commit(world.note, Sender::VolumeHolder);
                }
                Phase::FinishedNote
            }
            Phase::FinishedNote => {
                world.fence(world.open.is_some_and(|open| !open.note_is_lost));
                world.writer.epoch = Some(world.producer());
                Phase::Initialised
            }
            Phase::Initialised => {
                let agree = world.changelog.last() == world.offsets.last();
                if agree || self.has(Flaw::NoComparison) { Phase::Idle } else { Phase::Halted }
            }
            Phase::Idle if world.writer.guard.may_begin(epoch?) => {
                if !self.has(Flaw::NoteNotCleared) {
                    world.note = None;
                }
                Phase::ClearedNote
            }
            Phase::ClearedNote if world.is_current(epoch) && world.begun < TRANSACTIONS => {
                world.open = Some(Transaction { number: world.begun, ..Transaction::default() });
                world.begun += 1;
                if self.has(Flaw::NoteBeforeOffsets) {
                    world.note = epoch;
                }
                Phase::WroteChangelog
            }
            Phase::WroteChangelog if world.is_current(epoch) => {
                world.open.as_mut()?.has_offsets = true;
                Phase::SentOffsets
            }
            Phase::SentOffsets => {
                world.note = epoch;
                Phase::WroteNote
            }
            Phase::WroteNote => {
                world.writer.guard.ask(epoch?);
                Phase::Asked
            }
            Phase::Asked if world.is_current(epoch) => {
                world.commit(epoch, Sender::Writer);
                Phase::Committed
            }
            Phase::Committed => {
                world.writer.guard.confirm();
                Phase::Idle
            }
            _ => return None,
        })
    }

    fn operator_finishes(&self, world: &mut World) {
        if !self.has(Flaw::PromiseIgnored) {
            world.commit(world.operator.promise, Sender::Operator);
        }
    }
}

impl Model for Commits {
    type State = World;
    type Action = Step;

    fn init_states(&self) -> Vec<World> {
        vec![World::default()]
    }

    fn actions(&self, world: &World, steps: &mut Vec<Step>) {
        steps.extend([Step::WriterActs, Step::WriterStops, Step::VolumeIsLost, Step::LateFinish]);
        if matches!(world.writer.phase, Phase::Asked | Phase::Committed) {
            steps.push(Step::WriterStopsWaiting);
        }
        if world.operator.is_about_to_fence {
            steps.push(Step::OperatorFences);
        } else {
            steps.extend([Step::OperatorReadsReport, Step::OperatorFinishes]);
        }
        let Some(open) = world.open else { return };
        steps.push(Step::TransactionTimesOut);
        if open.decided {
            steps.push(Step::OldMarkerReachesChangelog);
            steps.extend(open.has_offsets.then_some(Step::OldMarkerReachesOffsets));
        } else if world.is_commit_under_way() {
            steps.push(Step::CoordinatorDecidesAndDies);
        }
    }

    fn next_state(&self, last: &World, step: Step) -> Option<World> {
        let mut world = last.clone();
        match step {
            Step::WriterActs => world.writer.phase = self.writer_acts(&mut world)?,
            Step::WriterStopsWaiting => world.writer.phase = Phase::Idle,
            Step::WriterStops => world.writer = Writer::default(),
            Step::VolumeIsLost => {
                (world.writer, world.note) = (Writer::default(), None);
                world.open = world.open.map(|open| Transaction { note_is_lost: true, ..open });
            }
            Step::OperatorReadsReport => {
                world.operator.promise = Some(world.writer.guard.promise()?);
                if self.has(Flaw::FinishWithoutPromise) {
                    world.writer.guard = last.writer.guard;
                }
            }
            Step::OperatorFinishes => {
                self.operator_finishes(&mut world);
                world.operator.is_about_to_fence = true;
            }
            Step::OperatorFences => {
                world.fence(world.is_current(world.operator.promise));
                world.operator.is_about_to_fence = false;
            }
            Step::LateFinish => self.operator_finishes(&mut world),
            Step::CoordinatorDecidesAndDies => world.open.as_mut()?.decided = true,
            Step::OldMarkerReachesChangelog => world.changelog.commit(world.open?.number),
            Step::OldMarkerReachesOffsets => world.offsets.commit(world.open?.number),
            Step::TransactionTimesOut => world.fence(false),
        }
        (world != *last).then_some(world)
    }

    fn within_boundary(&self, world: &World) -> bool {
        world.epoch <= LAST_EPOCH
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(NO_HALF, |_, world: &World| !world.half_committed),
            Property::always(NO_SPLIT, |_, world: &World| !world.needlessly_split),
            Property::always(NO_DISAGREEMENT, |_, world: &World| {
                let has_begun = world.writer.phase == Phase::WroteChangelog && world.open.is_some();
                !has_begun || world.changelog == world.offsets
            }),
            Property::sometimes("the writer's retry mends a split", |_, world: &World| {
                world.mended_by == Some(Sender::Writer)
            }),
            Property::sometimes("a note mends a split", |_, world: &World| {
                world.mended_by == Some(Sender::VolumeHolder)
            }),
            Property::sometimes("a promise mends a split", |_, world: &World| {
                world.mended_by == Some(Sender::Operator)
            }),
            Property::sometimes("a stale promise meets half a transaction", |_, world: &World| {
                world.operator.promise.is_some() && world.open.is_some_and(|open| !open.has_offsets)
            }),
            Property::sometimes("an owner halts with the changelog ahead", |_, world: &World| {
                world.has_halted() && world.changelog.last() > world.offsets.last()
            }),
            Property::sometimes("an owner halts with the offsets ahead", |_, world: &World| {
                world.has_halted() && world.changelog.last() < world.offsets.last()
            }),
            Property::sometimes("every transaction commits under one epoch", |_, world: &World| {
                world.epoch == 1 && (0..TRANSACTIONS).all(|number| world.offsets.has(number))
            }),
        ]
    }
}

#[test]
fn a_commit_that_may_be_decided_is_finished_or_its_split_halts() {
    let checked = Commits { flaw: None }.checker().spawn_dfs().join();
    checked.assert_properties();
    println!("{} states", checked.unique_state_count());
}

#[rstest]
#[case::without_finishing_for_a_note(Flaw::NoteIgnored, NO_SPLIT)]
#[case::without_finishing_for_a_promise(Flaw::PromiseIgnored, NO_SPLIT)]
#[case::with_a_note_that_is_not_cleared(Flaw::NoteNotCleared, NO_HALF)]
#[case::with_a_note_written_before_the_offsets(Flaw::NoteBeforeOffsets, NO_HALF)]
#[case::with_finishing_for_a_live_writer_that_has_not_promised(Flaw::FinishWithoutPromise, NO_HALF)]
#[case::without_the_comparison(Flaw::NoComparison, NO_DISAGREEMENT)]
fn the_check_fails(#[case] flaw: Flaw, #[case] property: &'static str) {
    Commits { flaw: Some(flaw) }.checker().spawn_bfs().join().assert_any_discovery(property);
}
