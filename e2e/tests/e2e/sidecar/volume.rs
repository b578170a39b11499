//! A state directory, seen from outside.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use weir_e2e::{Record, binary, eventually, process::output_of, sidecar::TEST_BUILD};

use super::app::STORE;

pub const METADATA_FILE: &str = "kafka-streams-process-metadata";

/// A stored value is its record's timestamp, and then the bytes of the changelog's value.
const TIMESTAMP_BYTES: usize = 8;

pub struct Volume {
    pub root: PathBuf,
    /// The one whose tasks have the store.
    pub subtopology: usize,
    application_id: String,
}

/// One partition of the store.
pub struct Dump {
    partition: i32,
    /// The checkpoint.
    pub offset: i64,
    pub rows: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Volume {
    pub fn new(root: PathBuf, application_id: &str) -> Self {
        Self { root, subtopology: 0, application_id: application_id.to_owned() }
    }

    pub fn app_dir(&self) -> PathBuf {
        self.root.join(&self.application_id)
    }

    pub fn store_dir(&self, partition: usize) -> PathBuf {
        self.app_dir().join(format!("{}_{partition}/stores/{STORE}", self.subtopology))
    }

    pub fn lose(&self) -> Result<()> {
        Ok(fs::remove_dir_all(&self.root)?)
    }

    pub fn copy_to(&self, other: &Self) -> Result<()> {
        copy(&self.root, &other.root)
    }

    pub fn clean_up_command(&self) -> Result<Command> {
        self.clean_up_command_of("weir-sidecar")
    }

    pub fn clean_up_command_of(&self, program: &str) -> Result<Command> {
        let mut command = Command::new(binary(program)?);
        command.args(["clean-up", "--application-id", &self.application_id, "--state-dir"]).arg(&self.root);
        Ok(command)
    }

    /// The size of all its files.
    pub fn bytes(&self) -> Result<u64> {
        // A compaction may remove a file under it.
        eventually("the sizes", || {
            let sizes =
                output_of(Command::new("find").arg(&self.root).args(["-type", "f", "-printf", "%s\n"]))?;
            sizes.lines().map(|size| Ok(size.parse::<u64>()?)).sum()
        })
    }

    /// The sorted paths below the application's directory.
    pub fn files(&self) -> Result<Vec<String>> {
        let mut find = Command::new("find");
        let found = output_of(find.arg(self.app_dir()).args(["-mindepth", "1", "-printf", "%P\n"]))?;
        let mut paths: Vec<_> = found.lines().map(str::to_owned).collect();
        paths.sort();
        Ok(paths)
    }

    pub fn largest_table_file(&self, partition: usize) -> Result<PathBuf> {
        let files = fs::read_dir(self.store_dir(partition))?.flatten();
        let tables = files.filter(|file| file.path().extension().is_some_and(|extension| extension == "sst"));
        let largest = tables.max_by_key(|file| file.metadata().map_or(0, |metadata| metadata.len()));
        Ok(largest.context("the store has no table file")?.path())
    }

    /// Reads a copy, since opening a store tidies up what a crash left in it.
    pub fn dump(&self, partition: usize) -> Result<Dump> {
        let dir = tempfile::tempdir()?;
        let store = dir.path().join(STORE);
        copy(&self.store_dir(partition), &store)?;
        let text = output_of(Command::new(binary(TEST_BUILD)?).arg("dump-store").arg(store))?;
        let mut lines = text.lines().map(serde_json::from_str::<Value>);
        let first = lines.next().context("the dump is empty")??;
        let offset = first["checkpoint"]["partitions"][partition.to_string()]["offset"].as_i64().unwrap_or(0);
        let rows = lines.map(|line| {
            let line = line?;
            Ok((from_hex(&line["key"])?, from_hex(&line["value"])?))
        });
        Ok(Dump { partition: partition.try_into()?, offset, rows: rows.collect::<Result<_>>()? })
    }
}

impl Dump {
    /// Compares the rows with the changelog below `end`, and returns their number.
    pub fn ensure_equals(&self, changelog: &[Record], end: i64) -> Result<usize> {
        let mut want = BTreeMap::new();
        for record in
            changelog.iter().filter(|record| record.partition == Some(self.partition) && record.offset < end)
        {
            let key = record.key.clone().unwrap_or_default();
            match &record.value {
                Some(value) => want.insert(key, value.as_slice()),
                None => want.remove(&key),
            };
        }
        for key in want.keys().chain(self.rows.keys()) {
            let stored = self.rows.get(key).and_then(|value| value.get(TIMESTAMP_BYTES..));
            let logged = want.get(key).copied();
            ensure!(
                stored == logged,
                "partition {} at checkpoint {} stores {stored:?} for {:?}, and its changelog says {logged:?}",
                self.partition,
                self.offset,
                String::from_utf8_lossy(key),
            );
        }
        Ok(want.len())
    }
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    output_of(Command::new("cp").arg("-aT").args([from, to])).map(drop)
}

fn from_hex(text: &Value) -> Result<Vec<u8>> {
    let text = text.as_str().context("the dump has a line with no key or value")?;
    (0..text.len()).step_by(2).map(|at| Ok(u8::from_str_radix(&text[at..at + 2], 16)?)).collect()
}
