//! What the registry has said, and when to ask it again. It does no I/O and reads no clock.
//!
//! A schema is registered before its first record is written. So an id is held against a record only if a call
//! still misses it that began `schema_lag` after the first one did.

use std::{collections::HashMap, time::Instant};

use weir_format::{FormatError, Pending, RegisteredSchema};

use super::{Reply, Request, RequestError};
use crate::settings::Timers;

/// Bad records can carry any number of ids.
const MAX_ENTRIES: usize = 1024;
const MAX_CALLS: usize = 16;

/// A topic with this many unknown ids holds something else than Avro, and further ids get no time to appear.
const MAX_AWAITED_IDS: u32 = 3;

/// A call costs little, so the waits stay short, and a registry that is back is soon noticed.
const MAX_DOUBLINGS: u32 = 3;

pub(super) struct ReplyCache {
    timers: Timers,
    entries: HashMap<Request, Entry>,
    /// Those under way, and when they began.
    calls: HashMap<Request, Instant>,
    /// By subject: how many ids have proved unknown, and when the last did.
    unknown_ids: HashMap<String, (u32, Instant)>,
}

struct Entry {
    state: State,
    replied_at: Instant,
    call_at: Instant,
    /// When the first call began that missed the id.
    missed_at: Option<Instant>,
    is_proved_unknown: bool,
    /// In a row.
    failures: u32,
}

enum State {
    Waiting(Pending),
    /// It holds only until the next call is due, since the id may be given out later.
    Unknown(String),
    Settled(Reply),
}

impl ReplyCache {
    pub fn new(timers: Timers) -> Self {
        Self { timers, entries: HashMap::new(), calls: HashMap::new(), unknown_ids: HashMap::new() }
    }

    /// The answer for now, and whether to make a call, whose reply must then be given to `take_reply`.
    pub fn ask(&mut self, request: &Request, now: Instant) -> (Result<RegisteredSchema, FormatError>, bool) {
        let is_calling = self.calls.contains_key(request);
        let is_remembered = |entry: &&Entry| is_calling || now < entry.replied_at + self.timers.schema_memory;
        let entry = self.entries.get(request).filter(is_remembered);
        let is_due = entry.is_none_or(|entry| now >= entry.call_at);
        let mut pending = match entry.map(|entry| &entry.state) {
            Some(State::Settled(reply)) => return (reply.clone().map_err(Into::into), false),
            Some(State::Unknown(cause)) if !is_due => {
                return (Err(RequestError::UnknownId(cause.clone()).into()), false);
            }
            Some(State::Waiting(pending)) => pending.clone(),
            Some(State::Unknown(_)) | None => Pending {
                cause: format!("cannot {request} yet: the Schema Registry has not answered"),
                is_overdue: false,
            },
        };
        if entry.is_none() {
            self.entries.remove(request);
        }
        // While any call hangs, no query gets to hold its pipeline up for one more.
        pending.is_overdue |=
            self.calls.values().any(|began| now >= *began + self.timers.schema_report_delay);
        let calls = is_due && !is_calling && self.calls.len() < MAX_CALLS;
        if calls {
            self.calls.insert(request.clone(), now);
        }
        (Err(FormatError::Pending(pending)), calls)
    }

    pub fn take_reply(&mut self, request: &Request, reply: Reply, now: Instant) {
        let (timers, began) = (self.timers, self.calls.remove(request).unwrap_or(now));
        let (mut missed_at, mut is_proved_unknown, earlier_failures) = (self.entries.remove(request))
            .map_or((None, false, 0), |entry| (entry.missed_at, entry.is_proved_unknown, entry.failures));
        let (took, mut failures) = (now.saturating_duration_since(began), 0);
        let (state, pause) = match (reply, request) {
            (Err(RequestError::Failed(cause)), _) => {
                failures = (earlier_failures + 1).min(2 + MAX_DOUBLINGS);
                // A first failure may be only that of a connection from before the registry's restart.
                let is_overdue = failures > 1 || took >= timers.schema_report_delay;
                (State::Waiting(Pending { cause, is_overdue }), timers.backoff(failures))
            }
            (
                Err(RequestError::UnknownId(cause)),
                Request::ById { subject, .. } | Request::ByGuid { subject, .. },
            ) => {
                let has_waited = began >= *missed_at.get_or_insert(began) + timers.schema_lag;
                is_proved_unknown = is_proved_unknown || self.prove_unknown(subject, has_waited, now);
                match is_proved_unknown {
                    // It outlasts a call, or a record with two such ids might never have both verdicts at once.
                    true => (State::Unknown(cause), 4 * timers.retry_backoff + 2 * took),
                    false => (State::Waiting(Pending { cause, is_overdue: false }), timers.retry_backoff),
                }
            }
            (reply, _) => (State::Settled(reply), timers.schema_memory),
        };
        self.make_room();
        let entry =
            Entry { state, replied_at: now, call_at: now + pause, missed_at, is_proved_unknown, failures };
        self.entries.insert(request.clone(), entry);
    }

    /// Tells whether one more id of the subject counts as unknown from now on.
    fn prove_unknown(&mut self, subject: &str, has_waited: bool, now: Instant) -> bool {
        self.unknown_ids.retain(|_, (_, last)| now < *last + self.timers.schema_memory);
        let count = self.unknown_ids.get(subject).map_or(0, |(count, _)| *count);
        let is_proved = has_waited || count >= MAX_AWAITED_IDS;
        if is_proved {
            self.unknown_ids.insert(subject.to_owned(), (count.saturating_add(1), now));
        }
        is_proved
    }

    fn make_room(&mut self) {
        if self.entries.len() >= MAX_ENTRIES
            && let Some((oldest, _)) = self.entries.iter().min_by_key(|(_, entry)| entry.replied_at)
        {
            self.entries.remove(&oldest.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use clap::{Args, Command, FromArgMatches};

    use super::*;

    const STEP: Duration = Duration::from_millis(10);

    /// A task that asks every `STEP`, under the default settings.
    struct Rig {
        answers: ReplyCache,
        start: Instant,
        elapsed: Duration,
        calls: usize,
    }

    fn by_id(id: u32) -> Request {
        Request::ById { id, subject: "in-value".into() }
    }

    fn found() -> Reply {
        Ok(RegisteredSchema { id: 1, text: String::new(), references: Vec::new() })
    }

    fn unknown() -> Reply {
        Err(RequestError::UnknownId("no such id".into()))
    }

    impl Rig {
        fn new() -> Self {
            let matches = Timers::augment_args(Command::new("run")).get_matches_from(["run"]);
            let answers = ReplyCache::new(Timers::from_arg_matches(&matches).unwrap());
            Self { answers, start: Instant::now(), elapsed: Duration::ZERO, calls: 0 }
        }

        fn now(&self) -> Instant {
            self.start + self.elapsed
        }

        /// Whether the schema was found, and after how many seconds. `registry` gets the seconds since the start.
        fn settle(&mut self, id: u32, registry: impl Fn(u64) -> Reply) -> (bool, u64) {
            let began = self.elapsed;
            while self.elapsed - began < Duration::from_secs(3600) {
                let now = self.now();
                match self.answers.ask(&by_id(id), now) {
                    (Err(FormatError::Pending(_)), false) => {}
                    (Err(FormatError::Pending(_)), true) => {
                        self.calls += 1;
                        self.answers.take_reply(&by_id(id), registry(self.elapsed.as_secs()), now);
                    }
                    (answer, _) => return (answer.is_ok(), (self.elapsed - began).as_secs()),
                }
                self.elapsed += STEP;
            }
            panic!("it never settles");
        }

        /// Whether the wait is overdue, and whether a call is to be made.
        fn wait(&mut self, id: u32) -> (bool, bool) {
            let now = self.now();
            let (Err(FormatError::Pending(pending)), calls) = self.answers.ask(&by_id(id), now) else {
                panic!("it does not wait")
            };
            (pending.is_overdue, calls)
        }
    }

    #[test]
    fn a_replica_that_is_behind_blames_no_record() {
        let mut rig = Rig::new();
        assert_eq!(rig.settle(1, |seconds| if seconds < 3 { unknown() } else { found() }), (true, 3));
        assert!(rig.calls < 20, "{} calls", rig.calls);
    }

    #[test]
    fn an_outage_blames_no_record_however_long_it_lasts() {
        let down = |seconds| if seconds < 600 { Err(RequestError::Failed("down".into())) } else { found() };
        assert!(matches!(Rig::new().settle(1, down), (true, 600..=602)));
    }

    #[test]
    fn an_unknown_id_is_waited_for_once_and_found_as_soon_as_it_is_given_out() {
        let mut rig = Rig::new();
        assert_eq!(rig.settle(1, |_| unknown()), (false, 10));
        let calls = rig.calls;
        assert_eq!((rig.settle(1, |_| unknown()), rig.calls), ((false, 0), calls));
        rig.elapsed += Duration::from_secs(2);
        assert_eq!((rig.settle(1, |_| unknown()), rig.calls), ((false, 0), calls + 1));
        rig.elapsed += Duration::from_secs(2);
        assert_eq!(rig.settle(1, |_| found()), (true, 0));
    }

    #[test]
    fn many_unknown_ids_cost_bounded_time_and_memory_and_then_the_wait_is_back() {
        let mut rig = Rig::new();
        let waited: u64 = (0..2 * MAX_ENTRIES as u32).map(|id| rig.settle(id, |_| unknown()).1).sum();
        assert_eq!((waited, rig.answers.entries.len()), (30, MAX_ENTRIES));
        rig.elapsed += Duration::from_secs(61);
        assert_eq!(rig.settle(u32::MAX, |_| unknown()), (false, 10));
    }

    #[test]
    fn a_call_that_hangs_is_made_once_and_stays_overdue_through_its_retry() {
        let mut rig = Rig::new();
        assert_eq!([rig.wait(1), rig.wait(1)], [(false, true), (false, false)]);
        rig.elapsed += Duration::from_secs(10);
        assert_eq!(rig.wait(1), (true, false));
        let now = rig.now();
        rig.answers.take_reply(&by_id(1), Err(RequestError::Failed("timed out".into())), now);
        assert_eq!(rig.wait(1), (true, true));
        assert_eq!((2..100).filter(|id| rig.wait(*id).1).count(), MAX_CALLS - 1);
    }
}
