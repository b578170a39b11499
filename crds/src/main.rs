//! Writes the CRDs into `crds/` and into the chart. Run it after changing a type: `cargo run -p weir-crds`.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResourceExt, ResourceExt};

const HEADER: &str = "# Generated from crds/src by `cargo run -p weir-crds`. Do not edit.\n";
const IF_WANTED: &str = "{{- if .Values.crds.install }}\n";

fn definitions() -> Vec<CustomResourceDefinition> {
    vec![
        weir_crds::connection::KafkaConnection::crd(),
        weir_crds::topic::ManagedTopic::crd(),
        weir_crds::app::StreamApp::crd(),
        weir_crds::query::StreamQuery::crd(),
    ]
}

/// Each generated file, with the text that it should have.
fn files() -> Result<Vec<(PathBuf, String)>, Box<dyn Error>> {
    let crds = Path::new(env!("CARGO_MANIFEST_DIR"));
    let chart = crds.with_file_name("charts/weir/templates/crds");
    let mut files = Vec::new();
    for mut definition in definitions() {
        let name = format!("{}.yaml", definition.spec.names.plural);
        files.push((crds.join(&name), format!("{HEADER}{}", serde_saphyr::to_string(&definition)?)));

        // Uninstalling the chart must not take the users' resources with it.
        definition.annotations_mut().insert("helm.sh/resource-policy".to_owned(), "keep".to_owned());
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
    fn the_checked_in_yaml_matches_the_types() {
        for (path, text) in files().unwrap() {
            let current = fs::read_to_string(&path).is_ok_and(|found| found == text);
            assert!(current, "{} is stale; run `cargo run -p weir-crds`", path.display());
        }
    }
}
