//! A pure crate does no I/O, reads no clock and starts no thread. Clippy checks that, by the lists in
//! `clippy.toml`, in each library that has [`MARK`].

use std::fs;
use std::process::Command;

use crate::workspace::{Package, Workspace, folder_of};

const MARK: &str = "#![cfg_attr(not(test), deny(clippy::disallowed_macros, clippy::disallowed_methods, clippy::disallowed_types))]";

pub fn is_pure(package: &Package) -> bool {
    let compact = |text: &str| text.split_whitespace().collect::<String>();
    package.library.iter().any(|root| compact(&fs::read_to_string(root).unwrap()).contains(&compact(MARK)))
}

/// The root file of a pure crate.
pub fn marked(source: &str) -> String {
    format!("{MARK}\n{source}")
}

#[test]
fn the_pure_crates_are_marked() {
    let packages = Workspace::weir().packages;
    for name in ["weir-engine", "weir-expr", "weir-format", "weir-plan", "weir-supervisor"] {
        assert!(
            packages.iter().any(|package| package.name == name && is_pure(package)),
            "{name} lacks {MARK}"
        );
    }
}

#[test]
fn clippy_refuses_io_clocks_and_threads_in_a_pure_crate_but_not_in_its_tests() {
    let impure = [
        r#"std::fs::read("f")"#,
        r#"std::fs::File::open("f")"#,
        r#"std::path::Path::new("f").exists()"#,
        r#"std::net::TcpStream::connect("")"#,
        r#"std::process::Command::new("p")"#,
        r#"std::env::var("V")"#,
        "std::io::stdin()",
        "println!()",
        "std::time::Instant::now()",
        "std::time::SystemTime::now()",
        "std::time::UNIX_EPOCH.elapsed()",
        "std::thread::spawn(|| ())",
        "std::thread::Builder::new()",
        "std::thread::sleep(std::time::Duration::ZERO)",
    ];
    let lines = impure.map(|call| format!("let _ = || {call};\n")).concat();
    let folder = folder_of(&[("lib.rs", &marked(&format!("pub fn f() {{\n{lines}}}")))]);
    let root = Workspace::weir().root;
    let clippy = |flags: &[&str]| {
        let mut command = Command::new("clippy-driver");
        command.current_dir(folder.path()).env("CLIPPY_CONF_DIR", &root);
        command.args([
            "lib.rs",
            "--edition=2024",
            "--crate-type=lib",
            "--emit=metadata",
            "--error-format=short",
        ]);
        String::from_utf8(command.args(flags).output().unwrap().stderr).unwrap()
    };
    let said = clippy(&[]);
    for (call, line) in impure.iter().zip(3..) {
        let place = format!("lib.rs:{line}:");
        let refused = |text: &str| text.starts_with(&place) && text.contains("error: use of a disallowed");
        assert!(said.lines().any(refused), "{call} passed:\n{said}");
    }
    let said = clippy(&["--cfg=test"]);
    assert!(!said.contains("error"), "{said}");
}
