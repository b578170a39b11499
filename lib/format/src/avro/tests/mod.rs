mod exact;
mod keys;
mod random;
mod resolution;
mod subjects;

use rstest::rstest;
use weir_crds::pipeline::Format;

use super::*;
use crate::tests::{encoded, fields, json, partly};
use crate::{Codec, MemoryRegistry};

const ORDER: &str = include_str!("../order.avsc");

// What Java's Avro 1.11.1 wrote, through e2e/twin/Avro.java.
const SMALL_BYTES: &str = "ffffffffffffffffff010100000000009a9999999999b93f04ff7f0000ff00000000";
const FULL_BYTES: &str = "8280808080808020feffffff0f010000c03f00000000000002c004008080f8b4c0e6630268690404c3a9000002026e04060002\
    ffffffffffffffffff010100000000009a9999999999b93f04ff7f0000ff00000000";

/// Leaves out the fields that have defaults.
const SMALL: &str =
    r#"{"id":-9223372036854775808,"qty":-1,"paid":false,"weight":0,"rate":0.1,"price":-1.29,"at":0}"#;
const FULL: &str = r#"{"id":9007199254740993,"qty":2147483647,"paid":true,"weight":1.5,"rate":-2.25,"price":"1.28","at":1714564800000,"state":"SENT","hash":"aGk=","tags":["é",""],"extra":{"n":3},"parent":{"id":-9223372036854775808,"qty":-1,"paid":false,"weight":0.0,"rate":0.1,"price":"-1.29","at":0,"state":"NEW","hash":"/wA=","tags":[],"extra":{},"parent":null}}"#;

fn codec_on(registry: Arc<dyn SchemaRegistry>) -> Codec {
    Codec::new(Format::Avro, "orders", Part::Value, Some(&registry)).unwrap()
}

fn codec(schema: &str) -> Codec {
    let registry = MemoryRegistry::default();
    registry.register("orders-value", schema).unwrap();
    codec_on(Arc::new(registry))
}

fn framed(hex: &str) -> Vec<u8> {
    let datum = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap());
    [0, 0, 0, 0, 1].into_iter().chain(datum).collect()
}

fn shown(value: &Value) -> String {
    let mut text = Vec::new();
    write_json(value, Style::Kept, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

fn eval(expression: &str, value: &Value) -> Value {
    weir_expr::Expr::compile(expression, &["value"]).unwrap().eval(&[value]).unwrap()
}

/// Each field is a name, a type, and what else it has.
fn record(name: &str, fields: &[(&str, &str)]) -> String {
    let fields: Vec<_> =
        fields.iter().map(|(name, rest)| format!(r#"{{"name": "{name}", "type": {rest}}}"#)).collect();
    format!(r#"{{"type": "record", "name": "{name}", "fields": [{}]}}"#, fields.join(", "))
}

fn decimal(precision: usize, scale: usize) -> String {
    format!(r#"{{"type": "bytes", "logicalType": "decimal", "precision": {precision}, "scale": {scale}}}"#)
}

fn logical(base: &str, name: &str) -> String {
    format!(r#"{{"type": "{base}", "logicalType": "{name}"}}"#)
}

fn cause<T: fmt::Debug>(result: Result<T, FormatError>) -> String {
    match result {
        Err(FormatError::Invalid(cause)) => cause.revealed().to_owned(),
        other => panic!("{other:?} is not invalid"),
    }
}

#[test]
fn javas_bytes_are_read_and_written_back_unchanged() {
    let codec = codec(ORDER);
    let value = codec.decode(Some(&framed(FULL_BYTES))).unwrap();
    assert_eq!(shown(&value), FULL);
    assert_eq!(encoded(&codec, &value).unwrap(), framed(FULL_BYTES));
}

#[test]
fn a_built_value_is_converted_and_completed_from_defaults() {
    assert_eq!(encoded(&codec(ORDER), &json(SMALL)).unwrap(), framed(SMALL_BYTES));
}

#[test]
fn only_the_wanted_fields_are_built_but_all_are_checked() {
    let (codec, bytes, usage) = (codec(ORDER), framed(FULL_BYTES), fields(&["qty", "state"]));
    assert_eq!(partly(&codec, &bytes, &usage), Ok(json(r#"{"qty": 2147483647, "state": "SENT"}"#)));
    for length in 0..bytes.len() {
        assert!(matches!(partly(&codec, &bytes[..length], &usage), Err(FormatError::Invalid(_))), "{length}");
    }
}

#[rstest]
#[case(r#"{"type": "array", "items": "int"}"#, "0304020400", "[1, 2]")]
#[case(
    r#"{"type": "fixed", "name": "D", "size": 3, "logicalType": "decimal", "precision": 5, "scale": 3}"#,
    "fffffb",
    r#""-0.005""#
)]
#[case(r#"{"type": "string", "logicalType": "uuid"}"#, "0261", r#""a""#)]
fn other_encodings_are_read(#[case] schema: &str, #[case] hex: &str, #[case] value: &str) {
    assert_eq!(shown(&codec(schema).decode(Some(&framed(hex))).unwrap()), value.replace(' ', ""));
}

#[rstest]
#[case(r#"{"type": "array", "items": "null"}"#, "feffffffffffffff7f00", "too many values")]
#[case(r#"{"type": "record", "name": "R", "fields": [{"name": "r", "type": ["null", "R"]}]}"#, &"02".repeat(100_000), "too deeply")]
#[case(r#""string""#, "feffffffffffffff7f", "ends too early")]
#[case(r#""string""#, "01", "negative")]
#[case(r#""long""#, "ffffffffffffffffff7f", "64 bits")]
#[case(r#""int""#, "0000", "left over")]
#[case(r#"["null", "int"]"#, "04", "no such branch")]
fn a_damaged_datum_is_refused_quickly(#[case] schema: &str, #[case] hex: &str, #[case] cause: &str) {
    let error = codec(schema).decode(Some(&framed(hex))).unwrap_err();
    assert!(matches!(&error, FormatError::Invalid(message) if message.contains(cause)), "{error}");
}

#[test]
fn whatever_damaged_bytes_decode_to_can_be_written() {
    let (codec, mut random) = (codec(ORDER), fastrand::Rng::with_seed(3));
    for _ in 0..5000 {
        let mut bytes = framed(FULL_BYTES);
        let at = random.usize(5..bytes.len());
        bytes[at] = random.u8(..);
        if let Ok(value) = codec.decode(Some(&bytes)) {
            assert_eq!(encoded(&codec, &value).unwrap(), bytes);
        }
    }
}

#[rstest]
#[case(r#""qty":-1,"#, "", "qty: the field is missing")]
#[case(r#""qty":-1"#, r#""qty":2147483648"#, "qty: the number exceeds")]
#[case(r#""at":0"#, r#""at":0,"colour":1"#, "no field \"colour\"")]
#[case(r#""at":0"#, r#""at":0,"state":"LOST""#, "state: the text is not one of")]
#[case(r#""at":0"#, r#""at":0,"parent":{"id":"x"}"#, "parent.id: expected a whole number, found string")]
#[case("-1.29", r#""1.295""#, "price: the decimal has more places")]
#[case("-1.29", "123456789", "price: the decimal has more digits")]
fn a_value_that_does_not_fit_names_the_field(#[case] right: &str, #[case] wrong: &str, #[case] cause: &str) {
    let error = encoded(&codec(ORDER), &json(&SMALL.replace(right, wrong))).unwrap_err();
    assert!(matches!(&error, FormatError::Invalid(message) if message.revealed().contains(cause)), "{error}");
    for data in ["colour", "LOST", "2147483648", "1.295", "123456789"] {
        assert!(!error.to_string().contains(data), "{error}");
    }
}

#[test]
fn a_missing_subject_blames_no_record_and_is_asked_for_again() {
    let registry = Arc::new(MemoryRegistry::default());
    let codec = codec_on(registry.clone());
    assert!(matches!(encoded(&codec, &Value::Int(1)), Err(FormatError::Unavailable(_))));
    registry.register("orders-value", r#""long""#).unwrap();
    assert_eq!(encoded(&codec, &Value::Int(1)).unwrap(), framed("02"));
}

#[test]
fn a_declared_schema_is_registered_at_the_first_write() {
    let registry = Arc::new(MemoryRegistry::default());
    assert!(matches!(
        codec_on(registry.clone()).with_schema(Some("{"), Default::default()),
        Err(FormatError::Invalid(_))
    ));
    let codec = codec_on(registry.clone()).with_schema(Some(r#""string""#), Default::default()).unwrap();
    assert!(registry.latest("orders-value").is_err());
    assert_eq!(encoded(&codec, &"a".into()).unwrap(), framed("0261"));
    assert_eq!(registry.latest("orders-value").unwrap().text, r#""string""#);
}

#[test]
fn types_from_referenced_schemas_are_resolved() {
    let text = r#"{"type": "record", "name": "Box", "namespace": "shop", "fields": [{"name": "order", "type": "Order"}]}"#;
    let schema = Schema::parse(text, &[ORDER.into()]).unwrap();
    let mut out = framed("");
    assert!(
        write::write(&schema, &json(&format!(r#"{{"order": {SMALL}}}"#)), Origin::Expression, &mut out)
            .is_ok()
    );
    assert_eq!(out, framed(SMALL_BYTES));
}
