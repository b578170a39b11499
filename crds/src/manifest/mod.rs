//! Reads a manifest from a file as strictly as the API server would, for use without a cluster.

mod conform;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use kube::{CustomResourceExt, Resource};
use serde_json::Value;

use crate::app::StreamApp;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ManifestError {
    #[error("the file is not {0}; save it as UTF-8")]
    Encoding(String),
    #[error("invalid YAML: {0}")]
    Syntax(String),
    #[error("no document has `kind: StreamApp`; the file has the kinds {0:?}")]
    NoApp(Vec<String>),
    #[error("the file has several StreamApps ({}); keep one in each file", .0.join(", "))]
    SeveralApps(Vec<String>),
    #[error("{path}: {cause}")]
    Field { path: String, cause: String },
}

impl ManifestError {
    fn field(path: &str, cause: impl Into<String>) -> Self {
        Self::Field { path: path.trim_start_matches('.').into(), cause: cause.into() }
    }
}

/// Finds the one StreamApp among a file's documents, and ignores those of other kinds.
pub fn read_stream_app(bytes: &[u8]) -> Result<StreamApp, ManifestError> {
    let mut document = only_app(documents(&decode_text(bytes)?)?)?;
    check_header(&mut document)?;
    let schema =
        serde_json::json!(StreamApp::crd().spec.versions.first().and_then(|version| version.schema.as_ref()));
    let broken_rule = conform::conform(&mut document, &schema["openAPIV3Schema"])?;
    let app = serde_path_to_error::deserialize(&document).map_err(|error| {
        let cause = error.inner().to_string();
        let needs_quotes = cause.ends_with("expected a string")
            && ["integer", "floating point", "boolean"]
                .iter()
                .any(|found| cause.starts_with(&format!("invalid type: {found}")));
        let path = if error.path().iter().len() == 0 { "StreamApp".into() } else { error.path().to_string() };
        ManifestError::field(&path, if needs_quotes { format!("{cause}; put it in quotes") } else { cause })
    })?;
    // A type's own message says more than a pattern does, so the schema's rules are reported last.
    broken_rule.map_or(Ok(app), Err)
}

/// Takes UTF-8 with or without a byte order mark, and UTF-16 with one, which PowerShell's `>` writes.
pub fn decode_text(bytes: &[u8]) -> Result<Cow<'_, str>, ManifestError> {
    let utf16 = |body: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = body.as_chunks();
        let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>();
        text.ok()
            .filter(|_| odd.is_empty())
            .map(Cow::Owned)
            .ok_or_else(|| ManifestError::Encoding("valid UTF-16".into()))
    };
    let not_utf8 = |at: usize| {
        let line = bytes.iter().take(at).filter(|byte| **byte == b'\n').count() + 1;
        ManifestError::Encoding(format!("UTF-8 text at line {line}"))
    };
    match bytes {
        [0xff, 0xfe, body @ ..] => utf16(body, u16::from_le_bytes),
        [0xfe, 0xff, body @ ..] => utf16(body, u16::from_be_bytes),
        [0, ..] | [_, 0, ..] => Err(not_utf8(0)),
        _ => match str::from_utf8(bytes) {
            Ok(text) => Ok(text.trim_start_matches('\u{feff}').into()),
            Err(error) => Err(not_utf8(error.valid_up_to())),
        },
    }
}

fn documents(text: &str) -> Result<Vec<Value>, ManifestError> {
    // An unquoted `!has(x) && y` is a tag, an anchor and `y`, so unknown tags must not be ignored.
    let options =
        serde_saphyr::options! { strict_booleans: true, reject_unsupported_tags: true, with_snippet: false };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        let line = error
            .location()
            .and_then(|at| text.lines().nth(usize::try_from(at.line()).ok()?.checked_sub(1)?));
        let hint = match line {
            _ if text.contains('\u{a0}') => {
                "; the file has no-break spaces (U+00A0), so replace them with plain ones"
            }
            Some(line) if line.trim_start_matches(' ').starts_with('\t') => "; indent with spaces, not tabs",
            Some(line) if line.contains(['?', '!', '"', '(']) => {
                "; if this is an expression, put all of it in single quotes"
            }
            _ => "",
        };
        ManifestError::Syntax(format!(
            "{}{hint}",
            error.render_with_formatter(&serde_saphyr::UserMessageFormatter)
        ))
    })
}

fn only_app(documents: Vec<Value>) -> Result<Value, ManifestError> {
    // `kubectl get -o yaml` wraps its results in a List.
    let objects = documents.into_iter().flat_map(|document| match document["items"].as_array() {
        Some(items) => items.clone(),
        None => vec![document],
    });
    let (mut apps, others): (Vec<_>, Vec<_>) = objects.partition(|object| object["kind"] == "StreamApp");
    if apps.len() > 1 {
        let name = |app: &Value| app["metadata"]["name"].as_str().unwrap_or("unnamed").to_owned();
        return Err(ManifestError::SeveralApps(apps.iter().map(name).collect()));
    }
    let kinds = others.iter().filter_map(|object| object["kind"].as_str()).map(str::to_owned);
    apps.pop().ok_or_else(|| ManifestError::NoApp(kinds.collect()))
}

fn check_header(document: &mut Value) -> Result<(), ManifestError> {
    let version = StreamApp::api_version(&());
    if document.get("apiVersion").is_some_and(|given| *given != *version) {
        return Err(ManifestError::field("apiVersion", format!("expected {version}")));
    }
    // The name is the default application id, which names a directory and topics.
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    match &document["metadata"]["name"] {
        Value::Null => return Err(ManifestError::field("metadata.name", "the app needs a name")),
        Value::String(name) if !name.starts_with(char::is_alphanumeric) || !name.bytes().all(is_allowed) => {
            let cause = "start with a letter or a digit, and use only letters, digits, `.`, `_` and `-`";
            return Err(ManifestError::field("metadata.name", cause));
        }
        _ => {}
    }
    if let Some(fields) = document.as_object_mut() {
        fields.remove("status");
    }
    Ok(())
}
