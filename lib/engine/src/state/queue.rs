//! Entries that wait in a store for stream time to pass: final results, unmatched records, expiries, timers.

use std::ops::ControlFlow;

use weir_plan::{StoreKind, WindowKind, Windows};

use super::keys::Row;
use super::{Register, State, UNSET, Undo, keys};
use crate::Blob;
use crate::fault::Result;

/// When the entries of a queue fall due.
#[derive(Debug)]
pub(crate) struct Timer {
    pub queue: usize,
    /// The store whose register it follows.
    pub clock: usize,
    pub register: Register,
    /// For each lane in use: an entry is due once the register has reached its time plus this.
    delays: Vec<i64>,
    pub close_after_idle: Option<i64>,
}

impl Timer {
    pub fn new(kind: StoreKind, queue: usize, clock: usize, close_after_idle: Option<i64>) -> Option<Self> {
        let (register, delays) = match kind {
            StoreKind::KeyValue { ttl } => (Register::Clock, vec![ttl?]),
            StoreKind::Final(Windows { kind, grace, .. }) => {
                let beyond_end = match kind {
                    WindowKind::Hopping { .. } => 0,
                    // Its end is part of it.
                    WindowKind::Sliding { .. } => 1,
                    WindowKind::Session { gap } => gap,
                };
                (Register::Clock, vec![beyond_end + grace])
            }
            StoreKind::Unmatched(window) => {
                (Register::Counter, vec![window.before + window.grace + 1, window.after + window.grace + 1])
            }
            StoreKind::Windowed(_) | StoreKind::JoinSide(_) | StoreKind::Timers => return None,
        };
        Some(Self { queue, clock, register, delays, close_after_idle })
    }

    /// Each lane, with the latest time in it that is due at `now`.
    fn deadlines(&self, now: i64) -> impl Iterator<Item = (usize, i64)> {
        self.delays.iter().map(move |delay| now - delay).enumerate()
    }
}

pub(crate) struct Due {
    pub lane: u8,
    pub time: i64,
    key: Blob,
    pub row: Row,
}

impl Due {
    /// What follows the lane and the time in its key.
    pub fn rest(&self) -> &[u8] {
        keys::split_queued(&self.key).map_or(&[], |(_, _, rest)| rest)
    }

    /// A measure of the work and the memory that it takes.
    pub fn weight(&self) -> usize {
        256 + self.key.len() + self.row.value().len()
    }
}

impl State {
    /// Notes that a key was written to a lane.
    pub fn enqueued(&mut self, store: usize, lane: u8, key: &[u8]) {
        if key < self.stores[store].floors[usize::from(lane)].as_slice() {
            self.set_floor(store, lane.into(), key);
        }
    }

    fn set_floor(&mut self, store: usize, lane: usize, key: &[u8]) {
        let before = std::mem::replace(&mut self.stores[store].floors[lane], Blob::from_slice(key));
        self.journal.push(Undo::Floor { store, lane, before });
    }

    /// Whether an entry may be due when the timer's register is at `now`.
    #[inline]
    pub fn may_be_due(&self, timer: &Timer, now: i64) -> bool {
        timer.deadlines(now).any(|(lane, deadline)| self.lane_may_be_due(timer.queue, lane, deadline))
    }

    pub fn lane_may_be_due(&self, store: usize, lane: usize, deadline: i64) -> bool {
        let floor = &self.stores[store].floors[lane];
        match keys::split_queued(floor) {
            Some((_, time, _)) => time <= deadline,
            // Either the start of the lane, which has not been looked at, or its end.
            None => deadline >= 0 && usize::from(floor[0]) == lane,
        }
    }

    /// No entry of the lane has an earlier time. None if it is known to be empty.
    #[inline]
    pub fn first_waiting(&self, store: usize, lane: usize) -> Option<i64> {
        keys::split_queued(&self.stores[store].floors[lane]).map(|(_, time, _)| time)
    }

    pub fn has_stale_floor(&self, store: usize) -> bool {
        self.stores[store].has_stale_floor
    }

    /// Must come before `first_waiting`, which it makes exact.
    pub fn find_first_waiting(&mut self, store: usize) -> Result {
        self.stores[store].has_stale_floor = false;
        for lane in 0..self.stores[store].floors.len() {
            let floor = self.peek(store, lane, UNSET, 0, &mut Vec::new())?;
            self.set_floor(store, lane, &floor);
        }
        Ok(())
    }

    /// Removes the first entries that are due at `now`, by time, lane and key. They weigh about `budget` at most.
    pub fn take_due(&mut self, timer: &Timer, now: i64, budget: usize) -> Result<Vec<Due>> {
        let mut due = Vec::new();
        for (lane, deadline) in timer.deadlines(now) {
            if self.lane_may_be_due(timer.queue, lane, deadline) {
                let floor = self.peek(timer.queue, lane, deadline, budget, &mut due)?;
                self.set_floor(timer.queue, lane, &floor);
            }
        }
        due.sort_by_key(|entry| (entry.time, entry.lane));
        // A lane that was cut short fills the budget alone, so nothing is taken that lies beyond its cut.
        let mut weight = 0;
        let fitting = due.iter().take_while(|entry| {
            weight += entry.weight();
            weight - entry.weight() < budget
        });
        for left in due.split_off(fitting.count()) {
            self.enqueued(timer.queue, left.lane, &left.key);
        }
        for entry in &due {
            self.write(timer.queue, &entry.key, None);
        }
        Ok(due)
    }

    /// Removes a lane's first entry, if its time is not after `deadline`.
    pub fn take_first(&mut self, store: usize, lane: u8, deadline: i64) -> Result<Option<Due>> {
        let mut due = Vec::new();
        let floor = self.peek(store, lane.into(), deadline, 1, &mut due)?;
        self.set_floor(store, lane.into(), &floor);
        Ok(due.pop().inspect(|entry| self.write(store, &entry.key, None)))
    }

    /// Collects a lane's first due entries, and returns the key that follows them.
    fn peek(
        &self,
        store: usize,
        lane: usize,
        deadline: i64,
        budget: usize,
        due: &mut Vec<Due>,
    ) -> Result<Blob> {
        let end = [lane as u8 + 1];
        let (mut next, mut weight) = (Ok(Blob::from_slice(&end)), 0);
        self.store(store).scan(&self.stores[store].floors[lane], Some(&end), &mut |key, value| {
            next = match (keys::split_queued(key), Row::parse(Blob::from_slice(value))) {
                (Some((lane, time, _)), Ok(row)) if time <= deadline && weight < budget => {
                    let entry = Due { lane, time, key: Blob::from_slice(key), row };
                    weight += entry.weight();
                    due.push(entry);
                    return ControlFlow::Continue(());
                }
                (Some(_), Ok(_)) => Ok(Blob::from_slice(key)),
                _ => Err(crate::fault::Fault::corrupt("a queue's entry")),
            };
            ControlFlow::Break(())
        })?;
        next
    }
}
