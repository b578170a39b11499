//! Opens a connection: the socket, then TLS, then the login.

use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::OnceLock;
use std::time::Duration;

use openssl::ssl::SslConnector;

use super::connection::{Connection, Stream, set_timeouts, transport};
use super::{Address, login, tls};
use crate::error::Result;
use crate::retry::Deadline;
use crate::settings::ClientSettings;

/// Leaves time to try another address when one swallows packets.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Connector {
    settings: ClientSettings,
    /// Made at the first use, because loading the system's roots takes tens of milliseconds.
    tls: OnceLock<Result<SslConnector>>,
}

impl Connector {
    pub fn new(settings: ClientSettings) -> Self {
        Self { settings, tls: OnceLock::new() }
    }

    pub fn connect(&self, to: &Address, deadline: &Deadline) -> Result<Connection> {
        let socket = open(to, deadline).map_err(transport)?;
        let plain = socket.try_clone().map_err(transport)?;
        let stream: Box<dyn Stream> = match &self.settings.tls {
            None => Box::new(plain),
            Some(settings) => {
                let connector = self.tls.get_or_init(|| tls::connector(settings));
                Box::new(tls::handshake(connector.as_ref().map_err(Clone::clone)?, &to.host, plain)?)
            }
        };
        let mut connection = Connection::over(socket, stream, deadline)?;
        if let Some(sasl) = &self.settings.sasl {
            login::log_in(&mut connection, sasl, deadline)?;
        }
        Ok(connection)
    }
}

fn open(to: &Address, deadline: &Deadline) -> io::Result<TcpStream> {
    let mut failure = io::Error::other("the host has no address");
    for address in (to.host.as_str(), to.port).to_socket_addrs()? {
        match TcpStream::connect_timeout(&address, deadline.left().min(CONNECT_TIMEOUT)) {
            Ok(socket) => {
                socket.set_nodelay(true)?;
                set_timeouts(&socket, deadline)?;
                return Ok(socket);
            }
            Err(error) => failure = error,
        }
    }
    Err(failure)
}
