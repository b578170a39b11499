//! Named topologies. Each runs as an application of its own, `<app>__<topology>`, in the app's pods.

use std::collections::BTreeSet;

use super::StreamAppSpec;

impl StreamAppSpec {
    pub fn topologies(&self) -> BTreeSet<&str> {
        self.pipelines.iter().filter_map(|pipeline| pipeline.topology.as_deref()).collect()
    }

    /// The app's own id, given that of the part which this spec selects.
    pub fn outer_id<'a>(&self, application_id: &'a str) -> &'a str {
        let outer = |name| application_id.strip_suffix(name)?.strip_suffix("__");
        self.selected_topology.as_deref().and_then(outer).unwrap_or(application_id)
    }

    pub fn is_part_suspended(&self) -> bool {
        self.selected_topology.as_ref().is_some_and(|name| self.suspended_topologies.contains(name))
    }
}

#[cfg(feature = "kube")]
impl super::StreamApp {
    /// One named topology, or with `None` the pipelines outside any, as an app of its own. It keeps all
    /// pipelines, so that an error names the right one, and only a reset that is meant for it.
    pub fn part(&self, topology: Option<&str>) -> Self {
        let mut part = self.clone();
        let is_for_one = |reset: &super::Reset| reset.topology.is_some() || !reset.stores.is_empty();
        part.spec.reset.take_if(|reset| is_for_one(reset) && reset.topology.as_deref() != topology);
        if let Some(name) = topology {
            part.spec.application_id = Some(format!("{}__{name}", self.application_id()));
            part.spec.selected_topology = Some(name.to_owned());
        }
        part
    }

    /// The unnamed part comes first.
    pub fn parts(&self) -> impl Iterator<Item = Self> {
        [None].into_iter().chain(self.spec.topologies().into_iter().map(Some)).map(|name| self.part(name))
    }
}
