//! Log lines on standard error, as text or as flat JSON. `WEIR_LOG` sets their level.
//!
//! A span that says whose lines these are must be an `error_span!`, or a filter such as `warn` drops its fields.

use std::{
    fmt,
    io::{IsTerminal, stderr},
    sync::OnceLock,
};

use serde_json::{Map, Value};
use tracing::{Event, Subscriber};
use tracing_subscriber::{
    EnvFilter,
    fmt::{
        FmtContext, FormatEvent, FormatFields, FormattedFields,
        format::{JsonFields, Writer},
    },
    registry::LookupSpan,
};

static APP: OnceLock<String> = OnceLock::new();

pub fn init(json: bool) {
    let filter = EnvFilter::try_from_env("WEIR_LOG").unwrap_or_else(|_| EnvFilter::new("info"));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(stderr);
    if json {
        logs.fmt_fields(JsonFields::new()).event_format(FlatJson).init();
    } else {
        logs.with_target(false).with_ansi(stderr().is_terminal()).init();
    }
}

/// For a process that serves one app. It reaches the JSON lines of librdkafka's threads too, which no span does.
pub fn set_app(app: &str) {
    APP.get_or_init(|| app.to_owned());
}

/// One object, with the fields of every enclosing span beside the event's own. The library's format nests
/// them, so that `app` would be at another path in each kind of line.
struct FlatJson;

impl<S: Subscriber + for<'a> LookupSpan<'a>> FormatEvent<S, JsonFields> for FlatJson {
    fn format_event(
        &self,
        context: &FmtContext<'_, S, JsonFields>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let mut line = Map::new();
        line.insert("timestamp".into(), format!("{:.6}", jiff::Timestamp::now()).into());
        line.insert("level".into(), event.metadata().level().as_str().into());
        line.insert("target".into(), event.metadata().target().into());
        line.extend(APP.get().map(|app| ("app".into(), app.as_str().into())));
        let mut add =
            |fields: &str| line.extend(serde_json::from_str::<Map<_, _>>(fields).unwrap_or_default());
        for span in context.event_scope().into_iter().flat_map(|scope| scope.from_root()) {
            if let Some(fields) = span.extensions().get::<FormattedFields<JsonFields>>() {
                add(fields);
            }
        }
        let mut own = String::new();
        context.format_fields(Writer::new(&mut own), event)?;
        add(&own);
        writeln!(writer, "{}", Value::Object(line))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_json_line_has_the_fields_of_all_its_spans_and_keeps_outside_text_on_one_line() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let logs = tracing_subscriber::fmt().with_env_filter("warn").with_writer(file.reopen().unwrap());
        let logs = logs.fmt_fields(JsonFields::new()).event_format(FlatJson).finish();
        tracing::subscriber::with_default(logs, || {
            let _app = tracing::error_span!("", app = "shop").entered();
            let _topology = tracing::error_span!("", topology = "audit").entered();
            tracing::warn!(task = %"0_3", offset = 7, "bad key {}", "a\n\"b");
        });

        let mut line: Value = serde_json::from_slice(&std::fs::read(file.path()).unwrap()).unwrap();
        line["timestamp"].take().as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
        let want = serde_json::json!({
            "timestamp": null, "level": "WARN", "target": "weir_logs::tests", "message": "bad key a\n\"b",
            "app": "shop", "topology": "audit", "task": "0_3", "offset": 7,
        });
        assert_eq!(line, want);
    }
}
