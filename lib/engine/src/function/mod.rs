//! Calls to a user's function, which is slow to reach and so gets its events in batches.
//!
//! A record never waits half done. When it comes to a function that has not answered for it, it is taken
//! back. The task then rehearses its next records, notes what each would ask, and takes them back as well.
//! The reply goes into the step's queue of answers, and the records run for real, with that in the function's place.
//!
//! So a task can commit at any moment of a call, and `onError` and the order of records are as for any step.
//!
//! Invariant: an answer is used only for the very event and state that it was given for. Whatever a
//! rehearsal could not foresee, such as a later step's failure or a new timer, only costs another call.

mod answers;
mod batch;
mod pinned;
mod reply;
mod spec;

use bytes::Bytes;

use crate::Header;
use pinned::PinnedRows;

pub(crate) use answers::{Answer, AnswerQueue, Emitted};
pub(crate) use batch::CallBatch;
pub(crate) use spec::Function;

/// The messages of `sdk/proto`.
pub(crate) mod protocol {
    include!(concat!(env!("OUT_DIR"), "/weir.function.v1.rs"));
}

/// The lanes of a store of timers.
pub(crate) const EVENT_TIME: u8 = 0;
pub(crate) const WALL_CLOCK: u8 = 1;

/// A batch that a task needs answered.
#[derive(Clone, Debug)]
pub struct Call {
    pub function: String,
    pub timeout_ms: u64,
    /// The step, and the record at which the task stands, for messages.
    pub place: String,
    /// An encoded `Batch`.
    pub request: Bytes,
}

/// An event that has reached a function's step.
#[derive(Clone, Copy)]
pub(crate) struct IncomingEvent<'a> {
    /// As the step's stores have it.
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub timestamp: i64,
    pub headers: &'a [Header<'a>],
    /// Its lane and its time.
    pub timer: Option<(u8, i64)>,
    /// How often the timers that led to this one, each due at once, have changed clocks. It is the timer's stored value.
    pub hops: u8,
}

/// Where a task stands with its functions.
#[derive(Default)]
pub(crate) struct Calls {
    /// For each of the graph's functions.
    pub answers: Vec<AnswerQueue>,
    /// The next piece of work needs an answer.
    pub is_waiting: bool,
    pub is_rehearsing: bool,
    /// The input and the offset of the record that is being processed, if the work is a record's.
    pub record: Option<(usize, i64)>,
    /// Those of the first step that has lacked an answer in this rehearsal.
    pub batch: Option<CallBatch>,
    pub pinned: PinnedRows,
}

impl Calls {
    /// A piece of real work has ended, and is done if `is_done`.
    #[inline]
    pub fn settle(&mut self, is_done: bool) {
        self.answers.iter_mut().for_each(AnswerQueue::settle);
        if is_done {
            self.pinned.note_work(|| !self.answers.iter().all(AnswerQueue::is_used_up));
        }
    }
}
