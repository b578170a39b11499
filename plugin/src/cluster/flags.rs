//! kubectl's flags for choosing a cluster and a login, with kubectl's meanings.

use std::{env, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};
use serde_json::json;

use super::Cluster;
use crate::args;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Cluster options")]
pub struct Flags {
    /// The namespace; by default the context's
    #[arg(short, long, global = true, value_parser = args::resource_name)]
    pub namespace: Option<String>,

    /// The kubeconfig file; by default KUBECONFIG or ~/.kube/config
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig context
    #[arg(long, global = true)]
    context: Option<String>,

    /// The kubeconfig cluster
    #[arg(long, global = true, hide_short_help = true)]
    cluster: Option<String>,

    /// The kubeconfig user
    #[arg(long, global = true, hide_short_help = true)]
    user: Option<String>,

    /// The URL of the API server
    #[arg(short, long, global = true, hide_short_help = true, value_name = "URL")]
    server: Option<String>,

    /// A bearer token for the API server
    #[arg(long, global = true, hide_short_help = true)]
    token: Option<String>,

    /// A user to impersonate
    #[arg(long = "as", global = true, hide_short_help = true, value_name = "USER")]
    as_user: Option<String>,

    /// A group to impersonate; may be repeated
    #[arg(long, global = true, hide_short_help = true, value_name = "GROUP")]
    as_group: Vec<String>,

    /// A UID to impersonate
    #[arg(long, global = true, hide_short_help = true, value_name = "UID")]
    as_uid: Option<String>,

    /// The CA certificates of the API server
    #[arg(long, global = true, hide_short_help = true, value_name = "FILE")]
    certificate_authority: Option<String>,

    /// A client certificate for the API server
    #[arg(long, global = true, hide_short_help = true, value_name = "FILE")]
    client_certificate: Option<String>,

    /// The key of the client certificate
    #[arg(long, global = true, hide_short_help = true, value_name = "FILE")]
    client_key: Option<String>,

    /// The name to expect in the API server's certificate
    #[arg(long, global = true, hide_short_help = true, value_name = "NAME")]
    tls_server_name: Option<String>,

    /// Do not verify the API server's certificate
    #[arg(long, global = true, hide_short_help = true, value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    insecure_skip_tls_verify: Option<bool>,

    /// How long one request may take; 0 is no limit
    #[arg(long, global = true, hide_short_help = true, value_name = "DURATION")]
    #[arg(default_value = "30s", value_parser = args::timeout)]
    pub request_timeout: Duration,

    /// The operator's namespace; by default it is found by its Lease
    #[arg(long, global = true, hide_short_help = true, value_name = "NAMESPACE")]
    #[arg(env = "WEIR_OPERATOR_NAMESPACE", value_parser = args::resource_name)]
    pub operator_namespace: Option<String>,

    /// The --inspect-listen address of an operator that runs outside the cluster
    #[arg(long, global = true, hide_short_help = true, value_name = "HOST:PORT")]
    #[arg(env = "WEIR_OPERATOR_ADDRESS")]
    pub operator_address: Option<String>,
}

impl Flags {
    pub async fn connect(&self) -> Result<Cluster> {
        let config = self.config().await?;
        Ok(Cluster {
            namespace: self.namespace.clone().unwrap_or_else(|| config.default_namespace.clone()),
            server: config.cluster_url.to_string(),
            client: Client::try_from(config).context("using the kubeconfig")?,
            flags: self.clone(),
        })
    }

    pub fn kubeconfig(&self) -> Result<Kubeconfig, KubeconfigError> {
        if let Some(path) = &self.kubeconfig {
            return Kubeconfig::read_from(path);
        }
        let list = env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
        let paths: Vec<_> = match list {
            Some(list) => env::split_paths(&list).collect(),
            None => env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
        };
        // kubectl passes over the files that do not exist.
        let mut files = paths.iter().filter(|path| path.is_file());
        files.try_fold(Kubeconfig::default(), |merged, path| merged.merge(Kubeconfig::read_from(path)?))
    }

    async fn config(&self) -> Result<Config> {
        let mut file = self.kubeconfig().map_err(|error| anyhow::anyhow!("{error}"))?;
        let has_context =
            self.context.is_some() || file.current_context.as_ref().is_some_and(|name| !name.is_empty());
        let mut config = if has_context || self.server.is_some() {
            if !has_context {
                file = serde_json::from_value(json!({
                    "current-context": "flags",
                    "contexts": [{"name": "flags", "context": {"cluster": "flags"}}],
                    "clusters": [{"name": "flags", "cluster": {}}],
                }))?;
            }
            // A mistyped user would otherwise be an anonymous one.
            if let Some(user) = &self.user {
                let known = file.auth_infos.iter().any(|known| known.name == *user);
                ensure!(known, "the kubeconfig has no user {user:?}");
            }
            self.override_clusters(&mut file);
            let (context, cluster, user) = (self.context.clone(), self.cluster.clone(), self.user.clone());
            let config =
                Config::from_custom_kubeconfig(file, &KubeConfigOptions { context, cluster, user }).await;
            config.map_err(|error| anyhow::anyhow!("the kubeconfig: {error}"))?
        } else {
            let remedy = "no cluster is configured; set KUBECONFIG, or pass --kubeconfig or --context";
            Config::incluster().ok().context(remedy)?
        };
        self.override_login(&mut config);
        // The client would wait out an unavailable server in silence.
        config.default_retry = false;
        Ok(config)
    }

    fn override_clusters(&self, file: &mut Kubeconfig) {
        for cluster in file.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
            if let Some(server) = &self.server {
                cluster.server =
                    Some(if server.contains("://") { server.clone() } else { format!("https://{server}") });
            }
            if let Some(path) = &self.certificate_authority {
                (cluster.certificate_authority, cluster.certificate_authority_data) =
                    (Some(path.clone()), None);
                cluster.insecure_skip_tls_verify = None;
            }
            cluster.tls_server_name = self.tls_server_name.clone().or(cluster.tls_server_name.take());
            cluster.insecure_skip_tls_verify =
                self.insecure_skip_tls_verify.or(cluster.insecure_skip_tls_verify);
        }
    }

    fn override_login(&self, config: &mut Config) {
        let login = &mut config.auth_info;
        if let Some(token) = &self.token {
            login.token = Some(token.clone().into());
            (login.token_file, login.exec, login.auth_provider) = (None, None, None);
        }
        if let Some(path) = &self.client_certificate {
            (login.client_certificate, login.client_certificate_data) = (Some(path.clone()), None);
        }
        if let Some(path) = &self.client_key {
            (login.client_key, login.client_key_data) = (Some(path.clone()), None);
        }
        login.impersonate = self.as_user.clone().or(login.impersonate.take());
        login.impersonate_uid = self.as_uid.clone().or(login.impersonate_uid.take());
        if !self.as_group.is_empty() {
            login.impersonate_groups = Some(self.as_group.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    const KUBECONFIG: &str = "
current-context: dev
contexts:
  - {name: dev, context: {cluster: dev, user: me, namespace: shop}}
  - {name: prod, context: {cluster: prod, user: me}}
clusters:
  - {name: dev, cluster: {server: 'https://dev.invalid'}}
  - {name: prod, cluster: {server: 'https://prod.invalid'}}
users: [{name: me, user: {tokenFile: /token}}]
";

    async fn config(kubeconfig: &str, flags: &str) -> Result<Config> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, kubeconfig)?;
        let line = format!("kubectl-weir status --kubeconfig {} {flags}", file.path().display());
        crate::cli::Cli::try_parse_from(line.split_whitespace())?.flags.config().await
    }

    #[tokio::test]
    async fn flags_win_over_the_kubeconfig() -> Result<()> {
        let plain = config(KUBECONFIG, "").await?;
        assert_eq!(
            (plain.cluster_url.host(), plain.default_namespace.as_str()),
            (Some("dev.invalid"), "shop")
        );
        assert_eq!(config(KUBECONFIG, "--context prod").await?.cluster_url.host(), Some("prod.invalid"));

        let flags = "-s other.invalid:6443 --insecure-skip-tls-verify --token t --as jo --as-group a";
        let Config { cluster_url, accept_invalid_certs, auth_info: login, .. } =
            config(KUBECONFIG, flags).await?;
        assert_eq!(cluster_url, "https://other.invalid:6443/");
        assert!(accept_invalid_certs && login.token.is_some() && login.token_file.is_none());
        assert_eq!(
            (login.impersonate, login.impersonate_groups),
            (Some("jo".into()), Some(vec!["a".into()]))
        );
        Ok(())
    }

    #[tokio::test]
    async fn a_server_needs_no_context_and_a_wrong_name_is_an_error() -> Result<()> {
        assert_eq!(config("{}", "--server http://127.0.0.1:1").await?.cluster_url.port_u16(), Some(1));
        for flag in ["--context", "--cluster", "--user"] {
            let error = config(KUBECONFIG, &format!("{flag} typo")).await.unwrap_err();
            assert!(error.to_string().contains("typo"), "{error}");
        }
        Ok(())
    }
}
