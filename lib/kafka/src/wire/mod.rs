//! A small blocking Kafka client, for the few requests that librdkafka cannot make, or not well.

mod connection;
mod connector;
mod login;
mod tls;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use kafka_protocol::protocol::{Request, StrBytes};
use parking_lot::Mutex;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::types::RDKafkaRespErr;

use self::connection::Connection;
use self::connector::Connector;
use crate::error::{ErrorKind, KafkaError, Result};
use crate::retry::Deadline;
use crate::settings::{ClientSettings, split_address};

/// Of all admin calls, by this client or by librdkafka.
pub const CLIENT_ID: &str = "weir-admin";

/// A connection that has idled longer may have lost its peer without a word.
const MAX_IDLE: Duration = Duration::from_secs(30);
const MAX_IDLE_CONNECTIONS: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// Connects on demand. Each call is one attempt, so the caller decides what may be repeated.
pub struct Wire {
    connector: Connector,
    bootstrap: Vec<Address>,
    /// Moves on to the next bootstrap server when one fails.
    preferred: AtomicUsize,
    idle: Mutex<Vec<(Address, Instant, Connection)>>,
}

impl Wire {
    pub fn new(settings: &ClientSettings) -> Self {
        let bootstrap = settings.bootstrap_servers.iter().filter_map(|server| split_address(server));
        Self {
            connector: Connector::new(settings.clone()),
            bootstrap: bootstrap.map(|(host, port)| Address { host: host.to_owned(), port }).collect(),
            preferred: AtomicUsize::new(0),
            idle: Mutex::default(),
        }
    }

    pub fn call_any<R: Request>(
        &self,
        version: i16,
        request: &R,
        deadline: &Deadline,
    ) -> Result<R::Response> {
        let index = self.preferred.load(Ordering::Relaxed).checked_rem(self.bootstrap.len());
        let address = index.and_then(|index| self.bootstrap.get(index));
        let address =
            address.ok_or_else(|| KafkaError::new(ErrorKind::Invalid, "no bootstrap server is host:port"))?;
        self.call(address, version, request, deadline).inspect_err(|_| {
            self.preferred.fetch_add(1, Ordering::Relaxed);
        })
    }

    pub fn call<R: Request>(
        &self,
        to: &Address,
        version: i16,
        request: &R,
        deadline: &Deadline,
    ) -> Result<R::Response> {
        let attempt = || -> Result<_> {
            let mut connection =
                self.take_idle(to).map_or_else(|| self.connector.connect(to, deadline), Ok)?;
            // After a failure the connection is dropped, so a late answer is never taken for another's.
            let response = connection.call(version, request, deadline)?;
            let mut idle = self.idle.lock();
            if idle.len() < MAX_IDLE_CONNECTIONS {
                idle.push((to.clone(), Instant::now(), connection));
            }
            Ok(response)
        };
        attempt().map_err(|error| error.context(to))
    }

    fn take_idle(&self, to: &Address) -> Option<Connection> {
        let mut idle = self.idle.lock();
        idle.retain(|(_, since, _)| since.elapsed() < MAX_IDLE);
        let index = idle.iter().position(|(address, ..)| address == to)?;
        Some(idle.swap_remove(index).2)
    }
}

/// Turns a response's error code and message into a result.
pub fn check(code: i16, message: Option<&StrBytes>) -> Result<()> {
    match RDKafkaRespErr::try_from(i32::from(code)).map(Code::from) {
        Ok(Code::NoError) => Ok(()),
        Ok(code) => Err(KafkaError::from_code(code, message.map_or("", StrBytes::as_str))),
        Err(_) => Err(KafkaError::new(ErrorKind::Other, format!("the broker answered with error {code}"))),
    }
}

pub fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}
