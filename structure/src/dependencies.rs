//! Crates point one way: no library links a program, and no pure crate links a client, a runtime or a store.

use crate::purity::{is_pure, marked};
use crate::workspace::{Package, Workspace, folder_of};

const IMPURE: [&str; 5] = ["k8s-openapi", "kube", "rdkafka", "rocksdb", "tokio"];

fn faults(workspace: &Workspace) -> Vec<String> {
    // weir-crds has a binary too, which only generates files.
    let is_library = |package: &&Package| {
        package.folder.starts_with(workspace.root.join("lib")) || package.name == "weir-crds"
    };
    let (libraries, programs): (Vec<_>, Vec<_>) = workspace.packages.iter().partition(is_library);
    let mut faults = Vec::new();
    for library in libraries {
        let linked = workspace.linked_by(library);
        let impure = IMPURE.into_iter().filter(|_| is_pure(library));
        let forbidden = impure.chain(programs.iter().map(|program| program.name.as_str()));
        let found = forbidden.filter(|name| linked.iter().any(|linked| linked == name));
        faults.extend(found.map(|name| format!("{} links {name}", library.name)));
    }
    faults.sort();
    faults
}

#[test]
fn libraries_link_no_program_and_pure_ones_no_client() {
    let faults = faults(&Workspace::weir());
    assert!(faults.is_empty(), "{faults:#?}\n`cargo tree --package LIBRARY --invert OTHER` shows how");
}

#[test]
fn a_forbidden_link_is_found_through_other_crates_and_their_features() {
    let manifest = |name: &str, rest: &str| format!("[package]\nname = '{name}'\nedition = '2024'\n{rest}");
    let user = |name, features| {
        manifest(name, &format!("[dependencies]\ntypes = {{ path = '../types', features = {features} }}"))
    };
    let folder = folder_of(&[
        ("Cargo.toml", "[workspace]\nresolver = '3'\nmembers = ['lib/*', 'program']"),
        ("program/Cargo.toml", &manifest("program", "")),
        ("program/src/lib.rs", ""),
        ("lib/kube/Cargo.toml", &manifest("kube", "")),
        ("lib/kube/src/lib.rs", ""),
        (
            "lib/types/Cargo.toml",
            &manifest("types", "[dependencies]\nkube = { path = '../kube', optional = true }"),
        ),
        ("lib/types/src/lib.rs", ""),
        ("lib/clean/Cargo.toml", &user("clean", "[]")),
        ("lib/clean/src/lib.rs", &marked("")),
        ("lib/tainted/Cargo.toml", &user("tainted", "['kube']")),
        ("lib/tainted/src/lib.rs", &marked("")),
        ("lib/client/Cargo.toml", &user("client", "['kube']")),
        ("lib/client/src/lib.rs", ""),
        ("lib/upward/Cargo.toml", &manifest("upward", "[dependencies]\nprogram.path = '../../program'")),
        ("lib/upward/src/lib.rs", ""),
    ]);
    assert_eq!(faults(&Workspace::at(folder.path())), ["tainted links kube", "upward links program"]);
}
