//! What a task has been told of one input, and how much of that it has reached.

use std::collections::VecDeque;

use crate::ProgressMark;

/// To forget a mark only makes stream time move in longer steps.
const MAX_MARKS: usize = 256;

#[derive(Default)]
pub(crate) struct InputProgress {
    /// The last one whose end has been processed.
    pub reached: ProgressMark,
    /// The later ones.
    ahead: VecDeque<ProgressMark>,
    is_idle: bool,
    waking: Waking,
}

/// When all inputs of a task were idle and one has records again, the others may be about to follow.
#[derive(Clone, Copy, Default)]
enum Waking {
    #[default]
    No,
    Now,
    Since(i64),
}

impl InputProgress {
    pub fn is_idle(&self) -> bool {
        self.is_idle
    }

    pub fn newest(&self) -> &ProgressMark {
        self.ahead.back().unwrap_or(&self.reached)
    }

    /// No task before it has anything to read, and all that they wrote has been processed.
    pub fn is_caught_up(&self) -> bool {
        self.ahead.is_empty() && self.reached.is_drained
    }

    /// The last mark whose records are all below `offset`.
    pub fn last_below(&self, offset: i64) -> &ProgressMark {
        let passed = self.ahead.partition_point(|mark| mark.end <= offset);
        passed.checked_sub(1).map_or(&self.reached, |last| &self.ahead[last])
    }

    pub fn add(&mut self, mark: ProgressMark) {
        if matches!(self.waking, Waking::Now) {
            self.waking = Waking::Since(mark.observed_at);
        }
        while self.ahead.pop_back_if(|last| last.end >= mark.end).is_some() {}
        if self.ahead.len() == MAX_MARKS {
            self.ahead = self.ahead.drain(..).step_by(2).collect();
        }
        self.ahead.push_back(mark);
    }

    /// All below `offset` has been processed, and no record from `offered_below` on has come.
    pub fn catch_up(&mut self, offset: i64, offered_below: i64, idle_after: i64) {
        while let Some(mark) = self.ahead.pop_front_if(|mark| mark.end <= offset) {
            self.reached = mark;
        }
        let has_woken_lately = match self.waking {
            Waking::No => false,
            Waking::Now => true,
            Waking::Since(since) => (0..idle_after).contains(&(self.reached.observed_at - since)),
        };
        self.is_idle = self.ahead.is_empty()
            && self.reached.is_idle
            && offered_below <= self.reached.end
            && !has_woken_lately;
    }

    pub fn end_idleness(&mut self) {
        self.is_idle = false;
    }

    pub fn wake(&mut self) {
        (self.is_idle, self.waking) = (false, Waking::Now);
    }
}
