//! Takes a pipeline's result through the queries that it can match. No failure of theirs leaves this file,
//! only the short wait for a schema's first fetch.

use weir_crds::pipeline::Format;
use weir_expr::Usage;
use weir_format::Pending;
use weir_plan::report::Reason;
use weir_plan::{Encoding, op};

use super::Processor;
use crate::Query;
use crate::builder::{Builder, Built};
use crate::fault::{Fault, Result};
use crate::graph::{Needs, Node};
use crate::message::{Datum, Message, OwnedDatum};
use crate::query::Outcome;
use crate::run::{FanOut, Run};

/// What one record may cause in one query.
const MAX_QUERY_STEPS: usize = 1_000;
const MAX_QUERY_BYTES: usize = 8 << 20;

#[derive(Debug)]
pub(crate) struct Attach {
    pub pipeline: String,
    pub store: usize,
    needs: Needs,
}

impl Processor for Attach {
    type Op = op::Attachment;

    fn new(op: &Self::Op, builder: &Builder<'_>, index: usize) -> Built<Self> {
        // Queries come and go, and may read any field. Text they decode themselves.
        let usage = |encoding: &Option<Encoding>| match encoding.as_ref().map(|known| known.format) {
            Some(Format::String | Format::Bytes) => Usage::Unused,
            _ => Usage::Whole,
        };
        let needs = Needs { key: usage(&op.key), value: usage(&op.value), old: false };
        Ok(Self {
            pipeline: builder.subtopology.nodes[index].pipeline.clone(),
            store: builder.store(&op.store)?,
            needs,
        })
    }

    fn needs(&mut self, _: &Needs) -> Needs {
        self.needs.clone()
    }

    fn process(&self, run: &mut Run<'_>, _: &Node, message: &Message<'_>) -> Result {
        // What a query notes of a failure cannot be taken back.
        if run.effects.calls.is_rehearsing {
            return Ok(());
        }
        let store = self.store;
        let Some(attached) = run.effects.queries.attached(store) else { return Ok(()) };
        let (key, value) =
            (as_text(message.key, &attached.needs.key), as_text(message.value, &attached.needs.value));
        let message = Message { key: key.datum(), value: value.datum(), ..*message };

        let mut candidates = std::mem::take(&mut run.effects.queries.candidates);
        attached.index.candidates(message.key.value(), message.value.value(), &mut candidates);
        for position in candidates.drain(..) {
            if let Some(Ok(query)) = attached.orders.get(position).map(|order| &order.query)
                && !run.effects.queries.is_parked(store, position)
            {
                run.query(query, (store, position), &message)?;
            }
        }
        run.effects.queries.candidates = candidates;
        Ok(())
    }
}

impl Run<'_> {
    #[inline]
    fn query(&mut self, query: &Query, (store, position): (usize, usize), message: &Message<'_>) -> Result {
        let (graph, before) = (&query.graph, self.effects.outputs.len());
        let origin = self.origin;
        let mut run =
            Run { graph, fan_out: FanOut::leaving(MAX_QUERY_STEPS, MAX_QUERY_BYTES), ..self.nested() };
        let result = graph.nodes.first().map_or(Ok(()), |entry| run.forward(entry, message));
        let fans_out = run.fan_out.is_over_limit();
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
                queries.park(store, position, Reason::TooCostly, too_costly(&cause));
            }
            Fault::Bad { cause, is_too_costly: true, .. } => {
                queries.park(store, position, Reason::TooCostly, too_costly(&cause.to_string()));
            }
            Fault::Bad { cause, .. } | Fault::Stop(cause) | Fault::Stored(cause) => {
                queries.fail(store, position, cause)
            }
            Fault::KeysApart(_) | Fault::Pending(Pending { is_overdue: false, .. }) => return Err(fault),
            // Waiting longer would hold up the pipeline, and skipping would hide that a match is missing.
            Fault::Unavailable(cause) | Fault::Pending(Pending { cause, .. }) => {
                queries.park(store, position, Reason::DependencyUnavailable, cause)
            }
            Fault::Store(error) => queries.park(store, position, Reason::StoreFailed, error.to_string()),
        }
        Ok(())
    }
}

/// The source leaves a string alone that the pipeline does not read, or a query could make it fail on
/// binary data. To a query, a string that is not UTF-8 is bytes.
#[inline]
fn as_text<'a>(datum: Datum<'a>, usage: &Usage) -> OwnedDatum<'a> {
    match datum {
        Datum::Encoded { bytes, coder, value } if usage.is_used() && value.is_null() => {
            let value = match (coder.format(), str::from_utf8(bytes)) {
                (Format::String, Ok(text)) => text.into(),
                (Format::String | Format::Bytes, _) => bytes.into(),
                _ => return OwnedDatum::Kept(datum),
            };
            OwnedDatum::Decoded { bytes, coder, value }
        }
        _ => OwnedDatum::Kept(datum),
    }
}
