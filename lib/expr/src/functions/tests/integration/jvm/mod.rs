//! Random cases, answered by Weir and by `java.time` or `BigDecimal`.

mod decimals;
mod times;

use std::collections::{BTreeMap, HashMap};
use std::process::Command;

use crate::tests::compile;
use crate::{Expr, Style, Value, write_text};

const REFUSED: &str = "refused";

/// An operation of `Reference.java`, an expression that does the same with the list `value`, and that list.
type Case = (&'static str, &'static str, Vec<String>);

fn run_on_java(cases: &[Case]) -> Vec<String> {
    let dir = tempfile::tempdir().unwrap();
    let [source, asked] = ["Reference.java", "cases"].map(|name| dir.path().join(name));
    let lines =
        cases.iter().map(|(operation, _, arguments)| format!("{operation}\t{}\n", arguments.join("\t")));
    std::fs::write(&source, include_str!("Reference.java")).unwrap();
    std::fs::write(&asked, String::from_iter(lines)).unwrap();
    let output = Command::new("java")
        .args(["-Xmx400m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"])
        .args([source, asked])
        .output()
        .expect("java must be installed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let answers: Vec<_> = String::from_utf8(output.stdout).unwrap().lines().map(String::from).collect();
    assert_eq!(answers.len(), cases.len());
    answers
}

fn run_on_weir(expr: &Expr, arguments: &[String]) -> String {
    let arguments: Value = arguments.iter().map(|text| text.as_str().into()).collect();
    let Ok(result) = expr.eval(&[&Value::Null, &arguments]) else { return REFUSED.into() };
    let mut out = Vec::new();
    write_text(&result, Style::Compact, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

fn assert_agree(cases: &[Case]) {
    let (mut compiled, mut answered, mut differences) = (HashMap::new(), BTreeMap::new(), Vec::new());
    for ((operation, source, arguments), java) in cases.iter().zip(run_on_java(cases)) {
        let weir = run_on_weir(compiled.entry(source).or_insert_with(|| compile(source)), arguments);
        *answered.entry(operation).or_insert(0) += usize::from(java != REFUSED);
        if weir != java {
            differences.push(format!("{operation} {arguments:?}: Weir {weir}, Java {java}"));
        }
    }
    let first = &differences[..differences.len().min(20)];
    assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), first.join("\n"));
    assert!(answered.values().all(|count| *count > 500), "too many were refused: {answered:?}");
}
