//! The jobs, their input, and the output that each must give.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;
use clap::ValueEnum;
use serde_json::{Value, json};
use weir_e2e::{Kafka, Record, kafka::Writer, load};

use crate::{digest::Digest, scratch::Input};

const QUERIES: usize = 500;
/// The pipeline that the queries read.
pub const ATTACHABLE: &str = "orders";
/// Names the repartition of the re-keyed window, and begins its keys.
pub const MOVED: &str = "moved";
const HOT_KEYS: usize = 1_000;
const WINDOW_MS: i64 = 60_000;
const RECORDS_PER_MS: usize = 25;
pub const ORDER_BYTES: usize = 200;
const COUNTRIES: [&str; 8] = ["DE", "FR", "US", "JP", "BR", "IN", "SE", "NG"];

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Workload {
    /// Two fields of 200-byte JSON.
    Filter,
    /// Every key's count.
    Count,
    /// A count over 1,000 keys, with the latest of each in a commit.
    HotCount,
    /// A sum in one-minute windows.
    Window,
    /// The same sum, after a repartition.
    RekeyedWindow,
    /// A stream joined to a table.
    Join,
    /// 500 queries on one source, each with a topic of its own.
    Queries,
}

/// Of an input.
#[derive(Clone, Copy)]
pub struct Size {
    pub records: usize,
    pub keys: usize,
    pub record_bytes: usize,
}

impl Workload {
    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    pub fn outputs(self) -> usize {
        if self == Self::Queries { QUERIES } else { 1 }
    }

    /// Whether only the last output of each key matters. Kafka Streams' cache merges the others.
    pub fn is_table(self) -> bool {
        matches!(self, Self::Count | Self::HotCount | Self::Window | Self::RekeyedWindow)
    }

    /// Records to warm up on, and records to measure. Cheap jobs need more to run long enough.
    pub fn default_size(self) -> (usize, usize) {
        match self {
            Self::Filter | Self::HotCount => (2_000_000, 3_000_000),
            Self::Count | Self::Window | Self::RekeyedWindow | Self::Join => (1_000_000, 1_000_000),
            Self::Queries => (300_000, 700_000),
        }
    }

    pub fn pipelines(self, input: &Input, outputs: &[String]) -> Vec<Value> {
        let orders = json!({"topic": input.stream, "valueFormat": "json"});
        let unparsed = json!({"topic": input.stream, "valueFormat": "bytes"});
        let only = |from: &Value, step: Value| json!({"name": "job", "from": from, "steps": [step], "to": {"topic": outputs.first()}});
        let sum = |grace: &str| {
            let window = json!({"tumbling": {"size": format!("{WINDOW_MS}ms")}, "grace": grace});
            json!({"aggregate": {
                "store": "state", "valueFormat": "long", "window": window, "initial": "0", "add": "acc + value.total",
            }})
        };
        match self {
            Self::Filter => {
                vec![only(&orders, json!({"filter": "value.country == 'DE' && value.total > 100"}))]
            }
            Self::Count => vec![only(&unparsed, json!({"count": {"store": "state"}}))],
            Self::HotCount => vec![only(&unparsed, json!({"count": {"store": "state", "emit": "Latest"}}))],
            Self::Window => vec![only(&orders, sum("0s"))],
            Self::RekeyedWindow => {
                let rekey = json!({"key": format!("'{MOVED}' + key"), "repartition": {"name": MOVED}});
                // Kafka Streams gets this right only with a grace as long as the backlog.
                let mut pipeline = only(&orders, Value::Null);
                pipeline["steps"] = json!([{"groupBy": rekey}, sum("1h")]);
                vec![pipeline]
            }
            Self::Join => {
                let join = json!({"table": "state", "type": "Inner", "value": "left.with({'tier': right})"});
                let steps = json!([{"table": {"store": "state"}}]);
                let tiers = json!({"name": "tiers", "from": {"topic": input.table}, "steps": steps});
                vec![tiers, only(&orders, json!({"join": join}))]
            }
            Self::Queries => vec![json!({"name": ATTACHABLE, "from": orders, "attachable": true})],
        }
    }

    /// Fills the input, and works out the right output from it.
    pub fn generate(self, kafka: &Kafka, input: &Input, size: Size) -> Result<Digest> {
        self.generate_in_two(kafka, input, size, 0, || Ok(()))
    }

    /// Calls `between` when the input holds its `first` records.
    pub fn generate_in_two(
        self,
        kafka: &Kafka,
        input: &Input,
        size: Size,
        first: usize,
        mut between: impl FnMut() -> Result<()>,
    ) -> Result<Digest> {
        let Size { records, keys, record_bytes } = size;
        let keys = if self == Self::HotCount { HOT_KEYS } else { keys };
        let start = (now_ms()? / WINDOW_MS - 60) * WINDOW_MS;
        let writer = bulk_writer(kafka)?;
        if self == Self::Join {
            writer.write(
                &input.table,
                shuffled(keys).map(|key| Record::new(load::key(key), tier(key)).at(start - 1)),
            )?;
        }
        let mut random = fastrand::Rng::with_seed(1);
        let mut expected = Digest::default();
        // For each key, its present window and its aggregate there.
        let mut aggregates = vec![(0, 0); keys];
        for (number, key) in shuffled(keys).cycle().take(records).enumerate() {
            if number == first {
                writer.flush()?;
                between()?;
            }
            let (order, name) = (Order::random(&mut random), load::key(key));
            let (json, timestamp) =
                (order.json(number, record_bytes), start + i64::try_from(number / RECORDS_PER_MS)?);
            let (window, aggregate) = &mut aggregates[key];
            match self {
                Self::Filter if order.country == "DE" && order.total > 100 => {
                    expected.append(0, &name, &json)
                }
                Self::Queries if order.total > 100 => expected.append(order.shop, &name, &json),
                Self::Filter | Self::Queries => {}
                Self::Count | Self::HotCount => {
                    *aggregate += 1;
                    expected.set(&name, i64::to_be_bytes(*aggregate));
                }
                Self::Window | Self::RekeyedWindow => {
                    let prefix = if self == Self::Window { "" } else { MOVED };
                    let now = timestamp - timestamp % WINDOW_MS;
                    (*window, *aggregate) = (now, if *window == now { *aggregate } else { 0 } + order.total);
                    expected.set(
                        [prefix.as_bytes(), name.as_bytes(), &now.to_be_bytes()].concat(),
                        aggregate.to_be_bytes(),
                    );
                }
                Self::Join => {
                    let joined = format!(r#"{},"tier":"{}"}}"#, json.trim_end_matches('}'), tier(key));
                    expected.append(0, &name, joined);
                }
            }
            writer.send(&input.stream, &Record::new(name, json).at(timestamp))?;
        }
        writer.flush()?;
        Ok(expected)
    }
}

struct Order {
    country: &'static str,
    total: i64,
    shop: usize,
    token: u128,
}

impl Order {
    fn random(random: &mut fastrand::Rng) -> Self {
        let country = COUNTRIES[random.usize(..COUNTRIES.len())];
        Self { country, total: random.i64(0..500), shop: random.usize(..QUERIES), token: random.u128(..) }
    }

    fn json(&self, id: usize, bytes: usize) -> String {
        let Self { country, total, shop, token } = self;
        let mut json = format!(
            r#"{{"id":{id},"session":"{token:032x}","shop":{shop},"country":"{country}","currency":"EUR","total":{total},"items":3,"express":false,"note":""#
        );
        let note = "please leave the parcel with the neighbour on the second floor, and ring twice. ";
        json.extend(note.chars().cycle().take(bytes.saturating_sub(json.len() + 2)));
        json + "\"}"
    }
}

pub fn query_filter(shop: usize) -> String {
    format!("value.shop == {shop} && value.total > 100")
}

fn tier(key: usize) -> String {
    format!("tier-{}", key % 7)
}

/// The numbers below `count` in a fixed random order. Sorted keys would flatter any store.
pub fn shuffled(count: usize) -> std::vec::IntoIter<usize> {
    let mut numbers: Vec<_> = (0..count).collect();
    fastrand::Rng::with_seed(2).shuffle(&mut numbers);
    numbers.into_iter()
}

pub fn bulk_writer(kafka: &Kafka) -> Result<Writer> {
    Writer::new(kafka.client_config().set("linger.ms", "20").set("batch.size", "262144"))
}

pub fn now_ms() -> Result<i64> {
    Ok(SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis().try_into()?)
}
