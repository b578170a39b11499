//! What lasts as long as the process, and all its topologies share.

use std::sync::Arc;

use weir_plan::Ordinal;

use crate::{
    budget::{Budget, TopologyShare},
    function::Functions,
    metrics::Metrics,
    secrets::Secrets,
    settings::Settings,
    store::{FlushPolicy, Stores},
    tls::Tls,
};

pub struct Process {
    pub settings: Settings,
    pub ordinal: Ordinal,
    pub pod_uid: String,
    pub budget: Budget,
    pub share: Arc<TopologyShare>,
    pub stores: Arc<Stores>,
    pub secrets: Arc<Secrets>,
    pub tls: Tls,
    pub metrics: Metrics,
    pub functions: Functions,
}

impl Process {
    /// It starts no thread.
    pub fn new(
        settings: Settings,
        ordinal: Ordinal,
        pod_uid: String,
        secrets: Secrets,
    ) -> anyhow::Result<Self> {
        let (budget, timers) =
            (Budget::new(settings.memory_limit.map(weir_crds::Size::bytes)), settings.timers);
        let policy = FlushPolicy {
            max_records: timers.flush_records,
            max_bytes: budget.unflushed,
            max_age: timers.flush_interval,
        };
        Ok(Self {
            share: TopologyShare::new(budget).into(),
            stores: Stores::new(&budget, policy),
            secrets: secrets.into(),
            tls: Tls::new(&settings)?,
            metrics: Metrics::new(settings.state_dir.clone())?,
            functions: Functions::new(settings.functions.clone()),
            settings,
            ordinal,
            pod_uid,
            budget,
        })
    }
}
