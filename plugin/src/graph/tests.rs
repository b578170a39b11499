use weir_crds::manifest::read_stream_app;

use super::{mermaid, model::Graph, text};

fn graph(pipelines: &str) -> Graph {
    let yaml = format!("kind: StreamApp\nmetadata: {{name: app}}\nspec:\n  pipelines:{pipelines}");
    Graph::of_spec(&read_stream_app(yaml.as_bytes()).unwrap()).unwrap()
}

#[test]
fn the_text_shows_forks_merges_repartitions_and_topologies() {
    let graph = graph(
        "
    - {name: in, from: {topic: in}, onError: {action: DeadLetter, topic: dead}}
    - {name: a, from: {pipelines: [in]}, steps: [{filter: value == 'a'}]}
    - {name: b, from: {pipelines: [in]}, steps: [{filter: value == 'b'}]}
    - name: sum
      from: {pipelines: [a, b]}
      steps: [{map: {key: value}}, {count: {store: n, window: {tumbling: {size: 1h}}}}]
    - {name: copy, topology: audit, from: {topic: in}, to: {topic: out, connection: legacy}}",
    );
    let expected = "\
sub-topology 0
  in.from        from in
  a.steps[0]       ├─ filter value == 'a'
  sum.from         │  from pipelines
  sum.steps[0]     │  map key: value
  sum.steps[1]     │  repartition app-n-repartition
  b.steps[0]       └─ filter value == 'b'
                      ↳ goes on at sum.from
  on failure     to dead

sub-topology 1
  sum.steps[1]   from app-n-repartition
  sum.steps[1]     count n, tumbling 1h
  on failure     to app-late
  on failure     to dead

sub-topology audit__0
  copy.from   from in
  copy.to       to out on legacy

STORE   SUB-TOPOLOGY   KEY      VALUE   RESTORED FROM
n       1              string   long    app-n-changelog
";
    assert_eq!(text::draw(&graph), expected);
}

#[test]
fn the_flowchart_links_topics_and_global_stores_and_takes_no_expression_for_syntax() {
    let graph = graph(
        r#"
    - {name: g, topology: t, from: {topic: users}, steps: [{table: {store: users, global: true}}]}
    - name: p
      topology: t
      from: {topic: in}
      steps: [{filter: 'value != "<b>%%`"'}, {join: {table: users, value: right}}]
      to: {topic: users}"#,
    );
    let expected = r#"flowchart TD
  t0(["users"])
  t1(["in"])
  s0[("users")]
  subgraph p0["sub-topology t#95;#95;0"]
    p0n0["from in"]
    p0n1["filter value != #34;#60;b#62;#37;#37;#96;#34;"]
    p0n2["join global table users"]
    p0n3["to users"]
  end
  t0 --> s0
  t1 --> p0n0
  p0n0 --> p0n1
  p0n1 --> p0n2
  p0n2 --> p0n3
  p0n2 -.- s0
  p0n3 --> t0
"#;
    assert_eq!(mermaid::draw(&graph), expected);
}

#[test]
fn steps_say_how_keys_meet_and_which_schemas_and_subjects_they_use() {
    let schema = r#"'{"type":"record","name":"R","fields":[]}'"#;
    let text = text::draw(&graph(&format!(
        "
    - {{name: a, from: {{topic: a, keys: Trust}}, steps: [{{count: {{store: a}}}}]}}
    - {{name: b, from: {{topic: b, keyFormat: json, keys: Repartition}}, steps: [{{count: {{store: b}}}}]}}
    - name: c
      from: {{topic: c, valueFormat: avro, valueSchema: {schema}}}
      to: {{topic: d, valueFormat: avro, valueSchema: {schema}, valueSubjectStrategy: RecordName}}"
    )));
    for line in [
        "from a, keys: Trust\n",
        "-repartition, keys by value\n",
        "from c, read as valueSchema\n",
        "to d, value subject by RecordName\n",
    ] {
        assert!(text.contains(line), "no {line:?} in {text}");
    }
}
