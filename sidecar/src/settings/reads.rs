//! The flags that turn store queries on.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use super::positive;

/// Where the addresses of the app's pods differ.
pub const ORDINAL: &str = "{ordinal}";

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Store queries")]
pub struct ReadSettings {
    /// Serve the stores to readers with one of this file's tokens. It is read again as they rotate.
    #[arg(long, env = "WEIR_STORES_TOKEN_FILE", value_name = "FILE")]
    pub stores_token_file: Option<PathBuf>,
    /// Serve the stores to anybody, unless a token file is given.
    #[arg(long, env = "WEIR_STORES_OPEN")]
    pub stores_open: bool,
    /// Serve readers over TLS with this certificate chain, in PEM, and refuse plain reads from other hosts.
    /// It is read again as it rotates.
    #[arg(long, env = "WEIR_STORES_TLS_CERT", value_name = "FILE", requires = "stores_tls_key")]
    stores_tls_cert: Option<PathBuf>,
    /// The certificate's key, in PEM.
    #[arg(long, env = "WEIR_STORES_TLS_KEY", value_name = "FILE", requires = "stores_tls_cert")]
    stores_tls_key: Option<PathBuf>,
    /// How long a read may wait for a copy that can answer it.
    #[arg(long, env = "WEIR_STORES_TIMEOUT", default_value = "5s", value_parser = positive)]
    pub stores_timeout: Duration,
    /// Where the app's other pods listen, as in shop-{ordinal}.shop.default.svc:8080.
    #[arg(long, env = "WEIR_PEERS", value_name = "HOST:PORT", value_parser = template)]
    pub peers: Option<String>,
}

impl ReadSettings {
    pub fn are_on(&self) -> bool {
        self.stores_open || self.stores_token_file.is_some()
    }

    /// The readers' certificate and its key.
    pub fn tls_files(&self) -> Option<(&Path, &Path)> {
        self.stores_tls_cert.as_deref().zip(self.stores_tls_key.as_deref())
    }
}

fn template(text: &str) -> Result<String, String> {
    let url = reqwest::Url::parse(&format!("http://{}", text.replace(ORDINAL, "1")));
    match text.contains(ORDINAL) && !text.contains('/') && url.is_ok() {
        true => Ok(text.to_owned()),
        false => Err(format!("write HOST:PORT, with {ORDINAL} where the pods differ")),
    }
}
