//! Holds a document against the CRD's schema, so that one source of rules serves files and clusters.

use regex::Regex;
use serde_json::{Map, Value};

use super::ManifestError;

/// What every object has, and a CRD's schema leaves out.
const HEADER: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// Refuses unknown fields, drops empty ones, and reads `yes` and `no` as kubectl does.
/// Gives the first bound or pattern that is broken.
pub(super) fn conform(document: &mut Value, schema: &Value) -> Result<Option<ManifestError>, ManifestError> {
    let mut walk = Walk { broken_rule: None };
    walk.value(document, schema, "").map(|()| walk.broken_rule)
}

struct Walk {
    broken_rule: Option<ManifestError>,
}

impl Walk {
    fn value(&mut self, value: &mut Value, schema: &Value, path: &str) -> Result<(), ManifestError> {
        if self.broken_rule.is_none() {
            self.broken_rule = broken_rule(value, schema).map(|cause| ManifestError::field(path, cause));
        }
        match value {
            Value::Object(fields) => self.object(fields, schema, path)?,
            Value::Array(items) => {
                for (at, item) in items.iter_mut().enumerate() {
                    self.value(item, &schema["items"], &format!("{path}[{at}]"))?;
                }
            }
            Value::String(text) if schema["type"] == "boolean" => match text.to_ascii_lowercase().as_str() {
                "y" | "yes" | "on" => *value = true.into(),
                "n" | "no" | "off" => *value = false.into(),
                _ => {}
            },
            _ => {}
        }
        Ok(())
    }

    fn object(
        &mut self,
        fields: &mut Map<String, Value>,
        schema: &Value,
        path: &str,
    ) -> Result<(), ManifestError> {
        let known = schema["properties"].as_object();
        for (name, value) in fields.iter_mut() {
            let field_path = format!("{path}.{name}");
            let field_schema = match known.map(|known| known.get(name).ok_or(known)) {
                None => &schema["additionalProperties"],
                Some(Ok(field_schema)) => field_schema,
                Some(Err(_))
                    if is_free_form(schema) || (path.is_empty() && HEADER.contains(&name.as_str())) =>
                {
                    continue;
                }
                Some(Err(known)) => {
                    let known: Vec<&str> = known.keys().map(String::as_str).collect();
                    return Err(ManifestError::field(
                        &field_path,
                        format!("unknown field; expected {}", known.join(", ")),
                    ));
                }
            };
            // Dropping these would quietly turn `value: null` or `create:` into "leave it as it is".
            if value.is_null() && is_free_form(field_schema) && field_schema["type"].is_null() {
                return Err(ManifestError::field(
                    &field_path,
                    "it has no value; the expression null is written \"null\"",
                ));
            }
            if value.is_null() && matches!(name.as_str(), "create" | "toStream") {
                return Err(ManifestError::field(
                    &field_path,
                    format!("it has no value; write `{name}: {{}}`"),
                ));
            }
            self.value(value, field_schema, &field_path)?;
        }
        if known.is_some() {
            fields.retain(|_, value| !value.is_null());
        }
        if fields.len() != 1
            && path.rsplit_once('[').is_some_and(|(list, at)| list.ends_with(".steps") && !at.contains('.'))
        {
            return Err(ManifestError::field(
                path,
                "each entry holds exactly one step; start each with `- `",
            ));
        }
        Ok(())
    }
}

fn is_free_form(schema: &Value) -> bool {
    schema["x-kubernetes-preserve-unknown-fields"] == true
}

fn broken_rule(value: &Value, schema: &Value) -> Option<String> {
    let (measure, least, most, unit) = match value {
        Value::Number(number) => (number.as_f64()?, "minimum", "maximum", ""),
        Value::String(text) => (text.chars().count() as f64, "minLength", "maxLength", " character(s)"),
        Value::Array(items) => (items.len() as f64, "minItems", "maxItems", " item(s)"),
        _ => return None,
    };
    if let Some(least) = schema[least].as_f64().filter(|least| measure < *least) {
        return Some(format!("expected at least {least}{unit}"));
    }
    if let Some(most) = schema[most].as_f64().filter(|most| measure > *most) {
        return Some(format!("expected at most {most}{unit}"));
    }
    let (text, pattern) = (value.as_str()?, schema["pattern"].as_str()?);
    (!Regex::new(pattern).ok()?.is_match(text)).then(|| format!("{text:?} does not match {pattern}"))
}
