//! Changelogs and committed offsets, which another program may have written.

use std::sync::{Arc, LazyLock};

use weir_engine::{Environment, MemoryStore, Position, Program, Record, Store, Task, WriteSet};

/// Every kind of store, in one sub-topology.
const APP: &str = r#"
apiVersion: weir.dev/v1alpha1
kind: StreamApp
metadata: {name: app}
spec:
  pipelines:
    - {name: in, from: {topic: in}, onError: {action: Skip}}
    - {name: right, from: {topic: right}, onError: {action: Skip}}
    - {name: a, from: {pipelines: [in]}, steps: [count: {store: a}]}
    - {name: b, from: {pipelines: [in]}, steps: [dedupe: {store: b, within: 1s}]}
    - {name: c, from: {pipelines: [in]}, steps: [count: {store: c, window: {grace: 0s, tumbling: {size: 1s}}, emit: Final}]}
    - {name: d, from: {pipelines: [in]}, steps: [count: {store: d, window: {grace: 0s, sliding: {size: 1s}}}]}
    - {name: e, from: {pipelines: [in]}, steps: [count: {store: e, window: {grace: 0s, session: {gap: 1s}}}]}
    - name: f
      from: {pipelines: [in]}
      steps: [join: {stream: right, type: Outer, store: f, within: {grace: 0s, before: 1s, after: 1s}, value: left}]
"#;

/// Restores one record into one store, and then runs a task on it.
pub fn changelog(bytes: &[u8]) {
    static PROGRAM: LazyLock<Arc<Program>> = LazyLock::new(|| {
        let app = weir_crds::manifest::read_stream_app(APP.as_bytes()).expect("it is an app");
        let plan = weir_plan::compile(&app.spec, "app", None).expect("it compiles");
        Arc::new(Program::new(&plan, Environment::default()).expect("it runs"))
    });
    let Some(([choice, key_length, metadata_length, timestamp @ ..], rest)) = bytes.split_first_chunk::<11>()
    else {
        return;
    };
    let Some((key, rest)) = rest.split_at_checked((*key_length).into()) else { return };
    let Some((metadata, value)) = rest.split_at_checked((*metadata_length).into()) else { return };
    let record = Record {
        offset: 0,
        timestamp: i64::from_be_bytes(*timestamp),
        key: Some(key),
        value: Some(value),
        headers: &[(b"v", Some(&[3]))],
    };

    let subtopology = &PROGRAM.plan().subtopologies[0];
    let stores: Vec<Arc<MemoryStore>> = subtopology.stores.iter().map(|_| Arc::default()).collect();
    let chosen = usize::from(*choice) % stores.len();
    let codec = PROGRAM.store_codec(&subtopology.stores[chosen].name).expect("the plan has the store");
    let mut writes = WriteSet::new(true);
    if codec.restore(&record, &mut writes).is_ok() {
        stores[chosen].apply(&writes, None);
    }

    let stores = stores.into_iter().map(|store| store as Arc<dyn Store>).collect();
    let position = Position { offset: 0, metadata: String::from_utf8_lossy(metadata).into_owned() };
    let inputs = vec![Some(position); subtopology.sources.len()];
    let _ =
        Task::new(PROGRAM.clone(), subtopology.id.task(0), stores, Vec::new(), inputs, &|_| 1, i64::MAX / 4)
            .and_then(|mut task| {
                for (offset, timestamp) in [(0, record.timestamp), (1, 0), (2, 1 << 40)] {
                    for input in 0..subtopology.sources.len() {
                        task.offer(
                            input,
                            &Record { offset, timestamp, key: key.get(..1), ..record },
                            1 << 41,
                        )?;
                        task.reached_end(input, offset + 1, 1 << 41)?;
                    }
                }
                task.tick(1 << 41).map(|()| task.seal())
            });
}
