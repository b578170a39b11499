//! From a connection's spec and a login to client settings. The operator reads the Secrets of its
//! own login. An app's Secrets are only ever named here, and kubelet mounts them.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    path::{Path, PathBuf},
};

use k8s_openapi::api::core::v1::Secret as KubeSecret;
use kube::Api;
use weir_crds::{
    Reason, SecretKeyRef,
    connection::{Auth, KafkaConnectionSpec, PasswordAuth},
};
use weir_deploy::NotReady;
use weir_kafka::{
    ClientSettings, Secret,
    settings::{Identity, Login, OAuth, Sasl, SchemaRegistrySettings, Tls, public_certificates},
};

/// Secrets of the operator's namespace, by name. One that does not exist is absent.
pub type Secrets = BTreeMap<String, KubeSecret>;

pub async fn read_secrets(api: &Api<KubeSecret>, spec: &KafkaConnectionSpec) -> Result<Secrets, NotReady> {
    let mut keys = spec.auth.as_ref().map(Auth::secret_keys).unwrap_or_default();
    keys.extend(spec.tls.iter().filter_map(|tls| tls.ca.clone()));
    keys.extend(spec.schema_registry.iter().filter_map(|registry| registry.ca.clone()));
    let mut secrets = Secrets::new();
    for key in keys {
        check_names(&key).map_err(invalid)?;
        if let Entry::Vacant(entry) = secrets.entry(key.secret) {
            let found = api.get_opt(entry.key()).await.map_err(|error| {
                NotReady::new(
                    Reason::SecretUnreadable,
                    format!("reading the Secret {}: {error}", entry.key()),
                )
            })?;
            if let Some(secret) = found {
                entry.insert(secret);
            }
        }
    }
    Ok(secrets)
}

pub fn for_operator(spec: &KafkaConnectionSpec, secrets: &Secrets) -> Result<ClientSettings, NotReady> {
    // A CA is passed on to apps, so whatever else its file holds, such as a key, is left behind.
    let read_ca = |key: &Option<SecretKeyRef>| {
        let certificates = key.as_ref().map(|key| {
            public_certificates(value(secrets, key)?.expose()).ok_or_else(|| {
                invalid(format!("the key {} of the Secret {} holds no PEM certificate", key.key, key.secret))
            })
        });
        certificates.transpose()
    };
    let mut settings = ClientSettings {
        bootstrap_servers: spec.bootstrap_servers.clone(),
        tls: None,
        sasl: None,
        schema_registry: None,
        tuning: spec.client_config.iter().map(|(key, value)| (key.clone(), value.to_string())).collect(),
        allow_cleartext_passwords: spec.allow_cleartext_passwords,
    };
    if let Some(tls) = &spec.tls {
        settings.tls = Some(Tls { ca: read_ca(&tls.ca)?, identity: None });
    }
    if let Some(registry) = &spec.schema_registry {
        let (url, ca) = (registry.url.clone(), read_ca(&registry.ca)?);
        settings.schema_registry = Some(SchemaRegistrySettings { url, ca, login: None });
    }
    let named = with_login(&settings, spec.auth.as_ref())
        .map_err(|problem| invalid(format!("spec.auth: {problem}")))?;
    let settings = named.resolve(|key| value(secrets, &key))?;
    // The operator never calls the registry.
    ClientSettings { schema_registry: None, ..settings.clone() }
        .check_cleartext()
        .map_err(|error| invalid(format!("spec.auth: {error}")))?;
    settings.validate().map_err(|error| invalid(error.to_string()))?;
    Ok(settings)
}

pub fn for_pod(
    operator: &ClientSettings,
    auth: Option<&Auth>,
    secrets: &Path,
) -> Result<ClientSettings<PathBuf>, String> {
    let settings = with_login(operator, auth)?
        .resolve(|key| check_names(&key).map(|()| secrets.join(key.secret).join(key.key)))?;
    settings.check_cleartext().map_err(|error| error.to_string())?;
    Ok(settings)
}

/// The public part of `base`, with `auth` as its only login.
fn with_login(base: &ClientSettings, auth: Option<&Auth>) -> Result<ClientSettings<SecretKeyRef>, String> {
    let auth = auth.cloned().unwrap_or_default();
    let login = |auth: PasswordAuth| Login { username: auth.username, password: auth.password };
    let oauth = auth.oauth.map(|oauth| OAuth {
        token_url: oauth.token_url,
        client_id: oauth.client_id,
        client_secret: oauth.client_secret,
        scope: oauth.scope,
        ca: oauth.ca,
    });
    let mechanisms = [
        auth.plain.map(login).map(Sasl::Plain),
        auth.scram_sha256.map(login).map(Sasl::ScramSha256),
        auth.scram_sha512.map(login).map(Sasl::ScramSha512),
        oauth.map(Sasl::Oauth),
    ];
    let mut mechanisms = mechanisms.into_iter().flatten();
    let sasl = mechanisms.next();
    if mechanisms.next().is_some() {
        return Err("set at most one of plain, scramSha256, scramSha512 and oauth".to_owned());
    }
    let identity = auth.mtls.map(|mtls| Identity { cert: mtls.cert_ref(), key: mtls.key_ref() });
    if identity.is_some() && base.tls.is_none() {
        return Err("mtls needs spec.tls on the KafkaConnection".to_owned());
    }
    Ok(ClientSettings {
        bootstrap_servers: base.bootstrap_servers.clone(),
        tls: base.tls.as_ref().map(|tls| Tls { ca: tls.ca.clone(), identity }),
        sasl,
        schema_registry: base.schema_registry.as_ref().map(|registry| SchemaRegistrySettings {
            url: registry.url.clone(),
            ca: registry.ca.clone(),
            login: auth.schema_registry.map(login),
        }),
        tuning: base.tuning.clone(),
        allow_cleartext_passwords: base.allow_cleartext_passwords,
    })
}

/// Both names become parts of paths, in a URL or in a pod.
fn check_names(key: &SecretKeyRef) -> Result<(), String> {
    let is_plain = |name: &str| {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
        !name.is_empty() && name != "." && !name.starts_with("..") && name.bytes().all(allowed)
    };
    match [&key.secret, &key.key].into_iter().find(|name| !is_plain(name)) {
        Some(name) => {
            Err(format!("{name:?} cannot name a Secret or a key; use letters, digits, '-', '.' and '_'"))
        }
        None => Ok(()),
    }
}

fn value(secrets: &Secrets, SecretKeyRef { secret, key }: &SecretKeyRef) -> Result<Secret, NotReady> {
    let missing = |message| NotReady::new(Reason::SecretMissing, message);
    let found = secrets.get(secret);
    let found =
        found.ok_or_else(|| missing(format!("there is no Secret {secret} in the operator's namespace")))?;
    let bytes = found.data.as_ref().and_then(|data| data.get(key));
    let bytes = bytes.ok_or_else(|| missing(format!("the Secret {secret} has no key {key}")))?;
    match str::from_utf8(&bytes.0) {
        Ok(text) if !text.trim().is_empty() && !text.contains('\0') => Ok(Secret::new(text)),
        _ => Err(invalid(format!("the key {key} of the Secret {secret} is empty or is not text"))),
    }
}

pub fn invalid(message: String) -> NotReady {
    NotReady::new(Reason::InvalidSpec, message)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;
    use rstest::rstest;
    use serde_json::{Value, from_value, json};

    use super::*;

    fn login(user: &str, key: &str) -> Value {
        json!({"username": user, "password": {"secret": user, "key": key}})
    }

    fn operator(spec: Value, password: &[u8]) -> Result<ClientSettings, NotReady> {
        let data = [("password".to_owned(), ByteString(password.to_vec()))].into();
        let secrets = [("weir".to_owned(), KubeSecret { data: Some(data), ..Default::default() })].into();
        let spec = KafkaConnectionSpec {
            bootstrap_servers: vec!["kafka:9092".to_owned()],
            ..from_value(spec).unwrap()
        };
        for_operator(&spec, &secrets)
    }

    fn pod(auth: Value) -> Result<Value, String> {
        let spec = json!({"bootstrapServers": [], "auth": {"scramSha256": login("weir", "password")}});
        let auth: Option<Auth> = from_value(auth).unwrap();
        for_pod(&operator(spec, b"word").unwrap(), auth.as_ref(), Path::new("/secrets"))
            .map(|settings| json!(settings))
    }

    #[test]
    fn a_pod_gets_its_own_login_and_never_the_operators() {
        assert_eq!(pod(Value::Null).unwrap(), json!({"bootstrapServers": ["kafka:9092"]}));
        let settings = pod(json!({"scramSha512": login("shop", "password")})).unwrap();
        assert_eq!(
            settings["sasl"],
            json!({"scramSha512": {"username": "shop", "password": "/secrets/shop/password"}})
        );
    }

    #[test]
    fn a_connection_that_allows_cleartext_does_so_for_the_operator_and_for_pods() {
        let mut spec = json!({"bootstrapServers": [], "auth": {"plain": login("weir", "password")}});
        assert!(operator(spec.clone(), b"word").unwrap_err().message.contains("allowCleartextPasswords"));

        spec["allowCleartextPasswords"] = true.into();
        let auth: Auth = from_value(json!({"plain": login("shop", "password")})).unwrap();
        let settings = for_pod(&operator(spec, b"word").unwrap(), Some(&auth), Path::new("/s")).unwrap();
        let sasl = json!({"plain": {"username": "shop", "password": "/s/shop/password"}});
        assert_eq!(json!(settings), json!({"bootstrapServers": ["kafka:9092"], "sasl": sasl}));
    }

    #[rstest]
    #[case::a_path(json!({"plain": login("shop", "../other")}), "cannot name")]
    #[case::two_mechanisms(json!({"plain": login("a", "k"), "scramSha256": login("a", "k")}), "at most one")]
    #[case::a_password_in_the_clear(json!({"plain": login("a", "k")}), "allowCleartextPasswords")]
    #[case::a_certificate_without_tls(json!({"mtls": {"secret": "shop"}}), "needs spec.tls")]
    fn bad_credentials_are_refused(#[case] auth: Value, #[case] complaint: &str) {
        assert!(pod(auth).unwrap_err().contains(complaint));
    }

    #[rstest]
    #[case::no_secret(json!({"auth": {"plain": login("other", "password")}}), b"word", "no Secret other")]
    #[case::no_key(json!({"auth": {"plain": login("weir", "pass")}}), b"word", "no key pass")]
    #[case::binary(json!({"auth": {"plain": login("weir", "password")}}), b"\xff", "not text")]
    #[case::a_password_as_ca(json!({"tls": {"ca": {"secret": "weir", "key": "password"}}}), b"word", "no PEM certificate")]
    fn an_unusable_secret_is_named(
        #[case] mut spec: Value,
        #[case] password: &[u8],
        #[case] complaint: &str,
    ) {
        spec["bootstrapServers"] = json!([]);
        let message = operator(spec, password).unwrap_err().message;
        assert!(message.contains(complaint), "{message}");
    }
}
