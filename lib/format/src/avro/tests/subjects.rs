//! Subjects that are named after records, ids in headers, and records that are typed as JSON.

use rstest::rstest;

use super::*;

const EVENTS: &str = r#"[
    {"type": "record", "name": "Paid", "namespace": "shop", "fields": [
        {"name": "sum", "type": {"type": "record", "name": "Money", "doc": "d", "fields": [{"name": "cents", "type": "int"}]}}]},
    {"type": "record", "name": "bank.Refunded", "fields": [
        {"name": "back", "type": ["null", "shop.Money"]}, {"name": "fees", "type": {"type": "array", "items": "shop.Money"}}]}]"#;

#[rstest]
#[case(SubjectStrategy::RecordName, "")]
#[case(SubjectStrategy::TopicRecordName, "orders-")]
fn each_record_of_a_union_is_written_bare_under_its_own_subject(
    #[case] strategy: SubjectStrategy,
    #[case] prefix: &str,
) {
    let registry = Arc::new(MemoryRegistry::default());
    let codec = codec_on(registry.clone()).with_schema(Some(EVENTS), strategy).unwrap();
    let (refund, payment) = (json(r#"{"back": {"cents": 1}, "fees": []}"#), json(r#"{"sum": {"cents": 2}}"#));
    assert_eq!(encoded(&codec, &refund), Ok(framed("020200")));
    assert!(registry.latest(&format!("{prefix}shop.Paid")).is_err());
    assert_eq!(encoded(&codec, &payment), Ok(vec![0, 0, 0, 0, 2, 4]));
    assert_eq!(codec.decode(Some(&framed("020200"))), Ok(refund));

    let parsed = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
    let registered = |name| parsed(&registry.latest(&format!("{prefix}{name}")).unwrap().text);
    assert_eq!(registered("shop.Paid"), parsed(EVENTS)[0]);
    assert_eq!(registered("bank.Refunded")["fields"][0]["type"][1]["namespace"], "shop");
    assert!(registry.latest("orders-value").is_err());
}

#[test]
fn only_records_can_name_a_subject() {
    let registry = Arc::new(MemoryRegistry::default());
    let named = |schema| codec_on(registry.clone()).with_schema(Some(schema), SubjectStrategy::RecordName);
    encoded(&named(ORDER).unwrap(), &json(SMALL)).unwrap();
    assert_eq!(registry.latest("shop.Order").unwrap().text, ORDER);
    let nullable = format!(r#"["null", {ORDER}]"#);
    for schema in [r#""long""#, "[]", &nullable] {
        assert!(cause(named(schema)).contains("needs a record"), "{schema}");
    }
}

#[test]
fn the_last_header_of_its_part_gives_the_id() {
    let codec = codec(r#""long""#);
    let with = |headers: &[Header<'_>]| codec.framed(Some(&[14]), headers);
    let id = |bytes: &'static [u8]| (&b"__value_schema_id"[..], Some(bytes));
    assert_eq!(with(&[id(&[9]), id(&[0, 0, 0, 0, 1])]), Ok(Some(framed("0e"))));
    assert_eq!(with(&[id(&[0, 0, 0, 0, 1]), (b"__value_schema_id", None)]), Ok(None));
    assert_eq!(with(&[(b"__key_schema_id", Some(&[0, 0, 0, 0, 1]))]), Ok(None));
    for wrong in [&[][..], &[0, 1], &[1, 0, 0, 0, 1], &[2, 0, 0, 0, 1]] {
        assert!(cause(with(&[id(wrong)])).contains("header"));
    }
}

#[rstest]
#[case(r#""bytes""#, r#""/wA=""#, "ff00")]
#[case(r#"["null", {"type": "fixed", "name": "F", "size": 2}]"#, r#""/wA=""#, "02ff00")]
#[case(r#"["bytes", "string"]"#, r#""/wA=""#, "02082f77413d")]
#[case(r#"["string", "bytes"]"#, r#"{"bytes": "/wA="}"#, "0204ff00")]
#[case(&decimal(20, 2), "12345678901234567.89", "10112210f47de98115")]
fn typed_json_has_bytes_as_base64_and_may_name_a_branch(
    #[case] schema: &str,
    #[case] typed: &str,
    #[case] hex: &str,
) {
    let registered = RegisteredSchema { id: 1, text: schema.into(), references: Vec::new() };
    assert_eq!(JsonToAvro::new("s", &registered).unwrap().encode(&json(typed)), Ok(framed(hex)));
}
