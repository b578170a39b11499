//! Checks against schemas, and what a plan says of keys and secrets.

use super::*;

const ORDER: &str = r#"{"type": "record", "name": "Order", "fields": [
    {"name": "total", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}},
    {"name": "note", "type": ["null", "string"]},
    {"name": "lines", "type": {"type": "array", "items":
        {"type": "record", "name": "Line", "fields": [{"name": "qty", "type": "int"}]}}}]}"#;

fn orders(steps: &str) -> String {
    format!(
        "{{name: main, from: {{topic: in, valueSchema: {ORDER:?}}}, steps: [{steps}], to: {{topic: out}}}}"
    )
}

#[rstest]
#[case("{filter: value.totl > 1}", "did you mean `total`?")]
#[case("{filter: has(value.coupon)}", "it has total, note, lines")]
#[case("{filter: value.note}", "gives a string, and a bool is needed")]
#[case("{filter: 'value.note == 1'}", "cannot compare string and int")]
#[case("{map: {value: value.total * 1.19}}", "cannot multiply decimal and double")]
#[case("{map: {value: value.total.lowerAscii()}}", "expected a string, found decimal")]
#[case("{map: {value: 'value.lines.map(l, l.qyt)'}}", "did you mean `qty`?")]
#[case("{map: {value: 'value.lines[0].qty.x'}}", "no field `x` in a int")]
#[case("{flatMap: {items: value.lines}}, {filter: value.quantity > 1}", "no field `quantity`")]
#[case("{map: {value: \"value.with({'seen': true})\"}}, {filter: value.sen}", "did you mean `seen`?")]
#[case(
    "{groupBy: {key: value.note}}, {aggregate: {store: s, initial: 0, add: acc + value.totals}}",
    "`total`"
)]
#[case("{dedupe: {store: d, within: 1h, by: value.nose}}", "`note`")]
fn a_mistake_against_a_known_schema_is_found_when_the_plan_is_made(#[case] steps: &str, #[case] cause: &str) {
    let error = plan_after(None, &[&orders(steps)]).unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
}

#[rstest]
#[case("{filter: 'value.note != null && value.note.startsWith(key) && value.total > 9.5'}")]
#[case("{map: {value: \"value.lines.filter(l, l.qty in [1, 2]).map(l, l.qty * value.total).sum()\"}}")]
#[case("{map: {value: \"value.note == null ? {'a': 1} : {'b': 2}\"}}, {filter: has(value.b) && value.b > 1}")]
#[case("{map: {value: \"value.with({'total': string(value.total)})\"}}, {filter: value.total.contains(key)}")]
#[case("{map: {value: \"value.with({key: 1})\"}}, {filter: value.anything > 0}")]
fn a_right_expression_passes_the_check(#[case] steps: &str) {
    plan(&[&orders(steps)]);
}

#[test]
fn a_topics_schema_is_one_of_several_versions() {
    let subjects = BTreeMap::from([("in-value".to_owned(), ORDER.to_owned())]);
    let check = |steps| {
        let spec = format!("pipelines: [{}]", main(steps).replace("json", "avro"));
        check_against(&serde_saphyr::from_str(&spec).unwrap(), "app", &subjects).is_ok()
    };
    assert!(!check("{map: {value: value.coupon}}"));
    assert!(check("{filter: has(value.coupon)}, {map: {value: value.coupon}}"));
}

#[test]
fn a_plan_names_the_secrets_and_the_functions_that_its_pods_must_have() {
    let signed = main("{map: {value: \"hmac.sha256('pepper', key)\"}}");
    assert!(plan_after(None, &[&signed]).unwrap_err().to_string().contains("spec.secrets"));
    let spec = format!("secrets: [{{name: pepper, secret: s, key: k}}]\npipelines: [{signed}]");
    let features = compile(&serde_saphyr::from_str(&spec).unwrap(), "app", None).unwrap().features();
    assert_eq!(Vec::from_iter(features), ["secret:pepper", "values"]);
    assert!(plan(&[&main("{map: {value: value.a + 1}}")]).features().is_empty());
}

#[test]
fn an_input_joins_a_store_that_goes_by_value_only_through_a_repartition() {
    let totals = main("{groupBy: {key: \"{'id': value.id}\"}}, {count: {store: s}}");
    let joining = |keys| {
        format!(
            "{{name: new, from: {{topic: new, keyFormat: json, {keys}}}, steps: [join: {{table: s, value: right}}]}}"
        )
    };
    let running = plan(&[&totals]);
    let error = plan_after(Some(&running), &[&totals, &joining("")]).unwrap_err().to_string();
    assert!(error.contains("pipelines[1].from") && error.contains("keys: Repartition"), "{error}");
    assert!(
        plan_after(Some(&running), &[&totals, &joining("keys: Repartition")])
            .unwrap()
            .channels()
            .all(|own| own.by_value)
    );
    assert!(!plan(&[&totals, &joining("")]).channels().any(|own| own.by_value));
}
