//! Random apps, edited at random moments, with bad rows and kills.

use fastrand::Rng;

use super::{Live, ORDERS, order};

/// A pipeline from the table of orders. It keeps its sink and the names of its stores through every edit.
#[derive(Clone, Default)]
struct Derived {
    id: usize,
    shape: usize,
    steps: String,
}

#[derive(Clone, Default)]
struct App {
    derived: Vec<Derived>,
    made: usize,
    /// The stream's records get it before and after their repartition.
    tag: usize,
    name: usize,
}

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    random.choice(choices).unwrap()
}

/// Some expressions fail on a total that is null, and some on one that is 3.
fn random_steps(random: &mut Rng, Derived { id, shape, .. }: &Derived) -> String {
    let mut steps = Vec::new();
    for _ in 0..random.usize(..3) {
        let step = [
            "{filter: 'value.status != \"new\"'}",
            "{filter: 'value.total > 2'}",
            "{filter: '6 / (value.total - 3) != 2'}",
            "{map: {value: 'value.with({\"total\": value.total * 2})'}}",
            "{map: {value: 'value.with({\"shop\": value.status})'}}",
        ];
        steps.push(pick(random, &step).to_owned());
    }
    if shape % 3 == 1 {
        steps.push(format!("{{table: {{store: rows{id}, valueFormat: json}}}}"));
    }
    if random.bool() {
        let value =
            "left == null ? right : right == null ? left : left.with({\"total\": left.total + right.total})";
        let (table, kind) =
            (pick(random, &["notes", "counted", "echo"]), pick(random, &["Inner", "Left", "Outer"]));
        let join = format!("{{join: {{table: {table}, type: {kind}, value: '{value}'}}}}");
        steps.insert(random.usize(..=steps.len()), join);
    }
    let sum = |random: &mut Rng, store: &str, part: &str| {
        let emit = pick(random, &["Every", "Latest"]);
        format!(
            "{{aggregate: {{store: {store}{id}, valueFormat: long, emit: {emit}, initial: 0, add: acc + {part}, subtract: acc - {part}}}}}"
        )
    };
    if *shape >= 2 {
        let key = pick(random, &["value.shop", "value.status", "string(value.total % 3)"]);
        steps.push(format!("{{groupBy: {{key: '{key}', value: '{{\"total\": value.total}}'}}}}"));
        let part = pick(random, &["value.total", "1", "12 / (value.total - 3)"]);
        steps.push(sum(random, "sum", part));
    }
    if *shape == 5 {
        steps.push(format!("{{groupBy: {{key: '{}'}}}}", pick(random, &["string(size(key))", "\"all\""])));
        steps.push(sum(random, "total", "value"));
    }
    steps.join(", ")
}

impl App {
    fn change(&mut self, random: &mut Rng) {
        match random.usize(..8) {
            0 => self.tag += 1,
            1 => self.name += 1,
            2 if !self.derived.is_empty() => drop(self.derived.remove(random.usize(..self.derived.len()))),
            3 | 4 if self.derived.len() < 3 => {
                self.made += 1;
                let new = Derived { id: self.made, shape: random.usize(..6), steps: String::new() };
                self.derived.push(Derived { steps: random_steps(random, &new), ..new });
            }
            _ => {
                if let Some(own) = random.choice(&mut self.derived) {
                    own.steps = random_steps(random, own);
                }
            }
        }
    }

    fn pipelines(&self) -> String {
        let (tag, name) = (format!("{{map: {{value: 'value + \"/{}\"'}}}}", self.tag), self.name);
        let mut pipelines = format!(
            "{ORDERS}
- {{name: notes, from: {{topic: notes, valueFormat: json}}, steps: [{{table: {{store: notes}}}}]}}
- {{name: counted, from: {{topic: notes, valueFormat: json}}, steps: [{{reduce: {{store: counted, add: value, emit: Latest}}}}]}}
- {{name: echo, from: {{pipelines: [orders]}}, steps: [{{table: {{store: echo}}}}]}}
- {{name: tie, from: {{pipelines: [orders]}}, steps: [{{join: {{table: notes, value: left}}}}]}}
- {{name: clicks{name}, from: {{topic: clicks}}, steps: [{tag}, {{groupBy: {{key: key}}}}, {{join: {{table: orders, type: Left, value: left}}}}, {tag}], to: {{topic: seen}}}}"
        );
        for Derived { id, steps, .. } in &self.derived {
            pipelines += &format!(
                "\n- {{name: d{id}, from: {{pipelines: [orders]}}, steps: [{steps}], to: {{topic: out{id}}}}}"
            );
        }
        pipelines
    }
}

fn random_record(random: &mut Rng, index: usize) -> (&'static str, String, String) {
    let total = if random.u8(..8) == 0 { "null".to_owned() } else { random.u8(1..7).to_string() };
    let row = order(pick(random, &["a", "bb", "c"]), pick(random, &["new", "paid", "gone"]), total);
    let (key, row) =
        (format!("o{}", random.u8(..40)), if random.u8(..6) == 0 { "null".to_owned() } else { row });
    match random.u8(..6) {
        0 => ("clicks", key, index.to_string()),
        1 => ("notes", key, row),
        _ => ("orders", key, row),
    }
}

fn check(seed: u64) -> usize {
    let (random, mut app) = (&mut Rng::with_seed(seed), App::default());
    (0..4).for_each(|_| app.change(random));
    let (mut live, mut records, mut overlaps) = (Live::new(&app.pipelines(), seed), Vec::new(), 0);
    let mut past = vec![app.clone()];
    for _ in 0..8 {
        for _ in 0..random.usize(1..6) {
            for _ in 0..random.usize(..15) {
                records.push(random_record(random, records.len()));
                let (topic, key, value) = records.last().unwrap();
                live.append(topic, key, value);
            }
            live.step();
        }
        // A rollback, as far as it brings back no sink that has missed deletes.
        let earlier = random
            .choice(&past)
            .filter(|it| it.derived.iter().map(|it| it.id).eq(app.derived.iter().map(|it| it.id)));
        match earlier.filter(|_| random.u8(..4) == 0) {
            Some(earlier) => app = App { made: app.made, ..earlier.clone() },
            None => (0..random.usize(1..3)).for_each(|_| app.change(random)),
        }
        overlaps += usize::from(live.editor.progress().is_some());
        live.try_edit(&app.pipelines(), &[])
            .unwrap_or_else(|error| panic!("seed {seed}: {error}{}", app.pipelines()));
        past.push(app.clone());
    }
    live.finish();

    let mut fresh = Live::new(&app.pipelines(), seed);
    records.iter().for_each(|(topic, key, value)| fresh.append(topic, key, value));
    fresh.finish();
    for Derived { id, steps, .. } in &app.derived {
        // A group that has had rows and lost them keeps its `initial`, until it is computed again.
        let [live, fresh] = [&live, &fresh].map(|app| {
            Vec::from_iter(app.table(&format!("out{id}")).into_iter().filter(|row| !row.ends_with("=0")))
        });
        assert_eq!(live, fresh, "seed {seed}: {steps}");
    }
    let mut seen = Vec::new();
    for record in live.records("seen") {
        let parts: Vec<_> = record.split(['=', '/']).collect();
        assert_eq!(parts[2], parts[3], "seed {seed}: {record} has met two plans");
        seen.push(parts[1].parse::<usize>().unwrap());
    }
    seen.sort_unstable();
    assert_eq!(
        seen,
        Vec::from_iter((0..records.len()).filter(|index| records[*index].0 == "clicks")),
        "seed {seed}"
    );
    overlaps
}

#[test]
fn after_any_edits_tables_give_what_the_last_plan_would_and_streams_meet_one_plan() {
    let overlaps: usize = (0..60).map(check).sum();
    assert!(overlaps > 60, "only {overlaps} edits came while another was under way");
}

#[test]
#[ignore = "soak"]
fn the_same_holds_for_thousands_of_apps() {
    assert!((60..5_000).map(check).sum::<usize>() > 0);
}
