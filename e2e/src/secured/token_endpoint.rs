//! An OAuth token endpoint over HTTPS. It lives as long as the test's process.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
    thread,
    time::UNIX_EPOCH,
};

use anyhow::Result;
use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use openssl::{
    pkey::PKey,
    ssl::{SslAcceptor, SslMethod},
    x509::X509,
};
use serde_json::json;

use super::{Authority, password_of};
use crate::cluster::hub_address;

/// Short, so that every test outlives its first token.
const TOKEN_SECONDS: u64 = 10;

/// Gives any client whose secret is `password_of` its id a token, for the scope `kafka`. The tokens
/// are not signed: the broker checks their subject and their times.
pub struct TokenEndpoint {
    pub url: String,
    /// PEM. It is not the brokers' authority.
    pub ca: String,
}

impl TokenEndpoint {
    pub fn start() -> Result<Self> {
        let (host, authority) = (hub_address()?, Authority::create()?);
        let identity = authority.issue("tokens", Some(&host))?;
        let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server())?;
        acceptor.set_certificate(&*X509::from_pem(identity.cert.as_bytes())?)?;
        acceptor.set_private_key(&*PKey::private_key_from_pem(identity.key.as_bytes())?)?;
        let acceptor = Arc::new(acceptor.build());
        let listener = TcpListener::bind((host.as_str(), 0))?;
        let url = format!("https://{}/token", listener.local_addr()?);
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let acceptor = acceptor.clone();
                thread::spawn(move || serve(&acceptor, socket));
            }
        });
        Ok(Self { url, ca: authority.own.cert })
    }
}

fn serve(acceptor: &SslAcceptor, socket: TcpStream) -> Result<()> {
    let mut stream = BufReader::new(acceptor.accept(socket)?);
    let (mut login, mut length) = (String::new(), 0);
    for line in stream.by_ref().lines() {
        let line = line?;
        match line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value)) {
            Some((name, value)) if name == "content-length" => length = value.parse()?,
            Some((name, value)) if name == "authorization" => {
                login = String::from_utf8(STANDARD.decode(value.trim_start_matches("Basic "))?)?;
            }
            _ if line.is_empty() => break,
            _ => {}
        }
    }
    let mut form = String::new();
    stream.by_ref().take(length).read_to_string(&mut form)?;

    let (status, body) = match login.split_once(':') {
        Some((client, secret))
            if secret == password_of(client) && form == "grant_type=client_credentials&scope=kafka" =>
        {
            ("200 OK", json!({"access_token": token(client)?, "token_type": "Bearer"}))
        }
        _ => ("401 Unauthorized", json!({"error": "invalid_client"})),
    };
    let body = body.to_string();
    let head =
        format!("content-type: application/json\r\ncontent-length: {}\r\nconnection: close", body.len());
    Ok(stream.get_mut().write_all(format!("HTTP/1.1 {status}\r\n{head}\r\n\r\n{body}").as_bytes())?)
}

fn token(subject: &str) -> Result<String> {
    let now = UNIX_EPOCH.elapsed()?.as_secs();
    let parts = [json!({"alg": "none"}), json!({"sub": subject, "iat": now - 1, "exp": now + TOKEN_SECONDS})];
    Ok(parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string()) + ".").concat())
}
