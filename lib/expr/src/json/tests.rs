use fastrand::Rng;
use rstest::rstest;

use super::*;
use crate::tests::{compile, json, run_on, text};
use crate::{Map, Str, Type, Usage, Value};

fn result(source: &str, value: &Value) -> Value {
    compile(source).eval(&[&"k".into(), value, &0.into()]).unwrap_or_else(|error| panic!("{source}: {error}"))
}

/// A value whose spelling is still open.
#[derive(Clone)]
enum Tree {
    /// All of these spell it.
    Leaf(&'static [&'static str]),
    List(Vec<Tree>),
    Object(Vec<(&'static [&'static str], Tree)>),
}

const NAMES: [&[&str]; 5] = [
    &[r#""a""#, r#""\u0061""#],
    &[r#""b""#],
    &[r#""é""#, r#""\u00e9""#, r#""\u00E9""#],
    &[r#""x/y""#, r#""x\/y""#],
    &[r#""z""#],
];

const LEAVES: [&[&str]; 14] = [
    &["null"],
    &["true"],
    &["7", "7.0", "7.00", "0.7e1", "7E0"],
    &["0", "-0", "0.0", "0e5"],
    &["1.1", "1.10", "11e-1"],
    &["-2.5", "-2.50"],
    &["10000000", "1.0E7", "1e+7"],
    &["0.001", "1e-3", "1.0E-3"],
    &["12345678901234567.89", "12345678901234567.890"],
    &["18446744073709551615"],
    &["1e999"],
    &[r#""""#],
    &[r#""<tab\t>""#, r#""\u003ctab\u0009\u003E""#],
    &[r#""😀 and more than twenty-three bytes""#, r#""\ud83d\ude00 and more than twenty-three bytes""#],
];

impl Tree {
    fn new(random: &mut Rng, depth: usize) -> Self {
        match random.u8(..if depth == 0 { 1 } else { 4 }) {
            0 => Self::Leaf(random.choice(LEAVES).unwrap()),
            1 => Self::List((0..random.usize(..4)).map(|_| Self::new(random, depth - 1)).collect()),
            _ => Self::object(random, depth),
        }
    }

    fn object(random: &mut Rng, depth: usize) -> Self {
        let count = random.usize(..=NAMES.len());
        let names = random.choose_multiple(NAMES, count);
        Self::Object(names.into_iter().map(|name| (name, Self::new(random, depth - 1))).collect())
    }

    fn spelled(&self, random: &mut Rng) -> String {
        let (items, brackets): (Vec<_>, _) = match self {
            Self::Leaf(spellings) => return random.choice(*spellings).unwrap().to_string(),
            Self::List(items) => (items.iter().map(|item| item.spelled(random)).collect(), ["[", "]"]),
            Self::Object(fields) => {
                let mut members = members(fields, random);
                random.shuffle(&mut members);
                (
                    members
                        .iter()
                        .map(|(name, value)| format!("{name}{}:{}{value}", space(random), space(random)))
                        .collect(),
                    ["{", "}"],
                )
            }
        };
        let items =
            Vec::from_iter(items.iter().map(|item| format!("{}{item}{}", space(random), space(random))));
        format!("{}{}{}{}", brackets[0], items.join(","), space(random), brackets[1])
    }
}

fn members(fields: &[(&[&str], Tree)], random: &mut Rng) -> Vec<(String, String)> {
    fields
        .iter()
        .map(|(name, value)| (random.choice(*name).unwrap().to_string(), value.spelled(random)))
        .collect()
}

fn space(random: &mut Rng) -> &'static str {
    random.choice(["", "", " ", "\n\t", "\t", "\r\n  "]).unwrap()
}

fn object(members: &[(String, String)], colon: &str) -> String {
    format!(
        "{{{}}}",
        Vec::from_iter(members.iter().map(|(name, value)| format!("{name}{colon}{value}"))).join(",")
    )
}

#[test]
fn all_that_an_edit_leaves_alone_comes_out_byte_for_byte() {
    for seed in 0..3_000 {
        let random = &mut Rng::with_seed(seed);
        let mut level = || match Tree::object(random, 3) {
            Tree::Object(fields) => members(&fields, random),
            _ => unreachable!(),
        };
        let (mut outer, mut inner) = (level(), level());
        let with_inner =
            |outer: &[(String, String)], inner: String| [outer, &[(r#""in""#.to_owned(), inner)]].concat();
        let input = object(&with_inner(&outer, object(&inner, " : ")), ": ");
        let untouched = object(&inner, " : ");
        let is_b = |(name, _): &(String, String)| name == r#""b""#;
        let (source, expected) = match seed % 5 {
            0 => {
                outer = with_inner(&outer, untouched);
                outer.push((r#""new""#.into(), "1".into()));
                ("value.with({'new': 1})", object(&outer, ":"))
            }
            1 => {
                inner.push((r#""new""#.into(), "[1]".into()));
                (
                    "value.with({'in': value.`in`.with({'new': [1]})})",
                    object(&with_inner(&outer, object(&inner, ":")), ":"),
                )
            }
            2 if outer.iter().any(is_b) => {
                outer.retain(|member| !is_b(member));
                ("value.without('b')", object(&with_inner(&outer, untouched), ":"))
            }
            3 => (
                "value.`in`.values()",
                format!("[{}]", Vec::from_iter(inner.iter().map(|(_, value)| value.as_str())).join(",")),
            ),
            _ => ("{'moved': [value.`in`].filter(x, true)}", format!(r#"{{"moved":[{untouched}]}}"#)),
        };
        let mut value = Value::Null;
        read_json(&input, compile(source).usage(1), &mut value).unwrap();
        let edited = result(source, &value);
        assert_eq!(text(&edited, Style::Kept).unwrap(), expected, "seed {seed}: {source} of {input}");
        assert_eq!(
            text(&json(&text(&edited, Style::Marked).unwrap()), Style::Kept).unwrap(),
            expected,
            "seed {seed}"
        );
    }
}

#[test]
fn equal_values_get_one_spelling_and_different_ones_keep_apart() {
    for seed in 0..300 {
        let (random, mut spelling) = (&mut Rng::with_seed(seed), JsonSpelling::default());
        let trees = Vec::from_iter((0..8).map(|_| Tree::new(random, 3)));
        let mut first = vec![None; trees.len()];
        for _ in 0..30 {
            let at = random.usize(..trees.len());
            let own = format!("{}{}{}", space(random), trees[at].spelled(random), space(random));
            let respelled = String::from_utf8(spelling.respell(&own).unwrap()).unwrap();
            let identity = text(&json(&own), Style::Canonical).unwrap();
            assert_eq!(text(&json(&respelled), Style::Canonical).unwrap(), identity, "seed {seed}: {own}");
            let both = (respelled, identity);
            assert_eq!(*first[at].get_or_insert(both.clone()), both, "seed {seed}: {own}");
        }
    }
}

#[rstest]
#[case::jackson(&[r#"{"id":1,"db":"é/"}"#, r#"{"id":250,"db":"<\n>"}"#, r#"{"id":-3,"at":1.0E7,"db":null}"#, r#"{"id":0,"at":5.0}"#])]
#[case::python(&[r#"{"z": [1, 2.5], "a": "\u00e9\ud83d\ude00"}"#, r#"{"z": [], "a": "\u0410"}"#, r#"{"z": [1e-05, 3, 0.25]}"#])]
#[case::dotnet(&[r#"{"Name":"\u00C9\u002B"}"#, r#"{"Name":"\u0410\u00FC"}"#, r#"{"Price":1.10}"#, r#"{"Price":20.00}"#, r#"{"Price":0.05}"#])]
#[case::pretty(&["{\n  \"a\": {\n    \"b\": 1\n  }\n}\n", "{\n  \"a\": {},\n  \"c\": 2\n}\n"])]
fn a_producer_that_is_true_to_itself_keeps_its_bytes(#[case] keys: &[&str]) {
    let mut spelling = JsonSpelling::default();
    for key in keys.iter().chain(keys) {
        assert_eq!(String::from_utf8(spelling.respell(key).unwrap()).unwrap(), *key);
    }
}

#[rstest]
#[case("decimal('1.10')", "1.10")]
#[case("decimal('-5')", "-5")]
#[case("18446744073709551615u", "18446744073709551615")]
#[case("b'\\xff'", r#""/w==""#)]
#[case("timestamp('1969-12-31T23:59:59.9995Z')", "-1")]
#[case("duration('-1.5ms')", "-1")]
#[case("duration('2h')", "7200000")]
#[case("avro.branch('shop.Refund', {'cents': decimal('0.5')})", r#"{"cents":0.5}"#)]
#[case("avro.branch('bytes', b'a')", r#""YQ==""#)]
fn a_store_keeps_the_type_and_shows_others_plain_json(#[case] source: &str, #[case] plain: &str) {
    let own = result(source, &Value::Null);
    for (wrap, unwrap, around) in [
        ("value", "value", ["", ""]),
        ("[value, 1]", "value[0]", ["[", ",1]"]),
        ("{'a': value}", "value.a", [r#"{"a":"#, "}"]),
    ] {
        let stored = text(&result(wrap, &own), Style::Marked).unwrap();
        let plain = format!("{}{plain}{}", around[0], around[1]);
        assert_eq!(without_marks(stored.as_bytes()), plain.as_bytes());
        assert_eq!(
            serde_json::from_str::<serde_json::Value>(&stored).ok(),
            serde_json::from_str(&plain).ok()
        );
        assert_eq!(text(&json(&stored), Style::Kept).unwrap(), plain);

        let mut read = Value::Null;
        read_json(&stored, compile(unwrap).usage(1), &mut read).unwrap();
        let back = result(unwrap, &read);
        assert_eq!((&back, back.type_of(), back.branch()), (&own, own.type_of(), own.branch()), "{stored:?}");
    }
}

#[test]
fn a_decimal_that_json_shows_as_text_stays_one_however_long_it_is() {
    let long = format!("{}.5", "9".repeat(50));
    for (own, digits) in
        [(result("decimal('1.10')", &Value::Null), "1.10"), (Value::Huge(long.as_str().into()), &long)]
    {
        let back = json(&text(&own.clone().noted(crate::Note::Quoted), Style::Marked).unwrap());
        assert_eq!((text(&back, Style::Kept).unwrap(), back), (format!("{digits:?}"), own));
    }
}

#[test]
fn marks_have_fixed_bytes() {
    let stored =
        text(&result("[decimal('1.0'), avro.branch('a', true)]", &Value::Null), Style::Marked).unwrap();
    assert_eq!(
        stored.replace('\t', "1").replace(' ', "0"),
        "[1.01010000,true101101111100100000011000010100100101100]"
    );
}

#[rstest]
#[case(
    "value.with({'n': value.n + 1})",
    r#"{"n":1,"rate":1.10,"big":1e999}"#,
    r#"{"n":2,"rate":1.10,"big":1e999}"#
)]
#[case("string(decimal(value.a) * 3)", r#"{"a":12345678901234567.89}"#, r#""37037036703703703.67""#)]
#[case(
    "[string(value.a), string(value.b)]",
    r#"{"a":1.10,"b":12345678901234567.89}"#,
    r#"["1.1","12345678901234567.89"]"#
)]
#[case("json.encode(value)", r#"{ "a" : 1.10, "b" : "\u00e9" }"#, r#""{\"a\":1.10,\"b\":\"é\"}""#)]
#[case(
    "[value.id + 1, int(value.near)]",
    r#"{"id":18446744073709551615,"near":9007199254740993.0}"#,
    "[18446744073709551616,9007199254740993]"
)]
#[case(
    "[value.a > 1.05, value.a == 1.1, value.l[0] in [2], size(value.s)]",
    r#"{"a":1.10,"l":[2.0],"s":"\n"}"#,
    "[true,true,true,1]"
)]
fn what_is_read_from_json_computes_as_any_value(
    #[case] source: &str,
    #[case] input: &str,
    #[case] expected: &str,
) {
    assert_eq!(run_on(source, &json(input)).as_deref(), Ok(expected));
}

#[test]
fn a_number_that_nothing_holds_cannot_be_computed_with() {
    let value = json(&format!(r#"{{"id": {}}}"#, "123456789".repeat(5)));
    assert_eq!(result("value.id", &value).type_of(), Type::Huge);
    assert!(run_on("value.id + 1", &value).unwrap_err().to_string().contains("over 38 digits"));
}

#[test]
fn text_that_is_copied_counts_towards_the_depth() {
    let deep = json(&format!("{}{}", "[".repeat(MAX_VALUE_DEPTH), "]".repeat(MAX_VALUE_DEPTH)));
    assert!(text(&deep, Style::Kept).is_ok());
    assert!(text(&result("[value[0]]", &deep), Style::Kept).is_ok());
    assert!(text(&result("[value]", &deep), Style::Kept).unwrap_err().to_string().contains("128 levels"));
    assert_eq!(read_json(&"[".repeat(1 << 20), &Usage::Unused, &mut Value::Null), Err(JsonError::TooDeep));
}

#[test]
fn a_value_stays_three_words_long() {
    assert_eq!(size_of::<Value>(), 3 * size_of::<usize>());
}

#[test]
fn strings_and_names_are_escaped_as_serde_json_does() {
    let mut random = Rng::with_seed(1);
    for _ in 0..5_000 {
        let mut own: Vec<_> = (0..random.usize(..30)).map(|_| random.alphanumeric()).collect();
        let odd = random.choice(['"', '\\', '\0', '\n', '\u{1f}', ' ', '\u{7f}', 'é', '😀']).unwrap();
        own.insert(random.usize(..=own.len()), odd);
        let own = String::from_iter(own);
        let built = Map::from_iter([(Str::new(&own), own.as_str().into())]).into();
        assert_eq!(text(&built, Style::Kept).unwrap(), serde_json::json!({&own: own}).to_string());
    }
}
