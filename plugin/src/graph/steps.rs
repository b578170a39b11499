//! A plan's nodes, in the words of the spec.
#![deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]

use serde::Serialize;
use weir_crds::Duration;
use weir_plan::{
    Channel, Emission, Encoding, Fold, Node, Op, Side, StoreKind, StorePlan, TopicRef, WindowKind, op,
};

const MAX_LABEL_CHARS: usize = 100;

#[derive(Debug, Default, Serialize)]
pub struct Step {
    pub pipeline: String,
    /// `from`, `steps[1]` or `to`. One step of the spec can make several of these.
    pub place: String,
    pub kind: &'static str,
    /// For people to read.
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reads: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writes: Option<TopicRef>,
    pub stores: Vec<String>,
    /// Positions among the sub-topology's steps.
    pub next: Vec<usize>,
}

impl Step {
    /// On one line, and short enough to draw.
    pub fn label(&self) -> String {
        let label =
            [self.kind].into_iter().chain(self.detail.split_whitespace()).collect::<Vec<_>>().join(" ");
        match label.char_indices().nth(MAX_LABEL_CHARS) {
            Some((end, _)) => format!("{}…", &label[..end]),
            None => label,
        }
    }
}

pub fn topic_label(topic: &TopicRef) -> String {
    topic
        .connection
        .as_ref()
        .map_or(topic.name.clone(), |connection| format!("{} on {connection}", topic.name))
}

pub fn step(node: &Node, stores: &[StorePlan]) -> Step {
    let span =
        |name: &String| stores.iter().find(|store| store.name == *name).and_then(|store| span(store.kind));
    let (kind, details): (_, Vec<Option<String>>) = match &node.op {
        Op::Read(read) => {
            let schema =
                |field: &str, own: &Encoding| own.reader.as_ref().map(|_| format!("read as {field}"));
            let trust = read.trusts_keys.then(|| "keys: Trust".to_owned());
            // A repartition only passes its input's schemas on.
            let schemas = [schema("keySchema", &read.key), schema("valueSchema", &read.value)];
            let schemas = schemas.into_iter().filter(|_| node.place == "from");
            ("from", [Some(read.topic.clone()), trust].into_iter().chain(schemas).collect())
        }
        Op::Enter => ("from", vec![Some("pipelines".to_owned())]),
        Op::Filter(op::Filter { condition, .. }) => ("filter", vec![Some(condition.clone())]),
        Op::Map(op::Map { key, value, headers, .. }) => {
            ("map", vec![named("key", key), named("value", value), named("headers", headers)])
        }
        Op::FlatMap(op::FlatMap { items, key, .. }) => {
            ("flatMap", vec![Some(items.clone()), named("key", key)])
        }
        Op::Repartition(op::Repartition { channel, by, .. }) => {
            ("repartition", vec![Some(channel.topic.clone()), by_value(channel), named("by", by)])
        }
        Op::Regroup(op::Regroup { channel, key, .. }) => {
            ("repartition", vec![Some(channel.topic.clone()), by_value(channel), Some(format!("by: {key}"))])
        }
        Op::Table(op::Table { store }) => ("table", vec![Some(store.clone()), span(store)]),
        Op::Aggregate(op::Aggregate { store, fold, emit }) => {
            let emit = match emit {
                Emission::Every => None,
                Emission::Latest => Some("emit: Latest".to_owned()),
                Emission::Final { .. } => Some("emit: Final".to_owned()),
            };
            (fold_name(fold), vec![Some(store.clone()), span(store), emit])
        }
        Op::Dedupe(op::Dedupe { store, by, .. }) => ("dedupe", vec![Some(store.clone()), named("by", by)]),
        Op::Lookup(op::Lookup { store, global, optional, lookup, .. }) => {
            let table = format!("{}table {store}", if *global { "global " } else { "" });
            ("join", vec![Some(table), optional.then(|| "Left".to_owned()), named("lookup", lookup)])
        }
        Op::TableJoin(op::TableJoin { side, kind, other, .. }) => {
            let details = [format!("table {}", other.store), format!("{kind:?}"), side_name(*side)];
            ("join", details.map(Some).into())
        }
        Op::StreamJoin(join) => {
            let details = [
                Some("stream".to_owned()),
                Some(format!("{:?}", join.kind)),
                span(&join.own),
                Some(side_name(join.side)),
            ];
            ("join", details.into())
        }
        Op::Function(call) => {
            let handler = (call.handler != call.function).then(|| format!("handler {}", call.handler));
            ("function", vec![Some(call.function.clone()), handler])
        }
        Op::Write(write) => {
            let subject = |part: &str, own: &Option<Encoding>| {
                Some(format!("{part} subject by {:?}", own.as_ref()?.strategy?))
            };
            let topic = Some(topic_label(&write.topic));
            ("to", vec![topic, subject("key", &write.key), subject("value", &write.value)])
        }
        Op::Attach(_) => ("queries", vec![]),
    };
    let facts = node.op.facts();
    Step {
        pipeline: node.pipeline.clone(),
        place: node.place.clone(),
        kind,
        detail: details.into_iter().flatten().collect::<Vec<_>>().join(", "),
        reads: if let Op::Read(read) = &node.op { Some(read.topic.clone()) } else { None },
        writes: facts.sink().cloned().or(node.op.channel().map(|channel| TopicRef::local(&channel.topic))),
        stores: facts.stores.iter().map(|store| store.name.clone()).collect(),
        next: node.next.clone(),
    }
}

fn named(field: &str, expression: &Option<String>) -> Option<String> {
    expression.as_ref().map(|expression| format!("{field}: {}", expression.trim()))
}

/// Other keys have one spelling, and go to the same partition either way.
fn by_value(channel: &Channel) -> Option<String> {
    (channel.by_value && channel.key.has_spellings()).then(|| "keys by value".to_owned())
}

fn fold_name(fold: &Fold) -> &'static str {
    match fold {
        Fold::Count => "count",
        Fold::Expressions { initial: None, .. } => "reduce",
        Fold::Expressions { .. } => "aggregate",
    }
}

fn side_name(side: Side) -> String {
    if side == Side::Left { "left side" } else { "right side" }.to_owned()
}

/// The time that a store's entries cover.
fn span(kind: StoreKind) -> Option<String> {
    let time = |millis: i64| Duration::from_millis(millis.unsigned_abs());
    Some(match kind {
        StoreKind::KeyValue { ttl } => format!("ttl {}", time(ttl?)),
        StoreKind::Windowed(windows) => match windows.kind {
            WindowKind::Hopping { size, advance } if size == advance => format!("tumbling {}", time(size)),
            WindowKind::Hopping { size, advance } => {
                format!("hopping {} every {}", time(size), time(advance))
            }
            WindowKind::Sliding { size } => format!("sliding {}", time(size)),
            WindowKind::Session { gap } => format!("session gap {}", time(gap)),
        },
        StoreKind::JoinSide(window) => {
            format!("{} before to {} after", time(window.before), time(window.after))
        }
        StoreKind::Final(_) | StoreKind::Unmatched(_) | StoreKind::Timers => return None,
    })
}
