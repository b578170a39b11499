//! Which resources a worker looks at next. Pure.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use kube::runtime::reflector::ObjectRef;
use weir_crds::topic::ManagedTopic;

pub type Key = ObjectRef<ManagedTopic>;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    Urgent,
    Routine,
}

#[derive(Default)]
pub struct Queue {
    waiting: HashMap<Key, Priority>,
    /// The last pause of each resource that is being retried, and its end unless that has come.
    retries: HashMap<Key, (Duration, Option<Instant>)>,
}

impl Queue {
    pub fn push(&mut self, key: Key) {
        self.waiting.insert(key, Priority::Urgent);
    }

    /// For a resync, which must not hold up a new topic.
    pub fn push_routine(&mut self, key: Key) {
        self.waiting.entry(key).or_insert(Priority::Routine);
    }

    pub fn retry(&mut self, key: Key, now: Instant) {
        let pause = self.retries.get(&key).map_or(FIRST_RETRY, |(pause, _)| (*pause * 2).min(LONGEST_RETRY));
        self.retries.insert(key, (pause, Some(now + pause)));
    }

    pub fn settle(&mut self, key: &Key) {
        self.retries.remove(key);
    }

    /// When there is next something to take.
    pub fn due(&self, now: Instant) -> Option<Instant> {
        let waiting = !self.waiting.is_empty();
        waiting.then_some(now).or_else(|| self.retries.values().filter_map(|(_, due)| *due).min())
    }

    /// Takes up to `limit` keys, those that are first in `order`.
    pub fn take<O: Ord>(&mut self, limit: usize, now: Instant, order: impl Fn(&Key) -> O) -> Vec<Key> {
        for (key, (_, due)) in &mut self.retries {
            if due.take_if(|due| *due <= now).is_some() {
                self.waiting.insert(key.clone(), Priority::Urgent);
            }
        }
        let mut keys: Vec<_> = self.waiting.iter().collect();
        keys.sort_by_cached_key(|(key, priority)| (**priority, order(key)));
        let keys: Vec<_> = keys.into_iter().take(limit).map(|(key, _)| key.clone()).collect();
        for key in &keys {
            self.waiting.remove(key);
        }
        keys
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take(queue: &mut Queue, limit: usize, now: Instant) -> Vec<String> {
        queue.take(limit, now, |key| key.name.clone()).into_iter().map(|key| key.name).collect()
    }

    #[test]
    fn a_change_goes_ahead_of_a_resync() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        ["b", "a", "z"].into_iter().for_each(|name| queue.push_routine(Key::new(name)));
        queue.push(Key::new("z"));
        assert_eq!(take(&mut queue, 2, now), ["z", "a"]);
        assert_eq!(take(&mut queue, 2, now), ["b"]);
        assert_eq!(queue.due(now), None);
    }

    #[test]
    fn retries_grow_rarer() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        queue.retry(Key::new("a"), now);
        assert!(take(&mut queue, 1, now).is_empty());
        assert_eq!(take(&mut queue, 1, now + FIRST_RETRY), ["a"]);
        queue.retry(Key::new("a"), now);
        assert_eq!(queue.due(now), Some(now + FIRST_RETRY * 2));
    }
}
