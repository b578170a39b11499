//! `weir-sidecar dump-store`, for tests: a closed store's checkpoint, then its entries in hex.

use std::{io::Write, ops::ControlFlow, path::Path};

use serde_json::json;

use super::disk::Disk;

pub fn run(path: &Path) -> anyhow::Result<()> {
    anyhow::ensure!(path.is_dir(), "there is no store at {}", path.display());
    let disk = Disk::open(path, &rocksdb::Cache::new_lru_cache(1 << 20))?;
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let mut out = std::io::BufWriter::new(std::io::stdout().lock());
    let mut written = writeln!(out, "{}", json!({"checkpoint": disk.checkpoint()?}));
    disk.scan(&[], None, &mut |key, value| {
        written = writeln!(out, "{}", json!({"key": hex(key), "value": hex(value)}));
        if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    Ok(written.and_then(|()| out.flush())?)
}
