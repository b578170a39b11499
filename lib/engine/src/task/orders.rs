//! A task's side of an edit: it flushes buffers and runs scans between its records, and says how far it has come.
//!
//! A key can be too long for an offset's metadata, so a scan commits a hash of the next key that its stores have. The
//! next owner has the same stores, and looks for that key before it does anything else.

use std::collections::BTreeMap;
use std::hash::Hasher;

use fnv::FnvHasher;
use weir_plan::answer;

use super::Task;
use crate::fault::{Fault, Result};
use crate::graph::orders::{Scan, Work};
use crate::graph::{Graph, Node};
use crate::metadata::Metadata;
use crate::run::{Cursor, is_closed};
use crate::{Blob, Cause, Record, TaskError};

/// For each tick, after which records have their turn again.
const ROWS_AT_ONCE: usize = if cfg!(test) { 2 } else { 2_048 };
const KEYS_SOUGHT_AT_ONCE: usize = 32 * ROWS_AT_ONCE;

/// What a task keeps of its scans, beside the cursor.
#[derive(Clone, Default)]
pub(super) struct ScanState {
    /// The hash of the key at which the scan stood at the last commit.
    next_key: Option<i64>,
    /// That key has yet to be found.
    is_lost: bool,
    allowance: usize,
    /// The last piece of work was a visit.
    is_in_slice: bool,
}

impl ScanState {
    /// Also gives the answers that were committed.
    pub fn resume(graph: &Graph, inputs: &[Metadata]) -> (Self, Cursor, BTreeMap<String, i64>) {
        let scans_done =
            |input: &Metadata| answer::scans_done(graph.orders.number, *input.numbers.get(answer::SCANNED)?);
        let own = inputs.iter().find(|input| scans_done(input).is_some());
        let number = |name| own?.numbers.get(name).copied();
        let cursor = Cursor::at(own.and_then(scans_done).unwrap_or(0), number(answer::ROWS).unwrap_or(0));
        let next_key = number(answer::NEXT_KEY).filter(|_| cursor.scan < graph.orders.scans.len());
        let numbers = inputs.iter().flat_map(|input| input.numbers.clone());
        let answers = numbers.filter(|(name, _)| answer::ALL.contains(&name.as_str())).collect();
        (Self { next_key, is_lost: next_key.is_some(), ..Self::default() }, cursor, answers)
    }

    #[inline]
    pub fn end_slice(&mut self) {
        self.is_in_slice = false;
    }

    pub fn renew_allowance(&mut self) {
        self.allowance = ROWS_AT_ONCE;
    }
}

impl Task {
    /// A held input must not be fetched.
    pub fn is_held(&self, input: usize) -> bool {
        self.graph.inputs.get(input).is_some_and(|input| input.is_held)
    }

    /// Nothing but the orders may be done for now.
    #[inline]
    pub(super) fn stands_still(&self) -> bool {
        self.scanning.is_lost || self.is_held_totally()
    }

    /// Whether a tick would bring the orders further.
    pub(super) fn has_orders_left(&self) -> bool {
        self.next_flush().is_some() || self.scanning.is_lost || self.current_scan().is_some()
    }

    /// Whether a scan has its turn before the next record.
    #[inline]
    pub(super) fn may_scan(&self) -> bool {
        let is_level =
            |scan: &Scan| !scan.follows_latest || self.effects.held.is_empty() || self.scanning.is_in_slice;
        self.scanning.allowance > 0 && self.current_scan().is_some_and(is_level)
    }

    /// Does one piece of work, and tells whether there was any.
    pub(super) fn follow_orders(&mut self) -> std::result::Result<bool, TaskError> {
        if self.scanning.is_lost {
            let is_found = self.seek().map_err(|fault| self.error(*fault, self.last_record))?;
            return Ok(is_found);
        }
        let has_backlog = self.effects.backlog && !self.is_held_totally();
        if let Some(node) = self.next_flush().filter(|_| !has_backlog).map(|node| node.index) {
            self.unit(self.last_record, &Record::default(), |run, _| run.flush(&run.graph.nodes[node]))?;
            self.is_dirty = true;
            return Ok(true);
        }
        let may_scan = !has_backlog && self.may_scan();
        self.scanning.is_in_slice = false;
        if may_scan { self.visit_next().map(|()| true) } else { Ok(false) }
    }

    /// The numbers with which the next commit answers the orders.
    pub(super) fn answers(&self) -> impl Iterator<Item = (String, i64)> {
        let (orders, cursor) = (&self.graph.orders, &self.effects.cursor);
        let is_quiet = |is_total: bool| is_total || (!self.effects.backlog && self.effects.held.is_empty());
        let hold = orders.hold.as_ref().filter(|hold| self.next_flush().is_none() && is_quiet(hold.is_total));
        let is_scanning = !orders.scans.is_empty();
        let numbers = [
            (answer::HELD, hold.map(|hold| hold.number.cast_signed())),
            (answer::SCANNED, is_scanning.then(|| answer::scanned(orders.number, cursor.scan))),
            (answer::NEXT_KEY, self.scanning.next_key),
            // There is room for three.
            (answer::ROWS, (is_scanning && orders.hold.is_none()).then_some(cursor.rows)),
        ];
        numbers.into_iter().filter_map(|(name, number)| Some((name.to_owned(), number?)))
    }

    /// Before a seal: finds the key at which the next owner would go on.
    pub(super) fn settle_scan(&mut self) -> Result {
        if self.scanning.is_lost {
            return Ok(());
        }
        self.scanning.next_key = None;
        let graph = self.graph.clone();
        let Some(scan) = graph.orders.scans.get(self.effects.cursor.scan) else { return Ok(()) };
        while self.effects.cursor.has_begun() {
            let Some(key) = self.next_key(scan)? else {
                self.effects.cursor.finish_scan();
                break;
            };
            if self.will_last(scan, &key)? {
                self.scanning.next_key = Some(hash(&key));
                break;
            }
            self.effects.cursor.pass();
        }
        self.scanning.is_in_slice = false;
        self.scanning.renew_allowance();
        Ok(())
    }

    #[inline]
    fn is_held_totally(&self) -> bool {
        self.graph.orders.hold.as_ref().is_some_and(|hold| hold.is_total)
    }

    fn next_flush(&self) -> Option<&Node> {
        let mut nodes =
            self.graph.orders.hold.iter().flat_map(|hold| &hold.flush).map(|node| &self.graph.nodes[*node]);
        nodes.find(|node| {
            node.timer.as_ref().is_some_and(|timer| self.effects.state.may_be_due(timer, i64::MAX))
        })
    }

    /// Under a hold none runs, since the edit that follows begins them anew.
    #[inline]
    fn current_scan(&self) -> Option<&Scan> {
        let scan = self
            .graph
            .orders
            .scans
            .get(self.effects.cursor.scan)
            .filter(|_| self.graph.orders.hold.is_none())?;
        let Work::Swap { input, from } = &scan.work else { return Some(scan) };
        let from = from.as_ref()?.get(self.partition as usize);
        self.offset(*input).zip(from).is_none_or(|(offset, from)| offset >= *from).then_some(scan)
    }

    fn next_key(&mut self, scan: &Scan) -> Result<Option<Blob>> {
        self.effects.cursor.peek(scan, &self.effects.state, &self.graph.orders.staged)
    }

    /// Whether a restore of the coming commit is sure to bring the key back.
    fn will_last(&self, scan: &Scan, key: &[u8]) -> Result<bool> {
        for (store, entry) in scan.entries(key) {
            if self.effects.state.store(store).get(&entry)?.is_some() {
                return Ok(!is_closed(&self.graph, &self.effects.state, store, &entry));
            }
        }
        Ok(false)
    }

    /// Tells whether the key was found. If not, the next tick looks further.
    fn seek(&mut self) -> Result<bool> {
        let graph = self.graph.clone();
        let Some(scan) = graph.orders.scans.get(self.effects.cursor.scan) else { return Ok(false) };
        if std::mem::take(&mut self.scanning.allowance) == 0 {
            return Ok(false);
        }
        self.is_dirty = true;
        for _ in 0..KEYS_SOUGHT_AT_ONCE {
            let key = self.next_key(scan)?.ok_or_else(|| {
                let cause = "a recomputation cannot find the row at which it stood, so the store has changed behind \
                             its back; raise spec.reset.sequence, and it starts over";
                Fault::Stored(Cause::new("{}: {}", [Cause::public(&graph.nodes[scan.node].place), cause.into()]))
            })?;
            if Some(hash(&key)) == self.scanning.next_key {
                self.effects.cursor.stop_at(&key);
                self.scanning.is_lost = false;
                return Ok(true);
            }
            self.effects.cursor.pass();
        }
        Ok(false)
    }

    fn visit_next(&mut self) -> std::result::Result<(), TaskError> {
        let graph = self.graph.clone();
        let scan = &graph.orders.scans[self.effects.cursor.scan];
        match self.next_key(scan).map_err(|fault| self.error(*fault, self.last_record))? {
            None => self.effects.cursor.finish_scan(),
            Some(key) => {
                self.unit(self.last_record, &Record::default(), |run, _| run.visit(scan, &key))?;
                self.effects.cursor.pass();
                self.effects.cursor.rows += 1;
                self.scanning.allowance -= 1;
                self.scanning.is_in_slice = true;
            }
        }
        self.is_dirty = true;
        Ok(())
    }
}

/// Small enough for a number of the metadata.
fn hash(key: &[u8]) -> i64 {
    let mut hasher = FnvHasher::default();
    hasher.write(key);
    (hasher.finish() >> 2).cast_signed()
}
