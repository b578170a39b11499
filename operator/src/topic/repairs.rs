//! Backs off from a key that will not stay as declared. Pure.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use weir_crds::topic::Drift;

/// One write applies the spec, and two more undo stray edits. After that, someone is insisting.
const FREE_WRITES: u32 = 3;
const MAX_DOUBLINGS: u32 = 5;

/// The recent writes to one topic's keys.
#[derive(Debug, Default)]
pub struct Repairs(BTreeMap<String, Writes>);

#[derive(Debug)]
struct Writes {
    wanted: Option<String>,
    count: u32,
    last: Instant,
}

impl Repairs {
    /// Whether the key may be written now. The pause starts at twice `resync`, and doubles with each write.
    pub fn allows(&self, drift: &Drift, now: Instant, resync: Duration) -> bool {
        let Some(writes) = self.0.get(&drift.key).filter(|writes| writes.wanted == drift.wanted) else {
            return true;
        };
        let Some(excess) = writes.count.checked_sub(FREE_WRITES) else { return true };
        now.duration_since(writes.last) >= resync.saturating_mul(1 << (excess + 1).min(MAX_DOUBLINGS))
    }

    /// Whether the key has had more writes than stray edits would explain.
    pub fn is_contested(&self, drift: &Drift) -> bool {
        self.0
            .get(&drift.key)
            .is_some_and(|writes| writes.wanted == drift.wanted && writes.count > FREE_WRITES)
    }

    pub fn record(&mut self, drift: &Drift, now: Instant) {
        let earlier = self.0.get(&drift.key).filter(|writes| writes.wanted == drift.wanted);
        let count = earlier.map_or(1, |writes| writes.count.saturating_add(1));
        self.0.insert(drift.key.clone(), Writes { wanted: drift.wanted.clone(), count, last: now });
    }

    /// Forgets the keys that have been at peace for twice the longest pause.
    pub fn expire(&mut self, now: Instant, resync: Duration) {
        self.0
            .retain(|_, writes| now.duration_since(writes.last) < resync.saturating_mul(2 << MAX_DOUBLINGS));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RESYNC: Duration = Duration::from_secs(60);

    fn drift(wanted: &str) -> Drift {
        Drift { key: "key".to_owned(), wanted: Some(wanted.to_owned()), actual: None }
    }

    #[test]
    fn writes_to_a_contested_key_grow_rarer_until_the_spec_changes() {
        let (start, mut repairs) = (Instant::now(), Repairs::default());
        let mut written = Vec::new();
        for pass in 0..100 {
            let now = start + RESYNC * pass;
            repairs.expire(now, RESYNC);
            if repairs.allows(&drift("1"), now, RESYNC) {
                repairs.record(&drift("1"), now);
                written.push(pass);
            }
        }
        assert_eq!(written, [0, 1, 2, 4, 8, 16, 32, 64, 96]);
        assert!(repairs.allows(&drift("2"), start + RESYNC * 100, RESYNC));
    }
}
