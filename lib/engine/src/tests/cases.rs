//! Seeded apps with seeded input. `Reference.java` knows each expression here by its text.

use fastrand::Rng;
use serde_json::{Value, json};

use super::input;
use crate::Produced;

const KEEP: &str = "value == null || size(value) % 3 != 0";
const MARK: &str = r#"value == null ? null : value + "m""#;
const FLIP: &str = r#"value == null ? "was-null" : (size(value) % 4 == 0 ? null : value)"#;
const REKEY: &str = r#"value == null || size(value) % 5 == 0 ? null : ["a", "b", "c"][size(value) % 3]"#;
const TWICE: &str = r#"value == null ? [] : [value, value + "2"]"#;
const TEXT: &str = "value == null ? null : string(value)";
const WITH_WINDOW: &str = r#"key + string(window.start % 2) + string(window.end % 2)"#;
const INITIAL: &str = r#""^""#;
const ADD: &str = r#"acc + (value == null ? "~" : value)"#;
const SUBTRACT: &str = r#"acc + "-" + string(size(value))"#;
const MERGE: &str = r#"left + "|" + right"#;
const PAIR: &str = r#"(left == null ? "_" : left) + "&" + (right == null ? "_" : right)"#;

/// A step that a case may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    Filter,
    Map,
    Rekey,
    FlatMap,
    Table,
    Fold,
    Regroup,
    Window(Windowing),
    Final(Windowing),
    Lookup,
    GlobalLookup,
    TableJoin,
    StreamJoin,
    // Kafka Streams has none of the rest.
    Dedupe,
    ExpiringTable,
    ExpiringFold,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Windowing {
    Tumbling,
    Hopping,
    Sliding,
    Session,
}

use Move::*;
use Windowing::*;

/// The steps whose results are exactly those of Kafka Streams.
pub const AS_IN_JAVA: &[Move] = &[
    Filter,
    Map,
    Rekey,
    FlatMap,
    Table,
    Fold,
    Regroup,
    Window(Tumbling),
    Window(Hopping),
    Window(Session),
    Final(Tumbling),
    Final(Hopping),
    Lookup,
    GlobalLookup,
    TableJoin,
    StreamJoin,
];

pub const OTHERS: &[Move] =
    &[Window(Sliding), Final(Sliding), Final(Session), Dedupe, ExpiringTable, ExpiringFold];

pub struct Case {
    pub moves: Vec<Move>,
    pub pipelines: Value,
    pub inputs: Vec<Produced>,
}

impl std::fmt::Display for Case {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} {}", self.moves, self.pipelines)
    }
}

impl Case {
    pub fn chain(seed: u64, among: &[Move]) -> Self {
        let mut random = Rng::with_seed(!seed);
        let moves: Vec<_> = (0..random.usize(2..=4)).map(|_| among[random.usize(..among.len())]).collect();
        Self::new(seed, &moves, None)
    }

    /// With `grace`, no record is further out of order than that, and every window has it.
    pub fn new(seed: u64, moves: &[Move], grace: Option<i64>) -> Self {
        let mut app =
            App { random: Rng::with_seed(seed), grace, steps: Vec::new(), sides: Vec::new(), at: At::Stream };
        for (position, step) in moves.iter().enumerate() {
            app.take(*step, &format!("s{position}"));
        }
        let mut topics = vec!["in".to_owned(); 2];
        topics.extend(app.sides.iter().map(|side| side["from"]["topic"].as_str().unwrap().to_owned()));
        let inputs = records(&mut app.random, &topics, grace.unwrap_or(40));
        app.sides.push(
            json!({"name": "main", "from": {"topic": "in"}, "steps": app.steps, "to": {"topic": "out"}}),
        );
        Self { moves: moves.to_vec(), pipelines: app.sides.into(), inputs }
    }
}

/// Times are close together, so that they meet the edges of windows. They begin at the epoch, or just
/// before a store's second segment.
fn records(random: &mut Rng, topics: &[String], disorder: i64) -> Vec<Produced> {
    let mut clock = if random.bool() { 0 } else { 59_900 };
    let record = |index: usize| {
        clock += if random.u8(..20) == 0 { random.i64(0..60) } else { random.i64(0..5) };
        let timestamp = (clock - if random.u8(..3) == 0 { random.i64(0..=disorder) } else { 0 }).max(0);
        let key = ["a", "a", "a", "b", "b", "b", "c", "c", "", "null"][random.usize(..10)];
        let value = if random.u8(..8) == 0 {
            "null".to_owned()
        } else {
            format!("{}{index}", "v".repeat(random.usize(..4)))
        };
        let mut record = input(&topics[random.usize(..topics.len())], key, &value, timestamp);
        record
            .headers
            .extend(random.bool().then(|| (b"h".to_vec(), random.bool().then(|| index.to_string().into()))));
        record
    };
    (0..60).map(record).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum At {
    Stream,
    Table,
    WindowedTable,
    /// Like a windowed table, but its old rows are not those of Kafka Streams.
    WindowedResults,
}

struct App {
    random: Rng,
    grace: Option<i64>,
    steps: Vec<Value>,
    /// The pipelines that the main one joins.
    sides: Vec<Value>,
    at: At,
}

impl App {
    fn take(&mut self, step: Move, store: &str) {
        if self.steps.last().is_some_and(|last| last.get("count").is_some()) {
            self.steps.push(json!({"map": {"value": TEXT}}));
        }
        match step {
            Filter | Map if self.at != At::WindowedResults => {}
            Regroup if self.at == At::WindowedTable => {}
            Regroup | TableJoin if self.at == At::Table => {}
            Regroup | TableJoin => self.take(Table, &format!("{store}t")),
            _ => self.stream(),
        }
        let step = match step {
            Filter => json!({"filter": KEEP}),
            Map => json!({"map": {"value": self.pick([MARK, FLIP])}}),
            Rekey => json!({"groupBy": {"key": REKEY}}),
            FlatMap => json!({"flatMap": {"items": TWICE, "value": "string(item)"}}),
            Table => self.reach(At::Table, json!({"table": {"store": store}})),
            ExpiringTable => self.reach(At::Table, json!({"table": {"store": store, "ttl": "15ms"}})),
            Fold => self.fold(At::Table, json!({"store": store})),
            ExpiringFold => self.fold(At::Table, json!({"store": store, "ttl": "15ms"})),
            Regroup => {
                self.steps.push(json!({"groupBy": {"key": REKEY}}));
                self.fold(At::Table, json!({"store": store, "subtract": SUBTRACT}))
            }
            Window(windowing) => self.windowed(windowing, store, "Every"),
            Final(windowing) => self.windowed(windowing, store, "Final"),
            Dedupe => {
                json!({"dedupe": {"store": store, "by": REKEY, "perKey": self.random.bool(), "within": "9ms"}})
            }
            Lookup => self.join_table(store, false, &["Inner", "Left"]),
            GlobalLookup => self.join_table(store, true, &["Inner", "Left"]),
            TableJoin => self.join_table(store, false, &["Inner", "Left", "Outer"]),
            StreamJoin => self.join_stream(store),
        };
        self.steps.push(step);
    }

    fn stream(&mut self) {
        if self.at != At::Stream {
            self.steps.push(json!({"toStream": {}}));
        }
        if matches!(self.at, At::WindowedTable | At::WindowedResults) {
            self.steps.push(json!({"map": {"key": WITH_WINDOW}}));
        }
        self.at = At::Stream;
    }

    fn reach(&mut self, at: At, step: Value) -> Value {
        self.at = at;
        step
    }

    fn pick<T: Copy, const N: usize>(&mut self, among: [T; N]) -> T {
        among[self.random.usize(..N)]
    }

    fn grace(&mut self) -> String {
        let own = self.pick([0, 0, 3, 20]);
        format!("{}ms", self.grace.unwrap_or(own))
    }

    fn fold(&mut self, at: At, mut step: Value) -> Value {
        let kind = self.pick(["count", "reduce", "aggregate"]);
        if kind == "count" {
            step.as_object_mut().unwrap().remove("subtract");
        } else {
            step["add"] = ADD.into();
        }
        if kind == "aggregate" {
            step["initial"] = INITIAL.into();
            if step["window"].get("session").is_some() {
                step["merge"] = MERGE.into();
            }
        }
        self.reach(at, json!({kind: step}))
    }

    fn windowed(&mut self, windowing: Windowing, store: &str, emit: &str) -> Value {
        let size = self.pick(["5ms", "10ms", "13ms"]);
        let mut window = match windowing {
            Tumbling => json!({"tumbling": {"size": size}}),
            Hopping => json!({"hopping": {"size": size, "advance": self.pick(["3ms", "5ms"])}}),
            Sliding => json!({"sliding": {"size": size}}),
            Session => json!({"session": {"gap": size}}),
        };
        window["grace"] = self.grace().into();
        let at =
            if emit == "Final" || windowing == Session { At::WindowedResults } else { At::WindowedTable };
        self.fold(at, json!({"store": store, "window": window, "emit": emit}))
    }

    fn join_table(&mut self, store: &str, global: bool, kinds: &[&str]) -> Value {
        let fill = match global || self.random.bool() {
            true => json!({"table": {"store": store, "global": global}}),
            false => json!({"reduce": {"store": store, "add": ADD}}),
        };
        self.sides.push(json!({"name": store, "from": {"topic": store}, "steps": [fill]}));
        let mut join =
            json!({"table": store, "type": kinds[self.random.usize(..kinds.len())], "value": PAIR});
        if global && self.random.bool() {
            join["lookup"] = REKEY.into();
        }
        json!({"join": join})
    }

    fn join_stream(&mut self, store: &str) -> Value {
        let steps = if self.random.u8(..4) == 0 { json!([{"groupBy": {"key": REKEY}}]) } else { json!([]) };
        self.sides.push(json!({"name": store, "from": {"topic": store}, "steps": steps}));
        let within = json!({"before": self.pick(["0ms", "4ms", "12ms"]), "after": self.pick(["1ms", "8ms"]), "grace": self.grace()});
        let kind = self.pick(["Inner", "Left", "Outer"]);
        json!({"join": {"stream": store, "store": store, "type": kind, "within": within, "value": PAIR}})
    }
}
