//! Reads a crate's modules: what each defines, imports and mentions. Tests are left out.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use proc_macro2::{Spacing, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Ident, Item, Meta, UseTree, Visibility};

/// The names from a crate's root down to a module. The root has none.
pub type ModulePath = Vec<String>;

pub type Modules = BTreeMap<ModulePath, Module>;

#[derive(Default)]
pub struct Module {
    pub file: PathBuf,
    /// The items other than modules, and whether each is visible outside.
    pub items: BTreeMap<String, bool>,
    pub imports: Vec<Import>,
    /// Every path in the module, those of its imports included.
    pub mentions: Vec<Mention>,
}

pub struct Import {
    /// `None` for a glob.
    pub name: Option<String>,
    pub path: Vec<String>,
    pub public: bool,
}

pub struct Mention {
    pub path: Vec<String>,
    pub line: usize,
    /// Only an import can end in the name of a module.
    pub is_import: bool,
}

pub fn read(root_file: &Path) -> Modules {
    let mut modules = Modules::new();
    read_file(&mut modules, Vec::new(), root_file, root_file.parent().unwrap());
    modules
}

/// `folder` holds the files of the module's children.
fn read_file(modules: &mut Modules, path: ModulePath, file: &Path, folder: &Path) {
    let shown = file.display();
    let text = std::fs::read_to_string(file).unwrap_or_else(|error| panic!("{shown}: {error}"));
    let parsed = syn::parse_file(&text).unwrap_or_else(|error| panic!("{shown}: {error}"));
    let items = if only_for_tests(&parsed.attrs) { &[][..] } else { &parsed.items };
    read_items(modules, path, file, folder, items);
}

fn read_items(modules: &mut Modules, path: ModulePath, file: &Path, folder: &Path, items: &[Item]) {
    let mut module = Module { file: file.to_owned(), ..Module::default() };
    for item in items {
        let (attributes, defined) = outline(item);
        if only_for_tests(attributes) {
            continue;
        }
        let Item::Mod(child) = item else {
            module.items.extend(defined.map(|(name, public)| (name.to_string(), public)));
            module.visit_item(item);
            continue;
        };
        let name = child.ident.to_string();
        let (folder, path) = (folder.join(&name), [&path[..], &[name]].concat());
        if let Some((_, items)) = &child.content {
            read_items(modules, path, file, &folder, items);
        } else {
            let flat = folder.with_extension("rs");
            read_file(modules, path, &if flat.exists() { flat } else { folder.join("mod.rs") }, &folder);
        }
    }
    modules.insert(path, module);
}

/// An item's attributes, and the name that it defines with whether that is visible outside.
fn outline(item: &Item) -> (&[Attribute], Option<(&Ident, bool)>) {
    let named = |name, visibility| Some((name, is_public(visibility)));
    match item {
        Item::Const(it) => (&it.attrs, named(&it.ident, &it.vis)),
        Item::Enum(it) => (&it.attrs, named(&it.ident, &it.vis)),
        Item::Fn(it) => (&it.attrs, named(&it.sig.ident, &it.vis)),
        Item::Static(it) => (&it.attrs, named(&it.ident, &it.vis)),
        Item::Struct(it) => (&it.attrs, named(&it.ident, &it.vis)),
        Item::Trait(it) => (&it.attrs, named(&it.ident, &it.vis)),
        Item::Type(it) => (&it.attrs, named(&it.ident, &it.vis)),
        Item::Union(it) => (&it.attrs, named(&it.ident, &it.vis)),
        Item::Macro(it) => (&it.attrs, it.ident.as_ref().map(|name| (name, true))),
        Item::Impl(it) => (&it.attrs, None),
        Item::Mod(it) => (&it.attrs, None),
        Item::Use(it) => (&it.attrs, None),
        _ => (&[], None),
    }
}

fn is_public(visibility: &Visibility) -> bool {
    !matches!(visibility, Visibility::Inherited)
}

fn only_for_tests(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| match &attribute.meta {
        Meta::List(list) if list.path.is_ident("cfg") => {
            let condition = list.tokens.to_string().replace(' ', "");
            condition == "test" || condition.starts_with("all(test,")
        }
        other => other.path().is_ident("test"),
    })
}

impl Module {
    fn import(&mut self, tree: &UseTree, mut path: Vec<String>, public: bool) {
        let (last, alias, span) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.import(&step.tree, path, public);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.import(tree, path.clone(), public));
            }
            UseTree::Name(it) => (Some(&it.ident), None, it.ident.span()),
            UseTree::Rename(it) => (Some(&it.ident), Some(it.rename.to_string()), it.ident.span()),
            UseTree::Glob(it) => (None, None, it.star_token.span),
        };
        path.extend(last.filter(|name| *name != "self").map(Ident::to_string));
        let name = last.and(alias.or_else(|| path.last().cloned()));
        self.mentions.push(Mention { path: path.clone(), line: span.start().line, is_import: true });
        self.imports.push(Import { name, path, public });
    }

    fn mention(&mut self, path: Vec<String>, line: usize) {
        self.mentions.push(Mention { path, line, is_import: false });
    }

    /// Finds the paths in a macro's or an attribute's arguments, which have no fixed grammar.
    /// An attribute may quote its path, as in `#[serde(with = "crate::hex")]`.
    fn scan(&mut self, tokens: TokenStream, in_attribute: bool) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        for (at, token) in tokens.iter().enumerate() {
            let line = token.span().start().line;
            match (token, &tokens[..at]) {
                (TokenTree::Group(group), _) => self.scan(group.stream(), in_attribute),
                (TokenTree::Literal(text), _) if in_attribute && text.to_string().contains("::") => {
                    let text = text.to_string();
                    self.mention(text.trim_matches('"').split("::").map(str::to_owned).collect(), line);
                }
                (
                    TokenTree::Ident(name),
                    [.., TokenTree::Ident(_), TokenTree::Punct(colon), TokenTree::Punct(_)],
                ) if colon.as_char() == ':' && colon.spacing() == Spacing::Joint => {
                    self.mentions.last_mut().unwrap().path.push(name.to_string());
                }
                // A field or a method, after a single dot, is no path.
                (TokenTree::Ident(_), [.., before, TokenTree::Punct(dot)])
                    if dot.as_char() == '.' && before.to_string() != "." =>
                {
                    self.mention(Vec::new(), line);
                }
                (TokenTree::Ident(name), _) => self.mention(vec![name.to_string()], line),
                _ => {}
            }
        }
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.import(&item.tree, Vec::new(), is_public(&item.vis));
    }

    fn visit_impl_item_fn(&mut self, item: &syn::ImplItemFn) {
        if !only_for_tests(&item.attrs) {
            visit::visit_impl_item_fn(self, item);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if let (None, Some(first)) = (path.leading_colon, path.segments.first()) {
            let names = path.segments.iter().map(|segment| segment.ident.to_string());
            self.mention(names.collect(), first.ident.span().start().line);
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.scan(call.tokens.clone(), false);
    }

    fn visit_meta_list(&mut self, list: &syn::MetaList) {
        self.scan(list.tokens.clone(), true);
    }
}
