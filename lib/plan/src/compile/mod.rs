//! Turns an app's pipelines into a plan.
//!
//! Each pipeline is walked once, adding nodes to one graph. The graph is then cut into sub-topologies,
//! which keep the numbers that they had in the previous plan.

mod circles;
mod keys;
mod late;
mod query;
mod split;
#[cfg(test)]
mod tests;
mod topology;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use weir_crds::app::StreamAppSpec;

use crate::builder::graph::Graph;
use crate::builder::path::{Path, Result};
use crate::builder::scope::Scope;
use crate::step::{Compiler, check_functions};
use crate::{Plan, PlanError};

pub use query::compile_query;

const MAX_PIPELINES: usize = 256;

/// With a `previous` plan, ids stay as they are in it, and an edit that its state does not fit is refused.
/// Pass none when a reset clears the state. It covers the topology that the spec selects, and no other.
pub fn compile(spec: &StreamAppSpec, application_id: &str, previous: Option<&Plan>) -> Result<Plan> {
    compile_selected(spec, application_id, Prior::Plan(previous))
}

/// For a reset that clears the state, and reads these inputs again after they have gained partitions.
pub fn compile_gathering(
    spec: &StreamAppSpec,
    application_id: &str,
    inputs: &BTreeSet<String>,
) -> Result<Plan> {
    compile_selected(spec, application_id, Prior::Grown(inputs))
}

/// Compiles a spec whose running plan is not at hand, to check it or to learn its names. It refuses nothing
/// that such a plan could allow, and so its result must not be deployed.
pub fn outline(spec: &StreamAppSpec, application_id: &str) -> Result<Plan> {
    compile_selected(spec, application_id, Prior::Unknown)
}

/// Checks the expressions of a new app against the Avro schemas that these subjects have.
pub fn check_against(
    spec: &StreamAppSpec,
    application_id: &str,
    subjects: &BTreeMap<String, String>,
) -> Result<()> {
    compile_selected(spec, application_id, Prior::Registered(subjects)).map(drop)
}

/// What came before the plan that is compiled.
#[derive(Clone, Copy)]
enum Prior<'a> {
    Plan(Option<&'a Plan>),
    Grown(&'a BTreeSet<String>),
    /// No plan, and these schemas.
    Registered(&'a BTreeMap<String, String>),
    Unknown,
}

fn compile_selected(spec: &StreamAppSpec, application_id: &str, prior: Prior<'_>) -> Result<Plan> {
    let topology = spec.selected_topology.as_deref();
    let mut plan = compile_part(spec, topology, spec.outer_id(application_id), prior)?;
    plan.application_id = application_id.to_owned();
    if topology.is_none() {
        plan.topologies = spec.topologies().into_iter().map(str::to_owned).collect();
    }
    topology::check(spec, &plan).map(|()| plan)
}

fn compile_part(
    spec: &StreamAppSpec,
    topology: Option<&str>,
    outer_id: &str,
    prior: Prior<'_>,
) -> Result<Plan> {
    let pipelines = spec.pipelines.as_slice();
    if !(1..=MAX_PIPELINES).contains(&pipelines.len()) {
        let cause = format!("an app has 1 to {MAX_PIPELINES} pipelines");
        return Err(PlanError::Invalid { path: "spec.pipelines".into(), cause });
    }
    for (index, pipeline) in pipelines.iter().enumerate() {
        let path = Path::new(index, "name");
        path.check_name(&pipeline.name)?;
        if pipelines.iter().take(index).any(|earlier| earlier.name == pipeline.name) {
            return Err(path.invalid(format!("another pipeline is named {:?} too", pipeline.name)));
        }
    }
    check_functions(spec)?;
    let prefix = topology.map_or_else(|| outer_id.to_owned(), |name| format!("{outer_id}-{name}"));
    let after = |previous| Graph::new(spec, &prefix, topology, previous);
    let graph = match prior {
        Prior::Plan(previous) => after(previous),
        Prior::Grown(inputs) => Graph { gathered: inputs.clone(), ..after(None) },
        Prior::Registered(subjects) => {
            let scope =
                Scope { secrets: spec.secret_names(), subjects: subjects.clone(), ..Scope::default() };
            Graph { scope: Rc::new(scope), ..after(None) }
        }
        Prior::Unknown => Graph { may_be_running: true, ..after(None) },
    };
    let mut compiler = Compiler::new(graph);
    for index in (0..pipelines.len()).filter(|index| pipelines[*index].topology.as_deref() == topology) {
        compiler.pipeline(index, &Path::new(index, "from"))?;
    }
    compiler.graph.into_plan()
}
