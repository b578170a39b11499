//! Waits until the operator has done a reset, or has refused it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use kube::ResourceExt;
use serde_json::json;
use weir_crds::{
    Reason,
    app::{EditStatus, Reset, StreamApp},
    condition::{self, READY},
};

use super::last_done;
use crate::{
    cluster::{Cluster, POLL},
    output,
};

/// The status can repeat the refusal of an earlier spec for a moment, and the reset may be the way out of that.
const REFUSAL_LASTS: Duration = Duration::from_secs(30);

/// Returns what the app has yet to do after the reset.
pub async fn until_done(
    cluster: &Cluster,
    before: &StreamApp,
    edited: &StreamApp,
    reset: &Reset,
) -> Result<Option<EditStatus>> {
    let (mut told, mut since) = (Reason::default(), Instant::now());
    loop {
        tokio::time::sleep(POLL).await;
        let app = cluster
            .app(&edited.name_any())
            .await
            .context("the reset is ordered, and waiting for it failed")?;
        if last_done(&app) == reset.sequence {
            return Ok(app.status.and_then(|status| status.edit));
        }
        ensure!(app.spec.reset == edited.spec.reset, "someone has changed spec.reset meanwhile");
        let Some(status) =
            app.status.as_ref().filter(|status| status.observed_generation == app.metadata.generation)
        else {
            continue;
        };
        ensure!(
            last_done(&app) < reset.sequence,
            "reset {} had run already, so this one did not; run the command again",
            last_done(&app)
        );
        let Some(ready) = condition::find(&status.conditions, READY).filter(|ready| ready.status != "True")
        else {
            continue;
        };
        // Withdrawing is only safe for a refusal that is surely of this reset.
        let was_refused = before
            .status
            .iter()
            .flat_map(|status| &status.conditions)
            .any(|old| old.message == ready.message);
        if ready.reason == Reason::InvalidReset && !was_refused {
            // Left in the spec, it would hold up every later edit.
            cluster.edit(&cluster.api(), &app, &[("/spec/reset", json!(before.spec.reset))]).await?;
            let is_for_one = app.parts().filter(|part| part.spec.reset.is_some()).count() == 1;
            let rest =
                if is_for_one { "and nothing was stopped" } else { "but other topologies may have done it" };
            bail!("{}; the reset was withdrawn, {rest}", ready.message);
        }
        if ready.reason != told {
            output::note(format_args!("waiting: {}: {}", ready.reason, ready.message));
            (told, since) = (condition::reason(ready), Instant::now());
        }
        if refuses_reset(&told) && since.elapsed() > REFUSAL_LASTS {
            bail!("{told}: {}; reset {} is not done, and stays in the spec", ready.message, reset.sequence);
        }
    }
}

/// No waiting ends it.
fn refuses_reset(reason: &Reason) -> bool {
    use weir_crds::reason::Class::*;
    match reason.class() {
        EditRefused => true,
        Normal | Deploying | TopicChanging | RequestFailed | Awaited | Obstructed | MayPass | NeedsPerson
        | DeletionDelayed | TopicReturned => false,
    }
}
