//! Edits of a running app.

mod in_flight;
mod random;
mod replays;
mod tables;

use std::collections::BTreeMap;

use weir_plan::PlanError;

use super::{NOW, input, program, show, spec};
use crate::simulation::Editor;
use crate::{Cluster, Produced};

/// An app on topics of three partitions, whose tasks are killed now and then.
struct Live {
    editor: Editor,
    written: Vec<Produced>,
    time: i64,
}

impl Live {
    fn new(pipelines: &str, seed: u64) -> Self {
        Self::on(pipelines, 3, seed)
    }

    fn on(pipelines: &str, partitions: u32, seed: u64) -> Self {
        let mut cluster = Cluster::new(program(pipelines), partitions, seed, NOW).unwrap();
        cluster.kills = Some(12);
        Self { editor: Editor::new(cluster, spec(pipelines)), written: Vec::new(), time: 0 }
    }

    fn append(&mut self, topic: &str, key: &str, value: &str) {
        self.time += 1;
        append(&mut self.editor.cluster, &input(topic, key, value, self.time));
    }

    fn try_edit(&mut self, pipelines: &str, recompute: &[&str]) -> Result<(), PlanError> {
        self.editor.apply(spec(pipelines), recompute)
    }

    fn edit(&mut self, pipelines: &str) {
        self.try_edit(pipelines, &[]).unwrap();
    }

    fn step(&mut self) {
        self.editor.step().unwrap();
    }

    fn finish(&mut self) -> &mut Self {
        self.editor.finish().unwrap();
        self.written.extend(self.editor.cluster.take_written());
        self
    }

    /// `key=value`, in order.
    fn records(&self, topic: &str) -> Vec<String> {
        let own = self.written.iter().filter(|record| record.topic.name == topic);
        own.map(|record| show(record).rsplit_once('@').unwrap().0.to_owned()).collect()
    }

    /// What compaction would leave.
    fn table(&self, topic: &str) -> Vec<String> {
        let records = self.records(topic);
        let last: BTreeMap<_, _> = records.iter().filter_map(|record| record.split_once('=')).collect();
        last.into_iter()
            .filter(|(_, value)| *value != "null")
            .map(|(key, value)| format!("{key}={value}"))
            .collect()
    }
}

fn append(cluster: &mut Cluster, record: &Produced) {
    record.with_record(0, |borrowed| cluster.append(&record.topic.name, borrowed)).unwrap();
}

const ORDERS: &str = "
- {name: orders, from: {topic: orders, valueFormat: json}, onError: {action: DeadLetter, topic: dead}, steps: [{table: {store: orders}}]}";

/// The table of orders, and a pipeline from it to `out`.
fn behind_orders(steps: &str) -> String {
    format!(
        "{ORDERS}\n- {{name: derived, from: {{pipelines: [orders]}}, steps: [{steps}], to: {{topic: out}}}}"
    )
}

fn order(shop: &str, status: &str, total: impl std::fmt::Display) -> String {
    format!(r#"{{"shop":"{shop}","status":"{status}","total":{total}}}"#)
}

const SUM: &str = "{aggregate: {store: sum, valueFormat: long, initial: 0, add: acc + value.total, subtract: acc - value.total}}";
