//! `onError` and `onLate`.

use weir_crds::pipeline::Format;
use weir_expr::without_marks;
use weir_format::Part;

use super::Run;
use super::output::record_of;
use crate::destination::Destination;
use crate::fault::{Fault, Result};
use crate::graph::{FailureAction, Node};
use crate::message::Message;
use crate::outputs::Envelope;
use crate::{Cause, Header, Partition, Record, Shape};

const MAX_CAUSE_BYTES: usize = 1_000;

/// Gives back a fault that no policy may deal with.
#[cold]
fn cause_at(node: &Node, fault: Box<Fault>) -> Result<Cause> {
    match *fault.at(&node.place) {
        Fault::Bad { cause, .. } => Ok(cause),
        other => Err(Box::new(other)),
    }
}

impl Run<'_> {
    /// Runs `work` under the node's policy. A failure that the policy deals with leaves no other effect.
    #[inline]
    pub fn guard(&mut self, node: &Node, work: impl FnOnce(&mut Self) -> Result) -> Result {
        let savepoint = self.effects.savepoint();
        let Err(fault) = work(self) else { return Ok(()) };
        let cause = cause_at(node, fault)?;
        self.effects.roll_back(&savepoint);
        self.handle_failure(node, self.subject, cause)
    }

    /// In a table, a row that fails is left out of what follows, and the table keeps it. Elsewhere the record fails.
    #[inline]
    pub fn or_leave_out<T>(
        &mut self,
        node: &Node,
        row: &Message<'_>,
        result: Result<T>,
    ) -> Result<Option<T>> {
        match result {
            Err(fault) if node.takes_rows => self.leave_out(node, row, fault).map(|()| None),
            other => other.map(Some),
        }
    }

    /// A dead letter holds the row as it reached the step.
    #[cold]
    pub fn leave_out(&mut self, node: &Node, row: &Message<'_>, fault: Box<Fault>) -> Result {
        let cause = cause_at(node, fault)?;
        let encode = |part, datum| self.encode_for_sink(&None, part, datum).unwrap_or((None, Format::Bytes));
        let ((key, key_format), (value, value_format)) =
            (encode(Part::Key, row.key), encode(Part::Value, row.value));
        let shape = Shape { key: key_format, value: value_format, window: None };
        self.handle_failure(node, (&record_of(row, key.as_deref(), value.as_deref()), shape), cause)
    }

    /// For a row that a record has only met.
    #[cold]
    pub fn blame_stored(&mut self, node: &Node, row: (&Record<'_>, Shape), fault: Box<Fault>) -> Result {
        self.handle_failure(node, row, cause_at(node, fault)?).map_err(|fault| match *fault {
            Fault::Stop(cause) => Fault::stored_row(cause),
            _ => fault,
        })
    }

    #[cold]
    fn handle_failure(&mut self, node: &Node, subject: (&Record<'_>, Shape), cause: Cause) -> Result {
        let graph = self.graph;
        match &graph.policies[node.policy].on_error {
            FailureAction::Stop => return Err(Box::new(Fault::Stop(cause))),
            FailureAction::Skip => self.effects.stats.skipped += 1,
            FailureAction::DeadLetter(to) => self.dead_letter(to, subject, &cause)?,
        }
        let origin = self.origin;
        self.effects.last_handled = Some(format!(
            "offset {} of {} partition {}: {}",
            origin.offset,
            origin.topic,
            origin.partition,
            cause.revealed()
        ));
        Ok(())
    }

    /// Guards work on something that a store has kept, which fails or succeeds apart from the record that
    /// happened to release it. Else one bad window would fail every record that tries to close it.
    pub fn guard_stored(
        &mut self,
        node: &Node,
        subject: (&Record<'_>, Shape),
        work: impl FnOnce(&mut Run<'_>) -> Result,
    ) -> Result {
        Run { subject, is_releasing: true, ..self.nested() }.guard(node, work)
    }

    pub fn late(&mut self, node: &Node, why: &'static str) -> Result {
        self.effects.stats.late += 1;
        let cause =
            || Cause::new("{}: the record is late, since {}", [Cause::public(&node.place), why.into()]);
        let graph = self.graph;
        match &graph.policies[node.policy].on_late {
            FailureAction::Stop => {
                Err(Box::new(Fault::Stop(Cause::new("{}, and onLate is Stop", [cause()]))))
            }
            FailureAction::Skip => Ok(()),
            FailureAction::DeadLetter(to) => self.dead_letter(to, self.subject, &cause()),
        }
    }

    #[cold]
    fn dead_letter(
        &mut self,
        to: &Destination,
        (record, shape): (&Record<'_>, Shape),
        cause: &Cause,
    ) -> Result {
        let (partition, offset) = (self.origin.partition.to_string(), self.origin.offset.to_string());
        let whole_cause = cause.revealed();
        let report = [
            ("weir.error.topic", self.origin.topic),
            ("weir.error.partition", &partition),
            ("weir.error.offset", &offset),
            ("weir.error.cause", &whole_cause[..whole_cause.floor_char_boundary(MAX_CAUSE_BYTES)]),
        ];
        let report: [Header<'_>; 4] = report.map(|(name, text)| (name.as_bytes(), Some(text.as_bytes())));
        let truncated: Header<'_> = (b"weir.error.truncated", Some(b"true"));

        // A compacted topic needs a key, and this one replaces no other letter.
        let place = format!("{}:{partition}:{offset}", self.origin.topic);
        // A record that is too large leaves only the way to find it.
        let no_key = to.needs_key.then_some(place.as_bytes());
        let value = record
            .value
            .map(|value| if shape.value == Format::Json { without_marks(value) } else { value.into() });
        let whole = (record.key.or(no_key), value.as_deref(), [record.headers, &report].concat());
        let bare = (no_key, None, [report.as_slice(), &[truncated]].concat());
        let fitting = [whole, bare].into_iter().find(|(key, value, headers)| {
            let payload = key.map_or(0, <[u8]>::len) + value.map_or(0, <[u8]>::len);
            Destination::framed_size(payload, headers) <= to.max_bytes
        });
        let Some((key, value, headers)) = fitting else {
            return Err(Box::new(Fault::Stop(Cause::new(
                "{}; and {} is too small for a dead letter",
                [cause.clone(), Cause::public(&to.topic)],
            ))));
        };
        // A broker refuses a time that is far from its own, and that may be why the record is here.
        let now = self.times.now;
        let earliest = now.saturating_sub(to.max_behind).max(0);
        let timestamp = if (earliest..=now).contains(&record.timestamp) { record.timestamp } else { now };
        let envelope = Envelope { destination: to.index, partition: Partition::of(key), timestamp, shape };
        self.effects.outputs.push(envelope, key, value, &headers);
        self.effects.stats.dead_letters += 1;
        Ok(())
    }
}
