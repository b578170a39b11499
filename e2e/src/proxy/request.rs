use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::{Bytes, BytesMut};
use kafka_protocol::{
    messages::{ApiKey, RequestHeader, ResponseHeader},
    protocol::{self, Decodable, Encodable, HeaderVersion},
};

/// A request on its way to the broker.
#[derive(Clone, Debug)]
pub struct Request {
    pub api: ApiKey,
    pub version: i16,
    pub client_id: String,
    pub received: Instant,
    correlation_id: i32,
    pub(super) frame: Bytes,
    body: Bytes,
}

impl Request {
    pub(super) fn parse(frame: Bytes) -> Result<Self> {
        let &[a, b, c, d] = frame.first_chunk().context("a request has no header")?;
        let (key, version) = (i16::from_be_bytes([a, b]), i16::from_be_bytes([c, d]));
        let api = ApiKey::try_from(key).map_err(|()| anyhow!("API key {key} is unknown"))?;
        let mut body = frame.clone();
        let header = RequestHeader::decode(&mut body, api.request_header_version(version))?;
        let client_id = header.client_id.unwrap_or_default().to_string();
        let (received, correlation_id) = (Instant::now(), header.correlation_id);
        Ok(Self { api, version, client_id, received, correlation_id, frame, body })
    }

    pub fn decode<R: protocol::Request>(&self) -> Result<R> {
        ensure!(R::KEY == self.api as i16, "this is a {:?} request", self.api);
        R::decode(&mut self.body.clone(), self.version)
    }

    /// Whether the request's bytes hold this text, such as a topic's name. Fetch names topics by id.
    pub fn mentions(&self, text: impl AsRef<[u8]>) -> bool {
        let text = text.as_ref();
        self.body.windows(text.len()).any(|window| window == text)
    }

    pub(super) fn with_body(&self, body: &impl Encodable) -> Result<Bytes> {
        let mut frame = BytesMut::from(&self.frame[..self.frame.len() - self.body.len()]);
        body.encode(&mut frame, self.version)?;
        Ok(frame.freeze())
    }

    pub(super) fn response_frame<R: Encodable + HeaderVersion>(&self, response: &R) -> Result<Bytes> {
        let mut frame = BytesMut::new();
        let header = ResponseHeader::default().with_correlation_id(self.correlation_id);
        header.encode(&mut frame, R::header_version(self.version))?;
        response.encode(&mut frame, self.version)?;
        Ok(frame.freeze())
    }
}
