//! Takes a pipeline's result through the queries that it can match. No failure of theirs leaves this file,
//! only the short wait for a schema's first fetch.

use weir_crds::pipeline::Format;
use weir_expr::Usage;
use weir_plan::report::reason;

use super::{MAX_BYTES_PER_RECORD, MAX_STEPS_PER_RECORD, Run, Spent};
use crate::fault::{Fault, Result};
use crate::message::{Datum, Held, Message};
use crate::query::{Outcome, Query};
use weir_format::Pending;

/// What one record may cause in one query.
const MAX_QUERY_STEPS: usize = 1_000;
const MAX_QUERY_BYTES: usize = 8 << 20;

impl Run<'_> {
    pub(super) fn attach(&mut self, store: usize, message: &Message<'_>) -> Result {
        let Some(attached) = self.effects.queries.attached(store) else { return Ok(()) };
        let (key, value) =
            (as_text(message.key, &attached.needs.key), as_text(message.value, &attached.needs.value));
        let message = Message { key: key.datum(), value: value.datum(), ..*message };

        let mut candidates = std::mem::take(&mut self.effects.queries.candidates);
        attached.index.candidates(message.key.value(), message.value.value(), &mut candidates);
        for position in candidates.drain(..) {
            if let Some(Ok(query)) = attached.orders.get(position).map(|order| &order.query)
                && !self.effects.queries.is_parked(store, position)
            {
                self.query(query, (store, position), &message)?;
            }
        }
        self.effects.queries.candidates = candidates;
        Ok(())
    }

    #[inline]
    fn query(&mut self, query: &Query, (store, position): (usize, usize), message: &Message<'_>) -> Result {
        let (graph, before) = (query.graph(), self.effects.outputs.len());
        let Self { globals, origin, subject, horizon, is_releasing, .. } = *self;
        let spent = Spent {
            steps: MAX_STEPS_PER_RECORD - MAX_QUERY_STEPS,
            bytes: MAX_BYTES_PER_RECORD - MAX_QUERY_BYTES,
        };
        let mut run = Run {
            graph,
            globals,
            effects: self.effects,
            origin,
            subject,
            horizon,
            is_releasing,
            is_replaying: false,
            spent,
        };
        let result = graph.nodes.first().map_or(Ok(()), |entry| run.forward(entry, message));
        let fans_out = run.spent.steps > MAX_STEPS_PER_RECORD || run.spent.bytes > MAX_BYTES_PER_RECORD;
        let (outputs, queries) = (&mut self.effects.outputs, &mut self.effects.queries);
        let Err(fault) = result else {
            let written = (outputs.len() - before) as u32;
            queries.journal.extend((written > 0).then_some((store, position, Outcome::Wrote(written))));
            return Ok(());
        };
        outputs.truncate(before);
        let too_costly = |cause: &str| {
            format!(
                "offset {} of {} partition {}: {cause}; edit the query to go on",
                origin.offset, origin.topic, origin.partition
            )
        };
        match *fault {
            _ if fans_out => {
                let cause = format!(
                    "one record fans out into more than {MAX_QUERY_STEPS} steps or {} MiB",
                    MAX_QUERY_BYTES >> 20
                );
                queries.park(store, position, reason::TOO_COSTLY, too_costly(&cause));
            }
            Fault::Bad { cause, is_too_costly: true, .. } => {
                queries.park(store, position, reason::TOO_COSTLY, too_costly(&cause.to_string()));
            }
            Fault::Bad { cause, .. } | Fault::Stop(cause) | Fault::Stored(cause) => {
                queries.fail(store, position, cause)
            }
            Fault::KeysApart(_) | Fault::Pending(Pending { is_overdue: false, .. }) => return Err(fault),
            // Waiting longer would hold up the pipeline, and skipping would hide that a match is missing.
            Fault::Unavailable(cause) | Fault::Pending(Pending { cause, .. }) => {
                queries.park(store, position, reason::DEPENDENCY_UNAVAILABLE, cause)
            }
            Fault::Store(error) => queries.park(store, position, reason::STORE_FAILED, error.to_string()),
        }
        Ok(())
    }
}

/// The source leaves a string alone that the pipeline does not read, or a query could make it fail on
/// binary data. To a query, a string that is not UTF-8 is bytes.
#[inline]
fn as_text<'a>(datum: Datum<'a>, usage: &Usage) -> Held<'a> {
    match datum {
        Datum::Encoded { bytes, coder, value } if usage.is_used() && value.is_null() => {
            let value = match (coder.format(), str::from_utf8(bytes)) {
                (Format::String, Ok(text)) => text.into(),
                (Format::String | Format::Bytes, _) => bytes.into(),
                _ => return Held::Kept(datum),
            };
            Held::Decoded { bytes, coder, value }
        }
        _ => Held::Kept(datum),
    }
}
