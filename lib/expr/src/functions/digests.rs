//! Hashes of bytes, or of a string's UTF-8.

use hmac::{Hmac, Mac};
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha256};
use uuid::{Builder, Uuid};

use super::{Call, Function, Outcome, function};
use crate::{EvalError, Type, Value};

/// Even an empty input takes a block, and a block takes longer than to copy it.
const BLOCK_COST: usize = 16;
const BLOCK_BYTES: usize = 64;

pub(super) static FUNCTIONS: &[Function] = &[
    function("sha256", 1..=1, Type::Bytes, |call| Ok(Sha256::digest(hashed(call, 0)?)[..].into())),
    function("md5", 1..=1, Type::Bytes, |call| Ok(Md5::digest(hashed(call, 0)?)[..].into())),
    function("hmac.sha256", 2..=2, Type::Bytes, hmac_sha256),
    function("uuid.v5", 2..=2, Type::String, uuid_v5).checking(&[(0, |text| namespace(text).map(drop))]),
    function("hex.encode", 1..=1, Type::String, hex_encode),
    function("hex.decode", 1..=1, Type::Bytes, hex_decode),
];

fn hashed<'a>(call: &mut Call<'a>, at: usize) -> Result<&'a [u8], EvalError> {
    let bytes = call.bytes(at)?;
    call.budget.charge((bytes.len() / BLOCK_BYTES + 1) * BLOCK_COST).map(|()| bytes)
}

/// By now the secret's name has become its key.
fn hmac_sha256(call: &mut Call<'_>) -> Outcome {
    // With no key, anybody could compute the result.
    let key = Some(hashed(call, 0)?).filter(|key| !key.is_empty());
    let mac = key.and_then(|key| Hmac::<Sha256>::new_from_slice(key).ok());
    let mac = mac.ok_or_else(|| EvalError::new("the secret is empty; put a key in it"))?;
    Ok(mac.chain_update(hashed(call, 1)?).finalize().into_bytes()[..].into())
}

fn uuid_v5(call: &mut Call<'_>) -> Outcome {
    let (space, name) = (call.text(0)?, hashed(call, 1)?);
    let hash = Sha1::new().chain_update(namespace(space)?).chain_update(name).finalize();
    Ok(Builder::from_sha1_bytes(std::array::from_fn(|at| hash[at])).into_uuid().to_string().into())
}

fn namespace(text: &str) -> Result<Uuid, EvalError> {
    match text {
        "dns" => Ok(Uuid::NAMESPACE_DNS),
        "url" => Ok(Uuid::NAMESPACE_URL),
        "oid" => Ok(Uuid::NAMESPACE_OID),
        "x500" => Ok(Uuid::NAMESPACE_X500),
        _ => {
            Uuid::try_parse(text).map_err(|_| EvalError::new("a namespace is dns, url, oid, x500 or a UUID"))
        }
    }
}

fn hex_encode(call: &mut Call<'_>) -> Outcome {
    let bytes = call.bytes(0)?;
    call.budget.charge(bytes.len() / 4)?;
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    Ok(String::from_iter(digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)]))).into())
}

fn hex_decode(call: &mut Call<'_>) -> Outcome {
    let text = call.text(0)?;
    call.budget.charge(text.len() / 8)?;
    let digit = |digit: &u8| char::from(*digit).to_digit(16);
    let bytes =
        text.as_bytes().chunks(2).map(|pair| Some((digit(&pair[0])? * 16 + digit(pair.get(1)?)?) as u8));
    bytes
        .collect::<Option<_>>()
        .map(Value::Bytes)
        .ok_or_else(|| EvalError::new("the text is not pairs of hex digits"))
}
