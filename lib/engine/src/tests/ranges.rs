//! A changelog that is trimmed to its committed range still gives the same results.

use fastrand::Rng;
use rstest::rstest;
use weir_plan::TopicId;
use weir_plan::range::{ChangelogRange, Ranges, Tail};

use super::{NOW, Rig, chain, input, program, shown};
use crate::{Produced, Record, WriteSet};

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
            self.ranges[index] =
                self.ranges[index].after(Some((log.len() as i64, Tail::Record)), changes[index].lifetimes);
        }
        for position in self.rig.positions.iter_mut().flatten() {
            let ranges = self.ranges.iter().enumerate().map(|(store, range)| (topic(store).into(), *range));
            position.metadata = Ranges(ranges.collect()).written_into(position.offset, &position.metadata);
        }
        shown(written)
    }

    fn restore(&mut self) {
        let ranges =
            Ranges::committed(self.rig.positions.iter().flatten().map(|at| (at.offset, &*at.metadata)));
        let committed = |store| ranges.get(topic(store)).unwrap();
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
        let (ranges, changelogs) =
            (vec![ChangelogRange::new(Some(0), 0, Tail::Closed); stores], vec![Vec::new(); stores]);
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

#[rstest]
#[case(window("tumbling: {size: 30s}"))]
#[case(window("sliding: {size: 10s}"))]
#[case(window("session: {gap: 8s}"))]
#[case(chain("{count: {store: s, window: {tumbling: {size: 30s}, grace: 40s}, emit: Final}}"))]
#[case(chain("{count: {store: s}}"))]
#[case(chain("{dedupe: {store: s, within: 1h, perKey: true}}"))]
#[case(JOIN.replace("store: s,", "store: s, type: Outer,").replace("left + right", "key"))]
fn a_stored_entry_gives_back_the_record_that_restored_it(#[case] pipelines: String) {
    let mut rig = Rig::new(program(&pipelines));
    rig.task.never_wait();
    let own = rig.input_of("in");
    for other in (0..rig.positions.len()).filter(|input| *input != own) {
        rig.task.reached_end(other, 0, NOW).unwrap();
    }
    for nth in 0..20 {
        rig.offer(nth, &input("in", &(nth % 3).to_string(), "v", nth * 3 * SECOND)).unwrap();
    }
    rig.commit();
    let mut checked = 0;
    for store in rig.program.plan().stores() {
        let codec = rig.program.store_codec(&store.name).unwrap();
        for record in rig.log.iter().filter(|it| it.topic.name == store.changelog && it.value.is_some()) {
            let (key, value, mut writes) =
                (record.key.as_deref(), record.value.as_deref(), WriteSet::new(true));
            let headers = codec.changelog_headers();
            codec
                .restore(&Record { offset: 0, timestamp: record.timestamp, key, value, headers }, &mut writes)
                .unwrap();
            let logged =
                writes.iter().filter_map(|(stored, row)| Some((stored, codec.logged(stored, row?)?)));
            let [(stored, logged)] = &logged.collect::<Vec<_>>()[..] else { panic!("{record:?}") };
            assert_eq!(
                (Some(&*logged.key), logged.value.as_deref(), logged.timestamp),
                (key, value, record.timestamp)
            );
            assert_eq!(codec.entry_key(&logged.key).as_deref(), Some(*stored));
            checked += 1;
        }
    }
    assert!(checked >= 3);
}
