//! The `function` step, with a function that lives in the test.

use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;
use prost::Message;
use rstest::rstest;

use super::{NOW, Rig, header, input, program, shown};
use crate::function::protocol::output_override::NewKey;
use crate::function::protocol::*;
use crate::{Call, MemoryStore, Position, Produced, Simulation, Task, TaskError, WriteSet};

/// Counts each key's records in its first store, if it has one, and emits `VALUE:COUNT`. Some values
/// also make it do what they say. A timer clears the count. It handles `most` events.
fn answer(call: &Call, most: usize) -> Reply {
    let batch = Batch::decode(call.request.clone()).unwrap();
    let states = batch.stores.first().and_then(|store| store.values.clone());
    let count = |bytes: &Bytes| i64::from_be_bytes(bytes[..].try_into().unwrap_or_default());
    let mut counts: Vec<_> = batch.keys.unwrap().items.iter().map(|_| 0).collect();
    counts
        .iter_mut()
        .zip(states.iter().flat_map(|states| &states.items))
        .for_each(|(n, bytes)| *n = count(bytes));

    let (mut reply, mut writes) = (Reply::default(), Writes::default());
    for (event, value) in (0..).zip(batch.values.unwrap().items).take(most) {
        reply.handled += 1;
        let (key, now) = (batch.key_indexes[event as usize] as usize, batch.timestamps[event as usize]);
        let timer = batch.timers.iter().find(|timer| timer.event == event);
        let value =
            timer.map_or(String::from_utf8_lossy(&value).into_owned(), |own| format!("timer{}", own.time));
        let (word, number) = value.split_once(' ').map_or((&*value, 0), |(a, b)| (a, b.parse().unwrap()));
        let mut change = |clock: Clock, time, cancel| {
            reply.timers.extend(batch.stream_time.map(|_| TimerChange {
                event,
                clock: clock.into(),
                time,
                cancel,
            }));
        };
        match word {
            "in" => change(Clock::EventTime, now + number, false),
            "cancel" => change(Clock::EventTime, number, true),
            "wall" => change(Clock::Wall, batch.wall_clock + number, false),
            "timer13" => change(Clock::EventTime, 13, false),
            "rekey" => reply.overrides.push(OutputOverride {
                output: reply.output_events.len() as u32,
                new_key: Some(NewKey::Key("new".into())),
                timestamp: Some(number),
                headers: Some(Headers { items: vec![Header { name: "h".into(), value: Some("v".into()) }] }),
            }),
            _ => {}
        }
        let seen = if states.is_some() { counts[key] + 1 } else { 0 };
        let next = timer.is_none().then_some(seen);
        writes.events.push(event);
        writes.values.get_or_insert_default().push(next.map(|n| n.to_be_bytes().to_vec().into()));
        reply.output_events.push(event);
        reply.output_values.get_or_insert_default().push(Some(format!("{value}:{seen}").into()));
        if word == "raise" {
            reply.failures.push(Failure { event, message: "it was\ntold to".into() });
        } else {
            counts[key] = next.unwrap_or(0);
        }
    }
    reply.writes.extend(states.map(|_| writes));
    reply
}

const COUNTING: &str = "{function: {name: f, valueFormat: string, stores: [{store: seen, valueFormat: long}], \
                        timers: {store: timers}}}";
pub(super) const STATELESS: &str = "{function: {name: f, valueFormat: string}}";
/// It fails for a value that begins with `bad`, and for every third count.
const FUSSY: &str = "{filter: 'value.startsWith(\"bad\") || value.endsWith(\"x:3\") ? value.none : true'}";

fn app(on_error: &str, steps: &str) -> String {
    format!(
        "[{{name: main, from: {{topic: in}}, onError: {on_error}, steps: [{steps}], to: {{topic: out}}}}]"
    )
}

fn simulation(pipelines: &str) -> Simulation {
    let mut simulation = Simulation::of(pipelines);
    simulation.call_functions_with(answer_all);
    simulation
}

#[expect(clippy::unnecessary_wraps)]
pub(super) fn answer_all(call: &Call) -> Result<Bytes, String> {
    Ok(answer(call, usize::MAX).encode_to_vec().into())
}

impl Rig {
    fn offer_all(&mut self, values: &[&str]) {
        for (offset, value) in (0..).zip(values) {
            self.offer(offset, &input("in", "k", value, offset)).unwrap();
        }
    }

    fn reply(&mut self, reply: &Reply) -> Result<(), TaskError> {
        self.task.take_reply(reply.encode_to_vec().into(), NOW)?;
        self.task.tick(NOW)
    }

    /// Answers calls for as long as there are any, and returns their batches.
    fn serve(&mut self) -> Result<Vec<Batch>, TaskError> {
        let mut batches = Vec::new();
        while let Some(call) = self.task.next_call(NOW) {
            batches.push(Batch::decode(call.request.clone()).unwrap());
            self.reply(&answer(&call, usize::MAX))?;
        }
        Ok(batches)
    }
}

#[test]
fn an_event_time_timer_fires_once_after_the_record_that_reaches_it_also_after_a_restore() {
    let mut app = simulation(&app("{action: Stop}", COUNTING));
    let mut log = app.feed(&input("in", "a", "in 10", 100));
    log.extend(app.feed(&input("in", "b", "in 5", 101)));
    log.extend(app.feed(&input("in", "b", "cancel 106", 102)));
    app.restore(&log);
    assert_eq!(app.send("in", "b", "x", 109), ["b=x:3@109"]);
    assert_eq!(app.send("in", "b", "x", 115), ["b=x:4@115", "a=timer110:2@110"]);
    app.restart();
    assert_eq!(app.send("in", "a", "in 1", 50), ["a=in 1:1@50", "a=timer51:2@51"]);
}

#[test]
fn a_wall_clock_timer_fires_with_no_record_and_leaves_stream_time_alone() {
    let mut app = simulation(&app("{action: Stop}", COUNTING));
    app.set_time(5_000).unwrap();
    let log = app.feed(&input("in", "a", "wall 100", 7));
    app.restore(&log);
    assert_eq!(app.set_time(5_099).unwrap(), []);
    assert_eq!(shown(&app.set_time(5_100).unwrap()), ["a=timer5100:2@7"]);
    assert_eq!(app.set_time(9_000).unwrap(), []);
}

#[test]
fn a_timer_that_sets_itself_again_fails_and_is_gone() {
    let mut app = simulation(&app("{action: DeadLetter, topic: dead}", COUNTING));
    let written = app.feed(&input("in", "a", "in 0", 13));
    assert_eq!(shown(&written), ["a=in 0:1@13", "a=null@13"]);
    let letter = written.iter().find(|record| record.topic.name == "dead").unwrap();
    assert!(header(letter, "weir.error.cause").contains("the timer at 13: function f: a timer may set only"));
    assert_eq!(app.send("in", "a", "x", 14), ["a=x:2@14"]);
}

#[test]
fn timers_that_set_each_other_on_two_clocks_come_to_an_end() {
    let mut app = Simulation::of(&app("{action: DeadLetter, topic: dead}", COUNTING));
    app.call_functions_with(|call| {
        let (batch, mut reply) = (Batch::decode(call.request.clone()).unwrap(), answer(call, 1));
        let was_wall = batch.timers.iter().any(|timer| timer.event == 0 && timer.clock() == Clock::Wall);
        let clock = if was_wall { Clock::EventTime } else { Clock::Wall };
        let change = TimerChange { event: 0, clock: clock.into(), time: 1, cancel: false };
        reply.timers = vec![change; reply.handled as usize];
        Ok(reply.encode_to_vec().into())
    });
    let written = app.feed(&input("in", "a", "x", 5));
    let letter = written.iter().find(|record| record.topic.name == "dead").unwrap();
    assert!(header(letter, "weir.error.cause").contains("set each other 100 times"));
    assert_eq!(written.iter().filter(|record| record.topic.name == "out").count(), 101);
    assert_eq!(app.set_time(NOW + 1).unwrap(), []);
}

#[test]
fn a_timer_behind_a_repartition_waits_for_the_slowest_writer() {
    let pipelines =
        app("{action: Stop}", &format!("{{groupBy: {{key: 'string(timestamp / 100)'}}}}, {COUNTING}"));
    for seed in 0..8 {
        let mut cluster = crate::Cluster::new(program(&pipelines), 4, seed, NOW).unwrap();
        cluster.call_functions_with(|call| Ok(answer(call, usize::MAX).encode_to_vec().into()));
        // Each key's ten records come from all partitions, and the first sets a timer for after the last.
        for time in (1000..5000).step_by(10).chain([9000]) {
            let record = input("in", &time.to_string(), if time % 100 == 0 { "in 95" } else { "x" }, time);
            record.with_record(0, |record| cluster.append("in", record)).unwrap();
        }
        cluster.finish().unwrap();
        let fired: Vec<_> =
            shown(&cluster.take_written()).into_iter().filter(|it| it.contains("timer")).collect();
        assert_eq!(fired.len(), 40, "seed {seed}");
        assert!(fired.iter().all(|timer| timer.contains(":11@")), "seed {seed}: {fired:?}");
    }
}

#[test]
fn an_output_can_have_its_own_key_time_and_headers() {
    let steps = "{function: {name: f, keyFormat: string, valueFormat: string}}, {count: {store: seen}}";
    let mut app = simulation(&app("{action: Stop}", steps));
    app.send("in", "a", "rekey 5", 1);
    let written = app.feed(&input("in", "null", "rekey 9", 1));
    assert_eq!(shown(&written), ["new=2@9"]);
    assert_eq!(header(written.iter().find(|record| !record.internal).unwrap(), "h"), "v");
}

#[test]
fn a_failure_takes_back_what_its_record_did_before_the_function_too() {
    let steps = format!("{{dedupe: {{store: d, within: 1h}}}}, {COUNTING}");
    let mut app = simulation(&app("{action: DeadLetter, topic: dead}", &steps));
    let written = app.feed(&input("in", "k", "raise", 0));
    assert_eq!(shown(&written), ["k=raise@0"]);
    assert_eq!(written.len(), 1);
    assert_eq!(
        header(&written[0], "weir.error.cause"),
        "pipeline main, steps[1]: function f: it was told to"
    );
    assert_eq!(app.send("in", "k", "x", 1), ["k=x:1@1"]);
}

#[rstest]
#[case::a_negative_timer("in -5")]
#[case::a_negative_timestamp("rekey -1")]
fn the_state_of_an_event_that_the_engine_fails_reaches_no_later_one_of_its_batch(#[case] value: &str) {
    let step = COUNTING.replace("name: f", "name: f, keyFormat: string");
    let mut rig = Rig::new(program(&app("{action: Skip}", &step)));
    rig.offer_all(&["x", value, "x"]);
    rig.serve().unwrap();
    assert_eq!(rig.commit(), ["k=x:1@0", "k=x:2@2"]);
}

#[test]
fn under_stop_the_offset_stays_at_the_failed_record_of_a_batch() {
    let mut rig = Rig::new(program(&app("{action: Stop}", COUNTING)));
    rig.offer_all(&["x", "x", "raise", "x"]);
    let error = rig.serve().unwrap_err();
    assert!(matches!(error, TaskError::Record { offset: 2, .. }));
    assert!(error.to_string().contains("function f: [see the sidecar's log]; correct"), "{error}");
    assert!(error.withheld().unwrap().contains("function f: it was told to; correct"));
    assert_eq!((rig.commit(), rig.offset(0)), (vec!["k=x:1@0".to_owned(), "k=x:2@1".to_owned()], 2));
}

#[test]
fn batches_grow_and_send_each_event_once_and_each_key_once_in_a_batch() {
    let mut rig = Rig::new(program(&app("{action: Skip}", COUNTING)));
    rig.offer_all(&["x", "raise"].repeat(5_000));
    let batches = rig.serve().unwrap();
    let sizes: Vec<_> = batches.iter().map(|batch| batch.timestamps.len()).collect();
    assert_eq!(sizes, [0, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 1824]);
    assert!(batches[1..].iter().all(|batch| batch.keys.as_ref().unwrap().items == ["k"]));
    assert_eq!(rig.commit().last().unwrap(), "k=x:5000@9998");
}

#[test]
fn a_function_never_sees_a_timer_that_the_same_batch_cancels() {
    let mut rig = Rig::new(program(&app("{action: Stop}", COUNTING)));
    rig.offer_all(&["in 3"]);
    rig.serve().unwrap();
    rig.offer_all(&["in 3", "cancel 3", "x", "x", "x"]);
    assert!(rig.serve().unwrap().iter().all(|batch| batch.timers.is_empty()));
    assert_eq!(rig.commit().len(), 5);
}

fn column(item: &'static str) -> Option<Column> {
    Some([Some(item.into())].into_iter().collect())
}

#[rstest]
#[case(|reply: &mut Reply| *reply = Reply::default(), "handled is 0")]
#[case(|reply: &mut Reply| reply.handled = 2, "handled is 2")]
#[case(|reply: &mut Reply| reply.output_events[0] = 1, "output_events names the event 1")]
#[case(|reply: &mut Reply| reply.output_values = None, "0 items for 1 events")]
#[case(|reply: &mut Reply| reply.output_values.as_mut().unwrap().nulls.push(9), "no item 9")]
#[case(|reply: &mut Reply| reply.writes[0].values = column("7"), "valueFormat of the store seen")]
#[case(|reply: &mut Reply| reply.writes.push(Writes::default()), "the step has 1")]
#[case(|reply: &mut Reply| reply.timers.push(TimerChange::default()), "no clock")]
#[case(|reply: &mut Reply| reply.failures.push(Failure { event: 4, ..Failure::default() }), "failures names")]
#[case(|reply: &mut Reply| reply.overrides.push(OutputOverride { output: 1, ..OutputOverride::default() }), "no output 1")]
#[case(
    |reply: &mut Reply| reply.overrides.push(OutputOverride { new_key: Some(NewKey::NullKey(true)), ..OutputOverride::default() }),
    "give the step a keyFormat"
)]
fn nonsense_is_refused_and_never_skipped(#[case] spoil: fn(&mut Reply), #[case] cause: &str) {
    let mut rig = Rig::new(program(&app("{action: Skip}", COUNTING)));
    rig.serve().unwrap();
    rig.offer_all(&["x"]);
    let mut reply = answer(&rig.task.next_call(NOW).unwrap(), 1);
    spoil(&mut reply);
    let error = rig.reply(&reply).unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
    assert_eq!((rig.commit(), rig.offset(0)), (vec![], 0));
    rig.serve().unwrap();
    assert_eq!(rig.commit(), ["k=x:1@0"]);
}

#[test]
fn json_that_is_too_deep_fails_its_event_alone() {
    let mut rig = Rig::new(program(&app("{action: Skip}", "{function: {name: f}}")));
    rig.serve().unwrap();
    rig.offer_all(&["x", "y"]);
    let mut reply = answer(&rig.task.next_call(NOW).unwrap(), 2);
    reply.output_values.as_mut().unwrap().items =
        vec![("[".repeat(200) + &"]".repeat(200)).into(), "[]".into()];
    rig.reply(&reply).unwrap();
    assert_eq!((rig.commit(), rig.offset(0)), (vec!["k=[]@1".to_owned()], 2));
}

#[test]
fn a_global_row_that_changes_during_every_call_holds_no_record_up() {
    let program = program(&format!(
        "[{{name: rates, from: {{topic: rates}}, steps: [{{table: {{store: rates, global: true}}}}]}},
          {{name: main, from: {{topic: in}}, to: {{topic: out}},
            steps: [{{join: {{table: rates, value: right}}}}, {STATELESS}, {STATELESS}]}}]"
    ));
    let (rates, mut rate) = (Arc::new(MemoryStore::default()), 0);
    let mut change_rate = || {
        rate += 1;
        let mut writes = WriteSet::new(false);
        writes.insert(b"k", Some([&[0; 8], rate.to_string().as_bytes()].concat().into()));
        rates.apply(&writes, None);
    };
    let (id, positions) = (program.plan().subtopologies[0].id.task(0), vec![Some(Position::default())]);
    let task =
        Task::new(program.clone(), id, vec![], vec![rates.clone()], positions.clone(), &|_| 1, NOW).unwrap();
    let mut rig = Rig { program, task, stores: vec![], positions, sealed: None, log: vec![] };
    rig.serve().unwrap();
    change_rate();
    for (offset, expected) in [(0, "k=1:0:0@0"), (1, "k=3:0:0@0")] {
        rig.offer(offset, &input("in", "k", "x", 0)).unwrap();
        for _ in 0..2 {
            let call = rig.task.next_call(NOW).unwrap();
            change_rate();
            rig.reply(&answer(&call, 1)).unwrap();
        }
        assert_eq!(rig.commit(), [expected]);
    }
}

#[test]
fn no_damage_to_a_reply_makes_the_engine_panic() {
    let program = program(&app("{action: Skip}", &COUNTING.replace("name: f", "name: f, keyFormat: string")));
    let mut random = Rng::with_seed(1);
    let mut refused = 0;
    for _ in 0..2_000 {
        let mut rig = Rig::new(program.clone());
        rig.serve().unwrap();
        rig.offer_all(&["in 1", "rekey 2", "raise", "wall 0"]);
        let mut bytes = answer(&rig.task.next_call(NOW).unwrap(), 4).encode_to_vec();
        let at = random.usize(..bytes.len());
        bytes[at] = random.u8(..);
        refused += usize::from(rig.task.take_reply(bytes.into(), NOW).is_err());
        rig.task.tick(NOW).unwrap();
        rig.commit();
    }
    assert!((500..1_900).contains(&refused), "{refused}");
}

/// Apps of one task, in which a rehearsal often guesses wrong.
fn hard_apps() -> Vec<String> {
    let second = COUNTING.replace("store: seen", "store: m").replace("store: timers", "store: later");
    let twice = "{flatMap: {items: '[value, \"x\", value]', value: string(item)}}";
    let bare = "{map: {value: 'string(value.split(\":\")[0])'}}";
    let chains = [
        format!("{COUNTING}, {FUSSY}"),
        format!("{STATELESS}, {FUSSY}, {{count: {{store: c}}}}"),
        format!("{{dedupe: {{store: d, within: 2ms}}}}, {twice}, {COUNTING}, {FUSSY}"),
        format!("{COUNTING}, {bare}, {second}, {FUSSY}"),
        format!(
            "{{reduce: {{store: r, add: value, emit: Final, window: {{grace: 0s, tumbling: {{size: 9ms}}}}}}}}, {COUNTING}"
        ),
        format!("{{reduce: {{store: r, add: value, emit: Latest}}}}, {COUNTING}"),
    ];
    let mut apps: Vec<_> =
        chains.iter().map(|steps| app("{action: DeadLetter, topic: dead}", steps)).collect();
    apps.push(format!(
        "[{{name: all, from: {{topic: in}}, steps: [{twice}]}},
          {{name: one, from: {{pipelines: [all]}}, onError: {{action: Skip}}, steps: [{COUNTING}, {FUSSY}], to: {{topic: out}}}},
          {{name: two, from: {{pipelines: [all]}}, onError: {{action: Skip}}, steps: [{second}], to: {{topic: out}}}}]"
    ));
    apps.push(format!(
        "[{{name: rows, from: {{topic: in}}, steps: [{{table: {{store: t}}}}]}},
          {{name: one, from: {{topic: in}}, onError: {{action: Skip}}, to: {{topic: out}},
            steps: [{COUNTING}, {{join: {{table: t, value: left + right}}}}]}}]"
    ));
    apps
}

/// Offers the records with replies in parts, failed calls, commits and crashes in between.
fn eventful_run(mut rig: Rig, records: &[Produced], random: &mut Rng) -> Vec<Produced> {
    let (mut fetched, mut call) = (0, None);
    while rig.offset(0) < records.len() as i64 {
        match random.u8(..40) {
            0..20 if fetched < records.len() => {
                rig.offer(fetched as i64, &records[fetched]).unwrap();
                fetched += 1;
            }
            20..26 if call.is_none() => call = rig.task.next_call(NOW),
            26..30 => call.take().into_iter().for_each(|call| {
                rig.reply(&answer(&call, random.usize(1..20))).unwrap();
            }),
            30 => call.take().into_iter().for_each(|_| rig.task.abandon_call()),
            31..33 => rig.seal(),
            33..35 => rig.confirm(),
            35 if random.u8(..4) == 0 => {
                rig = rig.crash();
                (fetched, call) = (rig.offset(0) as usize, None);
            }
            _ => rig.task.tick(NOW).unwrap(),
        }
    }
    rig.task.abandon_call();
    rig.task.tick(NOW).unwrap();
    rig.serve().unwrap();
    rig.commit();
    rig.log
}

#[test]
fn neither_batches_nor_failed_calls_nor_crashes_change_what_a_task_writes() {
    let visible = |log: Vec<Produced>| -> Vec<_> {
        let sinks = log.into_iter().filter(|record| !record.internal);
        sinks.map(|record| (record.topic.name, record.key, record.value, record.timestamp)).collect()
    };
    for (pipelines, seed) in hard_apps().iter().flat_map(|app| (0..12).map(move |seed| (app, seed))) {
        let mut random = Rng::with_seed(seed);
        let record = |time: i64| {
            let value = match random.u8(..10) {
                0 => "raise".to_owned(),
                1 => "bad".to_owned(),
                2 | 3 => format!("in {}", random.u8(..8)),
                4 => format!("cancel {}", time + random.i64(0..4)),
                _ => "x".to_owned(),
            };
            input("in", ["a", "b", "c", "null"][random.usize(..4)], &value, time + random.i64(0..3))
        };
        let records: Vec<_> = (20..170).map(record).collect();
        let mut one_by_one = simulation(pipelines);
        let expected = visible(records.iter().flat_map(|record| one_by_one.feed(record)).collect());
        assert!(expected.len() > 30, "{pipelines} writes only {expected:?}");
        let found = visible(eventful_run(Rig::new(program(pipelines)), &records, &mut random));
        assert_eq!(found, expected, "seed {seed} of {pipelines}");
    }
}
