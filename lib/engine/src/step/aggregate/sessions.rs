//! Session windows: a record joins, and so merges, every session of its key that lies within the gap.

use super::{AggregateInput, Emit, WINDOWS_CLOSED};
use crate::fault::Result;
use crate::message::{Message, Window};
use crate::run::{Run, Update};
use crate::state::Register;

impl Run<'_> {
    pub(super) fn join_session(&mut self, input: &AggregateInput<'_>, gap: i64, grace: i64) -> Result {
        let AggregateInput { step, results, message, key, .. } = *input;
        let (store, time) = (step.store, message.timestamp);
        let codec = self.graph.stores[store].codec;
        let store_key = |window: Window| codec.segmented(key, window.end, &window.start.to_be_bytes());

        let open_from = self.effects.state.closed(store, grace) - gap + 1;
        let clock = self.advance_clock(store, time);
        let state = &mut self.effects.state;
        let closing = state.closed(store, grace) - gap;
        // In a backlog the store can reach far ahead, and only a long session from there can reach back.
        let longest = state.get(store, Register::LongestSession);
        let last_end =
            clock.max((time + gap).saturating_add(longest)).min(state.get(store, Register::Extent));
        let live = state.store(store).between(key, (time - gap).max(open_from), last_end)?;
        let sessions = live
            .iter()
            .map(|entry| (Window { start: entry.start.unwrap_or(entry.time), end: entry.time }, &entry.row));
        let merging: Vec<_> = sessions.filter(|(session, _)| session.start <= time + gap).collect();
        let alone = Window { start: time, end: time };
        let merged = merging.iter().fold(alone, |all, (session, _)| Window {
            start: all.start.min(session.start),
            end: all.end.max(session.end),
        });
        // A session that closes at this very moment may have been emitted, and must not be again.
        let is_final = matches!(step.emit, Emit::Final { .. });
        let emitted =
            is_final && merged.end == closing && state.store(store).get(&store_key(merged))?.is_some();
        if merged.end < closing || emitted {
            return self.late(input.node, WINDOWS_CLOSED);
        }
        state.raise(store, Register::Extent, merged.end);
        if merged.end > clock {
            state.raise(store, Register::LongestSession, merged.end - merged.start);
        }

        let mut acc = None;
        for (_, row) in &merging {
            acc = step
                .fold
                .merge(results, acc.as_deref(), row.value(), message)
                .map_err(|fault| input.blame_result(fault))?;
        }
        let new = input.add(acc.as_deref())?;

        // Kafka Streams sends a session's updates with no headers.
        let input = AggregateInput { message: &Message { headers: &[], ..*message }, ..*input };
        let mut old = None;
        for (session, row) in merging {
            if merged == alone {
                old = Some(row.value());
            } else {
                self.put(store, &store_key(session), time, None)?;
                self.publish(
                    &input,
                    &Update {
                        window: Some(session),
                        new: None,
                        old: Some(row.value()),
                        timestamp: session.end,
                    },
                )?;
            }
        }
        self.put(store, &store_key(merged), time, new.as_deref())?;
        self.publish(
            &input,
            &Update { window: Some(merged), new: new.as_deref(), old, timestamp: merged.end },
        )
    }
}
