//! One running task's calls: at most one is under way, and one that fails is made again after a wait.
//!
//! The task stays with its worker and the committer meanwhile. It only shows as parked.

use std::{sync::Arc, time::Instant};

use bytes::Bytes;
use crossbeam_channel::Receiver;
use weir_engine::{Call, Cause, Task, TaskError};
use weir_plan::report::{Problem, Reason};
use weir_supervisor::problem;

use crate::{
    clock::now_ms,
    function::{CallError, UnderWay},
    process::Process,
};

/// A call costs little, so the waits stay short, and a function that is back is soon noticed.
const MAX_DOUBLINGS: u32 = 3;

pub type Wake = Arc<dyn Fn() + Send + Sync>;

#[derive(Default)]
pub struct FunctionCaller {
    pending: Option<Pending>,
    /// In a row.
    failures: u32,
    retry_at: Option<Instant>,
    problem: Option<Problem>,
    /// So that a retry which fails alike adds no line.
    logged: Option<CallError>,
}

struct Pending {
    call: Call,
    outcome: Receiver<Result<Bytes, CallError>>,
    _under_way: UnderWay,
}

impl FunctionCaller {
    pub fn has_news(&self) -> bool {
        self.pending.as_ref().is_some_and(|pending| !pending.outcome.is_empty())
    }

    pub fn is_calling(&self) -> bool {
        self.pending.is_some()
    }

    pub fn problem(&self) -> Option<&Problem> {
        self.problem.as_ref()
    }

    /// Hands the engine the outcome of its call, if that is there.
    pub fn receive(&mut self, process: &Process, engine: &mut Task) {
        let Some(outcome) = self.pending.as_ref().and_then(|pending| pending.outcome.try_recv().ok()) else {
            return;
        };
        let Some(Pending { call, .. }) = self.pending.take() else { return };
        let handled = outcome.and_then(|reply| {
            engine.take_reply(reply, now_ms()).map_err(|error| match error {
                TaskError::Function(cause) => CallError::Failed(cause),
                other => CallError::Failed(Cause::public(other)),
            })
        });
        let (metrics, function) = (&process.metrics.functions, call.function.as_str());
        let error = match handled {
            Ok(events) => {
                metrics.calls.with_label_values(&[function, "ok"]).inc();
                metrics.events.with_label_values(&[function]).inc_by(events as u64);
                (self.failures, self.retry_at, self.problem, self.logged) = (0, None, None, None);
                return;
            }
            Err(error) => error,
        };
        engine.abandon_call();
        if let Some(whole) = error.withheld().filter(|_| self.logged.as_ref() != Some(&error)) {
            tracing::warn!("function {function} ({}): {whole}", call.place);
            self.logged = Some(error.clone());
        }
        let (outcome, reason) = match error {
            CallError::Unavailable(_) => ("unavailable", Reason::FunctionUnavailable),
            CallError::TimedOut(_) => ("timed_out", Reason::FunctionTimedOut),
            CallError::Failed(_) => ("failed", Reason::FunctionFailed),
        };
        metrics.calls.with_label_values(&[function, outcome]).inc();
        self.failures = (self.failures + 1).min(2 + MAX_DOUBLINGS);
        self.retry_at = Some(Instant::now() + process.settings.timers.backoff(self.failures));
        // The first failure may be only that of a connection from before the function's restart.
        if self.failures > 1 || !matches!(error, CallError::Unavailable(_)) {
            let message = format!("function {function} ({}): {error}", call.place);
            self.problem = Some(problem(reason, message));
        }
    }

    /// Makes the call that the engine needs, if it needs one. `wake` is called once it has ended.
    pub fn send(&mut self, process: &Process, engine: &mut Task, wake: &Wake) {
        if self.is_calling() || self.retry_at.is_some_and(|at| at > Instant::now()) {
            return;
        }
        let Some(call) = engine.next_call(now_ms()) else {
            self.problem = None;
            return;
        };
        let ((done, outcome), wake) = (crossbeam_channel::bounded(1), wake.clone());
        let timer = process.metrics.functions.seconds.with_label_values(&[&call.function]).start_timer();
        let _under_way = process.functions.call(&call, move |reply| {
            timer.observe_duration();
            let _ = done.send(reply);
            wake();
        });
        self.pending = Some(Pending { call, outcome, _under_way });
    }
}
