//! The API reference: a table for each object in the CRDs' schemas.

use serde_json::Value;
use weir_crds::{Duration, Size};

const INTRODUCTION: &str = "\
<!-- Generated from crds/src by `cargo run -p weir-crds`. Do not edit. -->

# API reference

Every field of `weir.dev/v1alpha1`. `kubectl explain` gives the same text. A duration is written `500ms`, `10s`, `7d` or
`1h30m`, and a size as a Kubernetes quantity, such as `10Gi`. A scalar is a string, a number or a boolean.
";

/// Takes the CRDs as JSON.
pub fn page(definitions: &[Value]) -> String {
    let mut page = Page::default();
    let (mut contents, mut kinds) = (String::new(), String::new());
    for definition in definitions {
        let (spec, names) = (&definition["spec"], &definition["spec"]["names"]);
        let (kind, schema) = (text(&names["kind"]), &spec["versions"][0]["schema"]["openAPIV3Schema"]);
        let short_names: Vec<_> = items(&names["shortNames"]).map(code).collect();
        let (scope, about) = (text(&spec["scope"]), prose(text(&schema["description"])));
        contents += &format!("| [{kind}](#{}) | {} | {scope} |\n", anchor(kind), short_names.join(", "));
        kinds += &format!("\n## {kind}\n\n{about}\n{}", rules(schema));
        for part in ["spec", "status"] {
            kinds += &page.sections(&format!("{kind}.{part}"), &schema["properties"][part]);
        }
    }
    format!("{INTRODUCTION}\n| Kind | Short name | Scope |\n| --- | --- | --- |\n{contents}{kinds}")
}

#[derive(Default)]
struct Page<'a> {
    /// The fields of each object that has a section, and its path. An object that recurs gets only one.
    shown: Vec<(&'a Value, String)>,
}

impl<'a> Page<'a> {
    /// The section of one object, and then those of the objects within it.
    fn sections(&mut self, path: &str, object: &'a Value) -> String {
        let mut table = format!("\n### {path}\n\n| Field | Type | Meaning |\n| --- | --- | --- |\n");
        let mut inner = Vec::new();
        for (name, field) in object["properties"].as_object().into_iter().flatten() {
            let kind = self.type_of(&format!("{path}.{name}"), field, &mut inner);
            let required = if items(&object["required"]).any(|it| it == name) { ", required" } else { "" };
            let row = [format!("`{name}`"), format!("{kind}{required}"), meaning(field)];
            table += &format!("| {} |\n", row.map(|cell| cell.replace('|', "\\|")).join(" | "));
        }
        table += &rules(object);
        inner.into_iter().fold(table, |all, (path, object)| all + &self.sections(&path, object))
    }

    /// Adds to `inner` the objects that it links to and that have no section yet.
    fn type_of(&mut self, path: &str, field: &'a Value, inner: &mut Vec<(String, &'a Value)>) -> String {
        let fields = &field["properties"];
        if fields.as_object().is_some_and(|fields| !fields.is_empty()) {
            if let Some((_, first)) = self.shown.iter().find(|(shown, _)| *shown == fields) {
                return format!("[object](#{})", anchor(first));
            }
            self.shown.push((fields, path.to_owned()));
            inner.push((path.to_owned(), field));
            return format!("[object](#{})", anchor(path));
        }
        match text(&field["type"]) {
            _ if field["enum"].is_array() => {
                let values: Vec<_> = items(&field["enum"]).filter(|it| !it.is_null()).map(code).collect();
                values.join(", ")
            }
            _ if has_pattern_of::<Duration>(field) => "duration".to_owned(),
            _ if has_pattern_of::<Size>(field) => "size".to_owned(),
            _ if field["x-kubernetes-int-or-string"] == true => "string or integer".to_owned(),
            _ if field["format"] == "date-time" => "RFC 3339 time".to_owned(),
            "array" => format!("list of {}{}", self.type_of(path, &field["items"], inner), bounds(field)),
            "object" if field["additionalProperties"].is_object() => {
                format!("map to {}", self.type_of(path, &field["additionalProperties"], inner))
            }
            "" => "scalar".to_owned(),
            plain => format!("{plain}{}", bounds(field)),
        }
    }
}

fn has_pattern_of<T: schemars::JsonSchema>(field: &Value) -> bool {
    schemars::schema_for!(T).get("pattern").is_some_and(|pattern| *pattern == field["pattern"])
}

fn bounds(field: &Value) -> String {
    let bound = |names: [&str; 2]| names.into_iter().find_map(|name| field[name].as_f64());
    match (bound(["minimum", "minItems"]), bound(["maximum", "maxItems"])) {
        (Some(least), Some(most)) => format!(" ({least} to {most})"),
        (None, Some(most)) => format!(" (up to {most})"),
        (Some(least), None) if least > 0.0 => format!(" ({least} or more)"),
        _ => String::new(),
    }
}

fn meaning(field: &Value) -> String {
    let (about, default) = (prose(text(&field["description"])), &field["default"]);
    let is_told = about.to_lowercase().contains("default");
    if is_told || default.is_null() || default.is_object() || default.is_array() {
        return about;
    }
    format!("{about} Defaults to {}.", code(default))
}

/// What the API server says when it refuses the object.
fn rules(object: &Value) -> String {
    let rules = items(&object["x-kubernetes-validations"]).filter_map(|rule| rule["message"].as_str());
    let rules: String = rules.map(|message| format!("- {}\n", prose(message))).collect();
    if rules.is_empty() { rules } else { format!("\nChecked on apply:\n\n{rules}") }
}

/// One line, in which nothing outside backticks is taken for HTML or emphasis.
fn prose(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let escape = |part: &str| part.replace('<', "\\<").replace('*', "\\*").replace("__", "\\_\\_");
    let parts = line.split('`').enumerate();
    let parts = parts.map(|(at, part)| if at % 2 == 0 { escape(part) } else { part.to_owned() });
    parts.collect::<Vec<_>>().join("`")
}

fn code(value: &Value) -> String {
    value.as_str().map_or_else(|| format!("`{value}`"), |text| format!("`{text}`"))
}

/// As GitHub makes it from a heading.
fn anchor(heading: &str) -> String {
    heading.replace('.', "").to_lowercase()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_that_recurs_has_one_section_and_markup_stays_text() {
        let secret = json!({"type": "object", "required": ["key"], "properties": {
            "key": {"type": "string", "description": "<app>.* or\n`a || *`.", "default": "ca"},
        }});
        let list = json!({"type": "array", "maxItems": 3, "items": secret});
        let spec = json!({"properties": {"one": secret, "many": list}});
        let sections = Page::default().sections("App.spec", &spec);
        let rows: Vec<_> = sections.lines().filter(|line| line.starts_with("| `")).collect();
        assert_eq!(
            rows,
            [
                "| `one` | [object](#appspecone) |  |",
                "| `many` | list of [object](#appspecone) (up to 3) |  |",
                r"| `key` | string, required | \<app>.\* or `a \|\| *`. Defaults to `ca`. |",
            ]
        );
    }
}
