//! SASL, and the token that OAUTHBEARER needs.

use std::io::Read;
use std::thread;

use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use reqwest::Certificate;
use reqwest::header::CONTENT_TYPE;
use rsasl::callback::{Context, Request, SessionCallback, SessionData};
use rsasl::prelude::{Mechname, Registry, SASLClient, SASLConfig, SessionError};
use rsasl::property::{AuthId, OAuthBearerToken, Password};
use serde::Deserialize;

use super::connection::Connection;
use super::{check, text};
use crate::error::{ErrorKind, KafkaError, Result};
use crate::retry::Deadline;
use crate::settings::{Login, OAuth, Sasl, Secret};

const MAX_TOKEN_RESPONSE_BYTES: u64 = 1 << 20;

enum Credential {
    Password(Login),
    Token(Secret),
}

impl SessionCallback for Credential {
    fn callback(&self, _: &SessionData, _: &Context, request: &mut Request<'_>) -> Result<(), SessionError> {
        match self {
            Self::Password(login) => request
                .satisfy::<AuthId>(&login.username)?
                .satisfy::<Password>(login.password.expose().as_bytes())?,
            Self::Token(token) => request.satisfy::<OAuthBearerToken>(token.expose())?,
        };
        Ok(())
    }
}

pub fn log_in(connection: &mut Connection, sasl: &Sasl, deadline: &Deadline) -> Result<()> {
    let credential = match sasl {
        Sasl::Plain(login) | Sasl::ScramSha256(login) | Sasl::ScramSha512(login) => {
            Credential::Password(login.clone())
        }
        Sasl::Oauth(oauth) => Credential::Token(token(oauth, deadline)?),
    };
    let mechanism = sasl.mechanism();
    let handshake =
        connection.call(1, &SaslHandshakeRequest::default().with_mechanism(text(mechanism)), deadline)?;
    check(handshake.error_code, None).map_err(|error| {
        error.context(format_args!("{mechanism} is not among {:?}", handshake.mechanisms))
    })?;

    let config = SASLConfig::builder().with_registry(Registry::with_mechanisms(MECHANISMS));
    let client = SASLClient::new(config.with_callback(credential).map_err(refused)?);
    let mut session = client
        .start_suggested(&[Mechname::parse(mechanism.as_bytes()).map_err(refused)?])
        .map_err(refused)?;
    let mut challenge = None;
    loop {
        let mut message = Vec::new();
        let state = session.step(challenge.as_deref(), &mut message).map_err(refused)?;
        if state.has_sent_message() {
            let request = SaslAuthenticateRequest::default().with_auth_bytes(message.into());
            let response = connection.call(1, &request, deadline)?;
            check(response.error_code, response.error_message.as_ref())?;
            challenge = Some(response.auth_bytes);
        }
        if state.is_finished() {
            return Ok(());
        }
    }
}

static MECHANISMS: &[rsasl::prelude::Mechanism] = &[
    rsasl::mechanisms::plain::PLAIN,
    rsasl::mechanisms::scram::SCRAM_SHA256,
    rsasl::mechanisms::scram::SCRAM_SHA512,
    rsasl::mechanisms::oauthbearer::OAUTHBEARER,
];

fn refused(cause: impl std::fmt::Display) -> KafkaError {
    KafkaError::new(ErrorKind::Authentication, format!("SASL: {cause}"))
}

fn token(oauth: &OAuth, deadline: &Deadline) -> Result<Secret> {
    // The blocking HTTP client refuses to run on a thread that belongs to an async runtime.
    let fetched = thread::scope(|scope| scope.spawn(|| fetch_token(oauth, deadline)).join());
    fetched
        .unwrap_or_else(|_| Err(refused("the request failed")))
        .map_err(|error| error.context(crate::settings::public_url(&oauth.token_url)))
}

/// Sends the very request that librdkafka sends, so that both kinds of connection log in or neither does.
fn fetch_token(oauth: &OAuth, deadline: &Deadline) -> Result<Secret> {
    #[derive(Deserialize)]
    struct Grant {
        access_token: String,
    }

    let unreachable =
        |error: reqwest::Error| KafkaError::new(ErrorKind::Transient, error.without_url().to_string());
    let mut client = reqwest::blocking::Client::builder()
        .timeout(deadline.left())
        .https_only(crate::settings::is_https(&oauth.token_url));
    if let Some(ca) = &oauth.ca {
        client =
            client.tls_certs_only(Certificate::from_pem_bundle(ca.expose().as_bytes()).map_err(refused)?);
    }
    let scope = oauth.scope.as_ref().map(|scope| format!("&scope={scope}")).unwrap_or_default();
    let response = client
        .build()
        .map_err(unreachable)?
        .post(&oauth.token_url)
        .basic_auth(&oauth.client_id, Some(oauth.client_secret.expose()))
        .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
        .body(format!("grant_type=client_credentials{scope}"))
        .send()
        .map_err(unreachable)?;
    // The body is never quoted: it may hold a token, or repeat the secret.
    let status = response.status();
    if !status.is_success() {
        let kind = if status.is_client_error() { ErrorKind::Authentication } else { ErrorKind::Transient };
        return Err(KafkaError::new(kind, format!("the token endpoint answered {status}")));
    }
    let grant: Grant = serde_json::from_reader(response.take(MAX_TOKEN_RESPONSE_BYTES))
        .map_err(|_| refused("the token endpoint's answer has no access_token"))?;
    Ok(Secret::new(&grant.access_token))
}
