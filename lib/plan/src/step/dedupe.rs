//! `dedupe`.

use weir_crds::pipeline::{Dedupe, Expression, Format, Repartition};

use super::Compiler;
use super::facts::{Facts, RowRule, RowTarget, StoreKeys, StoreRole};
use crate::builder::flow::{Data, Flow, Placement};
use crate::builder::graph::NewStore;
use crate::builder::path::{Path, Result, millis};
use crate::plan::features::VALUES_FEATURE;
use crate::{Channel, Encoding, KEY_SLOT, Op, StoreKind, op};

impl Compiler<'_> {
    pub(super) fn dedupe(&mut self, path: &Path, dedupe: &Dedupe, flow: Flow) -> Result<Flow> {
        let Dedupe { store, by, per_key, within } = dedupe;
        let flow = flow.into_stream(path)?;
        let (mut by, mut by_value) = (by.as_ref(), false);
        if let Some(expression) = by {
            // A repartition does not carry the window.
            let after = Flow { windowed: false, ..flow.clone() };
            let expr = after.compile(&path.field("by"), expression, &[])?;
            by = by.filter(|_| expr.as_variable() != Some(KEY_SLOT));
            let has_spellings = after.infer(&path.field("by"), expression, &[], &[])?.has_spellings();
            let was_so = self.graph.previous_store(store).is_some();
            by_value = by.is_some() && (has_spellings || was_so) && self.dedupes_by_value(store);
        }
        let flow = match by {
            Some(by) if !per_key => self.gather_by(path, flow, (by, by_value), store)?,
            _ => self.graph.by_key(path, flow, store, None)?,
        };
        let encoded = |format| Data::Encoded(Encoding::new(format, store));
        let (bytes, json) = (encoded(Format::Bytes), encoded(Format::Json));
        let key = match (by, per_key) {
            (None, _) => &flow.key,
            (Some(_), true) => &bytes,
            (Some(_), false) => &json,
        };
        // Both ends of `within` count, and an entry is gone once its time to live has fully passed.
        let kind = StoreKind::KeyValue { ttl: Some(millis(&path.field("within"), *within)? + 1) };
        let new = NewStore { key, value: &bytes, ..NewStore::of(store, kind, &flow) };
        self.graph.store(&path.field("store"), new, None)?;
        let op = Op::Dedupe(op::Dedupe {
            store: store.clone(),
            by: by.map(|by| by.0.clone()),
            per_key: *per_key,
            by_value,
        });
        self.graph.append(path, flow, op)
    }

    /// Brings records with the same `by` to one task. They keep their keys.
    fn gather_by(
        &mut self,
        path: &Path,
        flow: Flow,
        (by, by_value): (&Expression, bool),
        name: &str,
    ) -> Result<Flow> {
        let channel = Channel { by_value, ..self.graph.channel(path, &flow, &Repartition::default(), name)? };
        let writer = Op::Repartition(op::Repartition {
            channel: channel.clone(),
            by: Some(by.0.clone()),
            keep_null_keys: true,
        });
        let placement = match &flow.placement {
            Placement::Scattered(asked) => Placement::Scattered(asked.clone()),
            Placement::ByKey { .. } => Placement::Scattered(Repartition::default()),
        };
        Ok(Flow { placement, ..self.graph.pass_through(path, flow, channel, writer)? })
    }

    /// A store that exists keeps the spelling that it has.
    fn dedupes_by_value(&self, store: &str) -> bool {
        let mut nodes =
            self.graph.previous.into_iter().flat_map(|plan| &plan.subtopologies).flat_map(|part| &part.nodes);
        self.graph.previous_store(store).is_none()
            || nodes.any(|node| matches!(&node.op, Op::Dedupe(own) if own.by_value && own.store == store))
    }
}

impl op::Dedupe {
    pub(super) fn facts(&self) -> Facts<'_> {
        let keys = match (&self.by, self.per_key) {
            (None, _) => StoreKeys::OfRecords,
            (Some(_), true) => StoreKeys::Copartitioned,
            (Some(_), false) => StoreKeys::Unrelated,
        };
        Facts {
            stores: vec![StoreRole::State.of(&self.store, keys)],
            rows: RowRule::None,
            target: RowTarget::None,
            features: vec![(VALUES_FEATURE, self.by_value)],
            filters: false,
            sets_any_time: false,
            emits_at_commit: false,
            waits_before_expiry: false,
            takes_null_keys: false,
            needs_every_update: false,
            runs_in_query: false,
        }
    }
}
