//! `make dist` and `make push`, against a real registry on loopback.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use rstest::rstest;
use serde_json::{Value, json};
use weir_e2e::{
    cluster::{image_tag, run},
    eventually,
    process::Process,
    release, repository,
};

use crate::install::of_kind;

/// The suite's own release, or else one made in `scratch` from what has been built.
fn dist(scratch: &Path) -> Result<PathBuf> {
    if let Some(dist) = release() {
        return Ok(dist);
    }
    let dist = scratch.join("my dist");
    run(Command::new(repository().join("scripts/dist")).arg(&dist).env("WEIR_IMAGE_TAG", image_tag()), "")?;
    Ok(dist)
}

fn push(dist: &Path, registry: &str) -> Result<String> {
    let mut make = Command::new("make");
    make.args(["--no-print-directory", "push", "PLAIN_HTTP=1", &format!("REGISTRY={registry}")]);
    run(make.env("DIST", dist).env_remove("MAKEFLAGS").current_dir(repository()), "")
}

/// Returns it with its address.
fn start_registry(dir: &Path) -> Result<(Process, String)> {
    let storage = json!({"filesystem": {"rootdirectory": dir.join("registry")}});
    let config = json!({"version": "0.1", "storage": storage, "http": {"addr": "127.0.0.1:0"}});
    fs::write(dir.join("registry.json"), config.to_string())?;
    let mut serve = Command::new("docker-registry");
    let registry = Process::spawn("registry", serve.arg("serve").arg(dir.join("registry.json")))?.quiet();
    let address = eventually("the registry to listen", || {
        let log = registry.log()?;
        let address = log.split_once("listening on ").and_then(|(_, rest)| rest.split_once('"'));
        Ok(address.context("it has not said so")?.0.to_owned())
    })?;
    Ok((registry, address))
}

/// Pulls an image, and unpacks its layers in `dir`.
fn pull(image: &str, dir: &Path) -> Result<()> {
    let mut skopeo = Command::new("skopeo");
    skopeo.args(["copy", "--src-tls-verify=false", &format!("docker://{image}")]);
    run(skopeo.arg(format!("dir:{}", dir.display())), "")?;
    let manifest: Value = serde_json::from_slice(&fs::read(dir.join("manifest.json"))?)?;
    for layer in manifest["layers"].as_array().context("no layers")? {
        let file = layer["digest"].as_str().context("no digest")?.trim_start_matches("sha256:");
        run(Command::new("tar").args(["-xf", file]).current_dir(dir), "")?;
    }
    Ok(())
}

#[test]
fn the_pushed_chart_names_the_pushed_images_and_they_hold_the_released_programs() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let dist = dist(scratch.path())?;
    let (_registry, address) = start_registry(scratch.path())?;
    let registry = format!("{address}/team/weir");
    let said = push(&dist, &format!("{registry}/"))?;
    let (chart, version) = (format!("oci://{registry}/charts/weir"), env!("CARGO_PKG_VERSION"));
    ensure!(said.contains(&format!("helm install weir {chart} --version {version}")), "{said}");

    let mut helm = Command::new("helm");
    helm.args(["template", "weir", &chart, "--version", version, "--plain-http", "--output-dir=."]);
    run(helm.current_dir(&scratch), "")?;
    let rendered = fs::read_to_string(scratch.path().join("weir/templates/deployment.yaml"))?;
    let rendered: Vec<Value> = serde_saphyr::from_multiple(&rendered)?;
    let deployment = of_kind(&rendered, "Deployment").next().context("no Deployment")?;
    let operator = &deployment["spec"]["template"]["spec"]["containers"][0];
    let mut args = operator["args"].as_array().into_iter().flatten();
    let sidecar = args.find_map(|arg| arg.as_str()?.strip_prefix("--sidecar-image="));

    for (name, image) in [("operator", operator["image"].as_str()), ("sidecar", sidecar)] {
        let image = image.context("the chart names no image")?;
        assert_eq!(image, format!("{registry}/{name}:{}", image_tag()));
        let (root, program) = (scratch.path().join(name), format!("weir-{name}"));
        pull(image, &root)?;
        let released = fs::read(dist.join("bin").join(&program))?;
        ensure!(fs::read(root.join("usr/local/bin").join(&program))? == released, "{image} differs");
    }
    for program in ["weir-operator", "weir-sidecar", "kubectl-weir"] {
        let said = run(Command::new(dist.join("bin").join(program)).arg("--version"), "")?;
        ensure!(said.trim_end().ends_with(&format!(" {version}")), "{program} says {said:?}");
    }
    Ok(())
}

/// Nothing here is a release, so none of these gets as far as a connection.
#[rstest]
#[case::no_registry("", None, "REGISTRY must be")]
#[case::a_url("http://127.0.0.1:1/weir", None, "with no scheme")]
#[case::an_account_with_no_host("weir", None, "a host and a path")]
#[case::a_tag("127.0.0.1:1/weir:1", None, "a host and a path")]
#[case::words_for_the_shell("127.0.0.1:1/a; true", None, "it is '127.0.0.1:1/a; true'")]
#[case::no_release("127.0.0.1:1/weir", None, "holds no release; run make dist")]
#[case::a_changed_file("127.0.0.1:1/weir", Some("LICENSE"), "have changed; run make dist")]
fn a_push_that_cannot_be_meant_is_refused(
    #[case] registry: &str,
    #[case] changed: Option<&str>,
    #[case] message: &str,
) -> Result<()> {
    let dist = tempfile::tempdir()?;
    if let Some(file) = changed {
        fs::write(dist.path().join(file), "changed")?;
        fs::write(dist.path().join("SHA256SUMS"), format!("{}  {file}\n", "0".repeat(64)))?;
    }
    let error = push(dist.path(), registry).err().context("it was pushed")?.to_string();
    ensure!(error.contains(message), "{error}");
    Ok(())
}
