//! `onError` and `onLate`.

use super::{Run, Spent};
use crate::fault::{Fault, Result};
use crate::outputs::Envelope;
use crate::program::graph::{Destination, Node, Remedy, Step};
use crate::{Header, Partition, Record, Shape};

const MAX_CAUSE_BYTES: usize = 1_000;

impl Run<'_> {
    /// Runs `work` under the node's policy. A failure that the policy deals with leaves no other effect.
    #[inline]
    pub(super) fn guard(&mut self, node: &Node, work: impl FnOnce(&mut Self) -> Result) -> Result {
        let savepoint = self.effects.savepoint();
        let Err(fault) = work(self) else { return Ok(()) };
        let cause = match *fault.at(&node.place) {
            Fault::Bad { cause, .. } => cause,
            other => return Err(Box::new(other)),
        };
        self.effects.roll_back(&savepoint);
        let graph = self.graph;
        match &graph.policies[node.policy].on_error {
            Remedy::Stop => return Err(Box::new(Fault::Stop(cause))),
            Remedy::Skip => self.effects.stats.skipped += 1,
            Remedy::DeadLetter(to) => self.dead_letter(to, &cause)?,
        }
        let origin = self.origin;
        self.effects.last_handled = Some(format!(
            "offset {} of {} partition {}: {cause}",
            origin.offset, origin.topic, origin.partition
        ));
        Ok(())
    }

    /// Guards work on something that a store has kept, which fails or succeeds apart from the record that
    /// happened to release it. Else one bad window would fail every record that tries to close it.
    pub(super) fn guard_stored(
        &mut self,
        node: &Node,
        subject: (&Record<'_>, Shape),
        work: impl FnOnce(&mut Run<'_>) -> Result,
    ) -> Result {
        let Self { graph, globals, origin, horizon, .. } = *self;
        let mut run = Run {
            graph,
            globals,
            effects: self.effects,
            origin,
            subject,
            horizon,
            is_releasing: true,
            spent: Spent::default(),
        };
        run.guard(node, work)
    }

    pub(super) fn late(&mut self, node: &Node) -> Result {
        let why = match node.step {
            Step::StreamJoin(_) => "records that it could match have stopped waiting",
            _ => "its windows have closed",
        };
        self.effects.stats.late += 1;
        let cause = || format!("{}: the record is late, since {why}", node.place);
        let graph = self.graph;
        match &graph.policies[node.policy].on_late {
            Remedy::Stop => Err(Box::new(Fault::Stop(format!("{}, and onLate is Stop", cause())))),
            Remedy::Skip => Ok(()),
            Remedy::DeadLetter(to) => self.dead_letter(to, &cause()),
        }
    }

    #[cold]
    fn dead_letter(&mut self, to: &Destination, cause: &str) -> Result {
        let (record, shape) = self.subject;
        let (partition, offset) = (self.origin.partition.to_string(), self.origin.offset.to_string());
        let report = [
            ("weir.error.topic", self.origin.topic),
            ("weir.error.partition", &partition),
            ("weir.error.offset", &offset),
            ("weir.error.cause", &cause[..cause.floor_char_boundary(MAX_CAUSE_BYTES)]),
        ];
        let report: [Header<'_>; 4] = report.map(|(name, text)| (name.as_bytes(), Some(text.as_bytes())));
        let truncated: Header<'_> = (b"weir.error.truncated", Some(b"true"));

        // A compacted topic needs a key, and this one replaces no other letter.
        let place = format!("{}:{partition}:{offset}", self.origin.topic);
        // A record that is too large leaves only the way to find it.
        let no_key = to.needs_key.then_some(place.as_bytes());
        let whole = (record.key.or(no_key), record.value, [record.headers, &report].concat());
        let bare = (no_key, None, [report.as_slice(), &[truncated]].concat());
        let fitting = [whole, bare].into_iter().find(|(key, value, headers)| {
            let payload = key.map_or(0, <[u8]>::len) + value.map_or(0, <[u8]>::len);
            Destination::framed_size(payload, headers) <= to.max_bytes
        });
        let Some((key, value, headers)) = fitting else {
            return Err(Box::new(Fault::Stop(format!(
                "{cause}; and {} is too small for a dead letter",
                to.topic
            ))));
        };
        // A broker refuses a time that is far from its own, and that may be why the record is here.
        let now = self.horizon.now;
        let earliest = now.saturating_sub(to.max_behind).max(0);
        let timestamp = if (earliest..=now).contains(&record.timestamp) { record.timestamp } else { now };
        let envelope = Envelope { destination: to.index, partition: Partition::of(key), timestamp, shape };
        self.effects.outputs.push(envelope, key, value, &headers);
        self.effects.stats.dead_letters += 1;
        Ok(())
    }
}
