//! What people type.

use std::{fmt::Debug, fmt::Display, str::FromStr};

use weir_crds::{Duration, Size, manifest::read_stream_app, pipeline::Format};
use weir_engine::{Environment, Program};
use weir_expr::{Expr, Style, Value, write_json};
use weir_format::{Codec, Part};
use weir_plan::{TaskId, TopicId, control::ControlRecord};

pub fn expression(bytes: &[u8]) {
    const ORDER: &[u8] = br#"{"id":7,"rate":0.5,"name":"Z\u00fcrich a,b","tags":["a",1,null],"at":{"n":-1}}"#;
    let Ok(Ok(expression)) = str::from_utf8(bytes).map(|source| Expr::compile(source, &["key", "value"]))
    else {
        return;
    };
    let order =
        Codec::new(Format::Json, "topic", Part::Value, None).and_then(|json| json.decode(Some(ORDER)));
    for variables in [[&"k".into(), &order.expect("it is JSON")], [&i64::MIN.into(), &Value::Null]] {
        if let Ok(result) = expression.eval(&variables) {
            let _ = write_json(&result, Style::Marked, &mut Vec::new());
        }
    }
}

pub fn manifest(bytes: &[u8]) {
    for part in read_stream_app(bytes).iter().flat_map(|app| app.parts()) {
        if let Ok(plan) = weir_plan::compile(&part.spec, "app", None) {
            let again = weir_plan::compile(&part.spec, "app", Some(&plan));
            assert_eq!(again.expect("no edit is a safe edit"), plan);
            let _ = Program::new(&plan, Environment::default());
        }
    }
}

pub fn scalars(bytes: &[u8]) {
    let _ = (ControlRecord::decode(bytes), ControlRecord::from_tombstone(bytes));
    if let Ok(text) = str::from_utf8(bytes) {
        parse_and_print::<Duration>(text);
        parse_and_print::<Size>(text);
        parse_and_print::<TaskId>(text);
        parse_and_print::<TopicId>(text);
    }
}

fn parse_and_print<T: FromStr + Display + PartialEq + Debug>(text: &str) {
    if let Ok(parsed) = text.parse::<T>() {
        assert_eq!(parsed.to_string().parse::<T>().ok(), Some(parsed));
    }
}
