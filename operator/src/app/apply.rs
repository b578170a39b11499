//! Carries out a plan. Every step is safe to repeat, and none is taken when nothing differs.

use std::{
    collections::{BTreeSet, HashMap},
    time::Instant,
};

use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        apps::v1::StatefulSet,
        core::v1::{PersistentVolumeClaim, Pod, Service},
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{
    Api, Error, ResourceExt,
    api::{DeleteParams, Patch, PatchParams},
    runtime::reflector::{ObjectRef, Store},
};
use serde_json::{Value, json};
use weir_crds::{
    DeletionPolicy, Reason,
    app::{StreamApp, StreamAppStatus},
    condition::{self, READY},
    topic::ManagedTopic,
};
use weir_deploy::NotReady;

use super::{
    Apps, objects,
    observe::{Seen, of_app},
    plan::{Plan, SetDeletion},
    rollout::ReplaceCause,
    status::{self, Refusals},
    template::APP_LABEL,
};
use crate::{
    api_server::{apply_params, delete_seen},
    placement::digest,
    scope::Watchable,
};

pub const FINALIZER: &str = "weir.dev/wind-up";

/// The caches lag the controller's own writes. This keeps it from repeating them.
#[derive(Clone, Default)]
pub struct Memory {
    /// For each object, a digest of what was applied and the version that this gave.
    applied: HashMap<String, (String, String)>,
    /// The UIDs of the pods that were deleted, with the grace that they got.
    deleted_pods: BTreeSet<(String, Option<u32>)>,
    /// The generation whose growth was refused, when, and why.
    refused_growth: Option<(Option<i64>, Instant, String)>,
    status: Option<(StreamAppStatus, Instant)>,
}

pub struct Applier<'a> {
    pub apps: &'a Apps,
    pub seen: &'a Seen,
    pub memory: &'a mut Memory,
    pub refusals: Refusals,
}

impl Applier<'_> {
    fn api<K: Watchable<Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.apps.context.client.clone(), &self.seen.app.namespace().unwrap_or_default())
    }

    pub async fn run(&mut self, plan: &Plan) -> kube::Result<()> {
        let (seen, caches) = (self.seen, &self.apps.caches);
        // The finalizer comes before anything that it has to clean up, and goes after all else.
        if plan.finalizer && !seen.is_deleted() {
            self.set_finalizer(true).await?;
        }
        self.delete_claims(plan).await?;
        self.delete_pods(plan).await?;
        for (name, spec) in &plan.topics {
            // A deleted app makes nothing, and an orphaning delete has taken its owner references off.
            if !seen.is_deleted() {
                self.apply(&caches.topics, objects::managed_topic(&seen.app, name, spec)).await?;
            } else if seen.topics.get(name).is_some_and(|topic| topic.spec != *spec) {
                let policy = Patch::Merge(json!({"spec": {"deletionPolicy": spec.deletion_policy}}));
                self.api::<ManagedTopic>().patch(name, &PatchParams::default(), &policy).await?;
            }
        }
        for topic in plan.delete_topics.iter().filter_map(|name| seen.topics.get(name)) {
            self.delete::<ManagedTopic>(&topic.name_any(), topic.uid(), DeleteParams::default()).await?;
        }
        if let Some(set) = &plan.set {
            self.apply(&caches.services, objects::service(&seen.app)).await?;
            self.apply_stores_service().await?;
            self.apply(&caches.budgets, objects::disruption_budget(&seen.app)).await?;
            // It copies fields that cannot change from the set that was seen, so it fits no other. If that one
            // has come or gone since, the watch brings a new plan.
            let seen_uid = seen.set.as_ref().and_then(|set| set.metadata.uid.as_deref());
            self.apply_if(&caches.sets, set.clone(), |uid| uid == seen_uid).await?;
        }
        if let (Some(how), Some(set)) = (plan.delete_set, &seen.set) {
            let params = if how == SetDeletion::ToMakeAnew {
                DeleteParams::orphan()
            } else {
                DeleteParams::background()
            };
            self.delete::<StatefulSet>(&set.name_any(), set.uid(), params).await?;
        }
        self.grow_claims(plan).await?;
        if plan.leaves_group {
            let (reason, outcome) = match seen.policy {
                DeletionPolicy::Delete => (Reason::GroupLeftBehind, "is left behind"),
                DeletionPolicy::Retain => {
                    (Reason::OffsetsNotSaved, "has the only copy of the offsets, until they expire")
                }
            };
            let note = format!(
                "the app could not be wound up in time; the group {} {outcome}",
                seen.app.application_id()
            );
            self.apps.context.events.warning(&*seen.app, reason, note);
        }
        if !plan.finalizer {
            self.set_finalizer(false).await?;
        }
        if plan.finalizer || !seen.is_deleted() {
            self.write_status(plan).await?;
        }
        Ok(())
    }

    async fn apply_stores_service(&mut self) -> kube::Result<()> {
        let (app, services) = (&self.seen.app, &self.apps.caches.services);
        if app.spec.queryable.is_some() {
            return self.apply(services, objects::stores_service(app)).await;
        }
        let name = objects::stores_service_name(app);
        if let Some(service) = of_app(services, app).iter().find(|service| service.name_any() == name) {
            self.delete::<Service>(&name, service.uid(), DeleteParams::default()).await?;
        }
        Ok(())
    }

    async fn set_finalizer(&self, wanted: bool) -> kube::Result<()> {
        let app = &self.seen.app;
        let mut finalizers: Vec<_> =
            app.finalizers().iter().map(String::as_str).filter(|own| *own != FINALIZER).collect();
        finalizers.extend(wanted.then_some(FINALIZER));
        if finalizers.len() != app.finalizers().len() {
            let patch =
                json!({"metadata": {"finalizers": finalizers, "resourceVersion": app.resource_version()}});
            self.api::<StreamApp>()
                .patch(&app.name_any(), &PatchParams::default(), &Patch::Merge(patch))
                .await?;
        }
        Ok(())
    }

    async fn apply<K: Watchable<Scope = NamespaceResourceScope>>(
        &mut self,
        cache: &Store<K>,
        object: Value,
    ) -> kube::Result<()> {
        self.apply_if(cache, object, |_| true).await
    }

    /// `fits` gets the UID of the object that exists. A refusal is noted for the status, and the rest of the
    /// plan goes on.
    async fn apply_if<K: Watchable<Scope = NamespaceResourceScope>>(
        &mut self,
        cache: &Store<K>,
        object: Value,
        fits: impl FnOnce(Option<&str>) -> bool,
    ) -> kube::Result<()> {
        let (app, kind) = (&self.seen.app, K::kind(&()));
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        let (key, content) = (format!("{kind} {name}"), digest(&object.to_string()));
        let existing = match cache.get(&ObjectRef::new(name).within(&app.namespace().unwrap_or_default())) {
            Some(cached) => Some(cached.meta().clone()),
            None => self.api::<K>().get_metadata_opt(name).await?.map(|found| found.metadata),
        };
        if let Some(existing) = &existing {
            if existing.labels.as_ref().and_then(|labels| labels.get(APP_LABEL)) != app.metadata.name.as_ref()
            {
                let message =
                    format!("a {key} exists that is not this app's; delete it, or give the app another name");
                self.refusals.object.get_or_insert(NotReady::new(Reason::NameTaken, message));
                return Ok(());
            }
            let unchanged = self.memory.applied.get(&key) == Some(&(content.clone(), version(existing)));
            if unchanged || existing.deletion_timestamp.is_some() {
                return Ok(());
            }
        }
        if !fits(existing.as_ref().and_then(|existing| existing.uid.as_deref())) {
            return Ok(());
        }
        match self.api::<K>().patch(name, &apply_params(), &Patch::Apply(&object)).await {
            Ok(applied) => drop(self.memory.applied.insert(key, (content, version(applied.meta())))),
            Err(error) => {
                let message = format!("the API server refuses the {key}: {}", refusal(error)?);
                self.refusals.object.get_or_insert(NotReady::new(Reason::ObjectRefused, message));
            }
        }
        Ok(())
    }

    async fn delete<K: Watchable<Scope = NamespaceResourceScope>>(
        &self,
        name: &str,
        uid: Option<String>,
        params: DeleteParams,
    ) -> kube::Result<bool> {
        delete_seen(&self.api::<K>(), name, uid, params).await
    }

    async fn delete_pods(&mut self, plan: &Plan) -> kube::Result<()> {
        let seen = self.seen;
        self.memory.deleted_pods.retain(|(uid, _)| seen.pods.values().any(|pod| pod.facts.uid == *uid));
        for (pod, why) in
            plan.rollout.delete.iter().filter_map(|(ordinal, why)| Some((seen.pods.get(ordinal)?, why)))
        {
            let deletion = (pod.facts.uid.clone(), why.grace_seconds());
            let params = DeleteParams { grace_period_seconds: why.grace_seconds(), ..Default::default() };
            let has_turn =
                || self.apps.limiter.lock().take_turn(&self.apps.context.settings.app, Instant::now());
            if !self.memory.deleted_pods.contains(&deletion)
                && (*why != ReplaceCause::NodeLost || has_turn())
                && self.delete::<Pod>(&pod.name, Some(pod.facts.uid.clone()), params).await?
            {
                self.memory.deleted_pods.insert(deletion);
                self.apps.drivers.services.metrics.pods_deleted.with_label_values(&[why.label()]).inc();
                self.apps.context.events.normal(
                    &*seen.app,
                    Reason::PodReplaced,
                    format!("{}: {}", pod.name, why.explanation()),
                );
            }
        }
        Ok(())
    }

    async fn delete_claims(&self, plan: &Plan) -> kube::Result<()> {
        for claim in plan.delete_claims.iter().filter_map(|ordinal| self.seen.claims.get(ordinal)) {
            self.delete::<PersistentVolumeClaim>(&claim.name_any(), claim.uid(), DeleteParams::default())
                .await?;
        }
        Ok(())
    }

    async fn grow_claims(&mut self, plan: &Plan) -> kube::Result<()> {
        let (generation, pause) =
            (self.seen.app.metadata.generation, self.apps.context.settings.app.app_status_interval);
        let stale = |(refused, at, _): &mut (_, Instant, _)| *refused != generation || at.elapsed() >= pause;
        self.memory.refused_growth.take_if(|refused| stale(refused) || plan.grow_claims.is_empty());
        if self.memory.refused_growth.is_none() {
            for (claim, size) in plan
                .grow_claims
                .iter()
                .filter_map(|(ordinal, size)| Some((self.seen.claims.get(ordinal)?, size)))
            {
                let (name, patch) =
                    (claim.name_any(), json!({"spec": {"resources": {"requests": {"storage": size}}}}));
                let claims = self.api::<PersistentVolumeClaim>();
                if let Err(error) = claims.patch(&name, &PatchParams::default(), &Patch::Merge(patch)).await {
                    let remedy = "allow expansion in its storage class, or delete the claim and its pod to get a new one";
                    let message =
                        format!("the claim {name} cannot grow to {size}: {}; {remedy}", refusal(error)?);
                    self.memory.refused_growth.get_or_insert((generation, Instant::now(), message));
                }
            }
        }
        self.refusals.growth = self.memory.refused_growth.as_ref().map(|(_, _, message)| message.clone());
        Ok(())
    }

    async fn write_status(&mut self, plan: &Plan) -> kube::Result<()> {
        let (seen, context) = (self.seen, &self.apps.context);
        if !seen.placement_is_current() {
            return Ok(());
        }
        let (app, written) = (&seen.app, self.memory.status.as_ref());
        let previous = written.map(|(status, _)| status).or(app.status.as_ref()).cloned().unwrap_or_default();
        let status = status::status(seen, plan, &self.refusals, &previous);
        let Some(ready) = condition::find(&status.conditions, READY).cloned() else { return Ok(()) };
        // A new leader needs a moment to hear from Kafka and the pods, and until then has no news.
        let settling = written.is_none()
            && previous.observed_generation == app.metadata.generation
            && !condition::reason(&ready).is_fault()
            && seen.watched_for < context.settings.placement.pod_failure_timeout;
        if settling && previous.conditions != status.conditions {
            return Ok(());
        }
        let figures_due =
            written.is_none_or(|(_, at)| at.elapsed() >= context.settings.app.app_status_interval);
        let but_for_figures = status::but_for_figures(&status, &previous);
        // A deposed leader's last write can land after this one's.
        let stored = app.status.as_ref().and_then(|stored| condition::find(&stored.conditions, READY));
        let overwritten = stored.is_some_and(|stored| stored.reason != ready.reason);
        let stands =
            if figures_due { status == previous && !overwritten } else { but_for_figures == previous };
        if stands {
            return Ok(());
        }
        let patch = json!({"apiVersion": "weir.dev/v1alpha1", "kind": "StreamApp", "metadata": {"uid": app.uid()}, "status": status});
        self.api::<StreamApp>().patch_status(&app.name_any(), &apply_params(), &Patch::Apply(patch)).await?;

        if condition::find(&previous.conditions, READY).is_none_or(|before| before.reason != ready.reason)
            && condition::reason(&ready).is_fault()
        {
            context.events.warning(&**app, condition::reason(&ready), &ready.message);
        }
        self.memory.status = Some((status, Instant::now()));
        Ok(())
    }
}

/// It changes with the spec, and not with the status of a kind that has a generation.
fn version(object: &ObjectMeta) -> String {
    let count =
        object.generation.map(|generation| generation.to_string()).or(object.resource_version.clone());
    format!("{:?} {count:?}", object.uid)
}

/// The API server's words, if it is the object that it objects to.
fn refusal(error: Error) -> kube::Result<String> {
    match error {
        // A server-side apply with a field that the kind does not have comes back as a 500.
        Error::Api(status)
            if matches!(status.code, 400 | 403 | 422) || status.message.contains("typed patch") =>
        {
            Ok(status.message)
        }
        error => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(422, r#"StatefulSet.apps "a" is invalid"#, true)]
    #[case(
        500,
        "failed to create typed patch object (shop/a; apps/v1, Kind=StatefulSet): .spec.x: field not declared in schema",
        true
    )]
    #[case(500, "etcdserver: request timed out", false)]
    fn only_an_objection_to_the_object_is_a_refusal(
        #[case] code: u16,
        #[case] message: &str,
        #[case] want: bool,
    ) {
        let status = json!({"status": "Failure", "code": code, "message": message});
        assert_eq!(refusal(Error::Api(serde_json::from_value(status).unwrap())).is_ok(), want);
    }
}
