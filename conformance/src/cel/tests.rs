use rstest::rstest;

use super::case::Case;
use super::datum::Datum;
use super::{differences, judge};
use crate::report::Category::{self, Different, Passed, Refused, Wrong};
use crate::textproto;

fn case(source: &str, rest: &str) -> Case {
    Case::read(&textproto::parse(&format!("expr: {source:?} {rest}")).unwrap()).unwrap()
}

fn giving(source: &str, value: &str) -> Case {
    case(source, &format!("value {{ {value} }}"))
}

fn failing(source: &str, error: &str) -> Case {
    case(source, &format!("eval_error {{ errors {{ message: {error:?} }} }}"))
}

#[track_caller]
fn assert_is(case: &Case, expected: Category) {
    let (category, cause) = judge::judge(case);
    assert_eq!(category, expected, "{}: {cause}", case.source);
}

#[rstest]
#[case("6 * 7", "int64_value: 42", Passed)]
#[case("6 * 7", "int64_value: 43", Wrong)]
#[case("6 * 7", "uint64_value: 42", Wrong)]
#[case("6 * 7", "double_value: 42", Wrong)]
#[case("6u * 7u", "uint64_value: 42", Passed)]
#[case("0.0 * -3.0", "double_value: -0.0", Passed)]
#[case("0.0 * -3.0", "double_value: 0.0", Wrong)]
#[case("math.sqrt(-4.0)", "double_value: nan", Passed)]
#[case("math.sqrt(-4.0)", "double_value: inf", Wrong)]
#[case("type(6)", "type_value: 'int'", Passed)]
#[case("type(6)", "string_value: 'int'", Wrong)]
#[case("'int'", "type_value: 'int'", Wrong)]
#[case("ip('10.1.2.3')", "string_value: '10.1.2.3'", Wrong)]
#[case("b'ok'", "string_value: 'ok'", Wrong)]
#[case("[6]", "list_value { values { int64_value: 6 } }", Passed)]
#[case("[6]", "list_value { values { double_value: 6 } }", Wrong)]
#[case("[6, 6]", "list_value { values { int64_value: 6 } }", Wrong)]
#[case("{6: null}", "map_value { entries { key { uint64_value: 6 } value { null_value: 0 } } }", Wrong)]
#[case("duration('2s')", "object_value { [x/google.protobuf.Duration] { seconds: 2 } }", Passed)]
#[case("2000", "object_value { [x/google.protobuf.Duration] { seconds: 2 } }", Wrong)]
#[case("6 / 0", "int64_value: 0", Wrong)]
#[case("6 +* 7", "int64_value: 13", Wrong)]
#[case("shout('a')", "string_value: 'A'", Refused)]
#[case("shop.Order{id: 6}.id", "int64_value: 6", Refused)]
fn a_value_passes_only_with_its_type(#[case] source: &str, #[case] value: &str, #[case] expected: Category) {
    assert_is(&giving(source, value), expected);
}

#[rstest]
#[case("6 / 0", "divide by zero", Passed)]
#[case("6 / 0", "return error for overflow", Wrong)]
#[case("6 / 0", "no such overload", Wrong)]
#[case("6 / 0", "words that nobody knows", Wrong)]
#[case("6 / 0 > 1 || 6 < 1", "no matching overload", Passed)]
#[case("'six'.substring(9)", "index out of range: 9", Passed)]
#[case("'six'.substring(9)", "range", Wrong)]
#[case("6 < 'six'", "no such overload", Passed)]
#[case("6 'expected '", "no such overload", Wrong)]
#[case("6 / 1", "divide by zero", Wrong)]
#[case("6 + 1", "range", Wrong)]
#[case("shout(6)", "unbound function", Passed)]
#[case("shout(6)", "no such overload", Refused)]
#[case("6 * 0.5", "no such overload", Different)]
fn an_error_passes_only_for_its_cause(#[case] source: &str, #[case] error: &str, #[case] expected: Category) {
    assert_is(&failing(source, error), expected);
}

#[test]
fn a_case_without_a_result_expects_true() {
    assert_is(&case("6 < 7", ""), Passed);
    assert_is(&case("7 < 6", ""), Wrong);
}

#[test]
fn the_order_of_a_map_does_not_count() {
    let entry = |key| format!("entries {{ key {{ string_value: '{key}' }} value {{ bool_value: true }} }}");
    assert_is(
        &giving("{'z': true, 'a': true}", &format!("map_value {{ {} {} }}", entry('a'), entry('z'))),
        Passed,
    );
}

#[test]
fn variables_are_bound_and_one_that_is_a_message_is_refused() {
    let bound = |value| case("n != 6", &format!("bindings {{ key: 'n' value {{ value {{ {value} }} }} }}"));
    assert_is(&bound("int64_value: 7"), Passed);
    assert_is(&bound("int64_value: 6"), Wrong);
    assert_is(&bound("object_value { [x/shop.Order] { id: 6 } }"), Refused);
}

#[rstest]
#[case(giving("int(timestamp('1970-01-01T00:01:00Z'))", "int64_value: 60"), Datum::Int(61_000))]
#[case(giving("string(duration('90s'))", "string_value: '90s'"), Datum::String("90".into()))]
#[case(
    giving("'at %s'.format([timestamp('1970-01-02T00:00:00Z')])", "string_value: 'at 1970-01-02T00:00:00Z'"),
    Datum::String("on 86400000".into())
)]
#[case(giving("9007199254740993 > 9007199254740992.0", "bool_value: false"), Datum::Int(1))]
#[case(failing("{'to': null}.?to.city.orValue(6)", "no such key"), Datum::Int(7))]
#[case(
    failing("timestamp('2500-01-01T00:00:00Z') - timestamp('2000-01-01T00:00:00Z')", "range"),
    Datum::Duration(1)
)]
fn a_difference_holds_only_for_the_promised_answer(#[case] case: Case, #[case] another: Datum) {
    assert_is(&case, Different);
    assert_eq!(differences::explain(&case, &Ok(another)), None);
}

#[rstest]
#[case(giving("timestamp(86400).getDate()", "int64_value: 2"), Different)]
#[case(giving("timestamp(86400).getDate()", "int64_value: 3"), Wrong)]
#[case(failing("timestamp(300000000000)", "range"), Different)]
#[case(failing("timestamp(300)", "range"), Wrong)]
#[case(giving("6000", "int64_value: 6"), Wrong)]
#[case(giving("6 < 7.0", "bool_value: false"), Wrong)]
#[case(failing("{'to': {}}.?to.city.orValue(6)", "no such key"), Wrong)]
fn a_rule_excuses_nothing_beyond_its_words(#[case] case: Case, #[case] expected: Category) {
    assert_is(&case, expected);
}

#[test]
fn the_manual_has_the_words_of_every_rule() {
    let manual = include_str!("../../../docs/expressions.md");
    let (_, rest) = manual.split_once("## Differences from standard CEL").unwrap();
    let section = Vec::from_iter(rest.split("\n## ").next().unwrap().split_whitespace()).join(" ");
    for rule in differences::RULES {
        assert!(section.contains(rule.words), "{}", rule.words);
    }
}
