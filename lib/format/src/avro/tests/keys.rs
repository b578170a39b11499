//! Keys under several versions of a schema.

use rstest::rstest;

use super::*;

const ID: (&str, &str) = ("id", r#""long""#);

/// The versions have the ids 1, 2 and so on.
fn versions(versions: &[&[(&str, &str)]]) -> super::super::Codec {
    let registry: Arc<dyn SchemaRegistry> = Arc::new(MemoryRegistry::default());
    for fields in versions {
        registry.register("t-key", &record("Key", fields)).unwrap();
    }
    super::super::Codec::new("t", Part::Key, Some(&registry)).unwrap()
}

fn key(id: u32, hex: &str) -> Vec<u8> {
    [&frame(id), &framed(hex)[5..]].concat()
}

#[rstest]
#[case::a_default(r#""string", "default": "e""#, "0265", "0275")]
#[case::a_null(r#"["null", "int"]"#, "00", "0200")]
#[case::a_null_that_is_not_the_default(r#"["int", "null"], "default": 0"#, "0000", "02")]
fn a_key_is_the_same_after_its_schema_gains_a_field(
    #[case] field: &str,
    #[case] implied: &str,
    #[case] other: &str,
) {
    let inner = |fields: &[_]| format!(r#"{{"type": "array", "items": {}}}"#, record("Inner", fields));
    let codec = versions(&[&[("in", &inner(&[ID]))], &[("in", &inner(&[ID, ("more", field)]))]]);
    let [old, new, other] =
        [(1, ""), (2, implied), (2, other)].map(|(id, more)| key(id, &format!("020e{more}00")));
    assert_eq!(shown(&codec.decode_key(&new).unwrap()), r#"{"in":[{"id":7}]}"#);
    assert_ne!(codec.decode_key(&other), codec.decode_key(&old));
    assert_eq!((codec.rewrite_key(&new, 1), codec.rewrite_key(&old, 2)), (Ok(old), Ok(new)));
    assert!(cause(codec.rewrite_key(&other, 1)).contains("another key"));
}

#[test]
fn a_key_is_not_rewritten_to_another_default() {
    let codec = versions(&[&[("n", r#""int", "default": 1"#)], &[("n", r#""int", "default": 2"#)]]);
    assert!(cause(codec.rewrite_key(&key(1, "02"), 2)).contains("another key"));
}

#[test]
fn records_of_a_union_with_equal_fields_are_different_keys() {
    let codec = versions(&[&[("of", &format!("[{}, {}]", record("User", &[ID]), record("Shop", &[ID])))]]);
    assert_ne!(codec.decode_key(&key(1, "000e")).unwrap(), codec.decode_key(&key(1, "020e")).unwrap());
}

#[test]
fn a_readers_alias_makes_renamed_keys_meet() {
    let renamed = [("no", r#""long", "aliases": ["id"]"#)];
    let codec = versions(&[&[ID], &renamed]).with_reader(&record("Key", &renamed)).unwrap();
    let (old, new) = (key(1, "0e"), key(2, "0e"));
    assert_eq!(shown(&codec.decode_key(&old).unwrap()), r#"{"no":7}"#);
    assert_eq!((codec.rewrite_key(&new, 1), codec.rewrite_key(&old, 2)), (Ok(old), Ok(new)));
}
