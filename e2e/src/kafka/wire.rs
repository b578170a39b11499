//! Single requests over plain TCP. They start no threads and cache nothing.

use std::{
    io::{Read, Write},
    net::TcpStream,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail};
use bytes::{Bytes, BytesMut};
use kafka_protocol::{
    ResponseError,
    messages::{RequestHeader, ResponseHeader, TopicName},
    protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes},
};

use super::Kafka;

pub const TIMEOUT_MS: i32 = 30_000;

impl Kafka {
    /// Sends any request to the first bootstrap server that answers.
    pub fn call<R: Request>(&self, version: i16, request: &R) -> Result<R::Response> {
        let mut answer = Err(anyhow!("no bootstrap server is given"));
        for address in self.bootstrap.split(',') {
            answer = answer.or_else(|_| call(address, version, request));
        }
        answer
    }
}

pub fn call<R: Request>(address: &str, version: i16, request: &R) -> Result<R::Response> {
    let mut stream = connect(address)?;
    stream.set_read_timeout(Some(Duration::from_millis(TIMEOUT_MS as u64)))?;
    let header = RequestHeader::default()
        .with_request_api_key(R::KEY)
        .with_request_api_version(version)
        .with_client_id(Some(text("weir-e2e")));
    let mut frame = BytesMut::new();
    header.encode(&mut frame, R::header_version(version))?;
    request.encode(&mut frame, version)?;
    write_frame(&mut stream, &frame)?;
    decode_response(read_frame(&mut stream)?, version)
}

pub fn connect(address: &str) -> Result<TcpStream> {
    let stream = TcpStream::connect(address).with_context(|| format!("Kafka at {address} is unreachable"))?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

pub fn decode_response<R: Decodable + HeaderVersion>(mut frame: Bytes, version: i16) -> Result<R> {
    ResponseHeader::decode(&mut frame, R::header_version(version))?;
    R::decode(&mut frame, version)
}

pub fn read_frame(stream: &mut TcpStream) -> Result<Bytes> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut frame = vec![0; usize::try_from(i32::from_be_bytes(length))?];
    stream.read_exact(&mut frame)?;
    Ok(frame.into())
}

pub fn write_frame(stream: &mut TcpStream, frame: &[u8]) -> Result<()> {
    let length = i32::try_from(frame.len())?.to_be_bytes();
    Ok(stream.write_all(&[&length, frame].concat())?)
}

pub fn succeeded(error_code: i16) -> Result<()> {
    match ResponseError::try_from_code(error_code) {
        Some(error) => bail!("Kafka answered {error:?}"),
        None => Ok(()),
    }
}

pub fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

pub fn topic_name(name: &str) -> TopicName {
    TopicName(text(name))
}
