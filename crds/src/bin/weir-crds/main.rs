//! Writes the CRDs into `crds/` and the chart, and the API reference into `docs/`.
//! Run it after changing a type: `cargo run -p weir-crds`.

mod reference;

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{CustomResourceDefinition, JSON};
use kube::{CustomResourceExt, ResourceExt};
use serde_json::json;

const HEADER: &str = "# Generated from crds/src by `cargo run -p weir-crds`. Do not edit.\n";
const IF_WANTED: &str = "{{- if .Values.crds.install }}\n";
/// Removing the chart must not take the users' resources with it.
const KEEP: [(&str, &str); 2] =
    [("helm.sh/resource-policy", "keep"), ("argocd.argoproj.io/sync-options", "Delete=false,Prune=false")];

fn definitions() -> [CustomResourceDefinition; 4] {
    [
        weir_crds::app::StreamApp::crd(),
        weir_crds::query::StreamQuery::crd(),
        weir_crds::topic::ManagedTopic::crd(),
        weir_crds::connection::KafkaConnection::crd(),
    ]
}

/// Flux and Helm take an object with no status for healthy, so a new one starts out as not yet observed.
fn start_unobserved(definition: &mut CustomResourceDefinition) {
    let schemas = definition.spec.versions.iter_mut().filter_map(|version| version.schema.as_mut());
    for fields in schemas.filter_map(|schema| schema.open_api_v3_schema.as_mut()?.properties.as_mut()) {
        if let Some(status) = fields.get_mut("status") {
            status.default = Some(JSON(json!({"observedGeneration": -1})));
        }
    }
}

/// Each generated file, with the text that it should have.
fn files() -> Result<Vec<(PathBuf, String)>, Box<dyn Error>> {
    let crds = Path::new(env!("CARGO_MANIFEST_DIR"));
    let chart = crds.with_file_name("charts/weir/templates/crds");
    let page = reference::page(&definitions().map(|definition| json!(definition)));
    let mut files = vec![(crds.with_file_name("docs/reference.md"), page)];
    for mut definition in definitions() {
        start_unobserved(&mut definition);
        let name = format!("{}.yaml", definition.spec.names.plural);
        files.push((crds.join(&name), format!("{HEADER}{}", serde_saphyr::to_string(&definition)?)));

        definition.annotations_mut().extend(KEEP.map(|(key, value)| (key.to_owned(), value.to_owned())));
        let template = serde_saphyr::to_string(&definition)?.replace("{{", r#"{{ "{{" }}"#);
        files.push((chart.join(&name), [IF_WANTED, HEADER, &template, "{{- end }}\n"].concat()));
    }
    Ok(files)
}

fn main() -> Result<(), Box<dyn Error>> {
    for (path, text) in files()? {
        if let Some(directory) = path.parent() {
            fs::create_dir_all(directory)?;
        }
        fs::write(&path, text)?;
        println!("wrote {}", path.display());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_checked_in_files_match_the_types() {
        for (path, text) in files().unwrap() {
            let current = fs::read_to_string(&path).is_ok_and(|found| found == text);
            assert!(current, "{} is stale; run `cargo run -p weir-crds`", path.display());
        }
    }
}
