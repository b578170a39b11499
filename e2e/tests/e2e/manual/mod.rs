//! The manual and the examples say nothing that does not work.

mod manifests;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use regex::Regex;
use weir_e2e::{files_under, repository};

fn pages() -> Result<Vec<PathBuf>> {
    let folders = ["docs", "examples", "sdk"].map(|folder| files_under(folder, "md"));
    let pages = folders.into_iter().collect::<Result<Vec<_>>>()?.concat();
    Ok([vec![repository().join("README.md")], pages].concat())
}

/// The page without its blocks of code.
fn prose(page: &Path) -> Result<String> {
    Ok(fs::read_to_string(page)?.split("```").step_by(2).collect())
}

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    let kept = heading.trim().chars().filter(|char| char.is_alphanumeric() || " -_".contains(*char));
    kept.collect::<String>().replace(' ', "-").to_lowercase()
}

pub fn ensure_link_works(page: &Path, link: &str) -> Result<()> {
    let (file, section) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
    ensure!(target.exists(), "{} links to {link}, which does not exist", page.display());
    if !section.is_empty() {
        let text = prose(&target)?;
        let mut headings = text.lines().filter(|line| line.starts_with('#'));
        let is_there = headings.any(|heading| anchor(heading.trim_start_matches('#')) == section);
        ensure!(is_there, "{} links to {link}, which has no such heading", page.display());
    }
    Ok(())
}

#[test]
fn every_link_within_the_repository_works() -> Result<()> {
    let (link, mut broken) = (Regex::new(r"\]\(([\w./#-]+)\)")?, Vec::new());
    for page in pages()? {
        let text = prose(&page)?;
        broken.extend(link.captures_iter(&text).filter_map(|link| ensure_link_works(&page, &link[1]).err()));
    }
    ensure!(broken.is_empty(), "{broken:#?}");
    Ok(())
}
