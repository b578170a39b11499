//! Errors that the CEL standard asks for.

use rstest::rstest;

use crate::tests::run;

#[rstest]
#[case("value.tags['first']", "the list has no fields; it takes an int as an index")]
#[case("value.?id.digits.hasValue()", "the int has no fields; only a map has")]
#[case("value.name.first", "the string has no fields; if it holds JSON, set the source's format to json")]
fn a_field_of_what_is_no_map_gets_advice_for_that_type(#[case] source: &str, #[case] expected: &str) {
    assert_eq!(run(source).unwrap_err().to_string(), expected);
}

#[test]
fn a_date_that_stands_for_never_can_be_subtracted_from() {
    let between = "timestamp('9999-12-31T23:59:59Z') - timestamp('0001-01-01T00:00:00Z')";
    assert_eq!(run(&format!("({between}).getSeconds()")).as_deref(), Ok("315537897599"));
}
