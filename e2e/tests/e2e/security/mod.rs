//! TLS, logins and ACLs, on the broker that grants only what docs/security.md lists.

mod logins;
mod refusals;
mod rotation;
mod tenants;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use weir_e2e::{
    cluster::Sandbox,
    secured::{Listener, SECRET_MARK, Scram, SecuredKafka, TokenEndpoint, password_of},
};

#[derive(Clone, Copy, Debug)]
pub enum Mechanism {
    Plain,
    Scram(Scram),
    MutualTls,
    OAuth,
}

/// A sandbox on the secured broker, with the brokers' CA in its Secret `ca`.
pub struct Secured {
    pub sandbox: Sandbox,
    pub broker: SecuredKafka,
    tokens: TokenEndpoint,
}

impl Secured {
    pub fn new(prefix: &str) -> Result<Self> {
        let broker = SecuredKafka::shared()?;
        let sandbox = Sandbox::without_connection(prefix, broker.kafka.clone())?;
        let this = Self { sandbox, broker, tokens: TokenEndpoint::start()? };
        // As some tools do, the file holds the CA's key as well. That must go no further.
        let authority = &this.broker.authority.own;
        this.secret("ca", &json!({"ca.crt": format!("{}{}", authority.key, authority.cert)}))?;
        Ok(this)
    }

    pub fn name(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.sandbox.name)
    }

    pub fn secret(&self, name: &str, data: &Value) -> Result<()> {
        self.sandbox.apply(
            &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}),
        )
    }

    /// Makes `user` and puts its proof in the named Secret. Returns the login as a manifest has it.
    pub fn login(&self, mechanism: Mechanism, user: &str, secret: &str) -> Result<Value> {
        let key = |key: &str| json!({"secret": secret, "key": key});
        let password = json!({"username": user, "password": key("password")});
        let mut data = json!({"password": password_of(user) + "\n"});
        let auth = match mechanism {
            Mechanism::Plain => json!({"plain": password}),
            Mechanism::Scram(scram) => {
                self.broker.set_password(scram, user, &password_of(user))?;
                json!({format!("scram{scram:?}"): password})
            }
            Mechanism::MutualTls => {
                let identity = self.broker.authority.issue(user, None)?;
                data = json!({"tls.crt": identity.cert, "tls.key": identity.key});
                json!({"mtls": {"secret": secret}})
            }
            Mechanism::OAuth => {
                data["ca.crt"] = self.tokens.ca.clone().into();
                json!({"oauth": {
                    "tokenUrl": self.tokens.url, "clientId": user, "clientSecret": key("password"),
                    "scope": "kafka", "ca": key("ca.crt"),
                }})
            }
        };
        self.secret(secret, &data).map(|()| auth)
    }

    /// The operator's rights over the topics and apps whose names start with the sandbox's.
    pub fn grant_operator(&self, user: &str) -> Result<()> {
        let (prefix, app, input) = (self.name(""), self.name("app"), self.foreign("in"));
        let names = [
            ("<prefix>", &*prefix),
            ("<app>", &app),
            ("<input>", &input),
            ("<output>", &self.foreign("out")),
        ];
        self.broker.grant_documented(user, "The operator's ACLs", &names)
    }

    pub fn grant_app(&self, user: &str) -> Result<()> {
        let (app, input) = (self.name("app"), self.foreign("in"));
        let names = [("<app>", &*app), ("<input>", &input), ("<output>", &self.foreign("out"))];
        self.broker.grant_documented(user, "An app's ACLs", &names)
    }

    /// A name outside the operator's prefix.
    pub fn foreign(&self, what: &str) -> String {
        format!("{what}-{}", self.sandbox.name)
    }

    pub fn connection_spec(&self, auth: &Value) -> Value {
        let listener = match auth {
            Value::Null => Listener::Tls,
            _ if auth["mtls"].is_object() => Listener::MutualTls,
            _ => Listener::Sasl,
        };
        json!({
            "bootstrapServers": [self.broker.address(listener)],
            "tls": {"ca": {"secret": "ca", "key": "ca.crt"}},
            "auth": auth,
            "topicDefaults": {"partitions": 2},
            "reaper": {"grace": "1s"},
        })
    }

    /// Connects with a new login that has the operator's rights, and is kept in the Secret `operator`.
    pub fn connect(&self, mechanism: Mechanism, user: &str) -> Result<()> {
        let auth = self.login(mechanism, user, "operator")?;
        self.grant_operator(user)?;
        self.sandbox.apply_connection(&self.connection_spec(&auth))
    }

    /// Applies the `ManagedTopic` `orders`.
    pub fn orders(&self, partitions: u32, retention: &str) -> Result<()> {
        let spec = json!({
            "topicName": self.name("orders"), "partitions": partitions,
            "retention": {"time": retention}, "deletionPolicy": "Delete",
        });
        self.sandbox.apply(&json!({"kind": "ManagedTopic", "metadata": {"name": "orders"}, "spec": spec}))
    }

    /// Searches `texts`, and every object of the sandbox but its Secrets.
    pub fn ensure_no_leak(&self, texts: impl IntoIterator<Item = String>) -> Result<()> {
        let mut texts: Vec<_> = texts.into_iter().collect();
        for kind in ["managedtopic", "streamapp", "event", "configmap", "statefulset", "pod"] {
            texts.extend(self.sandbox.list(kind)?.iter().map(|object| object.to_string()));
        }
        texts.push(self.sandbox.get("kafkaconnection", &self.sandbox.name)?.to_string());
        let about = format!("--field-selector=involvedObject.name={}", self.sandbox.name);
        texts.push(self.sandbox.kubectl(&["get", "events", "--all-namespaces", &about, "--output=json"])?);
        // The last is how every one of the endpoint's tokens starts.
        for mark in [SECRET_MARK, "PRIVATE KEY", "eyJhbGciOiJub25lIn0"] {
            let leak = texts.iter().flat_map(|text| text.lines()).find(|line| line.contains(mark));
            ensure!(leak.is_none(), "a secret has leaked: {leak:?}");
        }
        Ok(())
    }
}
