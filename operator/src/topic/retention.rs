//! The retention and roll that are in force, and the settings that they come from. Pure.

use weir_crds::topic::{Effective, EffectivePair, Limit};
use weir_crds::{Duration, Size};
use weir_kafka::admin::{ConfigSource, Configs};

/// A broker takes the first of these that is set, in this order, wherever it was set.
const RETENTION_TIME: [&str; 3] = ["log.retention.ms", "log.retention.minutes", "log.retention.hours"];
const ROLL_TIME: [&str; 2] = ["log.roll.ms", "log.roll.hours"];
/// Kafka's default, for a login that may not read the broker's config.
const CHECK_INTERVAL_MS: u64 = 300_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    /// In ms or bytes. `None` is no limit.
    pub limit: Option<u64>,
    pub source: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LogSettings {
    pub retention_time: Setting,
    pub retention_size: Setting,
    pub roll_time: Setting,
    pub roll_size: Setting,
    /// False for a topic that is only compacted, on which retention has no effect.
    pub deletes: bool,
    pub check_interval_ms: u64,
    pub file_delete_delay_ms: u64,
}

impl LogSettings {
    /// `broker` is empty if it may not be read. The topic's synonyms then have to do.
    pub fn read(topic: &Configs, broker: &Configs) -> Option<Self> {
        Some(Self {
            retention_time: setting(topic, "retention.ms", broker, &RETENTION_TIME)?,
            retention_size: setting(topic, "retention.bytes", broker, &["log.retention.bytes"])?,
            roll_time: setting(topic, "segment.ms", broker, &ROLL_TIME)?,
            roll_size: setting(topic, "segment.bytes", broker, &["log.segment.bytes"])?,
            deletes: value(topic, "cleanup.policy")?.contains("delete"),
            check_interval_ms: number(broker, "log.retention.check.interval.ms").unwrap_or(CHECK_INTERVAL_MS),
            file_delete_delay_ms: number(topic, "file.delete.delay.ms").unwrap_or(0),
        })
    }

    pub fn retention(&self) -> EffectivePair {
        pair(&self.retention_time, &self.retention_size)
    }

    pub fn roll(&self) -> EffectivePair {
        pair(&self.roll_time, &self.roll_size)
    }

    /// A segment goes when its newest record expires, at the next check. Its oldest is up to a roll older.
    pub fn outlives_retention_by(&self) -> Option<Duration> {
        self.retention_time.limit.filter(|_| self.deletes)?;
        let millis = self.roll_time.limit?.saturating_add(self.check_interval_ms);
        Some(Duration::from_millis(millis.min(i64::MAX.unsigned_abs())))
    }

    /// A warning if one segment can be longer or larger than all that is to be kept.
    pub fn roll_defeats_retention(&self) -> Option<String> {
        let (retention, roll) = (self.retention(), self.roll());
        let limits = [
            ("time", &self.retention_time, &self.roll_time, retention.time.value, roll.time.value),
            ("size", &self.retention_size, &self.roll_size, retention.size.value, roll.size.value),
        ];
        limits.into_iter().find_map(|(field, retention, roll, kept, rolled)| {
            (self.deletes && roll.limit? > retention.limit?).then(|| {
                format!(
                    "retention.{field} is {kept}, but a segment rolls only at {rolled} ({}), and Kafka removes whole \
                     segments; set spec.roll.{field} to a fraction of {kept}",
                    roll.source
                )
            })
        })
    }
}

pub fn value<'a>(configs: &'a Configs, key: &str) -> Option<&'a str> {
    configs.get(key)?.value.as_deref()
}

fn number(configs: &Configs, key: &str) -> Option<u64> {
    value(configs, key)?.parse().ok()
}

fn setting(topic: &Configs, key: &str, broker: &Configs, broker_keys: &[&str]) -> Option<Setting> {
    let entry = topic.get(key)?;
    let limit = u64::try_from(entry.value.as_deref()?.parse::<i64>().ok()?).ok();
    if entry.source == ConfigSource::Topic {
        return Some(Setting { limit, source: format!("topic {key}") });
    }
    let source_of = |name: &&str| {
        let on_broker = broker.get(*name).filter(|entry| entry.value.is_some()).map(|entry| entry.source);
        let synonym = entry.synonyms.iter().find(|synonym| synonym.name == *name && synonym.value.is_some());
        on_broker.or(synonym.map(|synonym| synonym.source)).map(|source| match source {
            ConfigSource::Default => format!("default {name}"),
            _ => format!("broker {name}"),
        })
    };
    Some(Setting {
        limit,
        source: broker_keys.iter().find_map(source_of).unwrap_or_else(|| "broker".to_owned()),
    })
}

fn pair(time: &Setting, size: &Setting) -> EffectivePair {
    let time_value = time.limit.map_or(Limit::Forever, |millis| Limit::Of(Duration::from_millis(millis)));
    let size_value = size.limit.map_or(Limit::Forever, |bytes| Limit::Of(Size::from_bytes(bytes)));
    EffectivePair {
        time: Effective { value: time_value.to_string(), source: time.source.clone() },
        size: Effective { value: size_value.to_string(), source: size.source.clone() },
    }
}

#[cfg(test)]
pub mod tests {
    use rstest::rstest;
    use weir_kafka::admin::ConfigEntry;

    use super::*;

    fn configs(source: ConfigSource, pairs: &[(&str, &str)]) -> Configs {
        let entry = |value: &str| ConfigEntry { value: Some(value.to_owned()), source, synonyms: Vec::new() };
        pairs.iter().map(|(key, value)| ((*key).to_owned(), entry(value))).collect()
    }

    /// Kafka's defaults, under the topic's overrides and the broker's settings.
    pub fn settings(overrides: &[(&str, &str)], on_broker: &[(&str, &str)]) -> LogSettings {
        let defaults = [
            ("retention.ms", "604800000"),
            ("retention.bytes", "-1"),
            ("segment.ms", "604800000"),
            ("segment.bytes", "1073741824"),
            ("cleanup.policy", "delete"),
        ];
        let mut topic = configs(ConfigSource::Default, &defaults);
        topic.extend(configs(ConfigSource::Topic, overrides));
        let mut broker = configs(ConfigSource::Default, &[("log.retention.hours", "168")]);
        broker.extend(configs(ConfigSource::StaticBroker, on_broker));
        LogSettings::read(&topic, &broker).unwrap()
    }

    #[rstest]
    #[case(&[], &[], "default log.retention.hours")]
    #[case(&[], &[("log.retention.hours", "1")], "broker log.retention.hours")]
    #[case(&[], &[("log.retention.hours", "1"), ("log.retention.minutes", "1")], "broker log.retention.minutes")]
    #[case(&[], &[("log.retention.ms", "1"), ("log.retention.minutes", "1")], "broker log.retention.ms")]
    #[case(&[("retention.ms", "1")], &[("log.retention.ms", "1")], "topic retention.ms")]
    fn the_finest_unit_that_is_set_wins(
        #[case] overrides: &[(&str, &str)],
        #[case] broker: &[(&str, &str)],
        #[case] source: &str,
    ) {
        assert_eq!(settings(overrides, broker).retention().time.source, source);
    }

    #[rstest]
    #[case(&[], false)]
    #[case(&[("retention.ms", "3600000")], true)]
    #[case(&[("retention.ms", "3600000"), ("segment.ms", "600000")], false)]
    #[case(&[("retention.ms", "3600000"), ("cleanup.policy", "compact")], false)]
    #[case(&[("retention.bytes", "1000000")], true)]
    fn a_segment_beyond_the_retention_gets_a_warning(
        #[case] overrides: &[(&str, &str)],
        #[case] warns: bool,
    ) {
        assert_eq!(settings(overrides, &[]).roll_defeats_retention().is_some(), warns);
    }

    #[test]
    fn a_record_outlives_its_retention_by_a_roll_and_a_check() {
        assert_eq!(settings(&[("segment.ms", "3600000")], &[]).outlives_retention_by(), "1h5m".parse().ok());
        assert_eq!(settings(&[("retention.ms", "-1")], &[]).outlives_retention_by(), None);
    }
}
