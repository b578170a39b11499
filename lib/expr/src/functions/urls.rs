//! The parts of a URL, as in Kubernetes' CEL. A URL is its text.
//!
//! A browser's parser would not do: it drops a default port, resolves `..` and takes no bare path.

use std::borrow::Cow;
use std::collections::HashMap;
use std::net::Ipv6Addr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::{Call, Function, Outcome, function};
use crate::{EvalError, Map, Str, Type, Value};

pub(super) static FUNCTIONS: &[Function] = &[
    function("url", 1..=1, Type::String, |call| url(call).map(|_| call.value(0).clone())),
    function("isURL", 1..=1, Type::Bool, |call| Ok(Url::split(paid(call)?).is_some().into())),
    function("getScheme", 1..=1, Type::String, |call| Ok(url(call)?.scheme.to_ascii_lowercase().into())),
    function("getHost", 1..=1, Type::String, |call| Ok(url(call)?.host.into())),
    function("getHostname", 1..=1, Type::String, |call| Ok(url(call)?.hostname.into())),
    function("getPort", 1..=1, Type::String, |call| Ok(url(call)?.port.into())),
    function("getEscapedPath", 1..=1, Type::String, escaped_path),
    function("getQuery", 1..=1, Type::Map, query),
    function("url.encode", 1..=1, Type::String, |call| {
        let bytes = call.bytes(0)?;
        call.budget.charge(bytes.len() / 4)?;
        Ok(percent_encode(bytes, RESERVED).to_string().into())
    }),
    function("url.decode", 1..=1, Type::String, |call| Ok(decoded(paid(call)?)?.into())),
];

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const ESCAPED_IN_PATH: &AsciiSet = &RESERVED
    .remove(b'$')
    .remove(b'&')
    .remove(b'+')
    .remove(b',')
    .remove(b'/')
    .remove(b':')
    .remove(b';')
    .remove(b'=')
    .remove(b'@');

/// A part that is absent is empty.
#[derive(Default)]
struct Url<'a> {
    scheme: &'a str,
    host: &'a str,
    hostname: &'a str,
    port: &'a str,
    path: &'a str,
    query: &'a str,
}

impl<'a> Url<'a> {
    fn split(text: &'a str) -> Option<Self> {
        let before_fragment = text.split_once('#').map_or(text, |(before, _)| before);
        let (rest, query) = before_fragment.split_once('?').unwrap_or((before_fragment, ""));
        let (scheme, rest) = if rest.starts_with('/') {
            ("", rest)
        } else {
            rest.split_once(':').filter(|(scheme, _)| is_scheme(scheme))?
        };
        let mut url = Self { scheme, query, ..Self::default() };
        match rest.strip_prefix("//").filter(|after| !(scheme.is_empty() && after.starts_with('/'))) {
            Some(after) => {
                let (authority, path) = after.split_at(after.find('/').unwrap_or(after.len()));
                url = Self { path, ..url.with_authority(authority)? };
            }
            None if rest.starts_with('/') => url.path = rest,
            // Such as `mailto:ada@example.com`, which has no path.
            None => {}
        }
        (has_whole_escapes(url.path) && !text.bytes().any(|byte| byte.is_ascii_control())).then_some(url)
    }

    fn with_authority(self, authority: &'a str) -> Option<Self> {
        let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (name, port) = host.rsplit_once(':').filter(|_| !host.ends_with(']')).unwrap_or((host, ""));
        let hostname = match name.strip_prefix('[') {
            Some(inner) => inner.strip_suffix(']').filter(|inner| inner.parse::<Ipv6Addr>().is_ok())?,
            None => {
                Some(name).filter(|name| name.bytes().all(|byte| !byte.is_ascii() || is_plain(byte, b"")))?
            }
        };
        let is_valid = user.bytes().all(|byte| is_plain(byte, b":%@"))
            && port.bytes().all(|digit| digit.is_ascii_digit());
        is_valid.then_some(Self { host, hostname, port, ..self })
    }
}

fn is_scheme(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
}

/// What every part may hold unescaped, or one of `others`.
fn is_plain(byte: u8, others: &[u8]) -> bool {
    byte.is_ascii_alphanumeric() || b"-._~!$&'()*+,;=".contains(&byte) || others.contains(&byte)
}

fn has_whole_escapes(text: &str) -> bool {
    let is_escape = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    text.split('%').skip(1).all(is_escape)
}

/// The text is passed over several times, and escapes may triple it.
fn paid<'a>(call: &mut Call<'a>) -> Result<&'a str, EvalError> {
    let text = call.text(0)?;
    call.budget.charge(text.len() / 4).map(|()| text)
}

fn url<'a>(call: &mut Call<'a>) -> Result<Url<'a>, EvalError> {
    Url::split(paid(call)?).ok_or_else(|| {
        EvalError::new(
            "the text is neither a URL with a scheme nor a path that starts with /; test with isURL()",
        )
    })
}

/// A path that is properly escaped keeps its own escapes.
fn escaped_path(call: &mut Call<'_>) -> Outcome {
    let path = url(call)?.path;
    if path.bytes().all(|byte| is_plain(byte, b"/:@[]%")) {
        return Ok(path.into());
    }
    Ok(percent_encode(&Cow::from(percent_decode_str(path)), ESCAPED_IN_PATH).to_string().into())
}

fn query(call: &mut Call<'_>) -> Outcome {
    let (mut fields, mut places) = (Vec::<(Str, Vec<Value>)>::new(), HashMap::new());
    for pair in url(call)?.query.replace('+', " ").split('&').filter(|pair| !pair.is_empty()) {
        call.budget.charge(8)?;
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        let place = *places.entry(decoded(name)?).or_insert_with_key(|name| {
            fields.push((name.clone(), Vec::new()));
            fields.len() - 1
        });
        fields[place].1.push(decoded(value)?.into());
    }
    Ok(Map::from_iter(fields.into_iter().map(|(name, values)| (name, values.into()))).into())
}

fn decoded(text: &str) -> Result<Str, EvalError> {
    if !has_whole_escapes(text) {
        return Err(EvalError::new("a % is not followed by two hex digits"));
    }
    percent_decode_str(text)
        .decode_utf8()
        .map(Str::from)
        .map_err(|_| EvalError::new("the escapes are not UTF-8"))
}
