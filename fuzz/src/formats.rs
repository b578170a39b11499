//! Keys and values, as any producer may write them.

use std::sync::{Arc, LazyLock};

use weir_crds::pipeline::Format;
use weir_expr::{Usage, Value};
use weir_format::{Codec, MemoryRegistry, Part, SchemaRegistry};

pub fn json(bytes: &[u8]) {
    let codec = Codec::new(Format::Json, "topic", Part::Value, None).expect("JSON needs no registry");
    if read_and_write(&codec, bytes) {
        // It is more lenient than serde only about a byte order mark, and half a surrogate pair.
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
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
    read_and_write(&CODEC, &[&[0, 0, 0, 0, 1], bytes].concat());
}

/// Whether the bytes can be read.
fn read_and_write(codec: &Codec, bytes: &[u8]) -> bool {
    let some_fields = Usage::Fields(["id".into(), "tags".into()].into());
    let partly =
        [Usage::Unused, some_fields].map(|usage| codec.decode_into(Some(bytes), &usage, &mut Value::Null));
    let Ok(value) = codec.decode(Some(bytes)) else { return false };
    assert_eq!(partly, [Ok(()), Ok(())]);

    let (mut first, mut second) = (Vec::new(), Vec::new());
    let written = codec.encode(&value, &mut first);
    // A decimal is read whatever its precision, and written only within it.
    if written.as_ref().is_err_and(|error| error.to_string().ends_with("more digits than its precision")) {
        return true;
    }
    if written.expect("what was read can be written") {
        let again = codec.decode(Some(&first)).expect("what was written can be read");
        codec.encode(&again, &mut second).expect("it was written before");
        assert_eq!(first, second);
    }
    true
}
