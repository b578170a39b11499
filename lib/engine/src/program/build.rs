//! Builds a sub-topology's graph. A plan comes from a topic, so nothing in it is taken on trust.

use weir_crds::pipeline::Format;
use weir_expr::Usage;
use weir_plan::{
    self as plan, ACC, Emission, Encoding, ITEM, InputTiming, Op, Plan, SIDES, Side, StoreKind, StorePlan,
    TaskTiming, TopicRef,
};

use super::clocks::Clocks;
use super::graph::*;
use super::{Environment, ProgramError, needs};
use crate::formula::Formula;
use crate::message::Coder;
use crate::state::{StoreCodec, Timer};
use weir_format::Part;

const DEFAULT_MAX_RECORD_BYTES: usize = 1 << 20;
const MAX_AGE_MARGIN_MS: i64 = 30_000;

pub(super) type Result<T> = std::result::Result<T, ProgramError>;

pub(crate) struct Builder<'a> {
    pub plan: &'a Plan,
    pub subtopology: &'a plan::SubTopology,
    pub destinations: &'a [TopicRef],
    pub environment: &'a Environment,
}

impl Builder<'_> {
    pub fn graph(&self, timing: &TaskTiming) -> Result<Graph> {
        let subtopology = self.subtopology;
        if timing.inputs.len() != subtopology.sources.len() {
            return Err(lacks("a number for each sub-topology"));
        }
        let clocks = Clocks::new(subtopology, timing);
        let global = |name: &String| {
            self.store_spec(
                self.plan.globals.iter().find(|store| store.name == *name).ok_or_else(|| lacks(name))?,
            )
        };
        let policy = |policy: &plan::Policy| {
            Ok(Policy { on_error: self.remedy(&policy.on_error)?, on_late: self.remedy(&policy.on_late)? })
        };
        let (rows, merged) = (subtopology.rows(), subtopology.orders.merge_until.as_ref());
        let inputs =
            timing.inputs.iter().flat_map(|input| std::iter::repeat_n(input, merged.map_or(1, Vec::len)));
        let mut graph = Graph {
            range_room: plan::range::Ranges::room(&subtopology.stores),
            stores: subtopology.stores.iter().map(|store| self.store_spec(store)).collect::<Result<_>>()?,
            globals: subtopology.globals.iter().map(global).collect::<Result<_>>()?,
            policies: subtopology.policies.values().map(policy).collect::<Result<_>>()?,
            nodes: subtopology
                .nodes
                .iter()
                .enumerate()
                .map(|(index, node)| self.node(index, node, &clocks, rows[index].is_some()))
                .collect::<Result<_>>()?,
            inputs: inputs.map(|input| self.input(input)).collect::<Result<_>>()?,
            has_waits: timing.inputs.iter().any(|input| input.awaits_itself || !input.awaits.is_empty()),
            clocks,
            calling: self.calling().collect(),
            json: [self.json(Part::Key)?, self.json(Part::Value)?],
            meetings: Vec::new(),
            orders: Default::default(),
        };
        needs::work_out(&mut graph);
        super::branches::put_joins_first(&mut graph.nodes);
        super::branches::index(&mut graph.nodes);
        self.add_meetings(&mut graph)?;
        self.add_orders(&mut graph, &rows)?;
        Ok(graph)
    }

    fn input(&self, timing: &InputTiming) -> Result<Input> {
        let topic = timing.topic.as_str();
        let mut groups: Vec<(&plan::Read, Vec<usize>)> = Vec::new();
        for (index, node) in self.subtopology.nodes.iter().enumerate() {
            if let Op::Read(read) = &node.op
                && read.topic == topic
            {
                match groups
                    .iter_mut()
                    .find(|(first, _)| (&first.key, &first.value) == (&read.key, &read.value))
                {
                    Some((_, readers)) => readers.push(index),
                    None => groups.push((read, vec![index])),
                }
            }
        }
        let decoder = |(read, readers): (&plan::Read, _)| {
            let (key, is_internal) = (self.coder(&read.key, Part::Key)?, self.plan.is_internal(topic));
            let value =
                if is_internal { self.marking(&read.value)? } else { self.coder(&read.value, Part::Value)? };
            Ok(Decoder { key, value, changes: read.changes, is_internal, needs: Needs::default(), readers })
        };
        let decoders = groups.into_iter().map(decoder).collect::<Result<_>>()?;
        Ok(Input {
            topic: topic.to_owned(),
            decoders,
            feeds_lookup: false,
            timing: timing.clone(),
            is_held: false,
            partition: None,
            replay_until: Vec::new(),
        })
    }

    fn node(&self, index: usize, node: &plan::Node, clocks: &Clocks, takes_rows: bool) -> Result<Node> {
        let place = format!("pipeline {}, {}", node.pipeline, node.place);
        if node.next.iter().any(|next| !(index + 1..self.subtopology.nodes.len()).contains(next)) {
            return Err(lacks("a step that follows"));
        }
        let policy = self.subtopology.policies.keys().position(|name| *name == node.policy);
        let step =
            self.step(index, node, clocks).map_err(|error| ProgramError(format!("{place}: {error}")))?;
        // To undo the update of a derived store would part it from its table.
        let is_derived = match &step {
            Step::Table { .. } => takes_rows,
            Step::Aggregate(aggregate) => aggregate.regrouped,
            _ => false,
        };
        Ok(Node {
            index,
            policy: policy.ok_or_else(|| lacks(&node.policy))?,
            step,
            takes_rows,
            guards_next: is_derived || node.next.len() > 1,
            filled_by: None,
            withdraws_for: Vec::new(),
            takes_replay: false,
            gates_replay: false,
            next: node.next.clone(),
            branches: None,
            wanted: Needs::default(),
            timer: self.timer(&node.op)?,
            keyed: None,
            place,
        })
    }

    fn step(&self, index: usize, node: &plan::Node, clocks: &Clocks) -> Result<Step> {
        Ok(match &node.op {
            Op::Read(read) => Step::Read(Read {
                timestamp: self.optional("timestamp", &read.timestamp, &[])?,
                timestamp_text: read.timestamp.as_deref().map(crate::printable).unwrap_or_default(),
                unit: read.timestamp_unit,
                max_ahead: read.max_ahead,
                source: clocks.sources.iter().position(|source| source.rule == read.time_source()),
            }),
            Op::Enter => Step::Enter,
            Op::Filter { condition, table: false } => Step::Filter(self.formula("filter", condition, &[])?),
            Op::Filter { condition, table: true } => {
                Step::TableFilter(self.formula("filter", condition, &[])?)
            }
            Op::Map { key, value, headers, table } => Step::Map(Map {
                key: self.optional("key", key, &[])?,
                value: self.optional("value", value, &[])?,
                headers: self.optional("headers", headers, &[])?,
                table: *table,
            }),
            Op::FlatMap { items, key, value } => Step::FlatMap {
                items: self.formula("items", items, &[])?,
                key: self.optional("key", key, ITEM)?,
                value: self.formula("value", value, ITEM)?,
            },
            Op::Repartition { channel, by, keep_null_keys } => Step::Repartition {
                channel: self.channel(channel, clocks)?,
                by: self.identity(by)?,
                keep_null_keys: *keep_null_keys,
            },
            Op::Regroup { channel, key, value } => Step::Regroup {
                channel: self.channel(channel, clocks)?,
                key: self.formula("key", key, &[])?,
                value: self.optional("value", value, &[])?,
            },
            Op::Table { store } => Step::Table { store: self.store(store)? },
            Op::Aggregate { store, fold, emit } => Step::Aggregate(self.aggregate(index, store, fold, emit)?),
            Op::Dedupe { store, by, per_key, by_value } => Step::Dedupe(Dedupe {
                store: self.store(store)?,
                by: self.identity(by)?,
                per_key: *per_key,
                by_value: *by_value,
            }),
            Op::Lookup { store, global, optional: is_optional, lookup, value } => Step::Lookup(Lookup {
                store: match global {
                    true => self
                        .subtopology
                        .globals
                        .iter()
                        .position(|name| name == store)
                        .ok_or_else(|| lacks(store))?,
                    false => self.store(store)?,
                },
                global: *global,
                optional: *is_optional,
                lookup: self.optional("lookup", lookup, &[])?,
                value: self.formula("value", value, SIDES)?,
            }),
            Op::TableJoin { side, kind, other, value } => Step::TableJoin(TableJoin {
                side: *side,
                kind: *kind,
                other: self.view(other)?,
                value: self.formula("value", value, SIDES)?,
            }),
            Op::StreamJoin(join) => Step::StreamJoin(self.stream_join(join)?),
            Op::Function(call) => Step::Function(Box::new(self.function(index, call)?)),
            Op::Attach(plan::Attachment { store, key, value, .. }) => {
                // Queries come and go, and may read any field. Text they decode themselves.
                let usage = |encoding: &Option<Encoding>| match encoding.as_ref().map(|known| known.format) {
                    Some(Format::String | Format::Bytes) => Usage::Unused,
                    _ => Usage::Whole,
                };
                let needs = Needs { key: usage(key), value: usage(value), old: false };
                Step::Attach { pipeline: node.pipeline.clone(), store: self.store(store)?, needs }
            }
            Op::Write(write) => Step::Write(Write {
                to: self.destination(&write.topic)?,
                key: write.key.as_ref().map(|key| self.coder(key, Part::Key)).transpose()?,
                value: write.value.as_ref().map(|value| self.coder(value, Part::Value)).transpose()?,
                window: write.window,
            }),
        })
    }

    fn calling(&self) -> impl Iterator<Item = usize> {
        let nodes = self.subtopology.nodes.iter().enumerate();
        nodes.filter(|(_, node)| matches!(node.op, Op::Function(_))).map(|(index, _)| index)
    }

    fn function(&self, index: usize, call: &plan::FunctionCall) -> Result<Function> {
        let store = |name: &String, kind| {
            Some(self.store(name)?).filter(|store| self.kind(*store) == kind).ok_or_else(|| lacks(name))
        };
        let stores = call.stores.iter().map(|name| store(name, StoreKind::KeyValue { ttl: None }));
        Ok(Function {
            index: self.calling().take_while(|earlier| *earlier < index).count(),
            name: call.function.clone(),
            handler: call.handler.clone(),
            timeout_ms: call.timeout_ms,
            key: self.coder(&call.key, Part::Key)?,
            value: self.coder(&call.value, Part::Value)?,
            output_key: call.output_key.as_ref().map(|key| self.coder(key, Part::Key)).transpose()?,
            output_value: self.coder(&call.output_value, Part::Value)?,
            stores: stores.collect::<Result<_>>()?,
            timers: call.timers.as_ref().map(|name| store(name, StoreKind::Timers)).transpose()?,
        })
    }

    fn aggregate(&self, index: usize, store: &str, fold: &plan::Fold, emit: &Emission) -> Result<Aggregate> {
        let store = self.store(store)?;
        let fold = match fold {
            plan::Fold::Count => Fold::Count,
            plan::Fold::Expressions { initial, add, subtract, merge } => Fold::Formulas(Box::new(Formulas {
                initial: self.optional("initial", initial, &[])?,
                add: self.formula("add", add, ACC)?,
                subtract: self.optional("subtract", subtract, ACC)?,
                merge: self.optional("merge", merge, SIDES)?,
            })),
        };
        let emit = match emit {
            Emission::Every => Emit::Every,
            Emission::Latest => Emit::Latest,
            Emission::Final { store, .. } => Emit::Final { store: self.store(store)? },
        };
        let windows = if let StoreKind::Windowed(windows) = self.kind(store) { Some(windows) } else { None };
        Ok(Aggregate { store, windows, regrouped: self.gets_changes(index), swapped_by: None, fold, emit })
    }

    /// Whether a node is fed by the repartition of a table. Only a change of policy can lie in between.
    fn gets_changes(&self, index: usize) -> bool {
        let mut before = self.subtopology.nodes.iter().enumerate().take(index);
        before.any(|(parent, node)| {
            node.next.contains(&index)
                && match &node.op {
                    Op::Read(read) => read.changes,
                    Op::Enter => self.gets_changes(parent),
                    _ => false,
                }
        })
    }

    pub(super) fn view(&self, view: &plan::View) -> Result<View> {
        let step = |step: &plan::ViewStep| {
            Ok(match step {
                plan::ViewStep::Filter(condition) => {
                    ViewStep::Filter(self.formula("filter", condition, &[])?)
                }
                plan::ViewStep::Map(value) => ViewStep::Map(self.formula("value", value, &[])?),
                plan::ViewStep::Headers(headers) => {
                    ViewStep::Headers(self.formula("headers", headers, &[])?)
                }
                plan::ViewStep::Join { store, kind, value } => ViewStep::Join {
                    store: self.store(store)?,
                    kind: *kind,
                    value: self.formula("value", value, SIDES)?,
                },
            })
        };
        Ok(View {
            store: self.store(&view.store)?,
            steps: view.steps.iter().map(step).collect::<Result<_>>()?,
        })
    }

    fn stream_join(&self, join: &plan::StreamJoin) -> Result<StreamJoin> {
        let side =
            |name: &str| Ok::<_, ProgramError>(JoinSide { store: self.store(name)?, usage: Usage::Unused });
        let (own, other) = (side(&join.own)?, side(&join.other)?);
        let StoreKind::JoinSide(window) = self.kind(own.store) else { return Err(lacks("a join's window")) };
        let (left, right) = if join.side == Side::Left { (own, other) } else { (other, own) };
        Ok(StreamJoin {
            side: join.side,
            kind: join.kind,
            window,
            left,
            right,
            unmatched: join.unmatched.as_ref().map(|name| self.store(name)).transpose()?,
            value: self.formula("value", &join.value, SIDES)?,
            key_usage: Usage::Unused,
        })
    }

    fn timer(&self, op: &Op) -> Result<Option<Timer>> {
        let (queue, clock, idle) = match op {
            Op::Aggregate { store, emit: Emission::Final { store: queue, close_after_idle }, .. } => {
                (queue, store, *close_after_idle)
            }
            Op::Table { store } | Op::Aggregate { store, .. } | Op::Dedupe { store, .. } => {
                (store, store, None)
            }
            // Both sides share one clock, and one of them is enough to move it.
            Op::StreamJoin(plan::StreamJoin { unmatched: Some(store), side, close_after_idle, .. }) => {
                (store, store, close_after_idle.filter(|_| *side == Side::Left))
            }
            _ => return Ok(None),
        };
        let queue = self.store(queue)?;
        Ok(Timer::new(self.kind(queue), queue, self.store(clock)?, idle))
    }

    pub(super) fn store(&self, name: &str) -> Result<usize> {
        self.subtopology.stores.iter().position(|store| store.name == name).ok_or_else(|| lacks(name))
    }

    fn kind(&self, store: usize) -> StoreKind {
        self.subtopology.stores[store].kind
    }

    fn store_spec(&self, store: &StorePlan) -> Result<StoreSpec> {
        if !store.kind.is_valid() {
            return Err(lacks("a window of a valid length"));
        }
        let changelog =
            (!store.changelog_is_source).then(|| self.destination(&TopicRef::local(&store.changelog)));
        Ok(StoreSpec {
            name: store.name.clone(),
            codec: StoreCodec::new(store.kind),
            key: self.coder(&store.key, Part::Key)?,
            value: self.marking(&store.value)?,
            changelog: changelog.transpose()?,
        })
    }

    fn channel(&self, channel: &plan::Channel, clocks: &Clocks) -> Result<Channel> {
        let (mut key, value) = (self.coder(&channel.key, Part::Key)?, self.marking(&channel.value)?);
        // Text that is made from a map or a number cannot be respelled later.
        if channel.by_value && channel.key.format == Format::String {
            key.codec = key.codec.canonical();
        }
        let writer = clocks.writers.iter().position(|writer| writer.topic == channel.topic);
        Ok(Channel {
            writer,
            to: self.destination(&TopicRef::local(&channel.topic))?,
            key,
            value,
            by_value: channel.by_value,
        })
    }

    fn identity(&self, by: &Option<String>) -> Result<Option<(Formula, Coder)>> {
        self.optional("by", by, &[])?.map(|by| Ok((by, self.json(Part::Key)?))).transpose()
    }

    fn remedy(&self, remedy: &plan::Remedy) -> Result<Remedy> {
        Ok(match remedy {
            plan::Remedy::Stop => Remedy::Stop,
            plan::Remedy::Skip => Remedy::Skip,
            plan::Remedy::DeadLetter(topic) => Remedy::DeadLetter(self.destination(&TopicRef::local(topic))?),
        })
    }

    fn destination(&self, topic: &TopicRef) -> Result<Destination> {
        let index = self.destinations.binary_search(topic).map_err(|_| lacks(&topic.name))?;
        let max_bytes =
            self.environment.max_record_bytes.get(topic).copied().unwrap_or(DEFAULT_MAX_RECORD_BYTES);
        // The broker's clock may be a little behind this one.
        let max_ahead =
            self.environment.max_ahead_ms.get(topic).map_or(i64::MAX, |limit| limit - limit / 100);
        // A record grows older on its way to the broker.
        let max_behind = (self.environment.max_behind_ms.get(topic))
            .map_or(i64::MAX, |limit| limit - (limit / 10).min(MAX_AGE_MARGIN_MS));
        let needs_key = self.environment.compacted.contains(topic);
        Ok(Destination { index, topic: topic.name.clone(), max_bytes, max_ahead, max_behind, needs_key })
    }

    pub(super) fn coder(&self, encoding: &Encoding, part: Part) -> Result<Coder> {
        let codec = encoding.codec(part, self.environment.registry.as_ref());
        Ok(Coder {
            codec: codec.map_err(|error| ProgramError(error.to_string()))?,
            schema: encoding.schema.clone().map(|text| (text, encoding.strategy)),
        })
    }

    /// For values that Weir reads back.
    fn marking(&self, encoding: &Encoding) -> Result<Coder> {
        self.coder(encoding, Part::Value).map(|coder| Coder { codec: coder.codec.marking(), ..coder })
    }

    fn json(&self, part: Part) -> Result<Coder> {
        self.coder(&Encoding::new(Format::Json, ""), part)
    }

    fn formula(&self, field: &'static str, text: &str, added: &[&'static str]) -> Result<Formula> {
        Formula::new(field, text, added, &self.environment.secrets)
            .map_err(|error| ProgramError(format!("{field}: {error}")))
    }

    fn optional(
        &self,
        field: &'static str,
        text: &Option<String>,
        added: &[&'static str],
    ) -> Result<Option<Formula>> {
        text.as_ref().map(|text| self.formula(field, text, added)).transpose()
    }
}

pub(super) fn lacks(what: &str) -> ProgramError {
    ProgramError(format!("the plan lacks {what}; run the operator and the sidecar at the same version"))
}
