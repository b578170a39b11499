//! The registry behind `/metrics`, and the metrics that all controllers have in common.

use std::time::Instant;

use prometheus::{
    HistogramVec, IntCounterVec, IntGauge, Registry, TextEncoder, core::Collector, histogram_opts, opts,
};

#[derive(Clone)]
pub struct Metrics {
    registry: Registry,
    pub leader: IntGauge,
    reconciles: IntCounterVec,
    reconcile_seconds: HistogramVec,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let metrics = Self {
            registry: Registry::new(),
            leader: IntGauge::new("weir_operator_leader", "1 while this replica leads")?,
            reconciles: IntCounterVec::new(
                opts!("weir_operator_reconciles_total", "Reconciles, by controller and result"),
                &["controller", "result"],
            )?,
            reconcile_seconds: HistogramVec::new(
                histogram_opts!("weir_operator_reconcile_seconds", "Time that a reconcile takes"),
                &["controller"],
            )?,
        };
        let build = opts!("weir_build_info", "Always 1").const_label("version", env!("CARGO_PKG_VERSION"));
        metrics.register(IntGauge::with_opts(build)?)?.set(1);
        metrics.register(metrics.leader.clone())?;
        metrics.register(metrics.reconciles.clone())?;
        metrics.register(metrics.reconcile_seconds.clone())?;
        #[cfg(target_os = "linux")]
        metrics.registry.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;
        Ok(metrics)
    }

    /// Adds a controller's own metric, and hands it back.
    pub fn register<C: Collector + Clone + 'static>(&self, collector: C) -> prometheus::Result<C> {
        self.registry.register(Box::new(collector.clone()))?;
        Ok(collector)
    }

    /// Counts and times one reconcile.
    pub async fn measure<T, E>(
        &self,
        controller: &str,
        reconcile: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let started = Instant::now();
        let result = reconcile.await;
        self.reconciled(controller, started, result.is_ok());
        result
    }

    pub fn reconciled(&self, controller: &str, started: Instant, succeeded: bool) {
        self.reconcile_seconds.with_label_values(&[controller]).observe(started.elapsed().as_secs_f64());
        for (result, applies) in [("ok", succeeded), ("error", !succeeded)] {
            self.reconciles.with_label_values(&[controller, result]).inc_by(applies.into());
        }
    }

    pub fn render(&self) -> prometheus::Result<String> {
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}
