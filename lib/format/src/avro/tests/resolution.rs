//! Reading with a reader's schema.

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::writer::datum::GenericDatumWriter;
use fastrand::Rng;
use rstest::rstest;
use serde_json::json;

use super::random::{Datum, Kind, Type, plain};
use super::*;

fn reading(writer: &str, reader: &str) -> Codec {
    codec(writer).with_reader(Some(reader)).unwrap()
}

/// A later version of a type, which now and then cannot read the earlier one.
///
/// What is in a union stays, since the crate chooses a branch by the value, and not by the type that was written.
fn evolved(rng: &mut Rng, old: &Type) -> Type {
    let kind = match &old.kind {
        Kind::Plain("int") => return plain(["int", "long", "float", "double", "boolean"][rng.usize(..5)]),
        Kind::Plain("long") => return plain(["long", "float", "double"][rng.usize(..3)]),
        Kind::Plain("float") => return plain(["float", "double"][rng.usize(..2)]),
        Kind::Plain("string" | "bytes") => return plain(["string", "bytes"][rng.usize(..2)]),
        Kind::Plain("boolean" | "double") if rng.bool() => Kind::Union(vec![plain("null"), old.clone()]),
        Kind::Enum(_) => Kind::Enum(vec!["D", "C", "A"]),
        Kind::Array(item) => Kind::Array(evolved(rng, item).into()),
        Kind::Map(item) => Kind::Map(evolved(rng, item).into()),
        Kind::Union(branches) => Kind::Union(branches.iter().rev().cloned().collect()),
        Kind::Record(fields) => {
            let mut fields: Vec<_> =
                fields.iter().map(|(field, own)| (field.clone(), evolved(rng, own))).collect();
            rng.shuffle(&mut fields);
            fields.truncate(rng.usize(1..8));
            match rng.usize(..20) {
                0 => fields.push((json!({"name": "new"}), plain("long"))),
                1..5 => fields.push((json!({"name": "new", "default": 7}), plain("double"))),
                5..10 => fields.insert(0, (json!({"name": "new", "default": "x"}), plain("bytes"))),
                _ => {}
            }
            Kind::Record(fields)
        }
        same => same.clone(),
    };
    Type { kind, ..old.clone() }
}

/// Takes out what the crate resolves by other rules than the specification's: all unions but the nullable ones, and decimals.
fn simplified(own: &Type) -> Type {
    let kind = match &own.kind {
        Kind::Decimal { .. } => return plain("long"),
        Kind::Union(branches) if branches[0].name == "null" => return plain("null"),
        Kind::Union(branches) => Kind::Union(vec![plain("null"), simplified(&branches[0])]),
        Kind::Array(item) => Kind::Array(simplified(item).into()),
        Kind::Map(item) => Kind::Map(simplified(item).into()),
        Kind::Record(fields) => {
            Kind::Record(fields.iter().map(|(field, own)| (field.clone(), simplified(own))).collect())
        }
        same => same.clone(),
    };
    Type { kind, ..own.clone() }
}

#[test]
fn random_pairs_of_schemas_resolve_as_in_apache_avro() {
    let mut refused = 0;
    for seed in 0..1000 {
        let mut rng = Rng::with_seed(seed);
        let old = simplified(&Type::record(&mut rng, 3));
        let (from, to) = (old.schema().to_string(), evolved(&mut rng, &old).schema().to_string());
        let bytes = Datum::random(&mut rng, &old, false).bytes;

        let [writer, reader] = [&from, &to].map(|text| apache_avro::Schema::parse_str(text).unwrap());
        let theirs = GenericDatumReader::builder(&writer).reader_schema(&reader).build().unwrap();
        let theirs = theirs.read_value(&mut &bytes[5..]).ok().map(|value| {
            let datum =
                GenericDatumWriter::builder(&reader).build().unwrap().write_value_to_vec(value).unwrap();
            codec(&to).decode(Some(&[framed(""), datum].concat())).unwrap()
        });
        let codec = reading(&from, &to);
        assert_eq!(codec.decode(Some(&bytes)).ok(), theirs, "seed {seed}: {from} as {to}");

        let part = theirs
            .as_ref()
            .map(|whole| whole.as_map().unwrap().without(|name| name != "f0" && name != "new").into());
        assert_eq!(partly(&codec, &bytes, &fields(&["f0", "new"])).ok(), part, "seed {seed}");
        refused += usize::from(theirs.is_none());
    }
    assert!((20..500).contains(&refused), "{refused}");
}

const INT: &str = r#""int""#;

fn list(name: &str, more: &[(&str, &str)]) -> String {
    record(name, &[&[("next", &*format!(r#"["null", "{name}"]"#))], more].concat())
}

#[rstest]
#[case::a_fields_alias(&record("R", &[("a", INT)]), &record("R", &[("b", r#""long", "aliases": ["a"]"#)]), "02", r#"{"b":1}"#)]
#[case::a_name_before_an_alias(&record("R", &[("a", INT)]), &record("R", &[("a", INT), ("b", r#""int", "aliases": ["a"], "default": 0"#)]), "02", r#"{"a":1,"b":0}"#)]
#[case::a_records_alias(&record("x.R", &[]), r#"{"type": "record", "name": "x.S", "aliases": ["R"], "fields": []}"#, "", "{}")]
#[case::another_namespace(&record("x.R", &[]), &record("y.R", &[]), "", "{}")]
#[case::recursion(&list("L", &[]), &list("L", &[("n", r#""int", "default": 7"#)]), "0200", r#"{"next":{"next":null,"n":7},"n":7}"#)]
#[case::out_of_a_union(r#"["null", "int"]"#, r#""double""#, "0202", "1.0")]
#[case::its_own_type_before_a_promotion(INT, r#"["double", "int"]"#, "02", "1")]
#[case::the_first_promotion(INT, r#"["string", "double", "long"]"#, "02", "1.0")]
#[case::another_scale(&decimal(4, 2), &decimal(6, 3), "026e", r#""1.100""#)]
#[case::a_decimals_default(&record("R", &[]), &record("R", &[("d", &format!(r#"{}, "default": "n""#, decimal(4, 2)))]), "", r#"{"d":"1.10"}"#)]
#[case::another_unit(&logical("long", "timestamp-millis"), &logical("long", "timestamp-micros"), "02", "1000")]
#[case::bare_bytes(r#""bytes""#, r#""string""#, "6869", r#""hi""#)]
fn a_datum_is_resolved(#[case] writer: &str, #[case] reader: &str, #[case] hex: &str, #[case] want: &str) {
    assert_eq!(shown(&reading(writer, reader).decode(Some(&framed(hex))).unwrap()), want);
}

#[rstest]
#[case(INT, r#""string""#, "02", "a: it was written as int, which cannot be read as string")]
#[case(r#"["null", "int"]"#, INT, "00", "a: it was written as null")]
#[case(
    INT,
    r#"["null", "string"]"#,
    "02",
    "a: it was written as int, for which the reader's union has no branch"
)]
#[case(&record("S", &[]), &record("S", &[("b", INT)]), "", "a.b: the record lacks this field")]
#[case(&record("S", &[]), &record("T", &[]), "", "a: it was written as S, which cannot be read as T")]
#[case(
    r#"{"type": "enum", "name": "E", "symbols": ["A", "B"]}"#,
    r#"{"type": "enum", "name": "E", "symbols": ["A"]}"#,
    "02",
    "a: the reader's enum E lacks"
)]
#[case(&decimal(4, 2), &decimal(4, 1), "026f", "a: the decimal does not fit")]
#[case(&logical("long", "timestamp-micros"), &logical("long", "timestamp-millis"), "02", "a: the reader's unit")]
fn a_record_that_cannot_be_resolved_names_its_field_even_if_that_is_not_used(
    #[case] writer: &str,
    #[case] reader: &str,
    #[case] hex: &str,
    #[case] why: &str,
) {
    let codec = reading(&record("R", &[("a", writer)]), &record("R", &[("a", reader)]));
    for usage in [Usage::Whole, Usage::Unused, fields(&["other"])] {
        let cause = cause(partly(&codec, &framed(hex), &usage));
        assert!(cause.contains(why), "{cause}");
    }
}

#[test]
fn a_value_has_the_branch_of_the_readers_union() {
    let [first, second] = ["A", "B"].map(|name| record(name, &[("n", INT)]));
    let union = format!("[{first}, {second}]");
    let value = reading(&second, &union).decode(Some(&framed("06"))).unwrap();
    assert_eq!(encoded(&codec(&union), &value), Ok(framed("0206")));
}
