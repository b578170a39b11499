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
fn the_time_between_two_timestamps_fits_in_64_bits_of_ns() {
    let (last, beyond) =
        ("timestamp('2262-04-11T23:47:16.854775807Z')", "timestamp('2262-04-11T23:47:16.854775809Z')");
    assert_eq!(run(&format!("{last} - timestamp(0)")).as_deref(), Ok("9223372036854"));
    for source in [format!("{beyond} - timestamp(0)"), format!("timestamp(0) - {beyond}")] {
        let error = run(&source).unwrap_err().to_string();
        assert!(error.contains("292 years; int(a) - int(b)"), "{error}");
    }
    assert_eq!(run(&format!("int({beyond}) - int(timestamp(0))")).as_deref(), Ok("9223372036854"));
}
