//! Files that users write, and what the cluster remembers of those that they applied.

use std::{
    fs,
    io::{self, Read},
    path::Path,
};

use anyhow::{Context, Result};
use kube::ResourceExt;
use serde_json::Value;
use weir_crds::{app::StreamApp, manifest};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub struct File {
    name: String,
    bytes: Vec<u8>,
}

impl File {
    /// `-` is standard input.
    pub fn read(path: &Path) -> Result<Self> {
        let (name, bytes) = if path == Path::new("-") {
            let mut bytes = Vec::new();
            ("standard input".to_owned(), io::stdin().read_to_end(&mut bytes).map(|_| bytes))
        } else {
            (path.display().to_string(), fs::read(path))
        };
        Ok(Self { bytes: bytes.with_context(|| format!("reading {name}"))?, name })
    }

    pub fn app(&self) -> Result<StreamApp> {
        manifest::read_stream_app(&self.bytes).context(self.name.clone())
    }

    /// As they are written, with no defaults.
    pub fn objects(&self, kind: &str) -> Result<Vec<Value>> {
        let read = || -> Result<Vec<Value>> {
            let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
            Ok(serde_saphyr::from_multiple_with_options(&manifest::decode_text(&self.bytes)?, options)?)
        };
        let unwrap_list = |document: Value| document["items"].as_array().cloned().unwrap_or(vec![document]);
        let objects = read().context(self.name.clone())?.into_iter().flat_map(unwrap_list);
        Ok(objects.filter(|object| object["kind"] == kind).collect())
    }
}

/// Who has applied the field at `path` from a manifest. Their next apply sets it again, or removes it.
pub fn applier(object: &impl ResourceExt, path: &[&str]) -> Option<String> {
    let has = |root: &Value, prefix: &str| {
        path.iter().try_fold(root, |value, field| value.get(format!("{prefix}{field}"))).is_some()
    };
    let last_applied =
        object.annotations().get(LAST_APPLIED).and_then(|text| serde_json::from_str(text).ok());
    if last_applied.is_some_and(|manifest| has(&manifest, "")) {
        return Some("kubectl apply".to_owned());
    }
    let mut applies =
        object.managed_fields().iter().filter(|entry| entry.operation.as_deref() == Some("Apply"));
    applies.find(|entry| entry.fields_v1.as_ref().is_some_and(|fields| has(&fields.0, "f:")))?.manager.clone()
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_is_applied_by_either_kind_of_apply_and_not_by_a_patch() {
        let entry = |manager: &str, operation: &str, field: &str| json!({"manager": manager, "operation": operation, "fieldsV1": {"f:spec": {field: {}}}});
        let pod: Pod = serde_json::from_value(json!({"metadata": {
            "annotations": {LAST_APPLIED: r#"{"spec": {"a": 1}}"#},
            "managedFields": [entry("flux", "Apply", "f:b"), entry("kubectl-patch", "Update", "f:c")],
        }}))
        .unwrap();
        let appliers = ["a", "b", "c"].map(|field| applier(&pod, &["spec", field]));
        assert_eq!(appliers, [Some("kubectl apply".to_owned()), Some("flux".to_owned()), None]);
    }
}
