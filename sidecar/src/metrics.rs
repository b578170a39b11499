//! Prometheus metrics. Labels hold only task ids, functions' names and fixed words, so their number is bounded.

use std::path::PathBuf;

use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
    TextEncoder, core::Collector,
};
use weir_plan::report::{Reason, SidecarReport};

use crate::store::Stores;

pub struct Metrics {
    registry: Registry,
    state_dir: PathBuf,
    /// By task and outcome.
    pub records: IntCounterVec,
    pub written_records: IntCounter,
    pub commit_seconds: Histogram,
    pub failed_commits: IntCounter,
    pub restored_records: IntCounter,
    /// By reason.
    pub rebuilds: IntCounterVec,
    pub changelog_rewrites: IntCounter,
    pub initialisations: IntCounter,
    pub releases: IntCounter,
    /// By route and status code.
    pub store_reads: IntCounterVec,
    pub store_read_seconds: HistogramVec,
    /// By outcome.
    pub store_forwards: IntCounterVec,
    pub functions: FunctionMetrics,
}

/// By function.
pub struct FunctionMetrics {
    /// And by outcome.
    pub calls: IntCounterVec,
    pub seconds: HistogramVec,
    pub events: IntCounterVec,
}

impl Metrics {
    pub fn new(state_dir: PathBuf) -> prometheus::Result<Self> {
        let registry = Registry::new();
        let counter = |name: &str, help: &str| register(&registry, IntCounter::new(name, help)?);
        let counters = |name: &str, help: &str, labels: &[&str]| {
            register(&registry, IntCounterVec::new(Opts::new(name, help), labels)?)
        };
        let commit_seconds =
            HistogramOpts::new("weir_commit_duration_seconds", "Time to write and commit one transaction.")
                .buckets(prometheus::exponential_buckets(0.002, 2.0, 15)?);
        let read_seconds =
            HistogramOpts::new("weir_store_read_duration_seconds", "Time to answer a store query.")
                .buckets(prometheus::exponential_buckets(0.000_25, 3.0, 10)?);
        let call_seconds = HistogramOpts::new(
            "weir_function_call_duration_seconds",
            "Time that one call to a function took.",
        )
        .buckets(prometheus::exponential_buckets(0.001, 4.0, 9)?);
        #[cfg(target_os = "linux")]
        registry.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;
        let build =
            Opts::new("weir_build_info", "Always 1.").const_label("version", env!("CARGO_PKG_VERSION"));
        register(&registry, IntGauge::with_opts(build)?)?.set(1);
        let rebuilds = counters(
            "weir_store_rebuilds_total",
            "Times that a task's stores were thrown away.",
            &["reason"],
        )?;
        // Prometheus sees no increase in a series that begins at 1.
        for reason in [Reason::StoreCorrupt, Reason::ForeignStore, Reason::StoreTooOld] {
            rebuilds.with_label_values(&[reason.as_str()]);
        }
        Ok(Self {
            records: counters(
                "weir_task_records_total",
                "Input records in committed transactions.",
                &["task", "outcome"],
            )?,
            written_records: counter(
                "weir_written_records_total",
                "Records committed to sinks and internal topics.",
            )?,
            commit_seconds: register(&registry, Histogram::with_opts(commit_seconds)?)?,
            failed_commits: counter("weir_commit_failures_total", "Transactions that failed.")?,
            restored_records: counter("weir_restored_records_total", "Changelog records read into stores.")?,
            rebuilds,
            changelog_rewrites: counter(
                "weir_changelog_rewrites_total",
                "Times that a changelog was written anew from the volume.",
            )?,
            initialisations: counter(
                "weir_initialisations_total",
                "Times that the transactional id was initialised.",
            )?,
            releases: counter("weir_task_releases_total", "Tasks handed back after a revocation.")?,
            store_reads: counters("weir_store_reads_total", "Store queries answered.", &["route", "code"])?,
            store_read_seconds: register(&registry, HistogramVec::new(read_seconds, &["route"])?)?,
            store_forwards: counters(
                "weir_store_forwards_total",
                "Requests to other pods for a partition of a store.",
                &["outcome"],
            )?,
            functions: FunctionMetrics {
                calls: counters(
                    "weir_function_calls_total",
                    "Calls to a function.",
                    &["function", "outcome"],
                )?,
                seconds: register(&registry, HistogramVec::new(call_seconds, &["function"])?)?,
                events: counters(
                    "weir_function_events_total",
                    "Records and timers that a function has handled, repeats included.",
                    &["function"],
                )?,
            },
            registry,
            state_dir,
        })
    }

    /// Gauges are made from the report at each scrape, so a task that has left leaves none behind.
    pub fn render(&self, report: &SidecarReport, stores: &Stores) -> prometheus::Result<String> {
        let now = Registry::new();
        let number = |value: u64| i64::try_from(value).unwrap_or(i64::MAX);
        let gauge = |name: &str, help: &str| register(&now, IntGauge::new(name, help)?);
        let gauges = |name: &str, help: &str, labels: &[&str]| {
            register(&now, IntGaugeVec::new(Opts::new(name, help), labels)?)
        };
        gauge("weir_ready", "1 while the pod can commit and each active task runs.")?
            .set(report.ready.into());
        gauge("weir_store_disk_bytes", "Size of the open stores' files.")?.set(number(stores.disk_bytes()));
        gauge("weir_store_unflushed_records", "Changelog records that a restart would replay.")?
            .set(number(stores.unflushed_records()));
        if let Ok(volume) = rustix::fs::statvfs(&self.state_dir) {
            let bytes = |blocks: u64| number(blocks.saturating_mul(volume.f_frsize));
            gauge("weir_volume_size_bytes", "Size of the file system that holds the state.")?
                .set(bytes(volume.f_blocks));
            gauge("weir_volume_free_bytes", "What is left of it.")?.set(bytes(volume.f_bavail));
        }
        let states = gauges("weir_task_state", "1 for the state that a task is in.", &["task", "state"])?;
        let lags = gauges(
            "weir_task_lag_records",
            "Input offsets that an active task has yet to commit.",
            &["task"],
        )?;
        let remaining = gauges(
            "weir_task_restore_remaining_records",
            "Changelog offsets that a task has yet to read.",
            &["task"],
        )?;
        for task in &report.tasks {
            states.with_label_values(&[&task.name, &format!("{:?}", task.state)]).set(1);
            if task.grant.is_some() {
                let lag = task
                    .topic_partitions
                    .iter()
                    .filter_map(|input| Some(input.end_offset? - input.committed_offset?));
                lags.with_label_values(&[&task.name]).set(lag.sum());
            }
            if let Some(restore) = task.restore {
                remaining.with_label_values(&[&task.name]).set(number(restore.remaining));
            }
        }
        TextEncoder::new().encode_to_string(&[self.registry.gather(), now.gather()].concat())
    }
}

fn register<C: Collector + Clone + 'static>(registry: &Registry, collector: C) -> prometheus::Result<C> {
    registry.register(Box::new(collector.clone()))?;
    Ok(collector)
}
