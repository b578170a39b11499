//! What people type.

use std::{fmt::Debug, fmt::Display, str::FromStr, sync::LazyLock};

use weir_crds::{Duration, Size, manifest::read_stream_app, pipeline::Format};
use weir_engine::{Environment, Program};
use weir_expr::{Expr, Style, Value, write_json};
use weir_format::{Codec, KeySpelling, Part};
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

/// The texts that functions parse, as a record may give them. A tab parts the two.
pub fn arguments(bytes: &[u8]) {
    const CALLS: [&str; 10] = [
        "rfc3339(parseTimestamp(a, b, 'Europe/Berlin'))",
        "timestamp(a).formatTimestamp(b)",
        "timestamp(a).truncate('day', b)",
        "duration(a).getHours()",
        "[decimal(a) * decimal(b), decimal(a) % decimal(b), decimal(a).divide(decimal(b), 2)]",
        "[url(a).getHost(), url(a).getPort(), url(a).getEscapedPath(), url(a).getQuery()]",
        "url.decode(a).normalize().lower()",
        "cidr(a).masked().containsIP(b)",
        "json.encode(json.decode(a))",
        "a.format([b, 1.5, decimal('2.50')])",
    ];
    static COMPILED: LazyLock<[Expr; CALLS.len()]> =
        LazyLock::new(|| CALLS.map(|call| Expr::compile(call, &["a", "b"]).expect("it compiles")));
    let Ok(text) = str::from_utf8(bytes) else { return };
    let (a, b) = text.split_once('\t').unwrap_or((text, text));
    COMPILED.iter().for_each(|call| drop(call.eval(&[&a.into(), &b.into()])));
}

/// Each line is a JSON key. It keeps its value in the spelling of those before it, and then keeps its bytes.
pub fn keys(bytes: &[u8]) {
    let codec = Codec::new(Format::Json, "topic", Part::Key, None).expect("JSON needs no registry");
    let mut spelling = KeySpelling::default();
    for key in bytes.split(|byte| *byte == b'\n') {
        let respelled = spelling.respell(&codec, key).expect("JSON needs no registry");
        assert_eq!(spelling.respell(&codec, &respelled).as_deref(), Ok(&*respelled));
        assert_eq!(codec.decode(Some(&respelled)).is_ok(), codec.decode(Some(key)).is_ok());
        // White space that looks like a type's mark changes how a value reads.
        if !bytes.contains(&b'\t') {
            assert_eq!(codec.identity(&respelled), codec.identity(key));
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
