//! One socket to one broker, with one request in flight.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use bytes::Bytes;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::{CLIENT_ID, check};
use crate::error::{ErrorKind, KafkaError, Result};
use crate::retry::Deadline;

/// The broker's own default limit. A peer that is not Kafka announces far more.
const MAX_RESPONSE_BYTES: u32 = 100 << 20;

pub trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

pub struct Connection {
    /// The socket under `stream`, for its timeouts.
    socket: TcpStream,
    stream: Box<dyn Stream>,
    correlation_id: i32,
    versions: Vec<ApiVersion>,
}

impl Connection {
    /// Asks the broker which versions it serves.
    pub fn over(socket: TcpStream, stream: Box<dyn Stream>, deadline: &Deadline) -> Result<Self> {
        let mut connection = Self { socket, stream, correlation_id: 0, versions: Vec::new() };
        let versions = connection.exchange(0, &ApiVersionsRequest::default(), deadline)?;
        check(versions.error_code, None)?;
        connection.versions = versions.api_keys;
        Ok(connection)
    }

    pub fn call<R: Request>(
        &mut self,
        version: i16,
        request: &R,
        deadline: &Deadline,
    ) -> Result<R::Response> {
        let serves = |api: &ApiVersion| {
            api.api_key == R::KEY && (api.min_version..=api.max_version).contains(&version)
        };
        if !self.versions.iter().any(serves) {
            let name =
                ApiKey::try_from(R::KEY).map_or_else(|()| R::KEY.to_string(), |key| format!("{key:?}"));
            return Err(KafkaError::from_code(
                Code::UnsupportedVersion,
                &format!("the broker does not serve {name} version {version}"),
            ));
        }
        self.exchange(version, request, deadline)
    }

    fn exchange<R: Request>(
        &mut self,
        version: i16,
        request: &R,
        deadline: &Deadline,
    ) -> Result<R::Response> {
        self.correlation_id = self.correlation_id.wrapping_add(1);
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_correlation_id(self.correlation_id)
            .with_client_id(Some(StrBytes::from_static_str(CLIENT_ID)));
        let mut body = Vec::new();
        header.encode(&mut body, R::header_version(version)).map_err(malformed)?;
        request.encode(&mut body, version).map_err(malformed)?;

        set_timeouts(&self.socket, deadline).map_err(transport)?;
        let length = u32::try_from(body.len()).map_err(malformed)?;
        self.stream.write_all(&[&length.to_be_bytes(), body.as_slice()].concat()).map_err(transport)?;

        let mut response = self.read_frame()?;
        let header =
            ResponseHeader::decode(&mut response, R::Response::header_version(version)).map_err(malformed)?;
        if header.correlation_id != self.correlation_id {
            return Err(malformed("the answer is to another request"));
        }
        R::Response::decode(&mut response, version).map_err(malformed)
    }

    fn read_frame(&mut self) -> Result<Bytes> {
        let mut length = [0; 4];
        self.stream.read_exact(&mut length).map_err(transport)?;
        let length = u32::from_be_bytes(length);
        if length > MAX_RESPONSE_BYTES {
            return Err(malformed("the answer is not Kafka's; check the port, and whether it wants TLS"));
        }
        let mut frame = vec![0; length as usize];
        self.stream.read_exact(&mut frame).map_err(transport)?;
        Ok(frame.into())
    }
}

pub fn set_timeouts(socket: &TcpStream, deadline: &Deadline) -> io::Result<()> {
    socket.set_read_timeout(Some(deadline.left()))?;
    socket.set_write_timeout(Some(deadline.left()))
}

pub fn transport(error: io::Error) -> KafkaError {
    let message = match error.kind() {
        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => "no answer in time".to_owned(),
        io::ErrorKind::UnexpectedEof => "the broker closed the connection".to_owned(),
        _ => error.to_string(),
    };
    KafkaError::from_code(Code::BrokerTransportFailure, &message)
}

fn malformed(cause: impl std::fmt::Display) -> KafkaError {
    KafkaError::new(ErrorKind::Other, format!("protocol error: {cause}"))
}
