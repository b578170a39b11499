//! What the steps of one attempt to deploy work on.

use std::sync::Arc;

use weir_crds::app::{Reset, ResetState, StreamAppSpec};
use weir_plan::control::Deployment;

use super::{environment::Environment, session::Session};

pub struct Attempt<'a> {
    pub session: &'a mut Session,
    pub spec: &'a StreamAppSpec,
    pub environment: &'a mut dyn Environment,
}

impl Attempt<'_> {
    /// The deployment in force, unless the reset clears it away.
    pub fn kept(&self, reset: Option<&Reset>) -> Option<Arc<Deployment>> {
        self.session.state.deployment.clone().filter(|_| clearing(reset).is_none())
    }
}

pub fn clearing(reset: Option<&Reset>) -> Option<&Reset> {
    reset.filter(|reset| reset.state == ResetState::Clear)
}
