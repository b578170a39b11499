//! This release goes on where each earlier one stopped, from the samples in e2e/samples.
//!
//! No broker can be given a sample's topic ids, so the tasks are driven by hand.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
    time::Duration,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use rstest::rstest;
use serde_json::{Value, json};
use weir_crds::{app::StreamApp, connection::KafkaConnection, query::StreamQuery, topic::ManagedTopic};
use weir_engine::{
    Environment, MemoryStore, ObservedOffsets, Position, Program, ProgressTracker, Query, QueryOrder,
    QuerySet, Record, Store, Task, WriteSet,
};
use weir_plan::{
    Plan, StorePlan, SubTopology,
    control::{ControlError, ControlRecord, ControlState, FORMAT_VERSION},
};
use weir_supervisor::Unit;

use crate::{
    budget::Budget,
    state_dir::StateDir,
    store::{FlushPolicy, Stores},
};

struct Sample(PathBuf);

fn samples() -> Vec<Sample> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("e2e/samples")).unwrap();
    let samples: Vec<_> = entries.map(|it| it.unwrap().path()).filter(|it| it.is_dir()).map(Sample).collect();
    assert!(!samples.is_empty());
    samples
}

fn text(value: &Value) -> String {
    value.as_str().map_or(value.to_string(), str::to_owned)
}

fn decode(line: &Value) -> ControlRecord {
    match &line["value"] {
        Value::Null => ControlRecord::from_tombstone(text(&line["key"]).as_bytes()).unwrap(),
        value => ControlRecord::decode(value.to_string().as_bytes()).unwrap(),
    }
}

impl Sample {
    fn lines(&self, file: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.0.join(file)).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// By application id: the app's, and then each named topology's. Its queries have not been removed yet.
    fn control(&self) -> BTreeMap<String, ControlState> {
        let mut states = BTreeMap::<_, ControlState>::new();
        for line in self.lines("control.jsonl").iter().filter(|line| !line["value"].is_null()) {
            let id = text(&line["topic"]).trim_end_matches("-weir-control").to_owned();
            states.entry(id).or_default().apply(decode(line));
        }
        states
    }

    /// The plan that this release's operator puts in the place of one that runs.
    fn recompile(&self, running: &Plan) -> Plan {
        let object =
            self.lines("objects.jsonl").into_iter().find(|object| object["kind"] == "StreamApp").unwrap();
        let app = serde_json::from_value::<StreamApp>(object).unwrap();
        let part = app.parts().find(|part| part.application_id() == running.application_id).unwrap();
        weir_plan::compile(&part.spec, &running.application_id, Some(running)).unwrap()
    }

    /// A store made from its changelog alone.
    fn restore(&self, program: &Program, planned: &StorePlan) -> Arc<dyn Store> {
        let (codec, store) = (program.store_codec(&planned.name).unwrap(), MemoryStore::default());
        let bytes = |field: &Value| field.as_str().map(|text| STANDARD.decode(text).unwrap());
        for line in self.lines("topics.jsonl").iter().filter(|line| line["topic"] == *planned.changelog) {
            let (key, value) = (bytes(&line["key"]), bytes(&line["value"]));
            let headers = line["headers"].as_array().unwrap().iter();
            let headers: Vec<_> = headers.map(|header| (text(&header[0]), bytes(&header[1]))).collect();
            let headers: Vec<_> = headers.iter().map(|(name, it)| (name.as_bytes(), it.as_deref())).collect();
            let (timestamp, key, value) =
                (line["timestamp"].as_i64().unwrap(), key.as_deref(), value.as_deref());
            let mut writes = WriteSet::new(false);
            let record = Record { offset: 0, timestamp, key, value, headers: &headers };
            let mut restore = |record: &Record<'_>| codec.restore(record, &mut writes).unwrap();
            match program.source_table(&planned.name) {
                Some(table) => table.with_stored(&record, restore).unwrap(),
                None => restore(&record),
            }
            store.apply(&writes, None);
        }
        Arc::new(store)
    }

    /// Gives a task the rest of its input, and describes all that comes of it.
    fn go_on(
        &self,
        task: &mut Task,
        subtopology: &SubTopology,
        mut offsets: Vec<i64>,
        program: &Program,
    ) -> Vec<String> {
        let recorded = self.lines("topics.jsonl");
        let first = recorded.iter().find(|line| text(&line["topic"]).ends_with("-events")).unwrap();
        let start = first["timestamp"].as_i64().unwrap();
        let now = start + 3_600_000;
        for line in self.lines("after.jsonl") {
            let is_its_topic = |topic: &str| topic.ends_with(&format!("-{}", text(&line["topic"])));
            if let Some(input) = subtopology.sources.iter().position(|source| is_its_topic(&source.topic)) {
                let (key, value) = (text(&line["key"]), text(&line["value"]));
                let (key, value) = (Some(key.as_bytes()), Some(value.as_bytes()));
                let (offset, timestamp) = (offsets[input], start + line["at"].as_i64().unwrap() * 1000);
                task.offer(input, &Record { offset, timestamp, key, value, headers: &[] }, now).unwrap();
                offsets[input] += 1;
            }
        }
        (0..).zip(&offsets).for_each(|(input, end)| task.reached_end(input, *end, now).unwrap());
        go_idle(task, subtopology, &offsets, program);
        task.tick(now).unwrap();

        let mut results = Vec::from_iter(answer_calls(task, now));
        let batch = task.seal();
        let is_changelog = |destination: usize| {
            program.destinations().get(destination).is_some_and(|topic| topic.name.ends_with("-changelog"))
        };
        for output in batch.outputs.iter().filter(|output| !is_changelog(output.destination)) {
            let [key, value] =
                [output.key, output.value].map(|it| String::from_utf8_lossy(it.unwrap_or_default()));
            results.push(format!("{key}: {value}"));
        }
        let query = batch.queries.last().and_then(|(_, progress)| progress.as_ref());
        results
            .extend(query.map(|it| format!("query: {} matches from offset {}", it.matched, it.starts[0].1)));
        results
    }
}

/// Tells a task that it has read all there is, and that nothing has come for an hour.
fn go_idle(task: &mut Task, subtopology: &SubTopology, ends: &[i64], program: &Program) {
    let ends: Vec<_> = ends.iter().map(|end| Position { offset: *end, metadata: String::new() }).collect();
    let look = |topic: &str, _| {
        let own = subtopology.sources.iter().zip(&ends).find(|(source, _)| source.topic == topic);
        ObservedOffsets { committed: own.map(|(_, end)| end), end: own.map(|(_, end)| end.offset) }
    };
    let mut tracker = ProgressTracker::new(program.timing().clone(), |_| 1);
    tracker.observe(look, 0);
    tracker.observe(look, 3_600_000);
    tracker.marks(&subtopology.id.task(0)).into_iter().for_each(|(input, mark)| task.observe(input, mark));
}

/// Stands in for a function that handles one event of each call, and does nothing. A timer is one more event.
fn answer_calls(task: &mut Task, now: i64) -> Option<String> {
    const HANDLED_ONE: &[u8] = &[0x08, 0x01];
    let mut requests = Vec::new();
    let _greeting = task.next_call(now)?;
    task.take_reply(Default::default(), now).unwrap();
    task.tick(now).unwrap();
    while let Some(call) = task.next_call(now) {
        requests.push(String::from_utf8_lossy(&call.request).replace(' ', ""));
        task.take_reply(HANDLED_ONE.into(), now).unwrap();
        task.tick(now).unwrap();
    }
    let probes = requests.first()?.split_once(r#""probes":"#).map_or("no", |(_, rest)| &rest[..1]);
    Some(format!("function: {} events, the first with {probes} probes", requests.len()))
}

fn start(
    control: &ControlState,
    program: &Arc<Program>,
    subtopology: &SubTopology,
    open: impl Fn(Unit, &StorePlan) -> Arc<dyn Store>,
) -> (Task, Vec<i64>) {
    let id = subtopology.id.task(0);
    let stores = subtopology.stores.iter().map(|store| open(Unit::Task(id.clone()), store)).collect();
    let globals = program.plan().globals.iter().filter(|store| subtopology.globals.contains(&store.name));
    let globals = globals.map(|store| open(Unit::Global(store.name.clone()), store)).collect();
    let saved = |topic: &str| control.saved_offsets.iter().find(|saved| saved.topic == topic).unwrap();
    let saved: Vec<_> = subtopology.sources.iter().map(|source| saved(&source.topic)).collect();
    let positions =
        saved.iter().map(|it| Some(Position { offset: it.offset, metadata: it.metadata.clone() }));
    let mut task =
        Task::new(program.clone(), id, stores, globals, positions.collect(), &|_| 1, crate::clock::now_ms())
            .unwrap();
    task.set_queries(&QuerySet::new(control.queries.values().map(|record| {
        let query = Query::new(record, program.destinations().len(), &Environment::default()).unwrap();
        let order = QueryOrder { id: record.id, revision: record.revision, query: Ok(Arc::new(query)) };
        (record.plan.pipeline.as_str(), order)
    })));
    (task, saved.iter().map(|saved| saved.offset).collect())
}

#[rstest]
fn every_kind_of_store_goes_on(
    #[values(true, false)] has_volume: bool,
    #[values(true, false)] is_recompiled: bool,
) {
    for sample in samples() {
        let volume = tempfile::tempdir().unwrap();
        let mut tar = Command::new("tar");
        assert!(
            tar.arg("-xzf")
                .arg(sample.0.join("state.tar.gz"))
                .current_dir(&volume)
                .status()
                .unwrap()
                .success()
        );
        let never = FlushPolicy { max_records: u64::MAX, max_bytes: usize::MAX, max_age: Duration::MAX };
        let (stores, controls) = (Stores::new(&Budget::new(Some(0)), never), sample.control());
        let app = StateDir::open(volume.path(), controls.keys().next().unwrap()).unwrap();

        let mut results = Vec::new();
        for (id, control) in &controls {
            let topology = id.split_once("__").map(|(_, name)| app.of_topology(name).unwrap());
            let (dir, deployment) = (topology.as_ref().unwrap_or(&app), control.deployment.as_ref().unwrap());
            let process_id = dir.load_identity().unwrap().process_id;
            assert!(
                control.pods.values().any(|pod| pod.process_id == Some(process_id)),
                "{id} has a new identity"
            );
            let plan =
                if is_recompiled { sample.recompile(&deployment.plan) } else { deployment.plan.clone() };
            let program = Arc::new(Program::new(&plan, Environment::default()).unwrap());
            let open = |unit: Unit, planned: &StorePlan| -> Arc<dyn Store> {
                if !has_volume {
                    return sample.restore(&program, planned);
                }
                let (path, pin) =
                    (dir.store_path(&unit, &planned.name).unwrap(), deployment.pins[&planned.changelog]);
                let store = stores
                    .open(&path, pin.id, program.store_codec(&planned.name).unwrap().ordered())
                    .unwrap();
                assert_eq!(store.checkpoint().topic_id, pin.id);
                assert!(store.mark(0).is_some_and(|mark| mark.offset > 0), "{} has no offset", planned.name);
                store
            };
            for subtopology in &plan.subtopologies {
                let (mut task, offsets) = start(control, &program, subtopology, open);
                results.extend(sample.go_on(&mut task, subtopology, offsets, &program));
            }
        }
        results.sort();
        assert_eq!(
            results,
            Vec::from_iter(fs::read_to_string(sample.0.join("expected.txt")).unwrap().lines())
        );
    }
}

/// A new kind of store or of control record fails this, until a sample has one.
#[test]
fn the_samples_have_every_kind_of_store_and_of_control_record() {
    fn variants<T: serde::de::DeserializeOwned + std::fmt::Debug>() -> BTreeSet<String> {
        let refusal = serde_json::from_str::<T>(r#""?""#).unwrap_err().to_string();
        refusal.split('`').skip(3).step_by(2).map(str::to_owned).collect()
    }
    let variant = |value: Value| value.as_object().map_or(text(&value), |it| it.keys().cloned().collect());
    let (mut stores, mut records, mut has_certificate) = (BTreeSet::new(), BTreeSet::new(), false);
    for record in samples().iter().flat_map(|sample| sample.lines("control.jsonl")).map(|line| decode(&line))
    {
        if let ControlRecord::Deployment(deployment) = &record {
            stores.extend(deployment.plan.stores().map(|store| variant(json!(store.kind))));
        }
        match record {
            ControlRecord::Certificate(_) => has_certificate = true,
            record => records.extend([variant(json!(record))]),
        }
    }
    assert_eq!((stores, records), (variants::<weir_plan::StoreKind>(), variants::<ControlRecord>()));
    assert!(has_certificate);
}

#[test]
fn every_control_record_is_read_whole_and_none_from_a_newer_release() {
    for mut line in samples().iter().flat_map(|sample| sample.lines("control.jsonl")) {
        let record = decode(&line);
        assert_eq!(line["key"], record.key());
        if !record.is_tombstone() {
            let again: Value = serde_json::from_slice(&record.encode().unwrap()).unwrap();
            for field in ["record", "certificate"] {
                assert_eq!(again[field], line["value"][field]);
            }
            line["value"]["version"] = json!(FORMAT_VERSION + 1);
            let newer = ControlRecord::decode(line["value"].to_string().as_bytes());
            assert!(matches!(newer, Err(ControlError::NewerFormat(_))), "{newer:?}");
        }
    }
}

/// All of a plan but its graces and what follows from them, whose defaults differ between releases.
fn shape(plan: &Plan) -> impl PartialEq + std::fmt::Debug {
    let stores = plan.stores().map(|store| StorePlan { kind: store.kind.with_grace(0), ..store.clone() });
    let tasks =
        plan.subtopologies.iter().map(|part| (part.id.clone(), part.sources.clone(), part.nodes.clone()));
    let topics = plan.topics.iter().map(|planned| (planned.topic.clone(), planned.role.clone()));
    let topics = topics.filter(|(topic, _)| !topic.name.ends_with("-late"));
    (Vec::from_iter(stores), Vec::from_iter(tasks), Vec::from_iter(topics))
}

/// Otherwise an upgrade of the operator would rename a task, a store or a topic, or refuse a running app.
#[test]
fn the_resources_are_read_and_an_unchanged_app_keeps_its_tasks_stores_and_topics() {
    for sample in samples() {
        let controls = sample.control();
        for object in sample.lines("objects.jsonl") {
            match text(&object["kind"]).as_str() {
                "KafkaConnection" => drop(serde_json::from_value::<KafkaConnection>(object).unwrap()),
                "ManagedTopic" => drop(serde_json::from_value::<ManagedTopic>(object).unwrap()),
                "StreamQuery" => drop(serde_json::from_value::<StreamQuery>(object).unwrap()),
                _ => {
                    for part in serde_json::from_value::<StreamApp>(object).unwrap().parts() {
                        let id = part.application_id();
                        let plan = &controls[&id].deployment.as_ref().unwrap().plan;
                        let upgraded = weir_plan::compile(&part.spec, &id, Some(plan)).unwrap();
                        assert_eq!(shape(&upgraded), shape(plan));
                        let edit =
                            weir_plan::edit::Edit::to(Some(plan), &upgraded, &Default::default(), None);
                        assert!(edit.unwrap().is_none_or(|edit| !edit.has_orders() && !edit.needs_stop));
                        assert_eq!(weir_plan::compile(&part.spec, &id, Some(&upgraded)).unwrap(), upgraded);
                    }
                }
            }
        }
    }
}
