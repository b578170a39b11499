//! `kubectl weir`, run by kubectl as users run it. Pods are reached by real port-forwards.

mod apps;
mod edits;
mod files;
mod stores;
mod time;
mod topics;

use std::{
    env, fs,
    io::{Seek, Write},
    os::unix::fs::symlink,
    process::Command,
};

use anyhow::{Result, ensure};
use serde_json::Value;
use tempfile::TempDir;
use weir_e2e::{binary, eventually};

/// A directory in PATH with the plugin and its completer.
struct Plugin {
    dir: TempDir,
    namespace: String,
}

#[derive(Debug)]
struct Ran {
    code: Option<i32>,
    out: String,
    err: String,
}

impl Plugin {
    fn new(namespace: &str) -> Result<Self> {
        let dir = TempDir::new()?;
        for name in ["kubectl-weir", "kubectl_complete-weir"] {
            symlink(binary("kubectl-weir")?, dir.path().join(name))?;
        }
        Ok(Self { dir, namespace: namespace.to_owned() })
    }

    /// `$NAME` is the namespace. Words are split at single spaces, so a last one may be empty.
    fn kubectl(&self, line: &str) -> Command {
        let mut command = Command::new("kubectl");
        command.args(self.fill(line).split(' ')).current_dir(&self.dir);
        command
            .env("PATH", format!("{}:{}", self.dir.path().display(), env::var("PATH").unwrap_or_default()));
        command
    }

    fn command(&self, line: &str) -> Command {
        self.kubectl(&format!("weir -n $NAME {line}"))
    }

    fn fill(&self, text: &str) -> String {
        text.replace("$NAME", &self.namespace)
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        Ok(fs::write(self.dir.path().join(name), self.fill(text))?)
    }

    /// The namespace is `$NAME` again in what it returns.
    fn run(&self, line: &str, input: &str) -> Result<Ran> {
        let mut stdin = tempfile::tempfile()?;
        stdin.write_all(self.fill(input).as_bytes())?;
        stdin.rewind()?;
        let output = self.command(line).stdin(stdin).output()?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).replace(&self.namespace, "$NAME");
        Ok(Ran { code: output.status.code(), out: text(&output.stdout), err: text(&output.stderr) })
    }

    fn text(&self, line: &str) -> Result<String> {
        self.run(line, "")?.exits(0).map(|ran| ran.out)
    }

    fn json(&self, line: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.text(&format!("{line} -o json"))?)?)
    }

    fn fails(&self, line: &str, input: &str, words: &str) -> Result<()> {
        says(&self.run(line, input)?.exits(1)?.err, &[words])
    }

    /// What the shell's script gets from kubectl, without descriptions.
    fn completions(&self, line: &str) -> Result<Vec<String>> {
        let output = weir_e2e::process::output_of(&mut self.kubectl(&format!("__complete weir {line}")))?;
        let output = output.replace(&self.namespace, "$NAME");
        Ok(output.lines().filter_map(|line| line.split('\t').next()).map(str::to_owned).collect())
    }

    /// For names from the cluster. The completer offers none if the API server is slow.
    fn await_completions(&self, line: &str) -> Result<Vec<String>> {
        eventually(&format!("completions of {line:?}"), || {
            let completions = self.completions(line)?;
            ensure!(completions.len() > 1, "it gives only {completions:?}");
            Ok(completions)
        })
    }
}

impl Ran {
    fn exits(self, code: i32) -> Result<Self> {
        ensure!(self.code == Some(code), "it should exit with {code}: {self:#?}");
        Ok(self)
    }
}

/// Runs of spaces count as one, so the width of a column does not matter.
fn says(text: &str, phrases: &[&str]) -> Result<()> {
    let squeezed = text.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    for phrase in phrases {
        ensure!(squeezed.contains(phrase), "{phrase:?} is not in:\n{text}");
    }
    Ok(())
}
