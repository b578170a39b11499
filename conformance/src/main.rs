//! Runs a folder of another project's cases, and says how each one that does not pass fares.

mod cel;
mod report;
mod textproto;

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};

use report::Report;

const USAGE: &str = "usage: make conformance SUITE=cel DIR=folder";

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let outcome = match &arguments[..] {
        [suite, folder] if !suite.is_empty() && !folder.is_empty() => {
            run(&suite.to_string_lossy(), Path::new(folder))
        }
        _ => Err(anyhow::anyhow!(USAGE)),
    };
    match outcome {
        Ok(report) => {
            println!("{report}");
            ExitCode::from(u8::from(report.has_wrong()))
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}

fn run(suite: &str, folder: &Path) -> Result<Report> {
    let (report, files) = match suite {
        "cel" => (cel::run(folder)?, "the .textproto files of cel-spec's tests/simple/testdata"),
        _ => bail!("there is no suite `{suite}`; {USAGE}"),
    };
    ensure!(!report.is_empty(), "{} holds no cases; DIR must hold {files}", folder.display());
    Ok(report)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run_on(suite: &str, files: &[(&str, &str)]) -> Result<Report> {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        run(suite, folder.path())
    }

    fn error(suite: &str, files: &[(&str, &str)]) -> String {
        format!("{:#}", run_on(suite, files).unwrap_err())
    }

    #[test]
    fn a_report_lists_what_did_not_pass_and_ends_with_the_counts() {
        let sums = r#"section { name: "small"
            test { name: "right" expr: "20 + 1" value { int64_value: 21 } }
            test { name: "off" expr: "20 + 2" value { int64_value: 21 } } }"#;
        let others = r#"section { name: "s" test { name: "t" expr: "shout('a')" } test { expr: "true" } }"#;
        let files = [("b.textproto", others), ("a.textproto", sums), ("README", "{")];
        let report = run_on("cel", &files).unwrap();
        assert!(report.has_wrong());
        let text = report.to_string();
        let lines: Vec<_> = text.lines().collect();
        assert_eq!(lines[0], "wrong: a/small/off: 20 + 2: expected 21, got 22");
        assert!(lines[1].starts_with("refused: b/s/t: shout('a'): unknown function"), "{text}");
        assert_eq!(lines[2..], ["2 passed, 1 wrong, 1 refused, 0 different"]);
        assert!(!run_on("cel", &files[..1]).unwrap().has_wrong());
    }

    #[test]
    fn a_run_that_would_prove_nothing_is_an_error() {
        assert!(error("sql", &[]).contains("there is no suite `sql`"));
        assert!(error("cel", &[("a.textproto", "name: 'a'")]).contains("holds no cases"));
        assert!(error("cel", &[("a.textproto", "\nsection {")]).contains("a.textproto: line 2"));
        let missing = run("cel", Path::new("no/such/folder")).unwrap_err();
        assert!(missing.to_string().contains("no/such/folder"));
    }

    #[test]
    fn a_case_that_asks_for_what_the_runner_cannot_check_is_not_skipped() {
        let file = "section { name: 's' test { name: 't' expr: 'true' unknown { exprs: 1 } } }";
        assert!(error("cel", &[("a.textproto", file)]).contains("s/t: the runner does not know `unknown`"));
    }
}
