//! Windows where Kafka Streams is no reference, and what closes them.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use rstest::rstest;

use super::{NOW, Rig, chain, input, program, show, shown};
use crate::Simulation;

/// By window start: the records that came while the window was open, in the order of their arrival.
fn sliding_model(times: &[i64], size: i64, grace: i64) -> BTreeMap<i64, String> {
    let (mut clock, mut accepted, mut windows) = (0, Vec::new(), BTreeMap::new());
    for (index, time) in times.iter().enumerate() {
        clock = clock.max(*time);
        if time + size >= clock - grace {
            accepted.push((*time, index));
        }
        let starts: BTreeSet<_> =
            accepted.iter().flat_map(|(time, _)| [(time - size).max(0), time + 1]).collect();
        for start in starts.into_iter().filter(|start| start + size >= clock - grace) {
            let inside = accepted.iter().filter(|(time, _)| (start..=start + size).contains(time));
            let value: String = inside.map(|(_, index)| format!("{index},")).collect();
            windows.extend((!value.is_empty()).then_some((start, value)));
        }
    }
    windows
}

#[rstest]
fn a_sliding_window_holds_every_record_that_came_while_it_was_open(#[values("Every", "Final")] emit: &str) {
    for seed in 0..150 {
        let mut random = Rng::with_seed(seed);
        let (size, grace, base) = (random.i64(1..12), random.i64(0..8), [0, 59_950][random.usize(..2)]);
        let times: Vec<_> = (0..40).map(|index| (base + 2 * index - random.i64(0..20)).max(0)).collect();
        let window = format!("{{sliding: {{size: {size}ms}}, grace: {grace}ms}}");
        let mut app = Simulation::of(&chain(&format!(
            "{{reduce: {{store: s, add: acc + value, window: {window}, emit: {emit}}}}}"
        )));
        let mut written: Vec<_> = times
            .iter()
            .enumerate()
            .flat_map(|(index, time)| app.send("in", "k", &format!("{index},"), *time))
            .collect();
        written.extend(app.send("in", "other", "", 1_000_000));

        let results = written.iter().filter_map(|result| {
            let (start, rest) = result.strip_prefix("k[")?.split_once("]=")?;
            Some((start.parse::<i64>().unwrap(), rest.split_once('@')?.0.to_owned()))
        });
        let (results, expected): (Vec<_>, _) = (results.collect(), sliding_model(&times, size, grace));
        if emit == "Final" {
            assert_eq!(results, Vec::from_iter(expected), "seed {seed}");
        } else {
            assert_eq!(BTreeMap::from_iter(results), expected, "seed {seed}");
        }
    }
}

const FINAL: &str =
    "{count: {store: s, emit: Final, window: {grace: 0s, tumbling: {size: 10s}, closeAfterIdle: 15s}}}";

#[test]
fn stream_time_follows_the_wall_clock_once_the_input_is_idle() {
    let mut app = Simulation::of(&chain(&FINAL.replace("size: 10s", "size: 1m")));
    app.set_time(500_000).unwrap();
    app.send("in", "k", "v", 30_000);
    assert_eq!(app.set_time(529_999).unwrap(), [], "idle, but the window's end has not come");
    assert_eq!(shown(&app.set_time(530_000).unwrap()), ["k[0]=1@30000"]);
    app.restart();
    assert_eq!(app.feed(&input("in", "k", "v", 59_000))[0].topic.name, "app-late");
    assert_eq!(app.send("in", "k", "v", 120_000), [""; 0]);
}

#[test]
fn no_window_closes_before_the_idle_time_or_while_input_waits() {
    let mut rig = Rig::new(program(&chain(FINAL)));
    rig.offer(0, &input("in", "k", "v", 9_000)).unwrap();
    let mut at = |now, drained: bool| {
        if drained {
            rig.task.reached_end(0, 1, NOW + now).unwrap();
        }
        rig.task.tick(NOW + now).unwrap();
        rig.commit()
    };
    assert!(at(0, false).is_empty() && at(100_000, false).is_empty());
    assert_eq!(at(100_001, true), ["k[0]=1@9000"]);

    let mut app = Simulation::of(&chain(FINAL));
    app.send("in", "k", "v", 9_000);
    assert_eq!(app.set_time(NOW + 14_999).unwrap(), []);
    assert_eq!(shown(&app.set_time(NOW + 15_000).unwrap()), ["k[0]=1@9000"]);
}

#[test]
fn an_idle_join_lets_its_unmatched_records_go() {
    let join = "{join: {stream: r, store: j, type: Left, value: left, within: {grace: 0s, after: 10s, closeAfterIdle: 1s}}}";
    let mut app = Simulation::of(&chain(join).replacen('[', "[{name: r, from: {topic: right}}, ", 1));
    app.send("in", "k", "v", 5);
    assert_eq!(app.set_time(NOW + 10_000).unwrap(), []);
    assert_eq!(shown(&app.set_time(NOW + 10_001).unwrap()), ["k=v@5"]);
}

#[test]
fn very_many_windows_close_over_several_commits_and_before_the_next_record() {
    const KEYS: i64 = 600;
    let steps = "{reduce: {store: s, add: value, emit: Final, window: {grace: 0s, tumbling: {size: 10ms}}}}";
    let mut rig = Rig::new(program(&chain(steps)));
    let large = "v".repeat(20_000);
    for key in 0..KEYS {
        rig.offer(key, &input("in", &format!("{key:04}"), &large, 1)).unwrap();
        rig.commit();
    }
    rig.log.retain(|record| record.internal);
    let later = [input("in", "0000", "a", 10), input("in", "0000", "b", 20)];
    rig.offer(KEYS, &later[0]).unwrap();
    rig.offer(KEYS + 1, &later[1]).unwrap();
    assert!(rig.task.queued_bytes(0) > 0);
    let first = rig.commit().len();
    assert!((1..KEYS as usize).contains(&first), "{first} windows left in one commit");
    assert_eq!(rig.offset(0), KEYS + 1);

    rig = rig.crash();
    rig.offer(KEYS + 1, &later[1]).unwrap();
    rig.commit();
    let keys: Vec<_> =
        rig.log.iter().filter(|record| !record.internal).map(|record| show(record)[..7].to_owned()).collect();
    assert_eq!(keys, Vec::from_iter((0..KEYS).map(|key| format!("{key:04}[0]")).chain(["0000[10".into()])));
}

#[rstest]
#[case("{count: {store: s, window: {grace: 0s, hopping: {size: 1m, advance: 30s}}, emit: Final}}")]
#[case("{count: {store: s, window: {grace: 0s, sliding: {size: 30s}}}}")]
#[case("{count: {store: s, window: {grace: 0s, session: {gap: 5s}}, emit: Final}}")]
#[case("{dedupe: {store: s, within: 1m}}")]
#[case("{join: {stream: r, store: s, type: Outer, value: left, within: {grace: 0s, before: 30s}}}")]
fn expiry_keeps_the_stores_bounded(#[case] step: &str) {
    let mut app = Simulation::of(&chain(step).replacen('[', "[{name: r, from: {topic: right}}, ", 1));
    for index in 0..500 {
        app.send(["in", "right"][index % 2], &index.to_string(), "v", index as i64 * 10_000);
        let entries: usize = app.stores.values().map(|store| store.entries().len()).sum();
        assert!(entries <= 40, "{entries} entries after record {index}");
    }
}

#[test]
fn a_restart_of_a_join_overwrites_no_record_of_the_same_key_and_time() {
    let join = "{join: {stream: r, store: j, value: left, within: {grace: 0s, after: 1s}}}";
    let mut app = Simulation::of(&chain(join).replacen('[', "[{name: r, from: {topic: right}}, ", 1));
    app.send("in", "k", "first", 5);
    // As after Kafka Streams, which commits no sequence number.
    app.tasks[0].1.iter_mut().flatten().for_each(|position| position.metadata.clear());
    app.restart();
    app.send("in", "k", "second", 5);
    assert_eq!(app.send("right", "k", "v", 6), ["k=first@6", "k=second@6"]);
}

#[test]
fn a_changelog_of_another_window_is_refused() {
    let written =
        Simulation::of(&chain("{count: {store: s}}")).feed(&input("in", "a key of some length", "v", 1));
    let codec = program(&chain(FINAL)).store_codec("s").unwrap();
    let logged = written.iter().find(|record| record.internal).unwrap();
    let restored = logged.with_record(7, |record| codec.restore(record, &mut crate::WriteSet::new(false)));
    assert_eq!(restored, Err(crate::RestoreError { offset: 7 }));
}
