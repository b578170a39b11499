//! A plan's nodes, in the words of the spec.

use serde::Serialize;
use weir_crds::Duration;
use weir_plan::{
    Channel, Emission, Encoding, Fold, Node, Op, Side, StoreKind, StorePlan, TopicRef, WindowKind,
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
    let (kind, details, stores): (_, Vec<Option<String>>, Vec<&String>) = match &node.op {
        Op::Read(read) => {
            let schema =
                |field: &str, own: &Encoding| own.reader.as_ref().map(|_| format!("read as {field}"));
            let trust = read.trusts_keys.then(|| "keys: Trust".to_owned());
            // A repartition only passes its input's schemas on.
            let schemas = [schema("keySchema", &read.key), schema("valueSchema", &read.value)];
            let schemas = schemas.into_iter().filter(|_| node.place == "from");
            ("from", [Some(read.topic.clone()), trust].into_iter().chain(schemas).collect(), vec![])
        }
        Op::Enter => ("from", vec![Some("pipelines".to_owned())], vec![]),
        Op::Filter { condition, .. } => ("filter", vec![Some(condition.clone())], vec![]),
        Op::Map { key, value, headers, .. } => {
            ("map", vec![named("key", key), named("value", value), named("headers", headers)], vec![])
        }
        Op::FlatMap { items, key, .. } => ("flatMap", vec![Some(items.clone()), named("key", key)], vec![]),
        Op::Repartition { channel, by, .. } => {
            ("repartition", vec![Some(channel.topic.clone()), by_value(channel), named("by", by)], vec![])
        }
        Op::Regroup { channel, key, .. } => (
            "repartition",
            vec![Some(channel.topic.clone()), by_value(channel), Some(format!("by: {key}"))],
            vec![],
        ),
        Op::Table { store } => ("table", vec![Some(store.clone()), span(store)], vec![store]),
        Op::Aggregate { store, fold, emit } => {
            let (emit, waiting) = match emit {
                Emission::Every => (None, None),
                Emission::Latest => (Some("emit: Latest".to_owned()), None),
                Emission::Final { store, .. } => (Some("emit: Final".to_owned()), Some(store)),
            };
            (
                fold_name(fold),
                vec![Some(store.clone()), span(store), emit],
                [store].into_iter().chain(waiting).collect(),
            )
        }
        Op::Dedupe { store, by, .. } => ("dedupe", vec![Some(store.clone()), named("by", by)], vec![store]),
        Op::Lookup { store, global, optional, lookup, .. } => {
            let table = format!("{}table {store}", if *global { "global " } else { "" });
            (
                "join",
                vec![Some(table), optional.then(|| "Left".to_owned()), named("lookup", lookup)],
                vec![store],
            )
        }
        Op::TableJoin { side, kind, other, .. } => {
            let details = [format!("table {}", other.store), format!("{kind:?}"), side_name(*side)];
            ("join", details.map(Some).into(), other.stores().collect())
        }
        Op::StreamJoin(join) => {
            let details = [
                Some("stream".to_owned()),
                Some(format!("{:?}", join.kind)),
                span(&join.own),
                Some(side_name(join.side)),
            ];
            ("join", details.into(), [&join.own, &join.other].into_iter().chain(&join.unmatched).collect())
        }
        Op::Function(call) => {
            let handler = (call.handler != call.function).then(|| format!("handler {}", call.handler));
            (
                "function",
                vec![Some(call.function.clone()), handler],
                call.stores.iter().chain(&call.timers).collect(),
            )
        }
        Op::Write(write) => {
            let subject = |part: &str, own: &Option<Encoding>| {
                Some(format!("{part} subject by {:?}", own.as_ref()?.strategy?))
            };
            let topic = Some(topic_label(&write.topic));
            ("to", vec![topic, subject("key", &write.key), subject("value", &write.value)], vec![])
        }
        Op::Attach(attachment) => ("queries", vec![], vec![&attachment.store]),
    };
    Step {
        pipeline: node.pipeline.clone(),
        place: node.place.clone(),
        kind,
        detail: details.into_iter().flatten().collect::<Vec<_>>().join(", "),
        reads: if let Op::Read(read) = &node.op { Some(read.topic.clone()) } else { None },
        writes: match &node.op {
            Op::Write(write) => Some(write.topic.clone()),
            op => op.channel().map(|channel| TopicRef::local(&channel.topic)),
        },
        stores: stores.into_iter().cloned().collect(),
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
        _ => return None,
    })
}
