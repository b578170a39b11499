//! How to reach one Kafka cluster and log in.
//!
//! The types are generic over what stands for a secret: the value, or the file that holds it.
//! `Secret` cannot be serialised, so only the second form can ever be written out.

use std::collections::BTreeMap;
use std::fmt;

use openssl::x509::X509;
use rdkafka::ClientConfig;
use serde::{Deserialize, Serialize};

use crate::error::{ErrorKind, KafkaError, Result};

/// The librdkafka keys that users may set. None can weaken a guarantee, read a file or load code.
pub const TUNING_KEYS: &[&str] = &[
    "batch.size",
    "broker.address.family",
    "client.dns.lookup",
    "client.rack",
    "compression.level",
    "compression.type",
    "connections.max.idle.ms",
    "fetch.min.bytes",
    "fetch.wait.max.ms",
    "reconnect.backoff.max.ms",
    "reconnect.backoff.ms",
    "socket.connection.setup.timeout.ms",
    "socket.keepalive.enable",
    "socket.receive.buffer.bytes",
    "socket.send.buffer.bytes",
];

#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    /// Drops a final line break, which `echo` and editors add and no password means to have.
    pub fn new(value: &str) -> Self {
        Self(value.trim_end_matches(['\r', '\n']).to_owned())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<redacted>")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ClientSettings<S = Secret> {
    pub bootstrap_servers: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls<S>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sasl: Option<Sasl<S>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema_registry: Option<SchemaRegistrySettings<S>>,
    /// The user's librdkafka keys, from `TUNING_KEYS`.
    #[serde(rename = "clientConfig", default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tuning: BTreeMap<String, String>,
    /// Never written: the operator checks a pod's settings before it gives them out.
    #[serde(default, skip_serializing)]
    pub allow_cleartext_passwords: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls<S = Secret> {
    /// PEM. Without it, the system's roots are trusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<Identity<S>>,
}

/// A client certificate, with any intermediates after it, and its key. Both are PEM.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Identity<S = Secret> {
    pub cert: S,
    pub key: S,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Sasl<S = Secret> {
    Plain(Login<S>),
    ScramSha256(Login<S>),
    ScramSha512(Login<S>),
    Oauth(OAuth<S>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Login<S = Secret> {
    pub username: String,
    pub password: S,
}

/// OAuth's client credentials grant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OAuth<S = Secret> {
    pub token_url: String,
    pub client_id: String,
    pub client_secret: S,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
    /// PEM, for the token endpoint. Without it, the system's roots are trusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca: Option<S>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SchemaRegistrySettings<S = Secret> {
    pub url: String,
    /// PEM. Without it, the system's roots are trusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca: Option<String>,
    /// For HTTP basic authentication.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub login: Option<Login<S>>,
}

impl<S> Sasl<S> {
    pub fn mechanism(&self) -> &'static str {
        match self {
            Self::Plain(_) => "PLAIN",
            Self::ScramSha256(_) => "SCRAM-SHA-256",
            Self::ScramSha512(_) => "SCRAM-SHA-512",
            Self::Oauth(_) => "OAUTHBEARER",
        }
    }
}

impl<S> Login<S> {
    fn resolve<T, E>(self, read: &mut impl FnMut(S) -> Result<T, E>) -> Result<Login<T>, E> {
        Ok(Login { username: self.username, password: read(self.password)? })
    }
}

impl<S> ClientSettings<S> {
    /// The same settings, with each secret replaced by what `read` makes of it.
    pub fn resolve<T, E>(self, mut read: impl FnMut(S) -> Result<T, E>) -> Result<ClientSettings<T>, E> {
        let tls = match self.tls {
            None => None,
            Some(Tls { ca, identity: None }) => Some(Tls { ca, identity: None }),
            Some(Tls { ca, identity: Some(Identity { cert, key }) }) => {
                Some(Tls { ca, identity: Some(Identity { cert: read(cert)?, key: read(key)? }) })
            }
        };
        let sasl = match self.sasl {
            None => None,
            Some(Sasl::Plain(login)) => Some(Sasl::Plain(login.resolve(&mut read)?)),
            Some(Sasl::ScramSha256(login)) => Some(Sasl::ScramSha256(login.resolve(&mut read)?)),
            Some(Sasl::ScramSha512(login)) => Some(Sasl::ScramSha512(login.resolve(&mut read)?)),
            Some(Sasl::Oauth(OAuth { token_url, client_id, client_secret, scope, ca })) => {
                let (client_secret, ca) = (read(client_secret)?, ca.map(&mut read).transpose()?);
                Some(Sasl::Oauth(OAuth { token_url, client_id, client_secret, scope, ca }))
            }
        };
        let schema_registry = match self.schema_registry {
            None => None,
            Some(SchemaRegistrySettings { url, ca, login }) => {
                let login = login.map(|login| login.resolve(&mut read)).transpose()?;
                Some(SchemaRegistrySettings { url, ca, login })
            }
        };
        Ok(ClientSettings {
            bootstrap_servers: self.bootstrap_servers,
            tls,
            sasl,
            schema_registry,
            tuning: self.tuning,
            allow_cleartext_passwords: self.allow_cleartext_passwords,
        })
    }

    /// Refuses a login that anyone on the network could read and use, unless that is allowed.
    pub fn check_cleartext(&self) -> Result<()> {
        let registry = self.schema_registry.as_ref().filter(|registry| !is_https(&registry.url));
        let exposure = match (&self.sasl, &self.tls) {
            _ if self.allow_cleartext_passwords => return Ok(()),
            (Some(Sasl::Plain(_)), None) => "plain would send its password in the clear; set tls",
            (Some(Sasl::Oauth(_)), None) => "oauth would send its token in the clear; set tls",
            (Some(Sasl::Oauth(oauth)), _) if !is_https(&oauth.token_url) => {
                "oauth would send its client secret in the clear; use an https:// tokenUrl"
            }
            _ if registry.is_some_and(|registry| registry.login.is_some() || registry.url.contains('@')) => {
                "the schema registry's password would be sent in the clear; use an https:// url"
            }
            _ => return Ok(()),
        };
        let message = format!(
            "{exposure}, or set allowCleartextPasswords on the connection (see \"Passwords\" under Upgrading in CHANGELOG.md)"
        );
        Err(KafkaError::new(ErrorKind::Invalid, message))
    }
}

impl ClientSettings {
    /// No TLS and no login. `bootstrap` is `host:port`, or several with commas between.
    pub fn plaintext(bootstrap: &str) -> Self {
        let bootstrap_servers = bootstrap.split(',').map(|server| server.trim().to_owned()).collect();
        Self {
            bootstrap_servers,
            tls: None,
            sasl: None,
            schema_registry: None,
            tuning: BTreeMap::new(),
            allow_cleartext_passwords: false,
        }
    }

    /// What every client starts from. It holds the secrets, so never log it.
    pub fn client_config(&self, client_id: &str) -> ClientConfig {
        // First come, this keeps OpenSSL from tearing itself down at exit under librdkafka's threads.
        openssl::init();
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", self.bootstrap_servers.join(","))
            .set("client.id", client_id)
            // Topics are made on purpose: a look-up must never bring a deleted one back.
            .set("allow.auto.create.topics", "false")
            .set("enable.metrics.push", "false")
            .set("socket.keepalive.enable", "true")
            .set("socket.nagle.disable", "true")
            .set("reconnect.backoff.max.ms", "1000")
            .set("retry.backoff.ms", "5");
        self.apply_security(&mut config);
        self.apply_tuning(&mut config);
        config
    }

    /// Sets the user's keys. Call it again after setting defaults of your own, so that the user's win.
    pub fn apply_tuning(&self, config: &mut ClientConfig) {
        for (key, value) in self.tuning.iter().filter(|(key, _)| TUNING_KEYS.contains(&key.as_str())) {
            config.set(key, value);
        }
    }

    /// Refuses a tuning key that is not allowed, and any value that librdkafka does not accept.
    pub fn validate(&self) -> Result<()> {
        let invalid = |message: String| Err(KafkaError::new(ErrorKind::Invalid, message));
        if let Some(key) = self.tuning.keys().find(|key| !TUNING_KEYS.contains(&key.as_str())) {
            return invalid(format!("clientConfig: {key} is not allowed; use {}", TUNING_KEYS.join(", ")));
        }
        if self.bootstrap_servers.is_empty() {
            return invalid("bootstrapServers: name at least one host:port".to_owned());
        }
        if let Some(server) = self.bootstrap_servers.iter().find(|server| split_address(server).is_none()) {
            return invalid(format!("bootstrapServers: {server:?} is not host:port"));
        }
        self.client_config("weir").create_native_config()?;
        Ok(())
    }

    fn apply_security(&self, config: &mut ClientConfig) {
        let protocol = match (&self.tls, &self.sasl) {
            (None, None) => "plaintext",
            (Some(_), None) => "ssl",
            (None, Some(_)) => "sasl_plaintext",
            (Some(_), Some(_)) => "sasl_ssl",
        };
        config.set("security.protocol", protocol);
        if let Some(tls) = &self.tls {
            if let Some(ca) = &tls.ca {
                config.set("ssl.ca.pem", ca);
            }
            if let Some(Identity { cert, key }) = &tls.identity {
                config.set("ssl.certificate.pem", cert.expose()).set("ssl.key.pem", key.expose());
            }
        }
        let Some(sasl) = &self.sasl else { return };
        config.set("sasl.mechanism", sasl.mechanism());
        match sasl {
            Sasl::Plain(login) | Sasl::ScramSha256(login) | Sasl::ScramSha512(login) => {
                config.set("sasl.username", &login.username).set("sasl.password", login.password.expose());
            }
            Sasl::Oauth(oauth) => {
                config
                    .set("sasl.oauthbearer.method", "oidc")
                    .set("sasl.oauthbearer.token.endpoint.url", &oauth.token_url)
                    .set("sasl.oauthbearer.client.id", &oauth.client_id)
                    .set("sasl.oauthbearer.client.secret", oauth.client_secret.expose());
                if let Some(scope) = &oauth.scope {
                    config.set("sasl.oauthbearer.scope", scope);
                }
                if let Some(ca) = &oauth.ca {
                    config.set("https.ca.pem", ca.expose());
                }
            }
        }
    }
}

pub fn is_https(url: &str) -> bool {
    url.split_once("://").is_some_and(|(scheme, _)| scheme.eq_ignore_ascii_case("https"))
}

/// For messages: without a login or a query, which may hold a secret.
pub fn public_url(url: &str) -> String {
    let Some(mut url) = reqwest::Url::parse(url).ok().filter(reqwest::Url::has_host) else {
        return "(an invalid URL)".to_owned();
    };
    let _ = (url.set_username(""), url.set_password(None));
    url.set_query(None);
    url.as_str().trim_end_matches('/').to_owned()
}

/// The certificates in `pem` and nothing else, or `None` if it has none.
pub fn public_certificates(pem: &str) -> Option<String> {
    let certificates = X509::stack_from_pem(pem.as_bytes()).ok()?;
    let blocks = certificates.iter().map(|certificate| String::from_utf8(certificate.to_pem().ok()?).ok());
    blocks.collect::<Option<String>>().filter(|pem| !pem.is_empty())
}

/// Splits `host:port` or `[v6]:port`.
pub(crate) fn split_address(address: &str) -> Option<(&str, u16)> {
    let (host, port) = address.rsplit_once(':')?;
    let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
    let is_plain = !host.is_empty() && !host.contains([',', '/', ' ', '@']);
    Some((host, port.parse().ok()?)).filter(|_| is_plain)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::{Value, from_value, json};

    use super::*;

    fn tuned(key: &str, value: &str) -> ClientSettings {
        ClientSettings {
            tuning: [(key.to_owned(), value.to_owned())].into(),
            ..ClientSettings::plaintext("kafka:9092")
        }
    }

    #[rstest]
    #[case::auto_creation("allow.auto.create.topics", "true")]
    #[case::a_library("plugin.library.paths", "plugin.so")]
    #[case::fewer_acks("acks", "1")]
    fn a_key_outside_the_list_is_refused_and_never_applied(#[case] key: &str, #[case] value: &str) {
        let settings = tuned(key, value);
        assert!(settings.validate().unwrap_err().to_string().contains(key));
        assert_ne!(settings.client_config("test").get(key), Some(value));
    }

    fn login() -> Value {
        json!({"username": "u", "password": "p"})
    }

    fn oauth(url: &str) -> Value {
        json!({"oauth": {"tokenUrl": url, "clientId": "u", "clientSecret": "p"}})
    }

    #[rstest]
    #[case::plain(json!({"sasl": {"plain": login()}}), true)]
    #[case::plain_under_tls(json!({"tls": {}, "sasl": {"plain": login()}}), false)]
    #[case::scram(json!({"sasl": {"scramSha512": login()}}), false)]
    #[case::a_token(json!({"sasl": oauth("https://idp")}), true)]
    #[case::a_client_secret(json!({"tls": {}, "sasl": oauth("HTTP://idp")}), true)]
    #[case::oauth_under_tls(json!({"tls": {}, "sasl": oauth("https://idp")}), false)]
    #[case::a_registry_login(json!({"tls": {}, "schemaRegistry": {"url": "http://r", "login": login()}}), true)]
    #[case::a_login_in_the_url(json!({"schemaRegistry": {"url": "http://u:p@r"}}), true)]
    #[case::a_registry_under_tls(json!({"schemaRegistry": {"url": "https://r", "login": login()}}), false)]
    #[case::an_open_registry(json!({"schemaRegistry": {"url": "http://r"}}), false)]
    fn a_secret_goes_in_the_clear_only_where_allowed(#[case] mut settings: Value, #[case] exposed: bool) {
        let is_refused = |settings: &Value| {
            from_value::<ClientSettings<String>>(settings.clone()).unwrap().check_cleartext().is_err()
        };
        settings["bootstrapServers"] = json!([]);
        assert_eq!(is_refused(&settings), exposed);
        settings["allowCleartextPasswords"] = true.into();
        assert!(!is_refused(&settings));
    }

    #[test]
    fn a_url_is_shown_without_its_secrets() {
        assert_eq!(public_url("https://user:word@registry:8081/api?key=word"), "https://registry:8081/api");
        assert_eq!(public_url("user:word@registry"), "(an invalid URL)");
    }

    #[test]
    fn a_value_is_checked_by_librdkafka() {
        assert_eq!(tuned("compression.type", "zstd").validate(), Ok(()));
        assert!(
            tuned("compression.type", "zip").validate().unwrap_err().to_string().contains("compression.type")
        );
    }

    #[test]
    fn librdkafka_knows_every_allowed_key() {
        for key in TUNING_KEYS {
            let complaint =
                tuned(key, "1").validate().err().map(|error| error.to_string()).unwrap_or_default();
            assert!(!complaint.contains("No such configuration property"), "{complaint}");
        }
    }

    #[rstest]
    #[case("kafka:9092", Some(("kafka", 9092)))]
    #[case("[::1]:9092", Some(("::1", 9092)))]
    #[case("kafka", None)]
    #[case("kafka:99999", None)]
    #[case("ssl://kafka:9092", None)]
    fn an_address_is_a_host_and_a_port(#[case] address: &str, #[case] parts: Option<(&str, u16)>) {
        assert_eq!(split_address(address), parts);
    }
}
