//! TLS with the same trust and the same checks as librdkafka's connections have.

use std::net::TcpStream;

use openssl::error::ErrorStack;
use openssl::pkey::PKey;
use openssl::ssl::{ErrorCode, HandshakeError, SslConnector, SslMethod, SslStream};
use openssl::x509::X509;
use openssl::x509::store::X509StoreBuilder;

use crate::error::{ErrorKind, KafkaError, Result};
use crate::settings::Tls;

pub fn connector(tls: &Tls) -> Result<SslConnector> {
    build(tls).map_err(|error| KafkaError::new(ErrorKind::Invalid, format!("the TLS settings: {error}")))
}

fn build(tls: &Tls) -> Result<SslConnector, ErrorStack> {
    let mut builder = SslConnector::builder(SslMethod::tls_client())?;
    if let Some(ca) = &tls.ca {
        // A given CA replaces the system's roots.
        let mut store = X509StoreBuilder::new()?;
        for certificate in X509::stack_from_pem(ca.as_bytes())? {
            store.add_cert(certificate)?;
        }
        builder.set_cert_store(store.build());
    }
    if let Some(identity) = &tls.identity {
        let mut chain = X509::stack_from_pem(identity.cert.expose().as_bytes())?.into_iter();
        if let Some(leaf) = chain.next() {
            builder.set_certificate(&leaf)?;
        }
        for intermediate in chain {
            builder.add_extra_chain_cert(intermediate)?;
        }
        // With no passphrase given, OpenSSL would ask the terminal for one.
        let key = PKey::private_key_from_pem_passphrase(identity.key.expose().as_bytes(), b"")?;
        builder.set_private_key(&key)?;
        builder.check_private_key()?;
    }
    Ok(builder.build())
}

/// Verifies the chain, and that the certificate is for `host`.
pub fn handshake(connector: &SslConnector, host: &str, socket: TcpStream) -> Result<SslStream<TcpStream>> {
    connector.connect(host, socket).map_err(|error| {
        let kind = match &error {
            HandshakeError::Failure(stream)
                if stream.error().code() == ErrorCode::SSL && !is_cut_off(stream.error()) =>
            {
                ErrorKind::Authentication
            }
            HandshakeError::SetupFailure(_) => ErrorKind::Invalid,
            _ => ErrorKind::Transient,
        };
        KafkaError::new(kind, format!("TLS: {error}"))
    })
}

/// OpenSSL 3 counts a peer that goes away in mid-handshake among its protocol errors.
fn is_cut_off(error: &openssl::ssl::Error) -> bool {
    let mut causes = error.ssl_error().into_iter().flat_map(ErrorStack::errors);
    causes.any(|cause| cause.reason().is_some_and(|reason| reason.contains("unexpected eof")))
}
