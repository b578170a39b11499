//! No crate has an import circle: sibling modules, each with all that is below it, that import each other,
//! directly or through others. A module may use what its ancestors define, and they may use it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::workspace::{Workspace, folder_of};
use crate::{modules, resolve};

/// For a module and a sibling that it imports, the first line of each file that names each item.
type Edges = BTreeMap<(String, String), BTreeMap<(String, String), usize>>;

fn edges(root_file: &Path, base: &Path) -> Edges {
    let modules = modules::read(root_file);
    let mut edges = Edges::new();
    for (user, module) in &modules {
        let file = module.file.strip_prefix(base).unwrap().display().to_string();
        for mention in &module.mentions {
            let Some(provider) = resolve::provider(&modules, user, mention) else { continue };
            let Some(fork) = user.iter().zip(&provider).position(|(a, b)| a != b) else { continue };
            let places = edges.entry((user[..=fork].join("::"), provider[..=fork].join("::"))).or_default();
            let imported = |name| module.imports.iter().any(|import| import.name.as_ref() == Some(name));
            let has_place = places.keys().any(|(known, _)| *known == file);
            if mention.is_import || !has_place || !imported(&mention.path[0]) {
                places.entry((file.clone(), mention.path.join("::"))).or_insert(mention.line);
            }
        }
    }
    edges
}

fn reachable<'a>(edges: &'a Edges, start: &'a str) -> BTreeSet<&'a str> {
    let (mut seen, mut next) = (BTreeSet::new(), vec![start]);
    while let Some(module) = next.pop() {
        let imported = edges.keys().filter(|(from, _)| from == module).map(|(_, to)| to.as_str());
        next.extend(imported.filter(|to| seen.insert(*to)));
    }
    seen
}

/// Describes each circle of the crate, with the places of its edges.
fn circles(root_file: &Path, base: &Path) -> Vec<String> {
    let edges = edges(root_file, base);
    let mut circles = BTreeMap::<Vec<&str>, String>::new();
    for ((from, to), places) in &edges {
        let mut members: Vec<_> = reachable(&edges, to).into_iter().collect();
        members.retain(|member| reachable(&edges, member).contains(to.as_str()));
        if members.contains(&from.as_str()) {
            let text = circles.entry(members).or_default();
            *text += &format!("  {from} -> {to}\n");
            for ((file, item), line) in places {
                *text += &format!("    {file}:{line}: {item}\n");
            }
        }
    }
    circles.iter().map(|(members, edges)| format!("circle of {}\n{edges}", members.join(", "))).collect()
}

#[test]
fn no_crate_has_an_import_circle() {
    let workspace = Workspace::weir();
    let roots = workspace.packages.iter().flat_map(|package| package.library.iter().chain(&package.programs));
    let found: Vec<_> = roots.flat_map(|root| circles(root, &workspace.root)).collect();
    assert!(found.is_empty(), "move what these modules share into one below them:\n\n{}", found.join("\n"));
}

fn circles_in(files: &[(&str, &str)]) -> Vec<String> {
    let folder = folder_of(files);
    circles(&folder.path().join("lib.rs"), folder.path())
}

/// Whether `a` closes a circle, in a crate where `b` imports it.
fn closes_a_circle(root: &str, a: &str) -> bool {
    let b = "use crate::a::A; pub struct B; pub fn f() {} fn hidden() {} pub mod deep { pub struct D; }";
    let (root, a) = (format!("mod a; mod b; {root}"), format!("pub struct A; {a}"));
    !circles_in(&[("lib.rs", &root), ("a.rs", &a), ("b.rs", b)]).is_empty()
}

#[test]
fn a_circle_is_found_however_its_path_is_written() {
    for (root, a) in [
        ("", "use crate::b::B;"),
        ("", "use super::b::{self as other};"),
        ("", "use crate::{b::deep::*};"),
        ("", "fn g() { use crate::b::f; }"),
        ("", "fn g() -> Vec<self::super::b::B> {}"),
        ("", "fn g() { assert!(matches!(x, 0..crate::b::MAX)); }"),
        ("", "macro_rules! m { () => { $crate::b::f() } }"),
        ("", r#"struct S { #[serde(default = "crate::b::f")] x: () }"#),
        ("", "mod below { use super::super::b::B; }"),
        ("", "#[cfg(not(test))] use crate::b::B;"),
        ("", "use super::*; fn g() { b::f() }"),
        ("pub use b::B;", "use crate::B;"),
        ("use self::b::B as C;", "fn g(_: super::C) {}"),
        ("pub use b::*;", "use crate::B;"),
        ("pub use b::*;", "use crate::deep::D;"),
        ("pub use a::*; pub use b::*;", "use super::*; fn g() { f() }"),
        ("mod c { pub use crate::b::B; }", "use crate::c::B;"),
    ] {
        assert!(closes_a_circle(root, a), "{root} {a}");
    }
}

#[test]
fn tests_and_what_a_parent_defines_close_no_circle() {
    for (root, a) in [
        ("", "#[cfg(test)] use crate::b::B;"),
        ("", "#[cfg(test)] mod tests { use crate::b::B; }"),
        ("", "impl A { #[cfg(test)] fn g(_: crate::b::B) {} }"),
        ("", "/// See [`crate::b::B`].\nfn g() { println!(\"crate::b::B\") }"),
        ("", "use other::b::B;"),
        ("pub struct Root(b::B);", "use crate::Root;"),
        ("fn b() {}", "fn g() { crate::b() }"),
        ("pub use b::*;", "use super::*; fn g(b: u8) { hidden(b); dbg!(x.f()); }"),
        ("pub use b::*; pub use other::B;", "use crate::B;"),
    ] {
        assert!(!closes_a_circle(root, a), "{root} {a}");
    }
}

#[test]
fn a_circle_is_shown_with_the_place_of_each_edge() {
    let found = circles_in(&[
        ("lib.rs", "mod top; pub use top::Z;"),
        ("top/mod.rs", "mod outside; mod x; mod y; mod z; pub use z::*;"),
        ("top/outside.rs", "use super::x::X;"),
        ("top/x.rs", "mod below; pub struct X;"),
        ("top/x/below.rs", "\nuse crate::top::y::Y;\nfn f(_: Y) {}"),
        ("top/y.rs", "\n\npub struct Y(crate::Z);"),
        ("top/z.rs", "pub struct Z(super::x::X);"),
    ]);
    let expected = "\
circle of top::x, top::y, top::z
  top::x -> top::y
    top/x/below.rs:2: crate::top::y::Y
  top::y -> top::z
    top/y.rs:3: crate::Z
  top::z -> top::x
    top/z.rs:1: super::x::X
";
    assert_eq!(found, [expected]);
}
