//! A reader of an app's stores.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::{Certificate, blocking::Client};
use serde_json::Value;

use crate::{Record, eventually};

const UNAVAILABLE: u16 = 503;

/// Its paths are what follows `/v1/stores`.
#[derive(Clone)]
pub struct StoreClient {
    scheme: &'static str,
    address: String,
    headers: Vec<(&'static str, String)>,
    http: Client,
}

impl StoreClient {
    pub fn new(address: &str) -> Result<Self> {
        Self::with("http", address, None)
    }

    /// Trusts only this authority, and takes any name that it has signed. Each request shakes hands anew.
    pub fn over_tls(address: &str, authority: &str) -> Result<Self> {
        Self::with("https", address, Some(Certificate::from_pem(authority.as_bytes())?))
    }

    fn with(scheme: &'static str, address: &str, authority: Option<Certificate>) -> Result<Self> {
        let http = Client::builder()
            .no_proxy()
            .pool_max_idle_per_host(if authority.is_some() { 0 } else { usize::MAX })
            .tls_danger_accept_invalid_hostnames(true)
            .tls_certs_only(authority)
            .connect_timeout(Duration::from_secs(2))
            .timeout(Duration::from_secs(30))
            .build()?;
        Ok(Self { scheme, address: address.to_owned(), headers: Vec::new(), http })
    }

    pub fn at(&self, address: &str) -> Self {
        Self { address: address.to_owned(), ..self.clone() }
    }

    pub fn with_header(&self, name: &'static str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((name, value.to_owned()));
        client
    }

    pub fn with_token(&self, token: &str) -> Self {
        self.with_header("authorization", &format!("Bearer {token}"))
    }

    /// One request: its status and its body.
    pub fn ask(&self, path: &str) -> Result<(u16, Value)> {
        let request = self.http.get(format!("{}://{}/v1/stores{path}", self.scheme, self.address));
        let response = self
            .headers
            .iter()
            .fold(request, |request, (name, value)| request.header(*name, value))
            .send()?;
        Ok((response.status().as_u16(), response.json()?))
    }

    /// Asks until the store is available, and requires this status of the first answer then.
    pub fn expect(&self, path: &str, status: u16) -> Result<Value> {
        let (got, body) = eventually(&format!("an answer to {path}"), || {
            let (got, body) = self.ask(path)?;
            ensure!(got != UNAVAILABLE || got == status, "{body}");
            Ok((got, body))
        })?;
        ensure!(got == status, "{path} gave {got}, not {status}: {body}");
        Ok(body)
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        self.expect(path, 200)
    }

    /// Asks until the answer has this status.
    pub fn await_status(&self, path: &str, status: u16) -> Result<Value> {
        eventually(&format!("{path} to give {status}"), || {
            let (got, body) = self.ask(path)?;
            ensure!(got == status, "it gives {got}: {:.300}", body.to_string());
            Ok(body)
        })
    }

    /// Asks until the key has this value, and returns the whole answer.
    pub fn await_value(&self, path: &str, value: &Value) -> Result<Value> {
        eventually(&format!("{path} to be {value}"), || {
            let (_, body) = self.ask(path)?;
            ensure!(body["value"] == *value, "it is {body}");
            Ok(body)
        })
    }

    /// The entries of all pages. `path` must have a `?`.
    pub fn scan(&self, path: &str) -> Result<Vec<Value>> {
        self.scan_from(path, "")
    }

    pub fn scan_from(&self, path: &str, cursor: &str) -> Result<Vec<Value>> {
        let (mut entries, mut cursor) = (Vec::new(), Some(cursor.to_owned()));
        while let Some(from) = cursor {
            let page = self.get(&format!("{path}&cursor={from}"))?;
            entries.extend_from_slice(page["entries"].as_array().context("the page has no entries")?);
            cursor = page["next"].as_str().map(str::to_owned);
        }
        Ok(entries)
    }
}

/// Fails unless a count in an answer is what the committed changelog held at the offset that it names.
pub fn ensure_committed(answer: &Value, changelog: &[Record]) -> Result<()> {
    let position = &answer["positions"][0];
    let is_earlier = |record: &&Record| {
        position["partition"].as_i64() == record.partition.map(i64::from)
            && position["offset"].as_i64() > Some(record.offset)
            && answer["key"] == *record.key_text()
    };
    let last = changelog.iter().filter(is_earlier).max_by_key(|record| record.offset);
    let count = last.map(Record::value_long).transpose()?;
    ensure!(count.is_some_and(|count| answer["value"] == count), "the changelog had {count:?} at {answer}");
    Ok(())
}
