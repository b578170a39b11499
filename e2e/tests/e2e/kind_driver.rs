//! The commands that the kind driver issues. Stand-ins for docker, kind and kubectl record them,
//! so this runs where Docker does not; it does not show that a kind cluster works.

use std::{
    env,
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::Command,
};

use anyhow::Result;
use tempfile::TempDir;
use weir_e2e::{cluster::run, repository};

const STAND_IN: &str = r#"#!/bin/sh
printf '%s\n' "${0##*/} $*" >>"$WEIR_TOOLS/log"
case "${0##*/} $*" in
"kind create"*) cat >>"$WEIR_TOOLS/log" ;;
"docker container inspect"*Running*-hub) test -e "$WEIR_TOOLS/hub" && echo true ;;
"docker container inspect"*Running*) echo true ;;
"docker container inspect"*IPAddress*-hub) echo 192.0.2.9 ;;
"docker container inspect"*IPAddress*) echo 192.0.2.2 ;;
"docker container inspect"*) test -e "$WEIR_TOOLS/hub" ;;
"docker run"*) touch "$WEIR_TOOLS/hub" ;;
"kubectl get nodes"*) echo weir-t-worker 10.244.1.0/24 ;;
esac
"#;

/// A copy of the scripts, at a path with a space in it, on a host where Docker seems to run.
struct Host {
    _dir: TempDir,
    root: PathBuf,
}

impl Host {
    fn new() -> Result<Self> {
        let dir = tempfile::tempdir()?;
        let root = dir.path().canonicalize()?.join("my weir");
        fs::create_dir_all(root.join(".tools"))?;
        run(Command::new("cp").arg("-R").arg(repository().join("scripts")).arg(&root), "")?;
        for program in [".tools/docker", ".tools/kind", ".tools/kubectl", "scripts/install"] {
            fs::write(root.join(program), STAND_IN)?;
            fs::set_permissions(root.join(program), Permissions::from_mode(0o755))?;
        }
        Ok(Self { _dir: dir, root })
    }

    /// Returns the commands that the script issued, without those that only look.
    fn script(&self, name: &str, args: &[&str]) -> Result<Vec<String>> {
        let tools = self.root.join(".tools");
        fs::write(tools.join("log"), "")?;
        let mut command = Command::new(self.root.join("scripts").join(name));
        command
            .args(args)
            .env_clear()
            .env("HOME", &self.root)
            .env("WEIR_CLUSTER", "t")
            .env("WEIR_TOOLS", &tools);
        run(command.env("PATH", format!("{}:{}", tools.display(), env::var("PATH")?)), "")?;
        let log = fs::read_to_string(tools.join("log"))?.replace(&*self.root.to_string_lossy(), "ROOT");
        let acts = |line: &&str| !line.starts_with("docker version") && !line.contains(" inspect ");
        Ok(log.lines().filter(acts).map(str::to_owned).collect())
    }
}

#[test]
fn where_docker_runs_a_cluster_is_made_once_with_a_zone_for_each_worker() -> Result<()> {
    let host = Host::new()?;
    let issued = host.script("cluster", &["up", "2"])?;
    assert_eq!(issued[..2], ["install kind", "kind delete cluster --name weir-t"]);
    assert_eq!(issued[2], "kind create cluster --name weir-t --config - --wait 5m");
    let config: serde_json::Value = serde_saphyr::from_str(&issued[3..9].join("\n"))?;
    assert_eq!(config["nodes"][0]["role"], "control-plane");
    assert_eq!(config["nodes"][2]["labels"]["topology.kubernetes.io/zone"], "zone2");
    assert_eq!(host.script("cluster", &["up"])?, ["install kind"]);

    host.script("cluster", &["exec", "true"])?;
    let issued = host.script("cluster", &["down"])?;
    assert_eq!(issued, ["docker rm --force weir-t-hub", "kind delete cluster --name weir-t"]);
    assert!(host.script("cluster", &["kubectl", "version"]).unwrap_err().to_string().contains("is not up"));
    Ok(())
}

#[test]
fn each_image_is_a_target_of_the_dockerfile_and_is_loaded_from_an_archive() -> Result<()> {
    let host = Host::new()?;
    host.script("cluster", &["up"])?;
    let dockerfile = fs::read_to_string(repository().join("Dockerfile"))?;
    for name in ["operator", "sidecar", "tools", "kafka"] {
        let issued = host.script("images", &[name])?;
        assert_eq!(issued[0], format!("docker build --target {name} --tag localhost/weir/{name}:dev ROOT"));
        let archive = issued[1].split(' ').nth(3).unwrap();
        assert_eq!(issued[1], format!("docker save --output {archive} localhost/weir/{name}:dev"));
        assert_eq!(issued[2], format!("kind load image-archive --name weir-t {archive}"));
        assert!(dockerfile.contains(&format!(" AS {name}\n")));
    }
    Ok(())
}

#[test]
fn only_the_clusters_own_workers_can_be_entered_or_switched_off() -> Result<()> {
    let host = Host::new()?;
    host.script("cluster", &["up"])?;
    let issued = host.script("cluster", &["node", "weir-t-worker2", "ctr", "version"])?;
    assert_eq!(issued, ["docker exec --interactive weir-t-worker2 ctr version"]);
    assert_eq!(host.script("cluster", &["stop-node", "weir-t-worker"])?, ["docker kill weir-t-worker"]);
    assert_eq!(host.script("cluster", &["start-node", "weir-t-worker"])?, ["docker start weir-t-worker"]);
    let error = host.script("cluster", &["stop-node", "postgres"]).unwrap_err().to_string();
    assert!(error.contains("'postgres' is not a worker node"), "{error}");
    Ok(())
}

#[test]
fn the_hub_is_made_at_the_first_exec_and_gets_routes_to_the_pods() -> Result<()> {
    let host = Host::new()?;
    host.script("cluster", &["up"])?;
    let first = host.script("cluster", &["exec", "make", "test-binaries"])?;
    assert_eq!(first[0], "docker build --target hub --tag localhost/weir/hub:dev ROOT");
    assert!(
        first[1].contains("--name weir-t-hub --network kind") && first[1].contains("ROOT:ROOT"),
        "{first:?}"
    );
    assert_eq!(first[3], "docker exec weir-t-hub ip route replace 10.244.1.0/24 via 192.0.2.2");
    assert!(
        first[4].contains("WEIR_HUB_ADDRESS=192.0.2.9")
            && first[4].ends_with("weir-t-hub make test-binaries")
    );
    assert_eq!(host.script("cluster", &["exec", "make", "test-binaries"])?, first[4..]);
    Ok(())
}
