//! Which store to write to disk next. Large files cost less CPU; a short tail makes a kill cheap.
//!
//! A store whose compactions are behind is not written. Its writes stay in memory, where they hold up no flusher,
//! and other stores only once the memory is used up.

use std::time::Duration;

use super::state_store::Backlog;

/// The limits hold for all stores together, so recovery does not grow with their number or size.
#[derive(Clone, Copy, Debug)]
pub struct FlushPolicy {
    pub max_records: u64,
    pub max_bytes: usize,
    pub max_age: Duration,
}

impl FlushPolicy {
    /// The index of the store to flush now.
    pub fn choose(&self, backlogs: &[Backlog]) -> Option<usize> {
        let waiting = || {
            backlogs.iter().enumerate().filter(|(_, backlog)| {
                backlog.age.is_some() && backlog.flushing_bytes == 0 && !backlog.is_congested
            })
        };
        let bytes = |is_congested: bool| -> usize {
            backlogs
                .iter()
                .filter(|backlog| backlog.is_congested == is_congested)
                .map(|backlog| backlog.bytes)
                .sum()
        };
        let chosen = if bytes(false) > self.max_bytes.saturating_sub(bytes(true)) / 2 {
            waiting().max_by_key(|(_, backlog)| backlog.bytes).filter(|(_, backlog)| backlog.bytes > 0)
        } else if records(backlogs) > self.max_records {
            waiting().max_by_key(|(_, backlog)| backlog.records).filter(|(_, backlog)| backlog.records > 0)
        } else {
            waiting().find(|(_, backlog)| backlog.age >= Some(self.max_age))
        };
        chosen.map(|(index, _)| index)
    }

    /// Whether writers have to wait for the disk.
    pub fn overflows(&self, backlogs: &[Backlog]) -> bool {
        let bytes: usize = backlogs.iter().map(|backlog| backlog.bytes + backlog.flushing_bytes).sum();
        bytes > self.max_bytes || records(backlogs) > self.max_records.saturating_mul(3)
    }
}

/// Those that a flush could take now.
fn records(backlogs: &[Backlog]) -> u64 {
    backlogs.iter().filter(|backlog| !backlog.is_congested).map(|backlog| backlog.records).sum()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    const POLICY: FlushPolicy =
        FlushPolicy { max_records: 100, max_bytes: 1000, max_age: Duration::from_secs(10) };

    fn backlog(bytes: usize, records: u64, seconds: u64) -> Backlog {
        Backlog { bytes, records, age: Some(Duration::from_secs(seconds)), ..Backlog::default() }
    }

    fn congested(bytes: usize) -> Backlog {
        Backlog { is_congested: true, ..backlog(bytes, 900, 60) }
    }

    #[rstest]
    #[case::small_backlogs_wait(&[backlog(200, 50, 1), backlog(200, 50, 9)], None)]
    #[case::the_longest_tail_goes_first(&[backlog(200, 50, 1), backlog(100, 51, 1)], Some(1))]
    #[case::memory_comes_before_the_tail(&[backlog(400, 1, 1), backlog(200, 200, 1)], Some(0))]
    #[case::an_old_write_goes_however_small(&[Backlog::default(), backlog(0, 0, 10)], Some(1))]
    #[case::a_store_is_flushed_once_at_a_time(&[Backlog { flushing_bytes: 1, ..backlog(900, 900, 60) }], None)]
    #[case::a_congested_store_waits_and_hurries_no_other(&[congested(600), backlog(100, 1, 1)], None)]
    #[case::the_others_share_the_rest(&[congested(600), backlog(201, 1, 1)], Some(1))]
    fn the_limits_hold_for_all_stores_together(#[case] backlogs: &[Backlog], #[case] want: Option<usize>) {
        assert_eq!(POLICY.choose(backlogs), want);
    }

    #[test]
    fn a_congested_store_holds_up_writers_only_once_memory_is_used_up() {
        assert!(!POLICY.overflows(&[congested(900), backlog(100, 1, 1)]));
        assert!(POLICY.overflows(&[congested(901), backlog(100, 1, 1)]));
    }

    #[test]
    fn writes_that_are_being_flushed_still_count_against_memory() {
        assert!(!POLICY.overflows(&[backlog(600, 0, 0)]));
        assert!(POLICY.overflows(&[Backlog { flushing_bytes: 401, ..backlog(600, 0, 0) }]));
    }
}
