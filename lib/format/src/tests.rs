use std::sync::Arc;

use rstest::rstest;
use weir_crds::pipeline::Format;
use weir_expr::{MAX_VALUE_DEPTH, Str, Usage, Value};

use super::*;

fn codec(format: Format) -> Codec {
    Codec::new(format, "topic", Part::Value, None).unwrap()
}

pub(super) fn json(text: &str) -> Value {
    codec(Format::Json).decode(Some(text.as_bytes())).unwrap()
}

pub(super) fn encoded(codec: &Codec, value: &Value) -> Result<Vec<u8>, FormatError> {
    let mut out = Vec::new();
    codec.encode(value, &mut out).map(|_| out)
}

pub(super) fn fields(names: &[&str]) -> Usage {
    Usage::Fields(names.iter().map(Str::new).collect())
}

pub(super) fn partly(codec: &Codec, bytes: &[u8], usage: &Usage) -> Result<Value, FormatError> {
    let mut value = Value::Null;
    codec.decode_into(Some(bytes), usage, &mut value).map(|()| value)
}

#[rstest]
#[case(Format::String, "é".into(), b"\xc3\xa9")]
#[case(Format::String, "".into(), b"")]
#[case(Format::Long, Value::Int(-2), b"\xff\xff\xff\xff\xff\xff\xff\xfe")]
#[case(Format::Int, Value::Int(258), b"\0\0\x01\x02")]
#[case(Format::Double, 1.5.into(), b"\x3f\xf8\0\0\0\0\0\0")]
#[case(Format::Bytes, b"\xff\0"[..].into(), b"\xff\0")]
#[case(Format::Json, json(r#"{ "z": 1.0, "a": [null, "\n"] }"#), br#"{ "z": 1.0, "a": [null, "\n"] }"#)]
#[case(Format::Json, vec![1.0.into(), Value::Null, "\n".into()].into(), br#"[1.0,null,"\n"]"#)]
fn a_value_has_the_bytes_of_kafkas_serializer(
    #[case] format: Format,
    #[case] value: Value,
    #[case] bytes: &[u8],
) {
    let codec = codec(format);
    assert_eq!(encoded(&codec, &value).unwrap(), bytes);
    assert_eq!(codec.decode(Some(bytes)), Ok(value));
    assert_eq!(codec.decode(None), Ok(Value::Null));
    assert_eq!(codec.encode(&Value::Null, &mut Vec::new()), Ok(false));
}

#[rstest]
#[case(Format::String, "12", b"12")]
#[case(Format::String, r#"{"a": true}"#, br#"{"a": true}"#)]
#[case(Format::Int, "3.0", b"\0\0\0\x03")]
#[case(Format::Double, "2", b"\x40\0\0\0\0\0\0\0")]
#[case(Format::Bytes, r#""hi""#, b"hi")]
fn a_value_of_another_type_is_converted(#[case] format: Format, #[case] value: &str, #[case] bytes: &[u8]) {
    assert_eq!(encoded(&codec(format), &json(value)).unwrap(), bytes);
}

#[rstest]
#[case(Format::Long, 1.5.into(), "this double in the format long")]
#[case(Format::Int, Value::Int(1 << 31), "32-bit")]
#[case(Format::Double, Value::Int((1 << 53) + 1), "would round this int")]
#[case(Format::Double, weir_expr::Decimal::from(1_i64).into(), "would round a decimal")]
#[case(Format::Double, "1".into(), "this string in the format double")]
#[case(Format::String, b"\xff"[..].into(), "not UTF-8")]
#[case(Format::Json, vec![Value::Int(1), f64::NAN.into()].into(), "NaN")]
#[case(Format::Json, (0..=MAX_VALUE_DEPTH).fold(Value::Null, |inner, _| vec![inner].into()), "128 levels")]
#[case(Format::Json, (0..40).fold("x".repeat(1 << 20).into(), |half: Value, _| vec![half; 2].into()), "64 MiB")]
fn a_value_that_does_not_fit_writes_nothing(
    #[case] format: Format,
    #[case] value: Value,
    #[case] cause: &str,
) {
    let mut out = b"kept".to_vec();
    let error = codec(format).encode(&value, &mut out).unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
    assert_eq!(out, b"kept");
}

#[rstest]
#[case(Format::Long, b"42", "a long has 8 bytes, and this has 2")]
#[case(Format::String, b"a\xff", "not UTF-8 text at byte 1")]
#[case(Format::Json, b"", "it is empty")]
#[case(Format::Json, b"{\"a\": 1", "ends too early")]
#[case(Format::Json, b"{\"b\": tru}", "expected a value at byte 6")]
#[case(Format::Json, b"{\"a\": 1} x", "expected the end")]
#[case(Format::Json, b"\0\0\0\0\x01\x02", "as Avro does")]
#[case(Format::Json, &[b'['; 1 << 20], "128 levels")]
fn bad_bytes_are_refused_with_the_cause(#[case] format: Format, #[case] bytes: &[u8], #[case] cause: &str) {
    for usage in [Usage::Whole, fields(&["a"])] {
        let error = partly(&codec(format), bytes, &usage).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[rstest]
#[case("9223372036854775807", Value::Int(i64::MAX))]
#[case("18446744073709551615", weir_expr::Decimal::from(u64::MAX).into())]
#[case("100000000000000000000", 1e20.into())]
#[case("\u{feff}1", Value::Int(1))]
#[case(r#""\ud83d\ude00\u00e9\/\ud83d!""#, "😀é/\u{fffd}!".into())]
#[case(r#"{"a": 1, "a": 2}"#, json(r#"{"a": 2}"#))]
fn json_is_read_as_producers_write_it(#[case] text: &str, #[case] value: Value) {
    assert_eq!(json(text), value);
}

#[test]
fn a_map_is_reused_unless_somebody_kept_it() {
    let (codec, usage, mut value) = (codec(Format::Json), fields(&["a", "b"]), Value::Null);
    let address =
        |value: &Value| if let Value::Map(map) = value { Arc::as_ptr(map) } else { panic!("no map") };
    codec.decode_into(Some(br#"{"a": 1, "c": 2}"#), &usage, &mut value).unwrap();
    let first = address(&value);
    codec.decode_into(Some(br#"{"\u0062": 3}"#), &usage, &mut value).unwrap();
    assert_eq!(address(&value), first);

    let kept = value.clone();
    codec.decode_into(Some(br#"{"a": 4}"#), &usage, &mut value).unwrap();
    assert_eq!((kept, value), (json(r#"{"b": 3}"#), json(r#"{"a": 4}"#)));
}

#[test]
fn the_json_reader_agrees_with_serde_json_on_damaged_documents() {
    const DOCUMENT: &str = r#"{"a": [1, -20.5e-3, true, {"b": null}, []], "long name é": "tab\t, \"quote\" and \u00e9", "b": {"c": false, "d": {}}, "e": 0}"#;
    const DAMAGE: &[u8] = b"{}[]\",:\\ \n\t\x0c\0\x1f\x7f\xc3\xa9019-+.eEutnfab/";
    let (codec, mut random, mut valid) = (codec(Format::Json), fastrand::Rng::with_seed(7), 0);
    // A key is written from its value alone.
    let keys = Codec::new(Format::Json, "topic", Part::Key, None).unwrap();
    for _ in 0..20_000 {
        let mut bytes = DOCUMENT.as_bytes().to_vec();
        for _ in 0..random.usize(1..3) {
            let at = random.usize(..bytes.len());
            let new = random.choice(DAMAGE).copied().filter(|_| random.u8(..4) > 0);
            bytes.splice(at..at + random.usize(..2), new);
        }
        let shown = String::from_utf8_lossy(&bytes);
        let reference = serde_json::from_slice::<serde_json::Value>(&bytes);
        // An integer has no negative zero, and numbers that are skipped have no range.
        if shown.contains("-0")
            || reference.as_ref().is_err_and(|error| error.to_string().contains("out of range"))
        {
            continue;
        }
        let [whole, some, none] =
            [Usage::Whole, fields(&["b"]), Usage::Unused].map(|usage| partly(&codec, &bytes, &usage));
        assert_eq!([whole.is_ok(), some.is_ok(), none.is_ok()], [reference.is_ok(); 3], "{shown}");
        if let (Ok(reference), Ok(Value::Map(whole)), Ok(Value::Map(some))) = (reference, whole, some) {
            assert_eq!(some.get("b"), whole.get("b"), "{shown}");
            assert_eq!(
                encoded(&keys, &Value::Map(whole)).unwrap(),
                reference.to_string().as_bytes(),
                "{shown}"
            );
            valid += 1;
        }
    }
    assert!(valid > 2000, "only {valid} documents stayed valid");
}
