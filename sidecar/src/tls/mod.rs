//! TLS for store queries. Peers and readers share a port, and the name that they ask for picks the certificate.

mod own;
mod readers;

use std::sync::Arc;

use anyhow::Context;
use openssl::{
    error::ErrorStack,
    pkey::{PKeyRef, Private},
    ssl::{NameType, SniError, SslAcceptor, SslAcceptorBuilder, SslContext, SslMethod, SslSessionCacheMode},
    x509::{X509, X509Ref},
};
use own::OwnCertificate;
pub use own::{PEER_NAME, trusting_only};
use readers::ReadersCertificate;
pub use readers::check;

use crate::settings::Settings;

#[derive(Clone, Default)]
pub struct Tls {
    /// In PEM: what this process shows its peers, if it has any.
    pub certificate: Option<Arc<str>>,
    /// Absent if nobody is served over TLS.
    pub acceptor: Option<SslContext>,
}

impl Tls {
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        let reads = &settings.reads;
        let own = (reads.are_on() && reads.peers.is_some()).then(OwnCertificate::generate).transpose();
        let own = own.context("making this pod's key")?;
        let files = reads.tls_files().filter(|_| reads.are_on());
        let readers =
            files.map(|(cert, key)| ReadersCertificate::new(cert, key, settings.timers.metadata_interval));
        if own.is_none() && readers.is_none() {
            return Ok(Self::default());
        }
        let certificate = own.as_ref().map(|own| own.pem.clone());
        let acceptor = acceptor(own.map(|own| own.context), readers).context("setting up TLS")?;
        Ok(Self { certificate, acceptor: Some(acceptor) })
    }
}

fn acceptor(own: Option<SslContext>, readers: Option<ReadersCertificate>) -> Result<SslContext, ErrorStack> {
    let mut acceptor = builder()?;
    // OpenSSL calls it also for a client that names no server.
    acceptor.set_servername_callback(move |ssl, _| {
        let context = match ssl.servername(NameType::HOST_NAME) {
            Some(PEER_NAME) => own.clone(),
            _ => readers.as_ref().and_then(ReadersCertificate::current),
        };
        let context = context.ok_or(SniError::ALERT_FATAL)?;
        ssl.set_ssl_context(&context).map_err(|_| SniError::ALERT_FATAL)
    });
    Ok(acceptor.build().into_context())
}

fn builder() -> Result<SslAcceptorBuilder, ErrorStack> {
    let mut builder = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server())?;
    // Clients could fill a cache.
    builder.set_session_cache_mode(SslSessionCacheMode::OFF);
    Ok(builder)
}

fn serving(leaf: &X509Ref, chain: &[X509], key: &PKeyRef<Private>) -> Result<SslContext, ErrorStack> {
    let mut builder = builder()?;
    builder.set_certificate(leaf)?;
    chain.iter().try_for_each(|issuer| builder.add_extra_chain_cert(issuer.clone()))?;
    builder.set_private_key(key)?;
    builder.check_private_key()?;
    Ok(builder.build().into_context())
}

#[cfg(test)]
mod tests {
    use std::{io::Write, net::TcpListener, thread};

    use openssl::ssl::Ssl;

    use super::*;

    /// What a server with this certificate gets to read from a peer that has pinned `pinned`.
    async fn received(server: &OwnCertificate, pinned: &str) -> Option<String> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, context) =
            (listener.local_addr().unwrap(), acceptor(Some(server.context.clone()), None));
        let server = thread::spawn(move || {
            let mut stream =
                Ssl::new(&context.unwrap()).unwrap().accept(listener.accept().unwrap().0).ok()?;
            let mut request = [0; 1024];
            let length = stream.ssl_read(&mut request).ok()?;
            stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").unwrap();
            Some(String::from_utf8_lossy(&request[..length]).into_owned())
        });
        let client = trusting_only(pinned).unwrap().resolve(PEER_NAME, address).build().unwrap();
        let _ =
            client.get(format!("https://{PEER_NAME}:{}/", address.port())).bearer_auth("token").send().await;
        tokio::task::spawn_blocking(|| server.join().unwrap()).await.unwrap()
    }

    #[tokio::test]
    async fn a_token_reaches_only_the_holder_of_the_pinned_key() {
        let [pod, other] = [(); 2].map(|()| OwnCertificate::generate().unwrap());
        assert!(received(&pod, &pod.pem).await.unwrap().contains("Bearer token"));
        assert_eq!(received(&other, &pod.pem).await, None);
    }
}
