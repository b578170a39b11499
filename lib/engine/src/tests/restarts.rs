//! No restart, restore or choice of commit points changes a result.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::cases::{AS_IN_JAVA, Case, OTHERS};
use super::{NOW, Rig, program};
use crate::{Produced, Simulation};

fn cases() -> impl Iterator<Item = Case> {
    let moves = [AS_IN_JAVA, OTHERS].concat();
    let alone: Vec<_> =
        moves.iter().flat_map(|step| (0..4).map(|seed| Case::new(seed, &[*step], None))).collect();
    alone.into_iter().chain((0..60).map(move |seed| Case::chain(seed, &moves)))
}

/// A commit's changelog records come in no particular order.
fn settled(mut written: Vec<Produced>) -> Vec<Produced> {
    written.sort_by_key(|record| {
        record.topic.name.ends_with("-changelog").then(|| (record.topic.clone(), record.key.clone()))
    });
    written
}

/// What a compacted changelog would still hold.
fn compacted(log: &[Produced]) -> Vec<Produced> {
    let latest: BTreeMap<_, _> = log.iter().map(|record| ((&record.topic, &record.key), record)).collect();
    latest.into_values().filter(|record| record.value.is_some()).cloned().collect()
}

#[test]
fn a_restart_or_a_restore_before_any_record_changes_nothing_that_is_written() {
    for case in cases() {
        let program = program(&case.pipelines.to_string());
        let [mut steady, mut restarted, mut restored] =
            [(); 3].map(|()| Simulation::new(program.clone(), NOW).unwrap());
        let mut log = Vec::new();
        for (position, record) in case.inputs.iter().enumerate() {
            restarted.restart();
            if position % 4 == 0 {
                log = compacted(&log);
            }
            restored.restore(&log);
            let expected = settled(steady.feed(record));
            assert_eq!(
                settled(restarted.feed(record)),
                expected,
                "a restart before record {position} of {case}"
            );
            let written = restored.feed(record);
            log.extend(written.iter().chain([record]).cloned());
            assert_eq!(settled(written), expected, "a restore before record {position} of {case}");
        }
    }
}

/// Fetches each input in its own order, at random, with commits and crashes in between if `eventful`.
fn run(mut rig: Rig, inputs: &[Vec<&Produced>], random: &mut Rng, eventful: bool) -> Vec<Produced> {
    let mut fetched = vec![0; inputs.len()];
    while (0..inputs.len()).any(|input| rig.offset(input) < inputs[input].len() as i64) {
        let input = random.usize(..inputs.len());
        match inputs[input].get(fetched[input]) {
            Some(record) => rig.offer(fetched[input] as i64, record).map(|()| fetched[input] += 1).unwrap(),
            None => rig.task.reached_end(input, fetched[input] as i64, NOW).unwrap(),
        }
        let is_fetched = fetched.iter().zip(inputs).all(|(fetched, records)| *fetched == records.len());
        match random.u8(..if eventful || is_fetched { 25 } else { 1 }) {
            1..=4 => rig.seal(),
            5..=7 => rig.confirm(),
            8 if eventful => {
                rig = rig.crash();
                fetched = (0..inputs.len()).map(|input| rig.offset(input) as usize).collect();
            }
            _ => {}
        }
    }
    rig.log.retain(|record| !record.topic.name.ends_with("-changelog"));
    rig.log
}

#[test]
fn neither_the_timing_of_fetches_and_commits_nor_crashes_change_what_a_task_writes() {
    let mut compared = 0;
    for (seed, case) in cases().enumerate() {
        let program = program(&case.pipelines.to_string());
        let subtopology = &program.plan().subtopologies[0];
        if !subtopology.globals.is_empty() {
            continue;
        }
        let of_topic = |topic: &str| case.inputs.iter().filter(|record| record.topic.name == topic).collect();
        let inputs: Vec<Vec<_>> = subtopology.sources.iter().map(|source| of_topic(&source.topic)).collect();
        let mut random = Rng::with_seed(seed as u64);
        let calm = run(Rig::new(program.clone()), &inputs, &mut random, false);
        assert_eq!(run(Rig::new(program.clone()), &inputs, &mut random, true), calm, "{case}");
        compared += calm.len();
    }
    assert!(compared > 3_000, "only {compared} records were compared");
}
