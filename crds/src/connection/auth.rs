//! A login, as the operator has for a connection and an app has in its `credentials`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::SecretKeyRef;

/// At most one of plain, scramSha256, scramSha512 and oauth. mtls may stand alone or beside one of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Auth {
    /// SASL PLAIN. It needs tls or allowCleartextPasswords on the connection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plain: Option<PasswordAuth>,
    /// SASL SCRAM-SHA-256.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scram_sha256: Option<PasswordAuth>,
    /// SASL SCRAM-SHA-512.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scram_sha512: Option<PasswordAuth>,
    /// SASL OAUTHBEARER, with tokens from OAuth's client credentials grant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oauth: Option<OAuth>,
    /// A client certificate. It needs tls on the connection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mtls: Option<MutualTls>,
    /// HTTP basic authentication at the connection's schema registry, which only apps call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema_registry: Option<PasswordAuth>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PasswordAuth {
    /// The user to log in as.
    #[schemars(length(min = 1))]
    pub username: String,
    /// Where the password is. A final line break is ignored.
    pub password: SecretKeyRef,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OAuth {
    /// The identity provider's token endpoint.
    #[schemars(pattern(r"^https?://[^@\s]+$"))]
    pub token_url: String,
    /// The client to log in as.
    #[schemars(length(min = 1))]
    pub client_id: String,
    /// Where the client's secret is.
    pub client_secret: SecretKeyRef,
    /// The scopes to ask for, with spaces between them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
    /// PEM certificates to trust at the token endpoint. Defaults to the system's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca: Option<SecretKeyRef>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MutualTls {
    /// Name of the Secret that holds the certificate and its key.
    #[schemars(length(min = 1, max = 253))]
    pub secret: String,
    /// The Secret's key for the PEM certificate, with any intermediates after it.
    #[serde(default = "default_cert")]
    pub cert: String,
    /// The Secret's key for the unencrypted PEM private key.
    #[serde(default = "default_key")]
    pub key: String,
}

fn default_cert() -> String {
    "tls.crt".to_owned()
}

fn default_key() -> String {
    "tls.key".to_owned()
}

impl MutualTls {
    pub fn cert_ref(&self) -> SecretKeyRef {
        SecretKeyRef { secret: self.secret.clone(), key: self.cert.clone() }
    }

    pub fn key_ref(&self) -> SecretKeyRef {
        SecretKeyRef { secret: self.secret.clone(), key: self.key.clone() }
    }
}

impl Auth {
    /// Every key of a Secret that this login reads, sorted, each once.
    pub fn secret_keys(&self) -> Vec<SecretKeyRef> {
        let logins = [&self.plain, &self.scram_sha256, &self.scram_sha512, &self.schema_registry];
        let mut keys: Vec<_> = logins.into_iter().flatten().map(|login| login.password.clone()).collect();
        if let Some(oauth) = &self.oauth {
            keys.push(oauth.client_secret.clone());
            keys.extend(oauth.ca.clone());
        }
        if let Some(mtls) = &self.mtls {
            keys.extend([mtls.cert_ref(), mtls.key_ref()]);
        }
        keys.sort();
        keys.dedup();
        keys
    }
}
