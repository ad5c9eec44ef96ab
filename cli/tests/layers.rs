//! The source of every crate is in layers: nothing uses what uses it.
//!
//! The files and folders within any folder form no circle, except between a `mod.rs` and the files beside it. A name
//! counts for the file that defines it, whoever re-exports it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// A module's path from its crate's root.
type Module = Vec<String>;

/// The engine's layers, from the top. The architecture page lists them in the same order.
const ENGINE: [&str; 15] = [
    "api", "stages", "journal", "ops", "data", "planner", "plan", "expr", "model", "keyed", "codec", "value", "time",
    "error", "prefetch",
];

/// Each module's code, without comments and unit tests.
struct Crate(BTreeMap<Module, String>);

impl Crate {
    fn read(name: &str) -> Self {
        let mut source = Self(BTreeMap::new());
        source.add(&Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name).join("src"), &[]);
        source
    }

    fn add(&mut self, folder: &Path, module: &[String]) {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            let stem = path.file_stem().unwrap().to_str().unwrap();
            let own = if ["mod", "lib", "main"].contains(&stem) { module.to_vec() } else { child(module, stem) };
            if path.is_dir() {
                self.add(&path, &own);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                self.0.insert(own, code(&std::fs::read_to_string(&path).unwrap()));
            }
        }
    }

    /// The module that defines what `path` names in `module`, if it is in this crate.
    fn home(&self, module: &[String], path: &[String]) -> Option<Module> {
        let (mut at, mut rest) = match path[0].as_str() {
            "crate" => (Vec::new(), &path[1..]),
            first if first == "super" || self.0.contains_key(&child(module, first)) => (module.to_vec(), path),
            _ => return None,
        };
        while let Some((name, after)) = rest.split_first() {
            if name == "super" {
                at.pop();
            } else if self.0.contains_key(&child(&at, name)) {
                at.push(name.clone());
            } else {
                let imports = uses(&self.0[&at]).flat_map(|(_, statement)| paths(statement));
                let mut homes = imports.filter(|own| own.last() == Some(name)).filter_map(|own| self.home(&at, &own));
                return homes.next().or(Some(at.clone()));
            }
            rest = after;
        }
        Some(at)
    }

    /// Per folder, which of its parts uses which. Its `mod.rs` is the part with no name.
    fn graphs(&self) -> BTreeMap<Module, BTreeSet<(String, String)>> {
        let mut graphs = BTreeMap::<_, BTreeSet<_>>::new();
        for (module, code) in &self.0 {
            let exports = uses(code).filter(|(is_public, _)| *is_public);
            let body =
                exports.fold(code.clone(), |body, (_, statement)| body.replace(&format!("use {statement};"), ""));
            for home in paths(&body).iter().filter_map(|path| self.home(module, path)).filter(|home| home != module) {
                let common = module.iter().zip(&home).take_while(|(a, b)| a == b).count();
                let part = |of: &Module| of.get(common).cloned().unwrap_or_default();
                graphs.entry(module[..common].to_vec()).or_default().insert((part(module), part(&home)));
            }
        }
        graphs
    }

    fn circles(&self) -> Vec<String> {
        let mut circles = Vec::new();
        for (folder, edges) in self.graphs() {
            let is_folder = |part: &str| {
                self.0.keys().any(|own| own.split_last().is_some_and(|(_, parent)| parent == child(&folder, part)))
            };
            // A `mod.rs` and the files beside it may use one another.
            let without_mod = edges.iter().filter(|(user, _)| !user.is_empty()).cloned().collect();
            for start in edges.iter().map(|(user, _)| user).collect::<BTreeSet<_>>() {
                let way = way_back(if folder.is_empty() || is_folder(start) { &edges } else { &without_mod }, start);
                circles.extend(way.map(|way| format!("in src/{}: {}", folder.join("/"), way.join(" uses "))));
            }
        }
        circles
    }
}

fn child(module: &[String], name: &str) -> Module {
    [module, &[name.to_owned()]].concat()
}

fn code(text: &str) -> String {
    let before_tests = text.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default();
    before_tests.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

/// What follows each `use`, and whether it is a re-export.
fn uses(code: &str) -> impl Iterator<Item = (bool, &str)> {
    code.split(';').filter_map(|statement| {
        let (before, tree) = statement.rsplit_once("use ")?;
        let visibility = before.rsplit('\n').next()?.trim();
        ["", "pub", "pub(crate)", "pub(super)"].contains(&visibility).then_some((!visibility.is_empty(), tree))
    })
}

/// All paths of two names or more, with the braces of a `use` multiplied out.
fn paths(code: &str) -> Vec<Module> {
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
    let (mut found, mut prefixes, mut path, mut rest) = (Vec::new(), Vec::<Module>::new(), Vec::new(), code);
    while let Some(next) = rest.chars().next() {
        let (name, after) = rest.split_at(rest.find(|c| !is_in_name(c)).unwrap_or(rest.len()));
        if name.is_empty() {
            prefixes.truncate(prefixes.len().saturating_sub(usize::from(next == '}')));
            (path, rest) = (prefixes.last().cloned().unwrap_or_default(), &rest[next.len_utf8()..]);
            continue;
        }
        path.push(name.to_owned());
        rest = after.strip_prefix("::").unwrap_or(after);
        if let Some(inside) = after.strip_prefix("::{") {
            prefixes.push(path.clone());
            rest = inside;
        } else if path.len() > 1 && !rest.starts_with(is_in_name) {
            found.push(path.clone());
        }
    }
    found
}

/// The shortest way from a part back to itself.
fn way_back(edges: &BTreeSet<(String, String)>, start: &str) -> Option<Vec<String>> {
    let (mut ways, mut seen) = (std::collections::VecDeque::from([vec![start.to_owned()]]), BTreeSet::new());
    while let Some(way) = ways.pop_front() {
        for (_, used) in edges.iter().filter(|(user, used)| way.last() == Some(user) && seen.insert(used.clone())) {
            if used == start {
                return Some(child(&way, used));
            }
            ways.push_back(child(&way, used));
        }
    }
    None
}

#[test]
fn no_crate_has_a_circle() {
    let circles =
        ["seda", "epl", "lisep", "io", "cli", "python", "benches"].map(|name| (name, Crate::read(name).circles()));
    assert!(circles.iter().all(|(_, own)| own.is_empty()), "{circles:#?}");
}

#[test]
fn each_layer_of_the_engine_uses_only_those_below_it() {
    let source = Crate::read("lisep");
    let rank =
        |layer: &str| ENGINE.iter().position(|own| *own == layer).unwrap_or_else(|| panic!("`{layer}` is no layer"));
    for (user, used) in &source.graphs()[&Module::new()] {
        assert!(rank(user) < rank(used), "`{user}` uses `{used}`, which is above it");
    }
    for (module, code) in source.0.iter().filter(|(module, _)| !module.is_empty()) {
        for path in paths(code).iter().filter(|path| path[0] == "crate") {
            assert!(ENGINE.contains(&&*path[1]), "{module:?} names {path:?} through the crate's root");
        }
    }
}

#[test]
fn a_circle_is_found_behind_braces_and_re_exports() {
    let with = |low: &str| {
        let files = [
            ("", "pub use high::Door;"),
            ("high", "pub use door::Door;"),
            ("high door", "use crate::{low::{self, Key}};"),
            ("low", low),
        ];
        let module = |path: &str| path.split_whitespace().map(str::to_owned).collect();
        Crate(files.into_iter().map(|(path, text)| (module(path), code(text))).collect()).circles()
    };
    assert_eq!(with("/// See [`crate::Door`].\npub struct Key;"), [""; 0]);
    assert_eq!(
        with("pub struct Key(crate::Door);"),
        ["in src/: high uses low uses high", "in src/: low uses high uses low"]
    );
}

#[test]
fn the_manual_names_only_files_that_exist() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    for page in ["architecture.md", "papers.md"] {
        let text = std::fs::read_to_string(root.join("docs").join(page)).unwrap();
        let prose: String = text.split("```").step_by(2).collect();
        let is_path = |code: &&str| !code.contains(' ') && (code.contains('/') || code.ends_with(".rs"));
        for path in prose.split('`').skip(1).step_by(2).filter(is_path) {
            assert!(root.join(path).exists() || root.join("lisep/src").join(path).exists(), "{page} names `{path}`");
        }
    }
}
