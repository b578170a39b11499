//! `filter`.

use weir_crds::pipeline::Expression;
use weir_expr::Type;

use super::Compiler;
use super::facts::{Facts, RowRule};
use crate::builder::flow::{Flow, extend_view};
use crate::builder::path::{Path, Result};
use crate::{Op, ViewStep, op};

impl Compiler<'_> {
    pub(super) fn filter(&mut self, path: &Path, condition: &Expression, flow: Flow) -> Result<Flow> {
        flow.expect(path, condition, Type::Bool)?;
        let (flow, table) = extend_view(path, flow, Some(ViewStep::Filter(condition.0.clone())))?;
        self.graph.append(path, flow, Op::Filter(op::Filter { condition: condition.0.clone(), table }))
    }
}

impl op::Filter {
    pub(super) fn facts(&self) -> Facts<'_> {
        let rows = if self.table {
            RowRule::Then(vec![ViewStep::Filter(self.condition.clone())])
        } else {
            RowRule::None
        };
        Facts { rows, filters: true, runs_in_query: !self.table, ..Facts::stateless() }
    }
}
