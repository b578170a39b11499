//! The start of a session, in the one order that is safe.
//!
//! The directory is locked already. We finish a commit that its last holder left unanswered, since an initialisation
//! would abort it. We read the control topic, to learn whether this pod may initialise at all. We initialise, which
//! fences the ordinal's last holder and ends its transaction. Then we read the control topic again, up to its high
//! watermark: a task may have been revoked, and this id fenced, just before our initialisation undid that fence.

use std::{
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use weir_plan::{
    control::{ControlState, Deployment, Standing},
    report::Reason,
};

use crate::{
    binding::ActivePlan,
    config::Identity,
    context::Context,
    effect::{Effect, Purpose, StartEffect},
    end::End,
    event::Event,
    failure::problem,
    session::Session,
    topics::TopicMetadata,
};

const WAIT_STEP: Duration = Duration::from_millis(200);

pub enum Start {
    OpeningControl,
    /// With the time at which the control topic was last read to its end.
    AwaitingTurn(Instant),
    Describing(Arc<Deployment>),
    Initialising {
        deployment: Arc<Deployment>,
        topics: TopicMetadata,
        max_batch_bytes: usize,
    },
}

impl Start {
    pub fn begin(cx: &mut Context) -> Self {
        cx.emit(Effect::Connect);
        cx.emit(StartEffect::FinishLastCommit);
        cx.emit(if cx.config.is_standalone { StartEffect::Deploy } else { StartEffect::OpenControl });
        Self::OpeningControl
    }

    /// A poll of the control topic waits by itself.
    pub fn timeout(&self) -> Duration {
        if matches!(self, Self::AwaitingTurn(_)) { Duration::ZERO } else { WAIT_STEP }
    }

    pub fn handle(&mut self, cx: &mut Context, event: Event) -> Result<Option<Session>, End> {
        match (&mut *self, event) {
            (Self::OpeningControl, Event::NoControlTopic) => {
                let topic = cx.config.control_topic().name;
                let why = format!("the operator has not made the control topic {topic} yet");
                wait(cx, Reason::WaitingForPlan, &why);
            }
            (Self::OpeningControl, Event::Tick) => cx.emit(StartEffect::OpenControl),
            (Self::OpeningControl, Event::Deployed { control, is_blocked }) => {
                cx.edit_blocked_at = is_blocked.then_some(cx.now);
                return self.handle(cx, Event::Control(control));
            }
            (Self::OpeningControl, event @ Event::Control(_)) => {
                *self = Self::AwaitingTurn(cx.now);
                return self.handle(cx, event);
            }
            (Self::AwaitingTurn(checked), Event::Tick)
                if cx.since(*checked) > cx.config.timers.metadata_interval =>
            {
                *checked = cx.now;
                cx.emit(StartEffect::ReadControl);
            }
            (Self::AwaitingTurn(_), Event::Tick) => cx.emit(StartEffect::PollControl),
            (Self::AwaitingTurn(_), Event::Control(control)) => {
                if let Some(deployment) = may_initialise(cx, &control)? {
                    cx.emit(Effect::DescribeTopics(Purpose::Control, cx.config.topics_of(&deployment)));
                    *self = Self::Describing(deployment);
                }
            }
            (Self::Describing(deployment), Event::Described(_, topics)) => {
                let (deployment, topics) = (deployment.clone(), topics?);
                let max_batch_bytes = topics.max_batch_bytes(&deployment.plan, cx.config.max_batch_bytes);
                cx.last_initialised = Some(cx.now);
                cx.emit(StartEffect::Initialise { max_batch_bytes });
                cx.emit(StartEffect::ReadControl);
                *self = Self::Initialising { deployment, topics, max_batch_bytes };
            }
            (Self::Initialising { deployment, topics, max_batch_bytes }, Event::Control(control)) => {
                follow_resets(cx, deployment);
                let plan = ActivePlan::new(deployment.clone(), mem::take(topics), 0);
                return Ok(Some(Session::start(cx, control, plan, *max_batch_bytes)));
            }
            _ => {}
        }
        Ok(None)
    }
}

/// Gives the deployment, once this pod may take its transactional id.
fn may_initialise(cx: &mut Context, control: &ControlState) -> Result<Option<Arc<Deployment>>, End> {
    let interval = cx.config.timers.unrecorded_init_interval;
    let too_soon = cx.last_initialised.is_some_and(|last| cx.since(last) < interval);
    let (reason, why) = match (cx.config.own_deployment(control), cx.config.standing(control)) {
        (_, Standing::Retired) => return Err(End::Retired),
        (None, _) if cx.config.is_standalone => {
            return Err(End::Outdated("the control topic has another owner"));
        }
        (None, _) => (Reason::WaitingForPlan, "the operator has not written a plan to the control topic yet"),
        // It and the recorded pod would else fence each other without end.
        (Some(_), Standing::Unrecorded) if too_soon => (
            Reason::Starting,
            "the operator has not recorded this pod, so it waits before it initialises again",
        ),
        (Some(deployment), _) => return Ok(Some(deployment.clone())),
    };
    wait(cx, reason, why);
    Ok(None)
}

fn wait(cx: &mut Context, reason: Reason, why: &str) {
    let problem = Some(problem(reason.clone(), why));
    if cx.problem != problem {
        tracing::info!(reason = reason.as_str(), "{why}");
        cx.show_problem(problem);
    }
}

/// Cleans up after a `Clear` reset that this directory has not followed, however long ago it ran.
fn follow_resets(cx: &mut Context, &Deployment { state_epoch, identity_epoch, .. }: &Deployment) {
    if state_epoch > cx.identity.state_epoch {
        tracing::info!(sequence = state_epoch, "removing the state from before a reset");
        cx.emit(StartEffect::RemoveAllState);
        (cx.suspects, cx.rebuilt) = Default::default();
    }
    let identity = Identity { state_epoch, identity_epoch, ..cx.identity };
    if identity != cx.identity {
        cx.emit(Effect::SaveIdentity { identity, renews: identity_epoch > cx.identity.identity_epoch });
    }
}
