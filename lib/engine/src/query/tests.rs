use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};
use weir_plan::control::QueryRecord;
use weir_plan::report::{Problem, QueryProgress};
use weir_plan::{QueryId, TaskId};

use crate::{Environment, MemoryStore, Position, Program, Query, QueryOrder, QuerySet, Record, Task};

const FIRST_DESTINATION: usize = 100;

/// One task, and all that it has committed. Queries are known by their numbers.
struct Rig {
    program: Arc<Program>,
    store: Arc<MemoryStore>,
    task: Task,
    committed: Position,
    next: i64,
    written: BTreeMap<usize, Vec<String>>,
    progress: BTreeMap<QueryId, Option<QueryProgress>>,
}

fn id(number: usize) -> QueryId {
    format!("{number:032x}").parse().unwrap()
}

fn start(program: &Arc<Program>, store: &Arc<MemoryStore>, at: &Position) -> Task {
    Task::new(
        program.clone(),
        TaskId::new(0, 0),
        vec![store.clone()],
        Vec::new(),
        vec![Some(at.clone())],
        &|_| 1,
        0,
    )
    .unwrap()
}

impl Rig {
    fn new(more_pipelines: &[Value]) -> Self {
        let from = json!({"topic": "in", "valueFormat": "json"});
        let events =
            json!({"name": "events", "from": from, "attachable": true, "onError": {"action": "Skip"}});
        let spec =
            serde_json::from_value(json!({"pipelines": ([&[events], more_pipelines].concat())})).unwrap();
        let plan = weir_plan::compile(&spec, "app", None).unwrap();
        let (program, store) =
            (Arc::new(Program::new(&plan, Environment::default()).unwrap()), Arc::default());
        let committed = Position::default();
        let task = start(&program, &store, &committed);
        Self { program, store, task, committed, next: 0, written: BTreeMap::new(), progress: BTreeMap::new() }
    }

    fn order(&self, number: usize, revision: u64, steps: &Value) -> QueryOrder {
        let spec =
            json!({"from": {"app": "app", "pipeline": "events"}, "steps": steps, "to": {"topic": "q"}});
        let plan =
            weir_plan::compile_query(&serde_json::from_value(spec).unwrap(), self.program.plan(), None)
                .unwrap();
        let record = QueryRecord {
            id: id(number),
            revision,
            plan,
            topic_id: "AAAAAAAAAAAAAAAAAAAAAQ".parse().unwrap(),
        };
        let query = Query::new(&record, FIRST_DESTINATION + number, &Environment::default()).unwrap();
        QueryOrder { id: record.id, revision, query: Ok(query.into()) }
    }

    fn filter(&self, number: usize, filter: &str) -> QueryOrder {
        self.order(number, 1, &json!([{"filter": filter}]))
    }

    fn set(&mut self, orders: &[&QueryOrder]) {
        self.task.set_queries(&QuerySet::new(orders.iter().map(|order| ("events", (*order).clone()))));
    }

    fn offer(&mut self, key: &[u8], values: &[&str]) {
        for value in values {
            let record = Record {
                offset: self.next,
                key: Some(key),
                value: Some(value.as_bytes()),
                ..Default::default()
            };
            self.task.offer(0, &record, 0).unwrap();
            self.next += 1;
        }
    }

    fn commit(&mut self) {
        let batch = self.task.seal();
        for output in batch.outputs.iter().filter(|output| output.destination >= FIRST_DESTINATION) {
            let value = String::from_utf8_lossy(output.value.unwrap()).into_owned();
            self.written.entry(output.destination - FIRST_DESTINATION).or_default().push(value);
        }
        self.store.apply(&batch.changes[0].writes, None);
        self.task.confirm();
        self.committed = batch.positions[0].clone().unwrap();
        self.progress.extend(batch.queries);
    }

    fn crash(&mut self) {
        (self.task, self.next) = (start(&self.program, &self.store, &self.committed), self.committed.offset);
        self.progress.clear();
    }

    /// Its starting offset, its two counts, and why it is parked.
    fn standing(&self, number: usize) -> (i64, u64, u64, Option<&str>) {
        let progress = self.progress[&id(number)].as_ref().unwrap();
        (
            progress.starts[0].1,
            progress.matched,
            progress.failed,
            progress.parked.as_ref().map(|why| why.reason.as_str()),
        )
    }
}

#[test]
fn starting_offsets_and_counts_fit_the_committed_outputs_after_any_crash() {
    for seed in 0..200 {
        let (mut random, mut rig) = (fastrand::Rng::with_seed(seed), Rig::new(&[]));
        let orders: Vec<_> =
            (0..3).map(|number| rig.filter(number, &format!("value % 3 == {number}"))).collect();
        let mut known = 0;
        for _ in 0..60 {
            match random.u8(..10) {
                0 => known = orders.len().min(known + 1),
                1 => rig.crash(),
                2 | 3 => rig.commit(),
                _ => rig.offer(b"k", &[&rig.next.to_string()]),
            }
            rig.set(&orders.iter().take(known).collect::<Vec<_>>());
        }
        rig.commit();
        for number in 0..known {
            let (start, matched, ..) = rig.standing(number);
            let expected: Vec<_> =
                (start..rig.next).filter(|n| *n as usize % 3 == number).map(|n| n.to_string()).collect();
            assert_eq!(matched, expected.len() as u64, "seed {seed}");
            assert_eq!(rig.written.remove(&number).unwrap_or_default(), expected, "seed {seed}");
        }
    }
}

#[test]
fn a_failed_record_leaves_nothing_in_its_query_and_reaches_the_others() {
    let mut rig = Rig::new(&[]);
    let divides = rig.order(0, 1, &json!([{"flatMap": {"items": "value", "value": "string(6 / item)"}}]));
    rig.set(&[&divides, &rig.filter(1, "true")]);
    rig.offer(b"k", &["[1,0]", "[2,3]"]);
    rig.commit();
    assert_eq!((rig.standing(0), rig.standing(1)), ((0, 2, 1, None), (0, 2, 0, None)));
    assert_eq!(rig.written[&0], ["3", "2"]);
}

fn beside_a_branch_that_fails_on_zero(action: &str) -> Rig {
    let (from, steps) = (json!({"pipelines": ["events"]}), json!([{"filter": "1 / value > 0"}]));
    let mut rig =
        Rig::new(&[json!({"name": "later", "from": from, "onError": {"action": action}, "steps": steps})]);
    rig.set(&[&rig.filter(0, "true")]);
    rig
}

#[test]
fn a_record_that_its_task_takes_back_is_not_counted() {
    let mut rig = beside_a_branch_that_fails_on_zero("Stop");
    rig.offer(b"k", &["1"]);
    assert!(rig.task.offer(0, &Record { offset: 1, value: Some(b"0"), ..Default::default() }, 0).is_err());
    rig.commit();
    assert_eq!((rig.standing(0), &rig.written[&0]), ((0, 1, 0, None), &vec!["1".to_owned()]));
}

#[test]
fn a_record_that_only_another_branch_skips_is_counted() {
    let mut rig = beside_a_branch_that_fails_on_zero("Skip");
    rig.offer(b"k", &["0", "1"]);
    rig.commit();
    assert_eq!(rig.standing(0), (0, 2, 0, None));
}

#[test]
fn a_query_that_reads_a_binary_key_does_not_fail_the_pipeline() {
    let mut rig = Rig::new(&[]);
    rig.set(&[&rig.filter(0, "key == 'k'"), &rig.filter(1, "true")]);
    rig.offer(b"\xff", &["1"]);
    rig.offer(b"k", &["2"]);
    rig.commit();
    assert_eq!((rig.written[&0].len(), rig.written[&1].len()), (1, 2));
}

#[test]
fn a_costly_query_stays_parked_through_a_crash_until_it_is_edited() {
    let list = format!("{:?}", Vec::from_iter(0..1200));
    for step in
        [json!({"filter": "value.all(a, value.all(b, a + b >= 0))"}), json!({"flatMap": {"items": "value"}})]
    {
        let mut rig = Rig::new(&[]);
        let costly = rig.order(0, 1, &json!([step]));
        for values in [&["[1]", &list][..], &["[2]"]] {
            rig.crash();
            rig.set(&[&costly]);
            rig.offer(b"k", values);
            rig.commit();
            assert_eq!(rig.standing(0), (0, 1, 0, Some("TooCostly")));
        }
        rig.set(&[&rig.order(0, 2, &json!([]))]);
        rig.offer(b"k", &["[3]"]);
        rig.commit();
        assert_eq!((rig.standing(0), rig.written[&0].len()), ((3, 1, 0, None), 2));
    }
}

#[test]
fn a_query_that_was_parked_goes_on_with_new_starting_offsets_and_a_removed_one_leaves_no_row() {
    let mut rig = Rig::new(&[]);
    let running = rig.filter(0, "true");
    let problem = Problem { reason: weir_crds::Reason::TopicMissing, message: String::new() };
    let parked = QueryOrder { query: Err(problem), ..running.clone() };
    for (order, value) in [(&running, "0"), (&parked, "1"), (&running, "2")] {
        rig.set(&[order]);
        rig.offer(b"k", &[value]);
    }
    rig.commit();
    assert_eq!((rig.standing(0), rig.written[&0].concat().as_str()), ((2, 2, 0, None), "02"));
    rig.set(&[]);
    rig.commit();
    assert!(rig.store.entries().is_empty() && rig.progress[&id(0)].is_none());
}
