use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use reqwest::blocking::Client;

use crate::wait::PATIENCE;

/// Fails on any status but success.
pub(super) fn fetch(address: &str, path: &str) -> Result<String> {
    static HTTP: LazyLock<reqwest::Result<Client>> =
        LazyLock::new(|| Client::builder().no_proxy().timeout(PATIENCE / 10).build());
    let http = HTTP.as_ref().map_err(|error| anyhow!("making an HTTP client: {error}"))?;
    Ok(http.get(format!("http://{address}{path}")).send()?.error_for_status()?.text()?)
}
