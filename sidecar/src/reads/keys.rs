//! From the keys in a request to the bytes that a store holds.

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use weir_crds::pipeline::Format;
use weir_engine::{KeyRange, Keys};
use weir_expr::Value;
use weir_format::{Codec, FormatError, Part};

use super::params::Params;
use crate::catalog::{QueryableStore, answer::Refusal, placement::identity};
use crate::json::compact;

/// The first byte of the least negative number.
const NEGATIVE: u8 = 0x80;

/// The keys, and if that is one, where to look first. With Avro keys, it may call the registry.
pub fn bound(params: &Params, served: &QueryableStore) -> Result<(Keys, Vec<u32>), Refusal> {
    let mut params = params.clone();
    if served.is_global() && served.key.format() == Format::Json && params.key_encoding.is_none() {
        // An identity has no white space.
        for text in [&mut params.prefix, &mut params.from, &mut params.to].into_iter().flatten() {
            *text = compact(text);
        }
    }
    Ok(match selected(&params, &served.key)? {
        Keys::One(key) if served.is_global() => (Keys::One(identity(&served.key, &key)?), Vec::new()),
        Keys::One(key) => (Keys::One(key.clone()), served.placement.home(&key)?),
        ranges => (ranges, Vec::new()),
    })
}

fn selected(params: &Params, codec: &Codec) -> Result<Keys, Refusal> {
    let format = if params.key_encoding.is_some() { Format::Bytes } else { codec.format() };
    let bytes = |name: &str, text: &str| {
        encode(format, codec, text).map_err(|error| match error {
            FormatError::Invalid(cause) => Refusal::bad_request(format!("{name}: {}", cause.revealed())),
            FormatError::Unavailable(_) | FormatError::Pending(_) => Refusal::unavailable(error),
        })
    };
    let is_text = matches!(format, Format::String | Format::Bytes | Format::Json);
    let refuse = |what: &str| {
        Err(Refusal::bad_request(format!(
            "{what} means nothing for keys in the format {format}; to go by their bytes, add keyEncoding=base64"
        )))
    };
    match (&params.key, &params.prefix, &params.from, &params.to) {
        (Some(key), None, None, None) => Ok(Keys::One(bytes("key", key)?)),
        (None, None, None, None) => Ok(Keys::Within(vec![KeyRange::default()])),
        (None, Some(prefix), None, None) if is_text => {
            Ok(Keys::Within(vec![KeyRange::prefix(bytes("prefix", prefix)?)]))
        }
        (None, Some(_), None, None) => refuse("a prefix"),
        (None, None, from, to) => {
            let from = from.as_deref().map(|from| bytes("from", from)).transpose()?;
            let to = to.as_deref().map(|to| bytes("to", to)).transpose()?;
            match format {
                _ if is_text => Ok(Keys::Within(vec![KeyRange { from: from.unwrap_or_default(), to }])),
                Format::Long | Format::Int => Ok(Keys::Within(signed(from, to))),
                _ => refuse("a range"),
            }
        }
        _ => Err(Refusal::bad_request("give only one of key, prefix, and from with to")),
    }
}

/// By their bytes, negative numbers come after the others.
fn signed(from: Option<Vec<u8>>, to: Option<Vec<u8>>) -> Vec<KeyRange> {
    let is_negative = |number: &[u8]| number >= [NEGATIVE].as_slice();
    let from = from.unwrap_or(vec![NEGATIVE]);
    let end = Some(vec![NEGATIVE]);
    match (is_negative(&from), to.as_deref().is_some_and(is_negative)) {
        (true, true) => vec![KeyRange { from, to }],
        (true, false) => vec![KeyRange { from: Vec::new(), to: to.or(end) }, KeyRange { from, to: None }],
        (false, true) => Vec::new(),
        (false, false) => vec![KeyRange { from, to: to.or(end) }],
    }
}

fn encode(format: Format, codec: &Codec, text: &str) -> Result<Vec<u8>, FormatError> {
    let unfit =
        |what: &str| FormatError::Invalid(weir_engine::Cause::public(format_args!("it must be {what}")));
    let value = match format {
        // A JSON key is first looked for as it was typed, and a prefix of one is not JSON.
        Format::String | Format::Json => return Ok(text.into()),
        Format::Bytes => {
            // Either alphabet. A + that was not escaped arrives as a space.
            let standard = text.trim_end_matches('=').replace([' ', '-'], "+").replace('_', "/");
            return STANDARD_NO_PAD.decode(standard).map_err(|_| unfit("base64"));
        }
        Format::Long | Format::Int => Value::Int(text.parse().map_err(|_| unfit("a whole number"))?),
        Format::Double => Value::Double(text.parse().map_err(|_| unfit("a number"))?),
        Format::Avro => Codec::new(Format::Json, "", Part::Key, None)?
            .decode(Some(text.as_bytes()))
            .map_err(|_| unfit("JSON, as in {\"id\":7}, or \"a\" with its quotes"))?,
    };
    let mut bytes = Vec::new();
    codec.encode(&value, &mut bytes)?.then_some(bytes).ok_or_else(|| unfit("other than null"))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rstest::rstest;
    use weir_format::{MemoryRegistry, SchemaRegistry};

    use super::*;
    use crate::reads::params::Route;

    fn keys(format: Format, query: &str) -> Result<Keys, Refusal> {
        let registry: Arc<dyn SchemaRegistry> = Arc::new(MemoryRegistry::default());
        let schema = r#"{"type":"record","name":"K","fields":[{"name":"id","type":"long"}]}"#;
        let codec = Codec::new(format, "t", Part::Key, Some(&registry))
            .unwrap()
            .with_schema(Some(schema), Default::default());
        selected(&Params::parse(&format!("/?{query}").parse().unwrap(), Route::Keys)?, &codec.unwrap())
    }

    #[rstest]
    #[case(Format::String, "key=a%2F%C3%A9", "a/é".as_bytes())]
    #[case(Format::String, "key=", b"")]
    #[case(Format::Long, "key=-2", &[255, 255, 255, 255, 255, 255, 255, 254])]
    #[case(Format::Int, "key=258", &[0, 0, 1, 2])]
    #[case(Format::Double, "key=2", &[64, 0, 0, 0, 0, 0, 0, 0])]
    #[case(Format::Bytes, "key=+/8=", &[251, 255])]
    #[case(Format::Bytes, "key=-_8", &[251, 255])]
    #[case(Format::Json, "key=%7B%22a%22:%201%7D", br#"{"a": 1}"#)]
    #[case(Format::Avro, "key=%7B%22id%22:1%7D", &[0, 0, 0, 0, 1, 2])]
    #[case(Format::Long, "key=AQI&keyEncoding=base64", &[1, 2])]
    fn a_key_is_written_as_its_format_reads(
        #[case] format: Format,
        #[case] query: &str,
        #[case] bytes: &[u8],
    ) {
        assert_eq!(keys(format, query).unwrap(), Keys::One(bytes.to_vec()));
    }

    #[rstest]
    #[case(Format::Long, "key=1.5", "key: it must be a whole number")]
    #[case(Format::Int, "to=3000000000", "to: the number does not fit")]
    #[case(Format::Bytes, "prefix=a!", "prefix: it must be base64")]
    #[case(Format::Avro, "key=a", "must be JSON")]
    #[case(Format::Avro, "key=7", "does not fit schema")]
    #[case(Format::Long, "prefix=1", "a prefix means nothing")]
    #[case(Format::Double, "from=1", "a range means nothing")]
    #[case(Format::String, "prefix=a&to=b", "only one of")]
    fn a_key_that_does_not_fit_is_refused(#[case] format: Format, #[case] query: &str, #[case] cause: &str) {
        let refusal = keys(format, query).unwrap_err();
        assert!(refusal.message.contains(cause), "{refusal:?}");
    }

    #[test]
    fn a_range_of_numbers_goes_by_their_value() {
        let numbers = [i64::MIN, -300, -1, 0, 1, 300, i64::MAX];
        let bounds = || numbers.map(Some).into_iter().chain([None]);
        for (from, to) in bounds().flat_map(|from| bounds().map(move |to| (from, to))) {
            let query = [from.map(|from| format!("from={from}")), to.map(|to| format!("to={to}"))];
            let keys =
                keys(Format::Long, &query.into_iter().flatten().collect::<Vec<_>>().join("&")).unwrap();
            for number in numbers {
                let inside = from.is_none_or(|from| from <= number) && to.is_none_or(|to| number < to);
                assert_eq!(keys.contains(&number.to_be_bytes()), inside, "{number} in {from:?}..{to:?}");
            }
        }
    }
}
