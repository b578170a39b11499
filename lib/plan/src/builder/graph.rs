//! The nodes, stores and topics of all pipelines, as they are added.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use weir_crds::Duration;
use weir_crds::app::StreamAppSpec;
use weir_crds::pipeline::{Format, Repartition};

use super::flow::{Data, Flow, Placement, RequestedFormat};
use super::path::{Path, Result, millis};
use super::scope::Scope;
use super::topics::Topics;
use crate::{Channel, Encoding, Node, Op, Plan, Policy, Read, StoreKind, StorePlan, op};

/// The engine calls from step to step, so this bounds its stack.
const MAX_CHAIN: usize = 128;
const DEFAULT_GRACE_MS: i64 = 86_400_000;

pub(crate) struct Graph<'a> {
    pub spec: &'a StreamAppSpec,
    /// It prefixes the internal topics.
    pub application_id: &'a str,
    pub topology: Option<&'a str>,
    pub previous: Option<&'a Plan>,
    /// There may be a previous plan that is not at hand.
    pub may_be_running: bool,
    pub gathered: BTreeSet<String>,
    pub vertices: Vec<Vertex>,
    pub stores: BTreeMap<String, StorePlan>,
    pub globals: BTreeSet<String>,
    pub topics: Topics,
    pub policies: BTreeMap<String, Policy>,
    /// The policies that send late records to a topic which the spec does not name.
    pub late_by_default: BTreeSet<String>,
    pub copartitioned: BTreeSet<BTreeSet<String>>,
    pub scope: Rc<Scope>,
}

pub(crate) struct Vertex {
    pub node: Node,
    pub path: Path,
    chain: usize,
}

/// What a step asks of a new store.
pub(crate) struct NewStore<'a> {
    pub name: &'a str,
    pub kind: StoreKind,
    pub key: &'a Data,
    pub value: &'a Data,
    pub asked: RequestedFormat<'a>,
    pub rekeyed: bool,
}

impl<'a> NewStore<'a> {
    /// A store of the flow's own keys and values.
    pub fn of(name: &'a str, kind: StoreKind, flow: &'a Flow) -> Self {
        let rekeyed = !matches!(flow.placement, Placement::ByKey { rekeyed: false, .. });
        Self { name, kind, key: &flow.key, value: &flow.value, asked: RequestedFormat::default(), rekeyed }
    }
}

impl<'a> Graph<'a> {
    pub fn new(
        spec: &'a StreamAppSpec,
        application_id: &'a str,
        topology: Option<&'a str>,
        previous: Option<&'a Plan>,
    ) -> Self {
        Self {
            spec,
            application_id,
            topology,
            previous,
            may_be_running: false,
            gathered: previous.map(|plan| plan.gathered.clone()).unwrap_or_default(),
            vertices: Vec::new(),
            stores: BTreeMap::new(),
            globals: BTreeSet::new(),
            topics: Topics::default(),
            policies: BTreeMap::new(),
            late_by_default: BTreeSet::new(),
            copartitioned: BTreeSet::new(),
            scope: Rc::new(Scope { secrets: spec.secret_names(), ..Scope::default() }),
        }
    }

    /// Adds a node that takes the flow's records.
    pub fn append(&mut self, path: &Path, mut flow: Flow, op: Op) -> Result<Flow> {
        let index = self.vertices.len();
        let mut chain = 1;
        for tail in std::mem::replace(&mut flow.tails, vec![index]) {
            self.vertices[tail].node.next.push(index);
            chain = chain.max(self.vertices[tail].chain + 1);
        }
        if chain > MAX_CHAIN {
            let cause =
                format!("a record passes at most {MAX_CHAIN} steps; write to a topic and read on from there");
            return Err(path.invalid(cause));
        }
        let pipeline = self.spec.pipelines[path.pipeline].name.clone();
        let node =
            Node { pipeline, place: path.place.clone(), policy: flow.policy.clone(), op, next: Vec::new() };
        self.vertices.push(Vertex { node, path: path.clone(), chain });
        Ok(flow)
    }

    pub fn previous_store(&self, name: &str) -> Option<&'a StorePlan> {
        let previous = self.previous?;
        previous.stores().chain(&previous.retired_stores).find(|store| store.name == name)
    }

    /// Adds a store, with a changelog of its own unless it is restored from a `source`.
    pub fn store(&mut self, path: &Path, new: NewStore<'_>, source: Option<&str>) -> Result<StorePlan> {
        let name = new.name;
        path.check_name(name)?;
        if self.stores.contains_key(name) {
            return Err(path.invalid(format!("another step has a store named {name:?}; choose another name")));
        }
        let changelog =
            source.map_or_else(|| format!("{}-{name}-changelog", self.application_id), str::to_owned);
        if source.is_none() {
            self.topics.changelog(path, &changelog, new.kind)?;
        }
        let before = self.previous_store(name);
        let store = StorePlan {
            name: name.to_owned(),
            changelog_is_source: source.is_some(),
            kind: before.map_or(new.kind, |before| new.kind.after(before.kind)),
            key: new.key.stored(
                RequestedFormat::default(),
                before.map(|store| &store.key),
                Format::String,
                &changelog,
            ),
            value: new.value.stored(new.asked, before.map(|store| &store.value), Format::Json, &changelog),
            rekeyed: new.rekeyed,
            by_value: false,
            changelog,
        };
        if let Some(change) = before.and_then(|before| breaking_change(before, &store)) {
            let cause =
                format!("this changes the {change} of the store {name:?}, which its data would not fit");
            return Err(path.unsafe_edit(cause));
        }
        self.stores.insert(name.to_owned(), store.clone());
        Ok(store)
    }

    /// `path` is that of the window. `buffer` is the store in which its results wait for the close, if they do.
    pub fn grace(&self, path: &Path, given: Option<Duration>, buffer: Option<&str>) -> Result<i64> {
        let path = path.field("grace");
        let runs_without = |name: &str| {
            let mut stores = self.previous.into_iter().flat_map(|plan| plan.stores());
            self.may_be_running || stores.any(|store| store.name == name && store.kind.grace() == Some(0))
        };
        match (given, buffer) {
            (Some(given), _) => millis(&path, given),
            (None, None) => Ok(DEFAULT_GRACE_MS),
            (None, Some(buffer)) if runs_without(buffer) => Ok(0),
            (None, Some(_)) => Err(path.invalid(
                "results wait here until their window closes, so say how far out of order a record may be, as in \
                 `grace: 1m`; each result comes that much later, and a record that is further behind goes to onLate",
            )),
        }
    }

    pub fn late_topic(&self) -> String {
        format!("{}-late", self.application_id)
    }

    pub fn repartition_topic(&self, name: &str) -> String {
        format!("{}-{name}-repartition", self.application_id)
    }

    /// Adds a repartition topic for the flow's keys and values.
    pub fn channel(&mut self, path: &Path, flow: &Flow, asked: &Repartition, name: &str) -> Result<Channel> {
        let topic = self.repartition_topic(asked.name.as_deref().unwrap_or(name));
        self.topics.repartition(path, &topic)?;
        if asked.partitions == Some(0) {
            return Err(path.invalid("a repartition needs at least one partition"));
        }
        let before = earlier_channel(self.previous, &topic);
        let field = |name| path.field("repartition").field(name);
        let key = RequestedFormat::new(&field("keySchema"), asked.key_format, asked.key_schema.as_deref())?;
        let value =
            RequestedFormat::new(&field("valueSchema"), asked.value_format, asked.value_schema.as_deref())?;
        let channel = Channel {
            key: flow.key.stored(key, before.map(|channel| &channel.key), Format::String, &topic),
            value: flow.value.stored(value, before.map(|channel| &channel.value), Format::Json, &topic),
            partitions: asked.partitions,
            by_value: flow.key.has_spellings(),
            topic,
        };
        let shape = |channel: &Channel| (channel.key.format, channel.value.format, channel.partitions);
        if before.is_some_and(|before| shape(before) != shape(&channel)) {
            let cause = format!(
                "this changes the formats or partitions of {}, which may hold records",
                channel.topic
            );
            return Err(path.unsafe_edit(cause));
        }
        Ok(channel)
    }

    /// Adds `writer`, which must have a channel, and the node that reads from it.
    pub fn pass_through(&mut self, path: &Path, flow: Flow, channel: Channel, writer: Op) -> Result<Flow> {
        let changes = matches!(writer, Op::Regroup(_));
        let Channel { topic, key, value, .. } = channel;
        let flow = Flow {
            tails: Vec::new(),
            key: Data::Encoded(key.clone()),
            value: Data::Encoded(value.clone()),
            placement: Placement::ByKey { topics: [topic.clone()].into(), rekeyed: true },
            windowed: false,
            suffix: None,
            ..self.append(path, flow, writer)?
        };
        let read = Read {
            topic,
            key,
            value,
            timestamp: None,
            timestamp_unit: None,
            max_ahead: None,
            idle_after: None,
            changes,
            trusts_keys: flow.trusts_keys,
        };
        self.append(path, flow, Op::Read(read))
    }

    /// Brings the records of each key to one task, through a topic that is called `name` unless the user
    /// named it. `meets` is the encoding of the keys that they will meet.
    pub fn by_key(
        &mut self,
        path: &Path,
        mut flow: Flow,
        name: &str,
        meets: Option<&Encoding>,
    ) -> Result<Flow> {
        let Placement::Scattered(asked) = &flow.placement else {
            self.meet(&[&flow]);
            return Ok(flow);
        };
        if let Some(encoding) = meets {
            flow.key = Data::Encoded(encoding.clone());
        }
        let channel = self.channel(path, &flow, asked, name)?;
        let writer =
            Op::Repartition(op::Repartition { channel: channel.clone(), by: None, keep_null_keys: false });
        self.pass_through(path, flow, channel, writer)
    }

    /// Sends all records of an input, even those with no key, to the partitions of their keys.
    pub fn gather(&mut self, path: &Path, flow: Flow) -> Result<Flow> {
        let name = format!("{}-source", self.spec.pipelines[path.pipeline].name);
        let channel = self.channel(path, &flow, &Repartition::default(), &name)?;
        let writer =
            Op::Repartition(op::Repartition { channel: channel.clone(), by: None, keep_null_keys: true });
        self.pass_through(path, flow, channel, writer)
    }

    /// Notes that the flows' records meet by key.
    pub fn meet(&mut self, flows: &[&Flow]) {
        let mut group = BTreeSet::new();
        for flow in flows {
            if let Placement::ByKey { topics, .. } = &flow.placement {
                group.extend(topics.iter().cloned());
            }
        }
        if group.len() > 1 {
            self.copartitioned.insert(group);
        }
    }
}

fn breaking_change(before: &StorePlan, after: &StorePlan) -> Option<String> {
    let formats = |part: &str, before: &Encoding, after: &Encoding| {
        (before.format != after.format)
            .then(|| format!("{part} format ({} to {})", before.format, after.format))
    };
    let shape = match (before.kind, after.kind) {
        _ if before.changelog != after.changelog => Some("changelog"),
        _ if before.rekeyed != after.rekeyed => Some("key"),
        // The length of a time to live is not in the data, but whether there is one is.
        (StoreKind::KeyValue { ttl: before }, StoreKind::KeyValue { ttl: after }) => {
            (before.is_some() != after.is_some()).then_some("expiry")
        }
        (before, after) if (before == StoreKind::Timers) != (after == StoreKind::Timers) => Some("use"),
        (before, after) => (before.with_grace(0) != after.with_grace(0)).then_some("window"),
    };
    let shape = shape.map(str::to_owned);
    shape
        .or_else(|| formats("key", &before.key, &after.key))
        .or_else(|| formats("value", &before.value, &after.value))
}

pub(crate) fn earlier_channel<'a>(previous: Option<&'a Plan>, topic: &str) -> Option<&'a Channel> {
    previous?.channels().find(|channel| channel.topic == topic)
}
