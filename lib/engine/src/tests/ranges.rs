//! A changelog that is trimmed to its committed range still gives the same results.

use fastrand::Rng;
use rstest::rstest;
use weir_plan::TopicId;

use super::{NOW, Rig, chain, input, program, shown};
use crate::{ChangelogRange, Produced};

const SECOND: i64 = 1000;
const JOIN: &str =
    "[{name: right, from: {topic: right}}, {name: main, from: {topic: in}, to: {topic: out}, steps: [
    {join: {stream: right, store: s, value: left + right, within: {before: 20s, after: 30s, grace: 40s}}}]}]";

fn window(kind: &str) -> String {
    chain(&format!("{{count: {{store: s, window: {{{kind}, grace: 40s}}}}}}"))
}

/// A task that is killed now and then, and comes back on what is left of its changelogs.
struct Trimmed {
    rig: Rig,
    ranges: Vec<ChangelogRange>,
    changelogs: Vec<Vec<Produced>>,
}

fn topic(store: usize) -> TopicId {
    TopicId(format!("{store:08x}{:024}", 0).parse().unwrap())
}

impl Trimmed {
    fn commit(&mut self) -> Vec<String> {
        self.rig.seal();
        let (changes, before) = (self.rig.sealed.as_ref().unwrap().changes.clone(), self.rig.log.len());
        self.rig.confirm();
        let written = &self.rig.log[before..];
        for (index, store) in self.rig.program.plan().stores().enumerate() {
            let log = &mut self.changelogs[index];
            log.extend(written.iter().filter(|record| record.topic.name == store.changelog).cloned());
            self.ranges[index] = self.ranges[index].after(&changes[index], Some(log.len() as i64));
        }
        for position in self.rig.positions.iter_mut().flatten() {
            let ranges = self.ranges.iter().enumerate().map(|(store, range)| (topic(store), *range));
            position.metadata = ChangelogRange::add_to(&position.metadata, ranges);
        }
        shown(written)
    }

    fn restore(&mut self) {
        let metadata = || self.rig.positions.iter().flatten().map(|position| position.metadata.as_str());
        let committed = |store| ChangelogRange::committed(topic(store), true, metadata()).unwrap();
        self.ranges = (0..self.ranges.len()).map(committed).collect();
        let kept = self.changelogs.iter().zip(&self.ranges);
        let log = kept.flat_map(|(log, range)| &log[range.head.unwrap() as usize..]).cloned().collect();
        self.rig = Rig::resume(self.rig.program.clone(), self.rig.positions.clone(), log);
    }
}

#[rstest]
#[case(window("tumbling: {size: 30s}"))]
#[case(window("hopping: {size: 90s, advance: 30s}"))]
#[case(window("sliding: {size: 10s}"))]
#[case(window("session: {gap: 8s}"))]
#[case(JOIN.to_owned())]
fn a_restore_from_the_committed_range_changes_no_result_and_the_range_stays_small(#[case] pipelines: String) {
    for seed in 0..6 {
        let (mut random, program) = (Rng::with_seed(seed), program(&pipelines));
        let (stores, topics) =
            (program.plan().stores().count(), program.plan().subtopologies[0].sources.clone());
        let (ranges, changelogs) = (vec![ChangelogRange::new(Some(0), 0); stores], vec![Vec::new(); stores]);
        let mut trimmed = Trimmed { rig: Rig::new(program.clone()), ranges, changelogs };
        let mut whole = Rig::new(program);
        // The last seeds end at the wall clock, so that their strays are ahead of it.
        let start = if seed < 3 { 0 } else { NOW - 3000 * SECOND };
        for nth in 0..1500 {
            let time = match random.u8(..) {
                0 if seed >= 3 && nth > 1450 => NOW + 500 * SECOND,
                0..60 => start + (nth * 2 * SECOND - random.i64(0..90 * SECOND)).max(0),
                _ => start + nth * 2 * SECOND,
            };
            let (from, key) = (random.usize(..topics.len()), random.u8(..6).to_string());
            let record = input(&topics[from].topic, &key, &nth.to_string(), time);
            for rig in [&mut whole, &mut trimmed.rig] {
                rig.task.never_wait();
                let ends: Vec<_> = (0..topics.len()).map(|input| rig.offset(input)).collect();
                rig.offer(ends[from], &record).unwrap();
                for (input, end) in ends.iter().enumerate() {
                    rig.task.reached_end(input, end + i64::from(input == from), NOW).unwrap();
                }
            }
            assert_eq!(trimmed.commit(), whole.commit(), "seed {seed}, record {nth}");
            if random.u8(..20) == 0 {
                trimmed.restore();
            }
        }
        for range in trimmed.ranges {
            assert!(range.head.unwrap() > range.end * 3 / 4, "seed {seed}: {range:?}");
        }
    }
}

#[test]
fn a_range_is_of_one_topic_and_is_left_out_where_it_does_not_fit() {
    let range = ChangelogRange::new(Some(3), 7);
    let metadata = ChangelogRange::add_to("", (0..200).map(|store| (topic(store), range)));
    let read = |store| ChangelogRange::committed(topic(store), false, [metadata.as_str(), ""].into_iter());
    assert!(metadata.len() <= 4096);
    assert_eq!([0, 60, 199].map(read), [Some(range), Some(range), None]);
    assert_eq!([3, 4, 9].map(|start| range.lacks_head(start)), [false, true, true]);
}
