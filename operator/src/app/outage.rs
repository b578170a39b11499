//! Finds out what lost nodes mean for an app.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Instant,
};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{NodeSelector, PersistentVolume, PersistentVolumeClaim};
use kube::{Api, ResourceExt};
use weir_deploy::NotReady;
use weir_plan::Ordinal;

use super::{Apps, nodes, pods::PodSeen};

impl Apps {
    /// Why no pod or volume of any app is given up now.
    pub fn outage(&self) -> Option<NotReady> {
        let (all, now) = (self.caches.nodes.state(), Timestamp::now());
        let down = all.iter().filter(|node| nodes::down_for(node, now).is_some()).count();
        self.limiter.lock().stop(down, all.len(), &self.context.settings.app, Instant::now())
    }

    pub async fn mark_lost_volumes(
        &self,
        pods: &mut BTreeMap<Ordinal, PodSeen>,
        claims: &BTreeMap<Ordinal, Arc<PersistentVolumeClaim>>,
        now: Timestamp,
    ) {
        let timeout = self.context.settings.app.lost_node_timeout;
        for (ordinal, pod) in pods.iter_mut().filter(|(_, pod)| pod.unscheduled_for >= Some(timeout)) {
            let Some(claim) = claims.get(ordinal) else { continue };
            if let Some(affinity) = self.affinity(claim).await {
                pod.volume_lost = nodes::all_lost(&affinity, &self.caches.nodes.state(), timeout, now);
            }
        }
    }

    /// The nodes that reach the claim's volume; absent if all do, or if that is not known.
    async fn affinity(&self, claim: &PersistentVolumeClaim) -> Option<NodeSelector> {
        let (uid, name) = (claim.uid()?, claim.spec.as_ref()?.volume_name.as_ref()?);
        if let Some(known) = self.affinities.lock().get(&uid) {
            return known.clone();
        }
        let volume = Api::<PersistentVolume>::all(self.context.client.clone()).get(name).await;
        let volume = volume
            .inspect_err(
                |error| tracing::warn!(volume = name, %error, "a volume cannot be read, and is kept"),
            )
            .ok()?;
        let affinity = volume.spec.and_then(|spec| spec.node_affinity?.required);
        let claims: HashSet<_> = self.caches.claims.state().iter().filter_map(|claim| claim.uid()).collect();
        let mut known = self.affinities.lock();
        known.retain(|uid, _| claims.contains(uid));
        known.insert(uid, affinity.clone());
        affinity
    }
}
