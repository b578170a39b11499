//! `groupBy`, and the writers of repartition topics.

use weir_crds::pipeline::GroupBy;

use super::Compiler;
use super::facts::{Facts, RowTarget};
use crate::builder::flow::{Flow, Kind, Placement};
use crate::builder::path::{Path, Result, text};
use crate::plan::features::VALUES_FEATURE;
use crate::{Op, op};

impl Compiler<'_> {
    pub(super) fn group_by(&mut self, path: &Path, group_by: &GroupBy, flow: Flow) -> Result<Flow> {
        let GroupBy { key, value, repartition } = group_by;
        let asked = repartition.clone().unwrap_or_default();
        let name = asked.name.clone();
        if matches!(flow.kind, Kind::Table(_)) {
            flow.assign(path, Some(key), value.as_ref(), None)?;
            return match name {
                Some(name) => self.regroup(path, group_by, flow, &name),
                None => Ok(Flow { kind: Kind::Grouped(Box::new(group_by.clone())), ..flow }),
            };
        }
        let mut flow = flow.into_stream(path)?.assign(path, Some(key), value.as_ref(), None)?;
        flow.placement = Placement::Scattered(asked);
        let op =
            Op::Map(op::Map { key: Some(key.0.clone()), value: text(value), headers: None, table: false });
        let flow = self.graph.append(path, flow, op)?;
        match name {
            Some(name) => self.graph.by_key(path, flow, &name, None),
            None => Ok(flow),
        }
    }

    pub(super) fn regroup(
        &mut self,
        path: &Path,
        group_by: &GroupBy,
        flow: Flow,
        name: &str,
    ) -> Result<Flow> {
        let GroupBy { key, value, repartition } = group_by;
        let flow = flow.assign(path, Some(key), value.as_ref(), None)?;
        let channel = self.graph.channel(path, &flow, &repartition.clone().unwrap_or_default(), name)?;
        let writer =
            Op::Regroup(op::Regroup { channel: channel.clone(), key: key.0.clone(), value: text(value) });
        self.graph.pass_through(path, Flow { kind: Kind::Changes, ..flow }, channel, writer)
    }
}

impl op::Repartition {
    pub(super) fn facts(&self) -> Facts<'_> {
        Facts { features: vec![(VALUES_FEATURE, self.channel.by_value)], ..Facts::stateless() }
    }
}

impl op::Regroup {
    pub(super) fn facts(&self) -> Facts<'_> {
        Facts {
            target: RowTarget::Groups(&self.channel.topic),
            features: vec![(VALUES_FEATURE, self.channel.by_value)],
            ..Facts::stateless()
        }
    }
}
