//! Brings what derives from a table into line with it, key by key, while the table's updates go on.

use weir_expr::Usage;
use weir_format::Part;
use weir_plan::{StoreKind, WindowKind};

use super::Run;
use super::view::{RowKey, ViewResult, datum};
use crate::fault::{Fault, Result, unless_bad};
use crate::graph::orders::{Before, Fill, Scan, Work};
use crate::graph::{Graph, Node, View};
use crate::headers::borrowed;
use crate::message::{Datum, Message};
use crate::state::{Row, State};
use crate::store::KeyBuf;
use crate::{Record, Step};

/// A window that has closed gets no more updates, and its results stand as they were sent.
pub(crate) fn is_closed(graph: &Graph, state: &State, store: usize, stored: &[u8]) -> bool {
    let codec = graph.stores[store].codec;
    let (StoreKind::Windowed(windows), Some((_, Some(window)))) = (codec.kind, codec.split_row_key(stored))
    else {
        return false;
    };
    let beyond_end = match windows.kind {
        WindowKind::Hopping { .. } => 0,
        WindowKind::Sliding { .. } => 1,
        WindowKind::Session { gap } => gap,
    };
    window.end.saturating_add(beyond_end) <= state.closed(store, windows.grace)
}

impl Run<'_> {
    /// A failure is the row's, and not that of the record before it.
    pub fn visit(&mut self, scan: &Scan, key: &[u8]) -> Result {
        let visited = match &scan.work {
            Work::Fill(fill) => self.fill(scan, fill, key),
            Work::Swap { .. } => self.swap(&self.graph.nodes[scan.node], key),
        };
        visited.map_err(|fault| {
            if let Fault::Bad { cause, .. } | Fault::Stop(cause) = *fault {
                Fault::stored_row(cause)
            } else {
                fault
            }
        })
    }

    /// Whether an update may go to a node that is being filled.
    #[cold]
    pub fn passes_fill(&mut self, index: usize, message: &Message<'_>) -> Result<bool> {
        let scan = &self.graph.orders.scans[index];
        let (Work::Fill(fill), Some(key)) = (&scan.work, self.key_ahead(index, message)?) else {
            return Ok(true);
        };
        if matches!(fill.before, Before::Nothing) {
            self.effects.cursor.note(index, &key);
            return Ok(false);
        }
        // The target has older rows, so it must keep up. Deletes are `withdraw`'s, which misses none.
        Ok(!message.value.is_null())
    }

    /// After an update of a table. A row that has gone will not be visited, and the new steps do not know that the
    /// old ones had let it through.
    #[cold]
    pub fn withdraw(&mut self, table: &Node, message: &Message<'_>) -> Result {
        for index in &table.withdraws_for {
            let scan = &self.graph.orders.scans[*index];
            let (Work::Fill(fill), Some(stored)) = (&scan.work, self.key_ahead(*index, message)?) else {
                continue;
            };
            self.with_row_key(scan, &stored, |run, key| {
                let viewed = run.find(&fill.view, key, &run.graph.nodes[fill.origin].wanted.value)?;
                if viewed.row.is_some() {
                    Ok(())
                } else {
                    run.hand_over(scan, key, &viewed, message.timestamp)
                }
            })?;
        }
        Ok(())
    }

    /// The message's key in the scan, if that has yet to come to it.
    fn key_ahead(&self, index: usize, message: &Message<'_>) -> Result<Option<KeyBuf>> {
        let spec = &self.graph.stores[self.graph.orders.scans[index].ranges[0].0];
        let key = spec.key.encode(message.key)?.map(|key| spec.codec.row_key(&key, message.window));
        Ok(key.filter(|key| self.effects.cursor.is_ahead(index, key)))
    }

    /// Does `work` as on any stored result: it fails alone, and a dead letter holds the row.
    fn with_row_key(
        &mut self,
        scan: &Scan,
        stored: &[u8],
        work: impl FnOnce(&mut Run<'_>, RowKey<'_>) -> Result,
    ) -> Result {
        let (graph, Work::Fill(fill)) = (self.graph, &scan.work) else { return Ok(()) };
        let mut rows = scan
            .entries(stored)
            .map(|(store, entry)| Ok((store, self.effects.state.store(store).get(&entry)?)));
        let first: Option<Result<_>> = rows.find(|row| !matches!(row, Ok((_, None))));
        drop(rows);
        let (store, row) = first.transpose()?.unwrap_or((fill.view.store, None));
        let (spec, own) = (&graph.stores[store], &graph.stores[fill.view.store]);
        let (key, window) = own.codec.split_row_key(stored).ok_or_else(|| Fault::corrupt("a stored key"))?;
        let (timestamp, value) = (row.as_ref().map_or(0, Row::timestamp), row.as_ref().map(Row::value));
        let subject = Record { timestamp, key: Some(key), value, ..Record::default() };
        self.guard_stored(&graph.nodes[scan.node], (&subject, spec.shape()), |run| {
            let key = own.key.decode(Some(key), &graph.nodes[fill.origin].wanted.key)?;
            work(run, RowKey { stored, datum: key.datum(), window })
        })
    }

    fn fill(&mut self, scan: &Scan, fill: &Fill, stored: &[u8]) -> Result {
        if is_closed(self.graph, &self.effects.state, fill.view.store, stored) {
            return Ok(());
        }
        self.with_row_key(scan, stored, |run, key| {
            let mut viewed = run.find(&fill.view, key, &run.graph.nodes[fill.origin].wanted.value)?;
            if let Some((position, fault)) = viewed.failure.take() {
                let node = position.and_then(|position| fill.nodes.get(position)).unwrap_or(&scan.node);
                run.guard(&run.graph.nodes[*node], |_| Err(fault))?;
            }
            let is_in_line = match &fill.before {
                Before::Nothing => viewed.row.is_none(),
                Before::Rows(view) => run.had_the_same(scan, view, key, &viewed)?,
                Before::Unknown => false,
            };
            if is_in_line { Ok(()) } else { run.hand_over(scan, key, &viewed, run.subject.0.timestamp) }
        })
    }

    /// Whether the sink has got from the view `before` what it would get now.
    fn had_the_same(
        &self,
        scan: &Scan,
        before: &View,
        key: RowKey<'_>,
        now: &ViewResult<'_>,
    ) -> Result<bool> {
        let (Step::Write(write), spec) =
            (&self.graph.nodes[scan.node].step, &self.graph.stores[before.store])
        else {
            return Ok(false);
        };
        // The old steps may have read more of the key.
        let bytes = spec.key.encode(key.datum)?;
        let Some(whole) = unless_bad(spec.key.decode(bytes.as_deref(), &Usage::Whole))? else {
            return Ok(false);
        };
        let before = self.find(before, RowKey { datum: whole.datum(), ..key }, &Usage::Whole)?;
        let written = |viewed: &ViewResult<'_>| {
            unless_bad(
                self.encode_for_sink(&write.value, Part::Key, datum(&viewed.row))
                    .map(|(bytes, _)| bytes.map(Vec::from)),
            )
        };
        let is_unread = matches!(before.failure, Some((None, _)));
        let has_same_headers = now.row.is_none() || before.headers == now.headers;
        Ok(!is_unread && has_same_headers && written(&before)? == written(now)?)
    }

    /// Gives the scan's node a row, or at `time` a delete.
    fn hand_over(&mut self, scan: &Scan, key: RowKey<'_>, viewed: &ViewResult<'_>, time: i64) -> Result {
        let (node, value) = (&self.graph.nodes[scan.node], datum(&viewed.row));
        if let Step::Table(table) = &node.step {
            let store = table.store;
            let held = self.effects.state.store(store).row(key.stored)?;
            let bytes = unless_bad(self.graph.stores[store].value.encode(value))?;
            if bytes.is_some_and(|bytes| bytes.as_deref() == held.as_ref().map(Row::value)) {
                return Ok(());
            }
        }
        let (timestamp, headers) =
            (viewed.row.as_ref().map_or(time, |row| row.timestamp), borrowed(&viewed.headers));
        let headers = if value.is_null() { &[][..] } else { &headers };
        let message =
            Message { key: key.datum, value, old: Datum::Null, timestamp, headers, window: key.window };
        self.step(node, &message)
    }
}
