//! What steps are built with. A plan comes from a topic, so nothing in it is taken on trust.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use weir_crds::pipeline::Format;
use weir_expr::Secret;
use weir_format::{Part, SchemaRegistry};
use weir_plan::{self as plan, Encoding, Op, Plan, SIDES, StoreKind, StorePlan, SubTopology, TopicRef};

use crate::StoreCodec;
use crate::destination::Destination;
use crate::formula::Formula;
use crate::graph::clocks::Clocks;
use crate::graph::{Channel, View, ViewStep};
use crate::message::Coder;
use crate::state::StoreSpec;

const DEFAULT_MAX_RECORD_BYTES: usize = 1 << 20;

const MAX_AGE_MARGIN_MS: i64 = 30_000;

/// What a program needs to know that its plan does not say.
#[derive(Clone, Default)]
pub struct Environment {
    /// The largest record that each topic takes. For a topic that is absent, 1 MiB.
    pub max_record_bytes: BTreeMap<TopicRef, usize>,
    /// How far ahead of the clock each topic takes a timestamp. For a topic that is absent, there is no limit.
    pub max_ahead_ms: BTreeMap<TopicRef, i64>,
    /// The same, behind the clock.
    pub max_behind_ms: BTreeMap<TopicRef, i64>,
    /// These take no record without a key.
    pub compacted: BTreeSet<TopicRef>,
    pub registry: Option<Arc<dyn SchemaRegistry>>,
    /// By their names in `spec.secrets`.
    pub secrets: BTreeMap<String, Secret>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ProgramError(pub(crate) String);

pub(crate) type Built<T> = Result<T, ProgramError>;

pub(crate) struct Builder<'a> {
    pub plan: &'a Plan,
    pub subtopology: &'a SubTopology,
    pub clocks: &'a Clocks,
    pub destinations: &'a [TopicRef],
    /// The index that outputs carry for the first of them.
    pub first_destination: usize,
    /// What one expression may spend on one record, if that is less than usual.
    pub max_cost: Option<usize>,
    pub environment: &'a Environment,
}

impl Builder<'_> {
    pub fn view(&self, view: &plan::View) -> Built<View> {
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
            steps: view.steps.iter().map(step).collect::<Built<_>>()?,
        })
    }

    /// Whether a node is fed by the repartition of a table. Only a change of policy can lie in between.
    pub fn gets_changes(&self, index: usize) -> bool {
        let mut before = self.subtopology.nodes.iter().enumerate().take(index);
        before.any(|(parent, node)| {
            node.next.contains(&index)
                && if let Op::Read(read) = &node.op {
                    read.changes
                } else {
                    node.op == Op::Enter && self.gets_changes(parent)
                }
        })
    }

    pub fn store(&self, name: &str) -> Built<usize> {
        self.subtopology.stores.iter().position(|store| store.name == name).ok_or_else(|| lacks(name))
    }

    pub fn kind(&self, store: usize) -> StoreKind {
        self.subtopology.stores[store].kind
    }

    pub fn store_spec(&self, store: &StorePlan) -> Built<StoreSpec> {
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

    pub fn channel(&self, channel: &plan::Channel) -> Built<Channel> {
        let (mut key, value) = (self.coder(&channel.key, Part::Key)?, self.marking(&channel.value)?);
        // Text that is made from a map or a number cannot be respelled later.
        if channel.by_value && channel.key.format == Format::String {
            key.codec = key.codec.canonical();
        }
        let writer = self.clocks.writers.iter().position(|writer| writer.topic == channel.topic);
        Ok(Channel {
            writer,
            to: self.destination(&TopicRef::local(&channel.topic))?,
            key,
            value,
            by_value: channel.by_value,
        })
    }

    pub fn identity(&self, by: &Option<String>) -> Built<Option<(Formula, Coder)>> {
        self.optional("by", by, &[])?.map(|by| Ok((by, self.json(Part::Key)?))).transpose()
    }

    pub fn destination(&self, topic: &TopicRef) -> Built<Destination> {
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
        Ok(Destination {
            index: self.first_destination + index,
            topic: topic.name.clone(),
            max_bytes,
            max_ahead,
            max_behind,
            needs_key,
        })
    }

    pub fn coder(&self, encoding: &Encoding, part: Part) -> Built<Coder> {
        let codec = encoding.codec(part, self.environment.registry.as_ref());
        Ok(Coder {
            codec: codec.map_err(|error| ProgramError(error.to_string()))?,
            schema: encoding.schema.clone().map(|text| (text, encoding.strategy)),
        })
    }

    /// For values that Weir reads back.
    pub fn marking(&self, encoding: &Encoding) -> Built<Coder> {
        self.coder(encoding, Part::Value).map(|coder| Coder { codec: coder.codec.marking(), ..coder })
    }

    pub fn json(&self, part: Part) -> Built<Coder> {
        self.coder(&Encoding::new(Format::Json, ""), part)
    }

    pub fn formula(&self, field: &'static str, text: &str, added: &[&'static str]) -> Built<Formula> {
        let mut formula = Formula::new(field, text, added, &self.environment.secrets)
            .map_err(|error| ProgramError(format!("{field}: {error}")))?;
        self.max_cost.into_iter().for_each(|most| formula.expr_mut().limit_cost(most));
        Ok(formula)
    }

    pub fn optional(
        &self,
        field: &'static str,
        text: &Option<String>,
        added: &[&'static str],
    ) -> Built<Option<Formula>> {
        text.as_ref().map(|text| self.formula(field, text, added)).transpose()
    }
}

pub(crate) fn lacks(what: &str) -> ProgramError {
    ProgramError(format!("the plan lacks {what}; run the operator and the sidecar at the same version"))
}
