//! Leader election. It saves work and noise; no data depends on it, since Kafka fences a second leader.

use std::{sync::Arc, time::Duration};

use anyhow::{Context as _, anyhow};
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use kube_lease_manager::LeaseManagerBuilder;
use tokio::time::{Instant, sleep, timeout};

use crate::{api_server::MANAGER, context::Context};

const RELEASE_TIMEOUT: Duration = Duration::from_secs(3);

/// Runs `work` once this replica leads, until `stop`. Losing the Lease is an error, so that the
/// process ends and nothing of its term survives.
pub async fn lead(
    context: Arc<Context>,
    work: impl Future<Output = anyhow::Result<()>>,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let settings = &context.settings;
    let name = settings.shard.as_ref().map_or(MANAGER.to_owned(), |shard| format!("{MANAGER}-{shard}"));
    let identity = settings.pod_name.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
    let seconds = settings.lease_duration.as_secs().max(3);
    let manager = LeaseManagerBuilder::new(context.client.clone(), &name)
        .with_namespace(&settings.namespace)
        .with_identity(&identity)
        .with_duration(seconds)
        .with_grace(seconds * 2 / 3)
        .build()
        .await
        .with_context(|| format!("making the Lease {}/{name}", settings.namespace))?;
    let (mut leading, renewals) = manager.watch().await;

    let term = async {
        tracing::info!(lease = name, identity, "waiting for the Lease");
        leading.wait_for(|leading| *leading).await?;
        tracing::info!("leading");
        context.metrics.leader.set(1);
        let leases = Api::namespaced(context.client.clone(), &settings.namespace);
        tokio::select! {
            result = work => result,
            _ = leading.wait_for(|leading| !leading) => Err(anyhow!("another replica took the Lease")),
            () = unconfirmed(leases, &name, &identity, Duration::from_secs(seconds)) => {
                Err(anyhow!("the API server has not confirmed the Lease for {seconds}s"))
            }
        }
    };
    let result = tokio::select! {
        result = term => result,
        () = stop => Ok(()),
    };
    // Closing the channel releases the Lease, so that the next replica need not wait it out.
    drop(leading);
    let _ = timeout(RELEASE_TIMEOUT, renewals).await;
    result
}

/// The lease manager retries for ever when the API server is out of reach. A leader that is cut off
/// has to stop, or it and its successor would keep fencing each other.
async fn unconfirmed(leases: Api<Lease>, name: &str, identity: &str, duration: Duration) {
    let mut confirmed = Instant::now();
    while confirmed.elapsed() < duration {
        sleep(duration / 5).await;
        if let Ok(Ok(lease)) = timeout(duration / 2, leases.get(name)).await
            && lease.spec.and_then(|spec| spec.holder_identity).as_deref() == Some(identity)
        {
            confirmed = Instant::now();
        }
    }
}
