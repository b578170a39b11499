//! Serves connections within fixed bounds, whatever their clients do.
//!
//! Probes share the port with readers. So a new connection is never refused: at the limit, the one
//! that has been quiet for longest makes room. TLS shares it too, and a connection's first byte tells which it is.

use std::{
    io::{self, IoSlice},
    net::SocketAddr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use openssl::ssl::{Ssl, SslContext};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpListener, TcpSocket, TcpStream},
    task::JoinHandle,
    time::{Sleep, sleep},
};
use tokio_openssl::SslStream;

use super::Routes;
use crate::settings::Settings;

/// For each connection: a request's head, and the kernel's send buffer, which would grow to megabytes.
const BUFFER_BYTES: u32 = 64 << 10;
const BACKLOG: u32 = 1024;
/// The type of TLS's first record. No HTTP method starts with it.
const HANDSHAKE: u8 = 0x16;

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.set_send_buffer_size(BUFFER_BYTES)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

pub async fn serve(listener: TcpListener, routes: Routes, tls: Option<SslContext>, settings: Settings) {
    let mut open: Vec<(Arc<Mutex<Instant>>, JoinHandle<_>)> = Vec::new();
    let routes = Arc::new(routes);
    loop {
        let (stream, from) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(settings.timers.retry_backoff).await;
                continue;
            }
        };
        open.retain(|(_, task)| !task.is_finished());
        if open.len() >= settings.max_connections.get()
            && let Some(quietest) = (0..open.len()).min_by_key(|index| *open[*index].0.lock())
        {
            open.swap_remove(quietest).1.abort();
        }
        let _ = stream.set_nodelay(true);
        let active = Arc::new(Mutex::new(Instant::now()));
        let client =
            Client { stream, active: active.clone(), patience: settings.timers.send_timeout, overdue: None };
        open.push((active, tokio::spawn(converse(client, from, routes.clone(), tls.clone()))));
    }
}

async fn converse(
    client: Client,
    from: SocketAddr,
    routes: Arc<Routes>,
    tls: Option<SslContext>,
) -> anyhow::Result<()> {
    let mut http = http1::Builder::new();
    // Without `writev` a body would be copied, and give back its share of memory before it is sent.
    http.max_buf_size(BUFFER_BYTES as usize).writev(true);
    let mut first = [0];
    client.stream.peek(&mut first).await?;
    if let Some(tls) = tls.filter(|_| first == [HANDSHAKE]) {
        let mut stream = SslStream::new(Ssl::new(&tls)?, client)?;
        Pin::new(&mut stream).accept().await?;
        let service = TowerToHyperService::new(routes.private.clone());
        return Ok(http.serve_connection(TokioIo::new(stream), service).await?);
    }
    let routes = if from.ip().to_canonical().is_loopback() { &routes.private } else { &routes.exposed };
    Ok(http.serve_connection(TokioIo::new(client), TowerToHyperService::new(routes.clone())).await?)
}

/// A connection that notes when it was last used, and fails if an answer is not taken in time.
struct Client {
    stream: TcpStream,
    active: Arc<Mutex<Instant>>,
    patience: Duration,
    /// From the first write that has to wait until the whole answer is out, so that a trickle does not help.
    overdue: Option<Pin<Box<Sleep>>>,
}

impl AsyncRead for Client {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = ready!(Pin::new(&mut self.stream).poll_read(cx, buffer));
        *self.active.lock() = Instant::now();
        Poll::Ready(read)
    }
}

impl AsyncWrite for Client {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if let Poll::Ready(written) = Pin::new(&mut self.stream).poll_write_vectored(cx, slices) {
            *self.active.lock() = Instant::now();
            return Poll::Ready(written);
        }
        let patience = self.patience;
        ready!(self.overdue.get_or_insert_with(|| Box::pin(sleep(patience))).as_mut().poll(cx));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.overdue = None;
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
