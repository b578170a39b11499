//! What Cargo says of a workspace.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub struct Workspace {
    pub root: PathBuf,
    pub packages: Vec<Package>,
}

pub struct Package {
    pub name: String,
    pub folder: PathBuf,
    /// The root file of its library.
    pub library: Option<PathBuf>,
    /// The root files of its binaries and examples.
    pub programs: Vec<PathBuf>,
}

impl Workspace {
    pub fn weir() -> Self {
        let here = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        Self::at(&std::env::var_os("WEIR_WORKSPACE").map_or(here, PathBuf::from))
    }

    pub fn at(root: &Path) -> Self {
        let text = cargo(root, &["metadata", "--no-deps", "--format-version=1"]);
        let metadata: Value = serde_json::from_str(&text).unwrap();
        let packages = metadata["packages"].as_array().unwrap().iter().map(Package::of).collect();
        Self { root: path(&metadata["workspace_root"]), packages }
    }

    /// The packages that a build of `package` alone links, itself first.
    pub fn linked_by(&self, package: &Package) -> Vec<String> {
        let tree =
            cargo(&self.root, &["tree", "--edges=normal", "--prefix=none", "--package", &package.name]);
        tree.lines().filter_map(|line| line.split(' ').next()).map(str::to_owned).collect()
    }
}

impl Package {
    fn of(package: &Value) -> Self {
        let roots = |kinds: &[&str]| -> Vec<PathBuf> {
            let targets = package["targets"].as_array().unwrap().iter();
            let wanted = targets.filter(|target| kinds.iter().any(|kind| target["kind"][0] == *kind));
            wanted.map(|target| path(&target["src_path"])).collect()
        };
        Self {
            name: package["name"].as_str().unwrap().to_owned(),
            folder: path(&package["manifest_path"]).parent().unwrap().to_owned(),
            library: roots(&["lib"]).pop(),
            programs: roots(&["bin", "example"]),
        }
    }
}

fn path(text: &Value) -> PathBuf {
    text.as_str().unwrap().into()
}

fn cargo(root: &Path, args: &[&str]) -> String {
    let output = Command::new(env!("CARGO")).current_dir(root).args(args).arg("--offline").output().unwrap();
    assert!(output.status.success(), "cargo {args:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A temporary folder with these files, each a path and its text.
pub fn folder_of(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let file = folder.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }
    folder
}
