//! The simple conformance tests of cel-spec.

mod case;
mod causes;
mod datum;
mod differences;
mod judge;
#[cfg(test)]
mod tests;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::report::Report;
use crate::textproto;
use case::Case;

pub fn run(folder: &Path) -> Result<Report> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = entries.with_context(|| format!("cannot list {}", folder.display()))?;
    paths.sort();
    let mut report = Report::default();
    for path in paths.iter().filter(|path| path.extension().is_some_and(|own| own == "textproto")) {
        run_file(path, &mut report).with_context(|| path.display().to_string())?;
    }
    Ok(report)
}

fn run_file(path: &Path, report: &mut Report) -> Result<()> {
    let file = path.file_stem().unwrap_or_default().display();
    for section in textproto::parse(&fs::read_to_string(path)?)?.all("section") {
        for test in section.all("test") {
            let name = format!("{}/{}", section.get("name").text()?, test.get("name").text()?);
            let case = Case::read(test).with_context(|| name.clone())?;
            let (category, cause) = judge::judge(&case);
            report.add(category, &format!("{file}/{name}"), &format!("{}: {cause}", case.source));
        }
    }
    Ok(())
}
