//! `map`.

use weir_crds::pipeline::Map;
use weir_expr::Type;

use super::Compiler;
use super::facts::{Facts, RowRule};
use crate::builder::flow::{Flow, extend_view};
use crate::builder::path::{Path, Result, text};
use crate::{Op, ViewStep, op};

impl Compiler<'_> {
    pub(super) fn map(&mut self, path: &Path, map: &Map, flow: Flow) -> Result<Flow> {
        let Map { key, value, headers } = map;
        if key.is_none() && value.is_none() && headers.is_none() {
            return Err(path.invalid("set key, value or headers; for a null, write \"null\" in quotes"));
        }
        if let Some(headers) = headers {
            flow.expect(&path.field("headers"), headers, Type::Map)?;
        }
        let flow = if key.is_some() { flow.into_stream(path)? } else { flow };
        let (flow, table) = extend_view(path, flow, text(value).map(ViewStep::Map))?;
        let flow = flow.assign(path, key.as_ref(), value.as_ref(), None)?;
        self.graph.append(
            path,
            flow,
            Op::Map(op::Map { key: text(key), value: text(value), headers: text(headers), table }),
        )
    }
}

impl op::Map {
    pub(super) fn facts(&self) -> Facts<'_> {
        let steps = || [self.headers.clone().map(ViewStep::Headers), self.value.clone().map(ViewStep::Map)];
        let rows =
            if self.table { RowRule::Then(steps().into_iter().flatten().collect()) } else { RowRule::None };
        Facts { rows, runs_in_query: true, ..Facts::stateless() }
    }
}
