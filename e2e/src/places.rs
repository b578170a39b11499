//! Where things are, and names and ports that no other test uses.

use std::{
    env, fs,
    net::TcpListener,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("")
}

/// The files with this extension in a folder of the repository, at any depth, but for hidden ones.
pub fn files_under(folder: impl AsRef<Path>, extension: &str) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(repository().join(folder))? {
        let entry = entry?;
        let path = entry.path();
        if entry.file_name().to_string_lossy().starts_with('.') {
            continue;
        } else if path.is_dir() {
            files.extend(files_under(path, extension)?);
        } else if path.extension().is_some_and(|found| found == extension) {
            files.push(path);
        }
    }
    Ok(files)
}

/// The directory that `scripts/dist` has filled, if the tests are to use one, as under `make test`.
pub fn release() -> Option<PathBuf> {
    env::var_os("WEIR_DIST").map(PathBuf::from)
}

/// A built program: the release's, or else from `WEIR_BIN_DIR` or `target/release`.
pub fn binary(name: &str) -> Result<PathBuf> {
    if let Some(released) = release().map(|dir| dir.join("bin").join(name)).filter(|path| path.is_file()) {
        return Ok(released);
    }
    let dir = env::var_os("WEIR_BIN_DIR").unwrap_or_else(|| "target/release".into());
    let path = repository().join(dir).join(name);
    ensure!(path.is_file(), "{} is missing; run `make test-binaries`, or set WEIR_BIN_DIR", path.display());
    Ok(path)
}

/// `prefix` with a random suffix. It is valid in both Kafka and Kubernetes.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}-{:08x}", fastrand::u32(..))
}

/// A loopback port that was free a moment ago, as was the one after it.
///
/// It lies below the ephemeral range, so no outgoing connection takes it in the meantime.
pub fn free_port() -> u16 {
    loop {
        let port = fastrand::u16(20_000..30_000);
        if [port, port + 1].iter().all(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()) {
            return port;
        }
    }
}
