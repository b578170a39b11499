//! What is written for each kind of value, and what is refused.

use std::sync::Arc;

use rstest::rstest;
use weir_expr::{Shape, Type};

use super::*;

fn written(schema: &str, expression: &str) -> Result<Vec<u8>, FormatError> {
    encoded(&codec(schema), &eval(expression, &json(r#"{"short": 1.10, "long": 1.005, "far": 1e999999999}"#)))
}

fn moves() -> String {
    let cents = [("cents", r#""long""#)];
    let noted = [cents[0], ("note", r#""string", "default": """#)];
    format!("[{}, {}, {}]", record("a.Fee", &noted), record("a.In", &cents), record("a.Out", &cents))
}

#[rstest]
#[case(&decimal(4, 2), "value.short", "026e")]
#[case(&decimal(4, 2), "decimal('1.1')", "026e")]
#[case(&decimal(4, 2), "'1.100'", "026e")]
#[case(&decimal(4, 2), "1.0 + 0.104", "026e")]
#[case(&decimal(4, 2), "1", "0264")]
#[case(&decimal(50, 40), "1", "221d6329f1c35ca4bfabb9f5610000000000")]
#[case(&logical("long", "timestamp-micros"), "timestamp('1970-01-01T00:00:00.000005Z')", "0a")]
#[case(&logical("long", "timestamp-nanos"), "timestamp('1970-01-01T00:00:00.000000005Z')", "0a")]
#[case(&logical("long", "timestamp-micros"), "5", "0a")]
#[case(&logical("int", "date"), "timestamp('1969-12-31T23:00:00Z')", "01")]
#[case(&logical("long", "time-micros"), "duration('5us')", "0a")]
#[case(&logical("int", "time-millis"), "timestamp('2024-05-01T00:00:00.005Z')", "0a")]
#[case(r#""long""#, "timestamp(5)", "0a")]
#[case(&format!("[{}, {}]", logical("int", "date"), logical("long", "timestamp-millis")), "timestamp(5)", "020a")]
#[case(r#"["float", "double"]"#, "16777217", "020000001000007041")]
#[case(r#"["int", "long"]"#, "avro.branch('long', 1)", "0202")]
#[case(&moves(), "avro.branch('a.Out', {'cents': 1})", "0402")]
#[case(&moves(), "{'cents': 1, 'note': ''}", "000200")]
#[case(&moves().replace(r#""a.Out", "fields": [{"name": "cents""#, r#""a.Out", "fields": [{"name": "x""#), "{'cents': 1}", "0202")]
fn a_value_is_written_as_its_type_asks(#[case] schema: &str, #[case] expression: &str, #[case] hex: &str) {
    assert_eq!(written(schema, expression), Ok(framed(hex)));
}

#[rstest]
#[case(&decimal(4, 2), "value.long", "round()")]
#[case(&decimal(4, 2), "decimal('1.005')", "round()")]
#[case(&decimal(4, 2), "'1e-999999999'", "round()")]
#[case(&decimal(4, 2), "value.far", "more digits")]
#[case(&decimal(4, 2), "100", "more digits")]
#[case(&decimal(4, 2), "'1_0'", "not a decimal")]
#[case(&decimal(4, 2), "'inf'", "not a decimal")]
#[case(r#""double""#, "9007199254740993", "use double()")]
#[case(r#""double""#, "decimal('0.1')", "use double()")]
#[case(r#""float""#, "16777217", "use double()")]
#[case(r#""float""#, "1e39", "too large for a float")]
#[case(&logical("long", "timestamp-nanos"), "timestamp('9999-01-01T00:00:00Z')", "exceeds 64 bits")]
#[case(r#"["int", "long"]"#, "avro.branch('int', 2147483648)", "32 bits")]
#[case(r#"["int", "long"]"#, "avro.branch('lnog', 1)", r#"no branch "lnog"; it has int, long"#)]
#[case(&moves(), "{'cents': 1}", r#"a.In, a.Out fit equally well; choose one, as in avro.branch("a.In", x)"#)]
fn what_would_change_or_be_a_guess_is_refused(
    #[case] schema: &str,
    #[case] expression: &str,
    #[case] why: &str,
) {
    let cause = cause(written(schema, expression));
    assert!(cause.contains(why), "{cause}");
}

#[rstest]
#[case::a_branch_that_the_target_lacks(r#"["int", "string"]"#, "0002", r#"["string", "long"]"#, "0202")]
#[case::a_branch_in_another_place(r#"["int", "long"]"#, "0202", r#"["null", "int", "long"]"#, "0402")]
#[case::a_decimal_as_text(&decimal(4, 2), "026e", r#""string""#, "08312e3130")]
#[case::odd_bytes_of_another_type(&decimal(4, 2), "04006e", &decimal(4, 1), "020b")]
fn a_value_goes_into_another_schema(
    #[case] from: &str,
    #[case] read: &str,
    #[case] to: &str,
    #[case] hex: &str,
) {
    assert_eq!(encoded(&codec(to), &codec(from).decode(Some(&framed(read))).unwrap()), Ok(framed(hex)));
}

#[test]
fn decimals_compare_and_add_as_numbers() {
    let codec = codec(&record("R", &[("a", &decimal(20, 2)), ("b", &decimal(20, 2))]));
    let value = codec.decode(Some(&framed("0427100407d0"))).unwrap();
    assert_eq!(
        shown(&eval("[value.a < value.b, value.a + value.b, value.a]", &value)),
        r#"[false,120.00,"100.00"]"#
    );
}

#[test]
fn a_search_through_unions_within_unions_takes_no_exponential_time() {
    let twin = record("B", &[("next", r#"["null", "A", "B"]"#), ("tag", r#""int""#)]);
    let codec =
        codec(&record("A", &[("next", &format!(r#"["null", "A", {twin}]"#)), ("tag", r#""string""#)]));
    let nested = |last: &str| {
        let inner = (0..60).fold(last.to_owned(), |inner, _| format!(r#"{{"next": {inner}, "tag": 1}}"#));
        encoded(&codec, &json(&format!(r#"{{"next": {inner}, "tag": ""}}"#)))
    };
    assert_eq!(nested("null"), Ok(framed(&format!("{}00{}00", "04".repeat(60), "02".repeat(60)))));
    assert!(cause(nested("true")).contains("found bool"));
}

#[test]
fn kept_bytes_do_not_take_a_value_beyond_the_depth_that_can_be_read() {
    let codec = codec(&record("R", &[("r", r#"["null", "R"]"#)]));
    let deepest = codec.decode(Some(&framed(&format!("8200{}00", "02".repeat(126))))).unwrap();
    assert!(
        cause(encoded(&codec, &eval("{'r': value.r}.with({'r': {'r': value.r}})", &deepest)))
            .contains("too deeply")
    );
}

#[test]
fn a_shape_shares_its_records_and_knows_nothing_of_choices_or_recursion() {
    let pair = |inner: String, nth: usize| {
        record(&format!("R{nth}"), &[("a", &inner), ("b", &format!(r#""R{}""#, nth - 1))])
    };
    let Ok(Shape::Record(outer)) = shape_of(&(1..36).fold(record("R0", &[]), pair), true) else { panic!() };
    assert!(
        matches!(&outer.fields[..], [(_, Shape::Record(a)), (_, Shape::Record(b))] if Arc::ptr_eq(a, b) && a.is_closed)
    );

    let Ok(Shape::Record(order)) = shape_of(ORDER, false) else { panic!() };
    let field = |name| order.fields.iter().find(|(own, _)| own == name).unwrap().1.clone();
    assert_eq!(
        ["price", "state", "extra", "parent"].map(field),
        [
            Shape::Scalar(Type::Decimal),
            Shape::Scalar(Type::String),
            Shape::Map(Arc::default()),
            Shape::Unknown
        ]
    );
    assert_eq!(shape_of(r#"["long", "null"]"#, false), Ok(Shape::Scalar(Type::Int)));
    for wrong in ["{", r#""lnog""#] {
        assert_eq!(
            shape_of(wrong, false),
            Err(apache_avro::Schema::parse_str(wrong).unwrap_err().to_string())
        );
    }
}
