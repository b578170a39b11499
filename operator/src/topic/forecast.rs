//! How much disk a topic takes, and will take at its peak. Pure.
//!
//! Both figures move in steps, so that a steady topic does not rewrite its status at every pass.

use std::time::{Duration, Instant};

use super::retention::LogSettings;

const RATE_MEMORY: Duration = Duration::from_secs(24 * 3_600);
/// The forecast is shown this far above the estimate, and lowered when it is further off than `SLACK`.
const HEADROOM: f64 = 1.15;
const SLACK: f64 = 1.3;

#[derive(Clone, Copy, Debug, Default)]
pub struct PartitionLog {
    /// The size of the largest replica.
    pub bytes: u64,
    pub replicas: u32,
    /// The start and the end, unless the log is empty.
    pub offsets: Option<(i64, i64)>,
}

/// Each partition's highest write rate of late, from the offsets that it gains between passes.
#[derive(Debug)]
pub struct RateMeter {
    sampled_at: Instant,
    ends: Vec<Option<i64>>,
    /// In bytes for each ms, with the time at which it was seen.
    peaks: Vec<(f64, Instant)>,
}

impl RateMeter {
    pub fn new(logs: &[PartitionLog], now: Instant) -> Self {
        Self { sampled_at: now, ends: ends(logs), peaks: Vec::new() }
    }

    /// Skips a sample that comes sooner than `window`, in which one burst would pass for the rate.
    pub fn sample(&mut self, logs: &[PartitionLog], now: Instant, window: Duration) {
        let elapsed = now.duration_since(self.sampled_at);
        if elapsed < window || elapsed.is_zero() {
            return;
        }
        self.peaks.resize(logs.len(), (0.0, now));
        for ((log, last_end), (peak, seen_at)) in logs.iter().zip(&self.ends).zip(&mut self.peaks) {
            let (start, end) = log.offsets.unwrap_or_default();
            let record_bytes = log.bytes as f64 / end.saturating_sub(start).max(1) as f64;
            let written = end.saturating_sub(last_end.unwrap_or(start)).max(0) as f64 * record_bytes;
            let rate = written / (elapsed.as_secs_f64() * 1_000.0);
            if rate > *peak || now.duration_since(*seen_at) > RATE_MEMORY {
                (*peak, *seen_at) = (rate, now);
            }
        }
        (self.sampled_at, self.ends) = (now, ends(logs));
    }

    /// Empty until a write has been seen.
    pub fn rates(&self) -> Vec<f64> {
        let written = self.peaks.iter().any(|(rate, _)| *rate > 0.0);
        self.peaks.iter().filter(|_| written).map(|(rate, _)| *rate).collect()
    }
}

fn ends(logs: &[PartitionLog]) -> Vec<Option<i64>> {
    logs.iter().map(|log| log.offsets.map(|(_, end)| end)).collect()
}

/// The most that all replicas come to hold, if anything bounds it. `rates` is empty if none is known.
pub fn peak_bytes(settings: &LogSettings, logs: &[PartitionLog], rates: &[f64]) -> Option<u64> {
    if !settings.deletes {
        return None;
    }
    let peaks = logs.iter().enumerate().map(|(index, log)| {
        let peak = partition_peak(settings, rates.get(index).copied())?;
        Some(peak.max(log.bytes as f64) * f64::from(log.replicas))
    });
    peaks.sum::<Option<f64>>().map(|bytes| bytes as u64)
}

/// Retention keeps its limit and one segment more. On top of that comes what arrives until the next check,
/// and until the files that the check dropped are removed.
fn partition_peak(settings: &LogSettings, rate: Option<f64>) -> Option<f64> {
    let written_in = |millis: Option<u64>| Some(rate? * millis? as f64);
    let smaller = |time: Option<u64>, size: Option<u64>| {
        written_in(time).into_iter().chain(size.map(|bytes| bytes as f64)).reduce(f64::min)
    };
    let kept = smaller(settings.retention_time.limit, settings.retention_size.limit)?;
    let segment = smaller(settings.roll_time.limit, settings.roll_size.limit)?;
    let lag = settings.check_interval_ms.saturating_add(settings.file_delete_delay_ms);
    Some(kept + segment + written_in(Some(lag)).unwrap_or(0.0))
}

pub fn peak_to_show(estimate: u64, shown: Option<u64>) -> u64 {
    let still_good = shown.filter(|shown| *shown >= estimate && *shown as f64 <= estimate as f64 * SLACK);
    still_good.unwrap_or((estimate as f64 * HEADROOM) as u64)
}

pub fn bytes_to_show(actual: u64, shown: Option<u64>) -> u64 {
    shown.filter(|shown| shown.abs_diff(actual) <= actual / 10).unwrap_or(actual)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::topic::retention::tests::settings;

    fn log(end: i64) -> PartitionLog {
        PartitionLog { bytes: end.unsigned_abs() * 100, replicas: 2, offsets: Some((0, end)) }
    }

    #[test]
    fn the_meter_keeps_the_highest_rate_for_a_day() {
        let (start, second) = (Instant::now(), Duration::from_secs(1));
        let mut meter = RateMeter::new(&[log(10)], start);
        meter.sample(&[log(40)], start + second, second);
        meter.sample(&[log(50)], start + second * 2, second);
        assert_eq!(meter.rates(), [3.0]);
        meter.sample(&[log(50)], start + RATE_MEMORY * 2, second);
        assert!(meter.rates().is_empty());
    }

    #[test]
    fn the_tighter_limit_bounds_the_peak() {
        let limits = [
            ("retention.ms", "1000"),
            ("retention.bytes", "5000"),
            ("segment.ms", "100"),
            ("segment.bytes", "700"),
        ];
        let settings = settings(&limits, &[("log.retention.check.interval.ms", "10")]);
        assert_eq!(peak_bytes(&settings, &[log(0)], &[1.0]), Some(2 * (1_000 + 100 + 10)));
        assert_eq!(peak_bytes(&settings, &[log(0)], &[10.0]), Some(2 * (5_000 + 700 + 100)));
        assert_eq!(peak_bytes(&settings, &[log(0)], &[]), Some(2 * (5_000 + 700)));
    }

    #[test]
    fn there_is_no_forecast_without_a_bound() {
        assert_eq!(peak_bytes(&settings(&[], &[]), &[log(0)], &[]), None);
        assert_eq!(peak_bytes(&settings(&[("retention.ms", "-1")], &[]), &[log(0)], &[1.0]), None);
        assert_eq!(peak_bytes(&settings(&[("cleanup.policy", "compact")], &[]), &[log(0)], &[1.0]), None);
    }

    proptest! {
        #[test]
        fn what_is_shown_is_never_below_the_estimate_and_then_stays(estimate in 0..1_u64 << 50, shown: Option<u64>) {
            let shown = peak_to_show(estimate, shown);
            prop_assert!(shown >= estimate);
            prop_assert_eq!(peak_to_show(estimate, Some(shown)), shown);
        }
    }
}
