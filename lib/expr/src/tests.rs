use rstest::rstest;

use super::*;

const REFERENCE: &str = include_str!("../../../docs/expressions.md");
const VARIABLES: [&str; 3] = ["key", "value", "timestamp"];

pub(crate) fn json(text: &str) -> Value {
    let mut value = Value::Null;
    read_json(text, &Usage::Whole, &mut value).unwrap_or_else(|error| panic!("{text}: {error}"));
    value
}

pub(crate) fn text(value: &Value, style: Style) -> Result<String, EvalError> {
    let mut out = Vec::new();
    write_json(value, style, &mut out).map(|()| String::from_utf8(out).unwrap())
}

fn documented_value() -> Value {
    json(REFERENCE.split("```json").nth(1).unwrap().split("```").next().unwrap())
}

pub(crate) fn compile(source: &str) -> Expr {
    let mut expr = Expr::compile(source, &VARIABLES).unwrap_or_else(|error| panic!("{source}: {error}"));
    expr.set_secrets(vec![b"pepper"[..].into(); expr.secret_names().len()]);
    expr
}

pub(crate) fn run_on(source: &str, value: &Value) -> Result<String, EvalError> {
    let result = compile(source).eval(&[&"k1".into(), value, &1_714_564_800_000.into()])?;
    text(&result, Style::Compact)
}

pub(crate) fn run(source: &str) -> Result<String, EvalError> {
    run_on(source, &documented_value())
}

fn documented_examples() -> Vec<(String, &'static str)> {
    let tables = REFERENCE.split("| expression | gives | |\n|---|---|---|\n").skip(1);
    let rows = tables.flat_map(|table| table.lines().take_while(|line| line.starts_with('|')));
    let cells = rows.map(|row| row.split('`').collect::<Vec<_>>());
    cells.map(|cells| (cells[1].replace("\\|", "|"), cells[3])).collect()
}

#[test]
fn every_example_in_the_reference_gives_its_result() {
    let examples = documented_examples();
    assert!(examples.len() > 60, "only {} examples were found", examples.len());
    for (source, expected) in examples {
        assert_eq!(run(&source).as_deref(), Ok(expected), "{source}");
    }
}

#[test]
fn every_function_has_an_example_in_the_reference() {
    let examples = documented_examples();
    for function in functions::all().filter(|function| function.name != "negate") {
        let call = format!("{}(", function.name);
        assert!(examples.iter().any(|(source, _)| source.contains(&call)), "{call}) has no example");
    }
}

#[rstest]
#[case("-9223372036854775808", "-9223372036854775808")]
#[case("9007199254740993 == 9007199254740992.0", "false")]
#[case("9007199254740993 > 9007199254740992.0", "true")]
#[case("9223372036854775807 < 9223372036854775808.0", "true")]
#[case("[-1 > -1.5, 0 == -0.0, 1 < 0.0 / 0.0, 1 < 1.0 / 0.0]", "[true,true,false,true]")]
#[case("{'a': 1, 'b': [2]} == {'b': [2.0], 'a': 1}", "true")]
#[case("false && value.missing", "false")]
#[case("value.missing && false", "false")]
#[case("[0, 1].exists(x, 1 / x == 1)", "true")]
#[case("[1].map(x, [2].map(y, [3].map(x, x + y)))", "[[[5]]]")]
#[case("[1].map(value, value + 1)", "[2]")]
#[case("{'a-b': 1}.`a-b`", "1")]
#[case("value.qty > 0 ? value.?id.orValue(0) : 1", "7")]
#[case("['a'.charAt(1), 'abab'.lastIndexOf('ab', 1), 'ab'.split(',', 0)]", r#"["",0,[]]"#)]
#[case(r"key.matches(r'^\w{1,64}$')", "true")]
#[case("key.matches('^' + key + '$')", "true")]
#[case("timestamp('1969-12-31T23:59:59.9995Z')", "-1")]
fn edge_cases_follow_cel(#[case] source: &str, #[case] expected: &str) {
    assert_eq!(run(source).as_deref(), Ok(expected));
}

#[rstest]
#[case("9223372036854775807 + value.id", "integer overflow")]
#[case("-9223372036854775808 / -1", "integer overflow")]
#[case("math.abs(-9223372036854775808)", "integer overflow")]
#[case("int(1e19)", "does not fit")]
#[case("value.id % 0", "division by zero")]
#[case("value.totl", "there is no field `totl`")]
#[case("value.note.x", "the field `x` of null")]
#[case("key.x", "set the source's format to json")]
#[case("value.note > 1", "cannot compare null and int; test for null first")]
#[case("key + 1", "cannot add string and int")]
#[case("value.tags[3]", "no such key or index")]
#[case("value.id.lowerAscii()", "lowerAscii(): expected a string, found int")]
#[case("value.id && true", "true or false")]
#[case("{value.id: 1}", "must be a string")]
#[case("[0, 2].exists(x, 1 / x == 1)", "division by zero")]
#[case("[1, 'a'].sort()", "cannot compare")]
#[case("[1.0, 0.0 / 0.0].sort()", "NaN")]
#[case("key.substring(2, 1)", "out of range")]
#[case("1.0 / 0.0", "JSON cannot hold")]
fn a_record_that_does_not_fit_gets_the_cause(#[case] source: &str, #[case] cause: &str) {
    let error = run(source).unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
}

#[rstest]
#[case("valeu.total", "unknown variable `valeu`; this expression sees key, value, timestamp")]
#[case("[1].map(x, x) + [x]", "unknown variable `x`")]
#[case("key.toLowerCase()", "use lower()")]
#[case("math.pow(1, 2)", "unknown function `math.pow`")]
#[case("key.split()", "split() takes 1 to 2 argument(s), not 0")]
#[case("key.matches('(')", "invalid regular expression: unclosed group")]
#[case("key.matches('(a{1000}){1000}')", "too large")]
#[case::patterns(&format!("{}true", "key.matches('a') || ".repeat(300)), "too large")]
#[case("value.?x", "end it with .orValue")]
#[case("value.x.orValue(1)", "write x.?field")]
#[case("has(value)", "has(x.field)")]
#[case("value.map(1, 2)", "plain name")]
#[case("{'a': 1, 'a': 2}", "twice")]
#[case("duration('soon')", "not a duration")]
#[case("value.x = 1", "line 1, column 9")]
#[case("value.x >", "syntax error")]
#[case("9223372036854775808", "syntax error")]
#[case(" ", "empty")]
#[case::long(&"1".repeat(MAX_EXPRESSION_BYTES + 1), "the limit is 16384")]
#[case::parentheses(&format!("{}1{}", "(".repeat(8000), ")".repeat(8000)), "96 levels")]
#[case::lists(&"[".repeat(16_000), "96 levels")]
#[case::sums(&format!("1{}", "+1".repeat(8000)), "96 levels")]
#[case::fields(&format!("value{}", ".a".repeat(8000)), "96 levels")]
#[case::conditionals(&format!("{}1", "true?1:".repeat(2000)), "96 levels")]
fn a_wrong_expression_is_refused_when_it_is_compiled(#[case] source: &str, #[case] cause: &str) {
    let error = Expr::compile(source, &VARIABLES).unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
}

#[test]
fn expressions_just_inside_the_limits_run() {
    assert_eq!(run(&format!("0{}", " + value.id".repeat(90))).unwrap(), "630");
    assert_eq!(run(&format!("{}key{}", "dyn(".repeat(90), ")".repeat(90))).unwrap(), "\"k1\"");
    assert_eq!(run(&format!("{}true", "key == 'x' || ".repeat(1000))).unwrap(), "true");
    let megabyte = Value::from("Some words ".repeat(100_000));
    assert_eq!(
        run_on("size(value.lowerAscii().split(' ').filter(w, w != ''))", &megabyte).unwrap(),
        "200000"
    );
}

#[rstest]
#[case::nested_loops("cel.bind(l, lists.range(3000), l.all(a, l.all(b, a in l)))")]
#[case::a_huge_range("lists.range(9223372036854775807)")]
#[case::hidden_by_or("size(lists.range(6000000)) > 0 || true")]
#[case::doubling_text(&format!("['ab']{}", ".map(s, s + s)".repeat(40)))]
#[case::multiplying_text(&format!("['aaaaaaaaaa']{}", ".map(s, s.replace('a', s))".repeat(6)))]
#[case::shared_parts(&format!("[[1]]{}.map(x, x == x)", ".map(x, [x, x])".repeat(40)))]
fn runaway_work_meets_the_cost_limit(#[case] source: &str) {
    let error = run(source).unwrap_err().to_string();
    assert!(error.contains("cost limit"), "{error}");
}

#[rstest]
#[case("value.a > 1 && value['b'] == 2", Some(&["a", "b"][..]))]
#[case("has(value.a) || value.?b.c.orValue(false)", Some(&["a", "b"][..]))]
#[case("value != null", Some(&[][..]))]
#[case("value.a + size(value)", None)]
#[case("value[key]", None)]
#[case("null in value", None)]
fn usage_names_the_fields_that_are_read(#[case] source: &str, #[case] fields: Option<&[&str]>) {
    let expected = fields.map_or(Usage::Whole, |fields| Usage::Fields(fields.iter().map(Str::new).collect()));
    assert_eq!(compile(source).usage(1), &expected);
    assert_eq!(compile(source).usage(2), &Usage::Unused);
}

#[rstest]
#[case("timestamp + 1", Type::Int)]
#[case("value.a * 1.5", Type::Double)]
#[case("value.a + 1", Type::Any)]
#[case("value.a + 'x'", Type::String)]
#[case("value.a ? null : {'a': key}", Type::Map)]
#[case("math.greatest(timestamp, 0)", Type::Int)]
#[case("math.greatest([1])", Type::Any)]
#[case("value.with({})", Type::Map)]
fn a_result_type_is_known_only_where_it_is_certain(#[case] source: &str, #[case] expected: Type) {
    assert_eq!(compile(source).result_type(&[Type::String, Type::Any, Type::Int]), expected);
}

#[test]
fn every_function_gives_its_declared_type_or_an_error_on_any_arguments() {
    let samples = r#"[null, true, 0, 1, -1, 9223372036854775807, -9223372036854775808, 0.5, 0.0 / 0.0, "", "é%.é\\", "+01:00",
        18446744073709551615u, decimal("-1.50"), decimal("1e37"), timestamp("0001-01-01T00:00:00Z"), duration("-1ns"),
        timestamp("9999-12-31T23:59:59.999999999Z"), {1: 2}, int, json.decode("1e999"), json.decode("[1.10]"), "Pacific/Apia",
        b"\xff", [], [1, "a", [2]], ["é", ""], {}, {"é": 1}]"#;
    let Value::List(samples) = compile(samples).eval(&[]).unwrap() else { panic!("not a list") };
    let mut random = fastrand::Rng::with_seed(1);
    for function in functions::all().filter(|function| !function.name.starts_with("hmac.")) {
        for count in function.arity.clone().take(3) {
            let names = &["a", "b", "c", "d"][..count];
            let call = Expr::compile(&format!("{}({})", function.name, names.join(", ")), names).unwrap();
            for _ in 0..samples.len().pow(count.min(2) as u32) * 8 {
                let arguments: Vec<&Value> =
                    names.iter().map(|_| random.choice(samples.iter()).unwrap()).collect();
                let types: Vec<Type> = arguments.iter().map(|argument| argument.type_of()).collect();
                if let Ok(result) = call.eval(&arguments) {
                    let declared = call.result_type(&types);
                    assert_eq!(
                        declared.or(result.type_of().as_written()),
                        declared,
                        "{}{arguments:?}",
                        function.name
                    );
                }
            }
        }
    }
}

#[test]
fn no_error_quotes_the_data_that_it_is_about() {
    let samples = r#"["hush", "(?P<hush", "%hush\\hush", "\\p{hush}", 7654321, -7654321, 7654321e300, b"hush\xff",
        ["hush", 7654321], {"hush": "hush"}, null]"#;
    let Value::List(samples) = compile(samples).eval(&[]).unwrap() else { panic!("not a list") };
    let names = ["a", "b", "c"];
    let calls =
        functions::all().filter(|function| !function.name.starts_with("hmac.")).flat_map(|function| {
            let counts = function.arity.clone().take_while(|count| *count <= names.len());
            counts.map(move |count| format!("{}({})", function.name, names[..count].join(", ")))
        });
    let others = [
        "a[b]",
        "a.field",
        "a + b",
        "a / b",
        "a < b",
        "a in b",
        "{a: b}",
        "a ? b : c",
        "a.all(x, x)",
        "a.matches(b)",
        "regex.replace(a, b, c)",
    ];
    let mut errors = 0;
    for source in calls.chain(others.map(String::from)) {
        let expr = Expr::compile(&source, &names).unwrap();
        for at in 0..samples.len().pow(3) {
            let arguments = [0, 1, 2].map(|place| &samples[at / samples.len().pow(place) % samples.len()]);
            let Err(error) = expr.eval(&arguments).map_err(|error| error.to_string()) else { continue };
            assert!(!error.contains("hush") && !error.contains("654321"), "{source}: {error}");
            errors += 1;
        }
    }
    assert!(errors > 10_000, "only {errors} errors");
}

#[test]
fn a_large_map_keeps_its_order_and_finds_every_key() {
    let keys = (0..100).rev().chain(0..100).map(|number| Str::new(number.to_string()));
    let map: Map = keys.zip((0..).map(Value::Int)).collect();
    assert_eq!(map.len(), 100);
    for ((key, value), number) in map.iter().zip((0..100).rev()) {
        assert_eq!((key.as_str(), value), (number.to_string().as_str(), &Value::Int(100 + number)));
        assert_eq!(map.get(key), Some(value));
    }
}
