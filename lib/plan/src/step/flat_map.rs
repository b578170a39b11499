//! `flatMap`.

use weir_crds::pipeline::{Expression, FlatMap};
use weir_expr::Type;

use super::Compiler;
use super::facts::Facts;
use crate::builder::flow::Flow;
use crate::builder::path::{Path, Result, text};
use crate::{Op, op};

impl Compiler<'_> {
    pub(super) fn flat_map(&mut self, path: &Path, flat_map: &FlatMap, flow: Flow) -> Result<Flow> {
        let FlatMap { items, key, value } = flat_map;
        let item = flow.expect(&path.field("items"), items, Type::List)?.item();
        let value = value.clone().unwrap_or_else(|| Expression("item".into()));
        let flow = flow.into_stream(path)?.assign(path, key.as_ref(), Some(&value), Some(item))?;
        self.graph.append(
            path,
            flow,
            Op::FlatMap(op::FlatMap { items: items.0.clone(), key: text(key), value: value.0 }),
        )
    }
}

impl op::FlatMap {
    pub(super) fn facts(&self) -> Facts<'_> {
        Facts { filters: true, runs_in_query: true, ..Facts::stateless() }
    }
}
