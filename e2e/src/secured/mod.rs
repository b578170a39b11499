//! The testbed's second Kafka cluster: one broker with TLS, every kind of login, and ACLs.
//!
//! The first test that needs it starts it on the hub, and it goes down with the cluster.

mod acls;
mod pki;
mod scram;
mod token_endpoint;

use std::{
    env,
    fs::{self, File},
    net::TcpStream,
    path::PathBuf,
    process::Command,
};

use anyhow::{Context, Result};
pub use pki::{Authority, KeyPair};
pub use scram::Scram;
pub use token_endpoint::TokenEndpoint;

use crate::{
    Kafka,
    cluster::{hub_address, run},
    repository,
};

/// PLAIN's users are fixed when the broker starts. Each has `password_of` its name.
pub const PLAIN_USERS: [&str; 2] = ["plain-operator", "plain-app"];

const OPEN_PORT: u16 = 9192;
const JVM_FLAGS: &str = "-Xmx384m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData \
    -Dorg.slf4j.simpleLogger.log.kafka.authorizer.logger=info";

/// Every secret in these tests starts with this, so that one search finds any leak.
pub const SECRET_MARK: &str = "hush-hush";

pub fn password_of(user: &str) -> String {
    format!("{SECRET_MARK} \"'=,{user}")
}

#[derive(Clone, Copy, Debug)]
pub enum Listener {
    /// TLS with no login.
    Tls = 9194,
    MutualTls = 9195,
    /// TLS and any SASL mechanism. A SCRAM-SHA-512 session lasts two seconds.
    Sasl = 9196,
}

pub struct SecuredKafka {
    /// A listener with no TLS, on which everything is allowed.
    pub kafka: Kafka,
    pub authority: Authority,
    host: String,
    dir: PathBuf,
}

impl SecuredKafka {
    pub fn shared() -> Result<Self> {
        let host = hub_address()?;
        let dir = PathBuf::from(env::var("WEIR_TEST_DATA").context("run this under `scripts/testbed exec`")?);
        let dir = dir.join("secured-kafka");
        fs::create_dir_all(&dir)?;
        let lock = File::create(dir.join("lock"))?;
        lock.lock()?;
        let authority = Authority::load_or_create(&dir)?;
        let this = Self { kafka: Kafka::at(format!("{host}:{OPEN_PORT}")), authority, host, dir };
        if TcpStream::connect(this.kafka.bootstrap()).is_err() {
            this.start()?;
        }
        Ok(this)
    }

    pub fn address(&self, listener: Listener) -> String {
        format!("{}:{}", self.host, listener as u16)
    }

    /// What the broker has refused this user.
    pub fn denials(&self, user: &str) -> Result<Vec<String>> {
        let log = fs::read_to_string(self.dir.join("data/1.log"))?;
        let mark = format!("User:{user} is Denied");
        Ok(log.lines().filter(|line| line.contains(&mark)).map(str::to_owned).collect())
    }

    fn start(&self) -> Result<()> {
        let identity = self.authority.issue("broker", Some(&self.host))?;
        fs::write(self.dir.join("broker.pem"), identity.key + &identity.cert)?;
        self.launcher(&["down".to_owned()])?;
        self.launcher(&[vec!["up".to_owned(), "1".to_owned()], self.properties()].concat())
    }

    fn properties(&self) -> Vec<String> {
        let (host, dir) = (&self.host, self.dir.display());
        let [tls, mutual, sasl] =
            [Listener::Tls, Listener::MutualTls, Listener::Sasl].map(|port| self.address(port));
        let login = |mechanism: &str, module: &str, options: &str| {
            format!(
                "listener.name.sasl.{mechanism}.sasl.jaas.config=org.apache.kafka.common.security.{module} required {options};"
            )
        };
        // Both the properties file and JAAS take a backslash away.
        let users =
            PLAIN_USERS.map(|user| format!("user_{user}=\"{}\"", password_of(user).replace('"', r#"\\""#)));
        vec![
            format!(
                "listeners=PLAINTEXT://{host}:{OPEN_PORT},CONTROLLER://{host}:{},TLS://{tls},MUTUAL://{mutual},SASL://{sasl}",
                OPEN_PORT + 1
            ),
            "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,TLS:SSL,MUTUAL:SSL,SASL:SASL_SSL".into(),
            "num.network.threads=1".into(),
            "auto.create.topics.enable=false".into(),
            "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer".into(),
            "super.users=User:ANONYMOUS".into(),
            "ssl.keystore.type=PEM".into(),
            format!("ssl.keystore.location={dir}/broker.pem"),
            "ssl.truststore.type=PEM".into(),
            format!("ssl.truststore.location={dir}/{}", pki::CERTIFICATE_FILE),
            "ssl.principal.mapping.rules=RULE:^CN=(.*)$/$1/".into(),
            "listener.name.mutual.ssl.client.auth=required".into(),
            "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER".into(),
            "listener.name.sasl.scram-sha-512.connections.max.reauth.ms=2000".into(),
            login("plain", "plain.PlainLoginModule", &users.join(" ")),
            login("scram-sha-256", "scram.ScramLoginModule", ""),
            login("scram-sha-512", "scram.ScramLoginModule", ""),
            login("oauthbearer", "oauthbearer.OAuthBearerLoginModule", "unsecuredLoginStringClaim_sub=\"broker\""),
        ]
    }

    fn launcher(&self, args: &[String]) -> Result<()> {
        let mut command = Command::new("setsid");
        command.arg("--wait").arg(repository().join("scripts/local-kafka")).args(args);
        command.env("KAFKA_DATA", self.dir.join("data")).env("KAFKA_JVM_FLAGS", JVM_FLAGS);
        run(command.env("KAFKA_HOST", &self.host).env("KAFKA_PORT", OPEN_PORT.to_string()), "").map(drop)
    }
}
