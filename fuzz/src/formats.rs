//! Keys and values, as any producer may write them.

use std::sync::{Arc, LazyLock};

use weir_crds::pipeline::Format;
use weir_expr::{Usage, Value, without_marks};
use weir_format::{Codec, MemoryRegistry, Part, SchemaRegistry};

pub fn json(bytes: &[u8]) {
    let codec = Codec::new(Format::Json, "topic", Part::Value, None).expect("JSON needs no registry");
    // A mark after a lone scalar converts it, as `-0` to the decimal 0, and so that has no spelling left to keep.
    let is_scalar = !matches!(bytes.trim_ascii_end(), [.., b'}' | b']']);
    let bytes = if is_scalar && codec.decode(Some(bytes)).is_ok() { bytes.trim_ascii_end() } else { bytes };
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    if read_and_write(&codec, bytes, || without_marks(text.trim_ascii()).into_owned()) {
        // It is more lenient than serde only about a byte order mark, and half a surrogate pair.
        serde_json::from_slice::<&serde_json::value::RawValue>(text).expect("it is JSON");
    }
}

pub fn avro(bytes: &[u8]) {
    static CODEC: LazyLock<Codec> = LazyLock::new(|| {
        let registry: Arc<dyn SchemaRegistry> = Arc::new(MemoryRegistry::default());
        let schema = include_str!("../../lib/format/src/avro/order.avsc");
        registry.register("topic-value", schema).expect("the schema is valid");
        Codec::new(Format::Avro, "topic", Part::Value, Some(&registry)).expect("there is a registry")
    });
    let framed = [&[0, 0, 0, 0, 1], bytes].concat();
    read_and_write(&CODEC, &framed, || framed.clone());
}

/// Whether the bytes can be read. If so, they must be written as `expected` gives them.
fn read_and_write(codec: &Codec, bytes: &[u8], expected: impl FnOnce() -> Vec<u8>) -> bool {
    let some_fields = Usage::Fields(["id".into(), "tags".into()].into());
    let partly =
        [Usage::Unused, some_fields].map(|usage| codec.decode_into(Some(bytes), &usage, &mut Value::Null));
    let Ok(value) = codec.decode(Some(bytes)) else { return false };
    assert_eq!(partly, [Ok(()), Ok(())]);

    let mut written = Vec::new();
    if codec.encode(&value, &mut written).expect("what was read can be written") {
        assert_eq!(written, expected());
    }
    true
}
