//! Sliding windows: one that ends at each record, and one that starts just after it, unless that is empty.
//!
//! The store holds results and no records, so a new window starts from the neighbour that has the same
//! records. That neighbour may have closed. Closed windows are therefore kept up to date, though not emitted.

use super::{AggregateInput, WINDOWS_CLOSED, result_time};
use crate::fault::Result;
use crate::message::Window;
use crate::run::{Run, Update};
use crate::state::{Row, TimedRow};

struct Slide<'a> {
    input: &'a AggregateInput<'a>,
    size: i64,
    /// Windows that end before this have closed.
    open_from: i64,
}

impl Run<'_> {
    pub(super) fn slide(&mut self, input: &AggregateInput<'_>, size: i64, grace: i64) -> Result {
        let (store, time) = (input.step.store, input.message.timestamp);
        self.advance_clock(store, time);
        let open_from = self.effects.state.closed(store, grace);
        if time + size < open_from {
            return self.late(input.node, WINDOWS_CLOSED);
        }
        let near = self.effects.state.store(store).between(input.key, time - 2 * size, time + 1)?;
        let slide = Slide { input, size, open_from };
        if time < size { self.slide_near_epoch(&slide, &near) } else { self.slide_among(&slide, &near) }
    }

    /// `near` is in order of start. The order of the updates is that of Kafka Streams.
    fn slide_among(&mut self, slide: &Slide<'_>, near: &[TimedRow]) -> Result {
        let time = slide.input.message.timestamp;
        let own_start = time - slide.size;
        let earlier = near.iter().rfind(|window| window.time <= own_start);
        let holding = near.iter().filter(|window| (own_start..=time).contains(&window.time));
        for window in holding.clone().rev() {
            self.add_to_window(slide, window.time, Some(&window.row))?;
        }
        // The latest record before this one, if it is near enough to share a window.
        let predecessor = earlier.filter(|window| (own_start..time).contains(&window.row.timestamp()));
        if let Some(window) = earlier.filter(|window| window.row.timestamp() < time) {
            self.open_after_predecessor(slide, near, window.row.timestamp(), own_start)?;
        }
        let opened = earlier.is_some_and(|window| window.row.timestamp() + 1 == own_start);
        if !opened && !has(near, own_start) {
            self.open_window(slide, own_start, predecessor.map(|window| &window.row))?;
        }
        self.open_after_record(slide, near, holding.clone().next_back())
    }

    /// No window starts before the epoch, so all that would are one.
    fn slide_near_epoch(&mut self, slide: &Slide<'_>, near: &[TimedRow]) -> Result {
        let time = slide.input.message.timestamp;
        let first = near.first().filter(|window| window.time == 0);
        for window in near.iter().filter(|window| (1..=time).contains(&window.time)) {
            self.add_to_window(slide, window.time, Some(&window.row))?;
        }
        self.open_after_record(slide, near, near.iter().rfind(|window| window.time <= time))?;
        if let Some(window) = first.filter(|window| window.row.timestamp() < time) {
            self.open_after_predecessor(slide, near, window.row.timestamp(), 0)?;
        }
        self.add_to_window(slide, 0, first.map(|window| &window.row))
    }

    /// The window that starts just after the previous record, which was empty until now.
    fn open_after_predecessor(
        &mut self,
        slide: &Slide<'_>,
        near: &[TimedRow],
        predecessor: i64,
        own_start: i64,
    ) -> Result {
        let start = predecessor + 1;
        if start >= own_start && !has(near, start) { self.open_window(slide, start, None) } else { Ok(()) }
    }

    /// The window that starts just after the record holds what the last window with the record held before it.
    fn open_after_record(
        &mut self,
        slide: &Slide<'_>,
        near: &[TimedRow],
        last_holding: Option<&TimedRow>,
    ) -> Result {
        let time = slide.input.message.timestamp;
        match last_holding.map(|window| &window.row) {
            Some(row) if row.timestamp() > time && !has(near, time + 1) => {
                self.set_window(slide, time + 1, Some(row.value()), None, row.timestamp())
            }
            _ => Ok(()),
        }
    }

    fn open_window(&mut self, slide: &Slide<'_>, start: i64, neighbour: Option<&Row>) -> Result {
        let new = slide.input.add(neighbour.map(Row::value))?;
        self.set_window(slide, start, new.as_deref(), None, slide.input.message.timestamp)
    }

    fn add_to_window(&mut self, slide: &Slide<'_>, start: i64, before: Option<&Row>) -> Result {
        let old = before.map(Row::value);
        let new = slide.input.add(old)?;
        self.set_window(slide, start, new.as_deref(), old, result_time(before, slide.input.message))
    }

    fn set_window(
        &mut self,
        slide: &Slide<'_>,
        start: i64,
        new: Option<&[u8]>,
        old: Option<&[u8]>,
        timestamp: i64,
    ) -> Result {
        let (input, end) = (slide.input, start + slide.size);
        let key = self.graph.stores[input.step.store].codec.segmented(input.key, start, &[]);
        self.put(input.step.store, &key, timestamp, new)?;
        if end < slide.open_from {
            return Ok(());
        }
        self.publish(input, &Update { window: Some(Window { start, end }), new, old, timestamp })
    }
}

fn has(near: &[TimedRow], start: i64) -> bool {
    near.binary_search_by_key(&start, |window| window.time).is_ok()
}
