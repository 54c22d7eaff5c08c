//! A crate's modules as its source declares them, and which of them uses which.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{TokenStream, TokenTree};
use syn::{Attribute, Item, UseTree, visit::Visit};

/// The segments of a path. For a module they count from the crate's root.
pub(crate) type Path = Vec<String>;
/// Gives the text of a file below `src`, if there is one.
pub(crate) type Files<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Default)]
struct Module {
    /// What each `use` binds.
    imports: BTreeMap<String, Path>,
    globs: Vec<Path>,
    /// Every path in its code, as written.
    paths: BTreeSet<Path>,
}

pub(crate) struct Crate(BTreeMap<Path, Module>);

impl Crate {
    pub(crate) fn read(files: Files<'_>) -> Self {
        let mut modules = BTreeMap::new();
        let root = files("lib.rs").expect("a crate has a lib.rs");
        Reader { files, modules: &mut modules, at: Path::new() }.read(&root);
        Self(modules)
    }

    /// Each module with each module that defines something that it names.
    pub(crate) fn uses(&self) -> BTreeSet<(Path, Path)> {
        let uses = self.0.iter().flat_map(|(at, module)| {
            module.paths.iter().filter_map(|path| Some((at.clone(), self.resolve(at, path, 0)?)))
        });
        uses.collect()
    }

    /// The module that defines `path` as `at` writes it, unless that is in another crate.
    fn resolve(&self, at: &[String], path: &[String], depth: usize) -> Option<Path> {
        // `use http;` is an import that names itself, and two globs can name each other.
        if depth > 16 {
            return None;
        }
        let (first, rest) = path.split_first()?;
        let (module, child) = (&self.0[at], [at, &path[..1]].concat());
        match first.as_str() {
            "crate" => self.resolve_inside(&[], rest, depth),
            "self" => self.resolve_inside(at, rest, depth),
            "super" => self.resolve_inside(at.split_last()?.1, rest, depth),
            _ if self.0.contains_key(&child) => self.resolve_inside(&child, rest, depth),
            _ => match module.imports.get(first) {
                Some(import) => self.resolve(at, &[import, rest].concat(), depth + 1),
                None => module.globs.iter().find_map(|glob| {
                    self.resolve(&self.resolve(at, glob, depth + 4)?, path, depth + 4)
                }),
            },
        }
    }

    /// A name that a module neither imports nor has as a child is its own, perhaps by a macro.
    fn resolve_inside(&self, at: &[String], path: &[String], depth: usize) -> Option<Path> {
        let is_import = path.first().is_some_and(|name| self.0[at].imports.contains_key(name));
        self.resolve(at, path, depth).or_else(|| (!is_import).then(|| at.to_vec()))
    }
}

struct Reader<'a> {
    files: Files<'a>,
    modules: &'a mut BTreeMap<Path, Module>,
    at: Path,
}

impl Reader<'_> {
    fn read(&mut self, text: &str) {
        self.module();
        self.visit_file(&syn::parse_file(text).expect("the source is Rust"));
    }

    fn module(&mut self) -> &mut Module {
        self.modules.entry(self.at.clone()).or_default()
    }

    /// Reads the module's usual file, and any that a `path` attribute puts in its place.
    fn read_files(&mut self, attributes: &[Attribute]) {
        let (stem, parent) = (self.at.join("/"), self.at[..self.at.len() - 1].join("/"));
        let others = attributes.iter().flat_map(path_attribute);
        let names = [format!("{stem}.rs"), format!("{stem}/mod.rs")]
            .into_iter()
            .chain(others.map(|name| format!("./{parent}/{name}")));
        let texts: Vec<_> = names.filter_map(|name| (self.files)(&name)).collect();
        assert!(!texts.is_empty(), "the module {stem} has no file");
        texts.iter().for_each(|text| self.read(text));
    }

    fn import(&mut self, prefix: &[String], tree: &UseTree) {
        let with = |name: &syn::Ident| match name == "self" && !prefix.is_empty() {
            true => prefix.to_vec(),
            false => [prefix, &[name.to_string()]].concat(),
        };
        let (path, alias) = match tree {
            UseTree::Path(path) => return self.import(&with(&path.ident), &path.tree),
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.import(prefix, tree));
            }
            UseTree::Glob(_) => {
                self.module().globs.push(prefix.to_vec());
                (prefix.to_vec(), None)
            }
            UseTree::Name(name) => (with(&name.ident), with(&name.ident).pop()),
            UseTree::Rename(name) => (with(&name.ident), Some(name.rename.to_string())),
        };
        self.module().imports.extend(alias.map(|alias| (alias, path.clone())));
        self.module().paths.insert(path);
    }
}

impl Visit<'_> for Reader<'_> {
    fn visit_item(&mut self, item: &Item) {
        let attributes: &[Attribute] = match item {
            Item::Const(item) => &item.attrs,
            Item::Enum(item) => &item.attrs,
            Item::Fn(item) => &item.attrs,
            Item::Impl(item) => &item.attrs,
            Item::Macro(item) => &item.attrs,
            Item::Mod(item) => &item.attrs,
            Item::Static(item) => &item.attrs,
            Item::Struct(item) => &item.attrs,
            Item::Trait(item) => &item.attrs,
            Item::Type(item) => &item.attrs,
            Item::Use(item) => &item.attrs,
            _ => &[],
        };
        if !is_for_tests(attributes) {
            syn::visit::visit_item(self, item);
        }
    }

    fn visit_impl_item_fn(&mut self, method: &syn::ImplItemFn) {
        if !is_for_tests(&method.attrs) {
            syn::visit::visit_impl_item_fn(self, method);
        }
    }

    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        self.at.push(module.ident.to_string());
        self.module();
        match &module.content {
            Some((_, items)) => items.iter().for_each(|item| self.visit_item(item)),
            None => self.read_files(&module.attrs),
        }
        self.at.pop();
    }

    fn visit_item_use(&mut self, import: &syn::ItemUse) {
        self.import(&[], &import.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let segments: Path = path.segments.iter().map(|part| part.ident.to_string()).collect();
        // One word in lower case is a variable, even if a module has the same name.
        if segments.len() > 1 || segments[0].starts_with(char::is_uppercase) {
            self.module().paths.insert(segments);
        }
        syn::visit::visit_path(self, path);
    }

    /// `pub(in crate::link)` uses nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.module().paths.extend(paths_in(call.tokens.clone()));
    }
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.into_iter().any(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}

/// The file of `#[cfg_attr(.., path = "file")]`.
fn path_attribute(attribute: &Attribute) -> Option<String> {
    let tokens = attribute.meta.require_list().ok()?.tokens.to_string();
    Some(tokens.split_once("path = \"")?.1.split_once('"')?.0.to_owned())
}

/// A macro's input need not be Rust, so its paths are found as words with `::` between them.
fn paths_in(tokens: TokenStream) -> Vec<Path> {
    let (mut paths, mut path, mut colons) = (Vec::new(), Path::new(), 0);
    for token in tokens {
        match token {
            TokenTree::Punct(mark) if mark.as_char() == ':' => {
                colons += 1;
                continue;
            }
            TokenTree::Ident(word) if colons == 2 => path.push(word.to_string()),
            TokenTree::Ident(word) => {
                paths.push(std::mem::replace(&mut path, vec![word.to_string()]));
            }
            TokenTree::Group(group) => paths.extend(paths_in(group.stream())),
            _ => paths.push(std::mem::take(&mut path)),
        }
        colons = 0;
    }
    paths.into_iter().chain([path]).filter(|path| path.len() > 1).collect()
}
