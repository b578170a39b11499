//! The offsets that move when a plan comes into force, by a reset or for a recomputation.

use weir_crds::app::{Reset, ResetState};
use weir_kafka::{CommittedOffset, OffsetSpec, control::offsets_at};
use weir_plan::{
    Plan, PlanGraph, StartAt, TopicOffsets,
    edit::{self, Edit, History, reset},
};

use super::{
    NotReady,
    bind::{self, Pins},
    offsets::{self, partitions},
    session::{Offsets, Session},
};

pub struct OffsetMover<'a> {
    pub session: &'a Session,
    pub plan: &'a Plan,
    pub pins: &'a Pins,
    pub history: &'a History,
}

#[derive(Default)]
pub struct Moves {
    pub offsets: Offsets,
    /// How far the inputs of the cleared stores had been read.
    pub read: TopicOffsets,
    /// The ends of the inputs that go back to before they gained partitions.
    pub merged: TopicOffsets,
}

impl OffsetMover<'_> {
    /// What it returns holds only while no task runs whose offsets are among them.
    pub fn moves(&self, edit: Option<&Edit>, reset: Option<&Reset>) -> Result<Moves, NotReady> {
        let mut moves =
            Moves { offsets: offsets::starting(self.session, self.plan, self.pins)?, ..Moves::default() };
        if let Some(reset) = reset.filter(|reset| reset.state != ResetState::Recompute) {
            moves.offsets.extend(offsets::after_reset(self.session, self.plan, self.pins, reset)?);
        }
        if let Some(edit) = edit {
            self.prepare_recomputation(edit, reset, &mut moves)?;
        }
        if let Some(reset) = reset {
            self.look_back(reset, &mut moves)?;
        }
        Ok(moves)
    }

    fn prepare_recomputation(
        &self,
        edit: &Edit,
        reset: Option<&Reset>,
        moves: &mut Moves,
    ) -> Result<(), NotReady> {
        let (admin, cleared) = (&self.session.admin, &edit.cleared);
        let is_kept =
            |name: &str| !cleared.stores.contains(name) && self.plan.stores().any(|it| it.name == name);
        for source in bind::sources(self.plan) {
            let (topic, all) = (&source.topic, partitions(self.pins, &source.topic));
            let is_skipped = edit.superseded.contains(topic) || cleared.repartitions.contains(topic);
            let replays = cleared.reaches_reader_of(self.plan, topic);
            if !is_skipped && !replays {
                continue;
            }
            let mut own = admin.committed_offsets(&self.session.names().group(), &all)?;
            own.extend(moves.offsets.extract_if(.., |partition, _| partition.topic == *topic));
            if let Some(reset) = reset.filter(|_| cleared.inputs.contains(topic)) {
                if own.len() < all.len() {
                    return Err(reset::offsets_lost(topic).into());
                }
                moves.read.insert(topic.clone(), own.values().map(|at| at.offset).collect());
                let starts = offsets_at(admin, &all, &reset::start(reset, source))?;
                own.values_mut()
                    .zip(starts.values())
                    .for_each(|(at, start)| at.offset = at.offset.min(start.offset));
            }
            if is_skipped {
                for (partition, offset) in admin.list_offsets(&all, OffsetSpec::HighWatermark)? {
                    own.entry(partition)
                        .or_insert(CommittedOffset { offset, metadata: String::new() })
                        .offset = offset;
                }
            }
            if replays {
                own.values_mut().for_each(|at| at.metadata = edit::forget_clocks(&at.metadata, is_kept));
            }
            moves.offsets.extend(own);
        }
        Ok(())
    }

    /// Sees to the inputs whose records would reach a store a second time.
    fn look_back(&self, reset: &Reset, moves: &mut Moves) -> Result<(), NotReady> {
        let (admin, wiring) = (&self.session.admin, PlanGraph::new(self.plan));
        for source in bind::sources(self.plan) {
            let (topic, all) = (&source.topic, partitions(self.pins, &source.topic));
            let id = |pins: &Pins| pins.get(topic).map(|pin| pin.id);
            // The offsets in a topic that was made again are those of other records.
            let before = self.session.state.deployment.as_ref().and_then(|running| id(&running.pins));
            let is_moved = all.iter().any(|partition| moves.offsets.contains_key(partition));
            let store = wiring.stores_behind(topic).first().copied();
            let Some(store) =
                store.filter(|_| is_moved && before.is_none_or(|before| Some(before) == id(self.pins)))
            else {
                continue;
            };
            // A running task can pass the end that was read a moment ago.
            let is_given = reset::given(reset).iter().any(|given| given.topic == *topic);
            if reset::position(reset) == Some(StartAt::Latest)
                || bind::is_internal(self.plan, topic) && !is_given
            {
                continue;
            }
            let committed = admin.committed_offsets(&self.session.names().group(), &all)?;
            let ends = admin.list_offsets(&all, OffsetSpec::LastStable)?;
            let back = committed.iter().find(|(partition, old)| {
                moves.offsets.get(partition).is_some_and(|new| new.offset < old.offset)
                    && ends.get(partition).is_some_and(|end| old.offset <= *end)
            });
            if let Some((partition, _)) = back {
                reset::check_going_back(reset, topic, partition.partition, store)?;
            }
            let goes_back = reset::reads_again(reset, source, back.is_some());
            if goes_back && self.history.grown_inputs.contains_key(topic) {
                moves.merged.insert(topic.clone(), ends.into_values().collect());
            }
        }
        Ok(())
    }
}
