//! Finding the operator's toolchains by their known layouts.
//!
//! Only the parts that hold programs show. A folder on `PATH` that fits no layout does not: a
//! personal script may well hold a token.

use std::fs;
use std::path::{Path, PathBuf};

use super::tree::{Tree, children, name_starts_with};
use super::{folder_in, search_path};
use crate::Env;

/// The parts of an installation prefix. Its settings are in `etc`, or in files at its top.
const PREFIX_PARTS: &[&str] = &["bin", "include", "lib", "lib64", "libexec", "share"];

/// A file that marks a prefix as one toolchain's own, and what else of it shows.
const PREFIX_MARKERS: [(&str, &[&str]); 8] = [
    ("pyvenv.cfg", &["pyvenv.cfg"]),
    ("conda-meta", &["conda-meta", "ssl"]),
    ("include/node", &[]),
    ("lib/ruby", &[]),
    ("lib/rustlib", &[]),
    ("pkg/tool", &["VERSION", "go.env", "pkg", "src"]),
    ("lib/jvm.cfg", &["conf", "jmods", "release"]),
    ("Cellar", &["Cellar", "opt"]),
];

/// pyenv, and the managers of other languages that share its layout.
const MANAGER_PARTS: &[&str] =
    &["bin", "libexec", "plugins", "pyenv.d", "rbenv.d", "shims", "version", "versions"];

/// Folders under the home folder that installers fill with compiled programs.
const PROGRAM_FOLDERS: [&str; 3] = [".bun/bin", ".deno/bin", "go/bin"];

/// Passed on, as they choose a version.
const VERSION_CHOICES: [&str; 3] = ["PYENV_VERSION", "RBENV_VERSION", "RUSTUP_TOOLCHAIN"];
/// Passed on if the folder that they name shows.
const LOCATIONS: [&str; 4] = ["CONDA_PREFIX", "GOROOT", "JAVA_HOME", "VIRTUAL_ENV"];

pub fn chooses_version(variable: &str) -> bool {
    VERSION_CHOICES.contains(&variable) || LOCATIONS.contains(&variable)
}

/// Returns the variables that the toolchains need inside.
pub fn show(tree: &mut Tree, env: &Env) -> Env {
    let mut finder = Finder { tree, env, home: folder_in(env, "HOME"), inside: Env::new() };
    finder.rustup();
    finder.uv();
    for folder in search_path(env) {
        finder.path_entry(folder.as_ref());
    }
    for name in LOCATIONS {
        if let Some(prefix) = folder_in(env, name) {
            finder.prefix(&prefix);
            if finder.tree.reach(&prefix.join("bin")) {
                finder.set(name, &prefix);
            }
        }
    }
    let choices = VERSION_CHOICES.iter().filter_map(|&name| env.get_key_value(name));
    finder.inside.extend(choices.map(|(name, value)| (name.clone(), value.clone())));
    finder.inside
}

struct Finder<'a> {
    tree: &'a mut Tree,
    env: &'a Env,
    home: Option<PathBuf>,
    inside: Env,
}

impl Finder<'_> {
    /// `CARGO_HOME` is not passed on: cargo writes there, so it uses the sandbox's home.
    fn rustup(&mut self) {
        if let Some(cargo) = self.location("CARGO_HOME", ".cargo") {
            self.tree.show(&cargo.join("bin"));
            // Container images keep it under /usr/local, which shows.
            for file in ["config", "config.toml", "credentials", "credentials.toml", "git"] {
                self.tree.hide(&cargo.join(file));
            }
        }
        if let Some(rustup) = self.location("RUSTUP_HOME", ".rustup") {
            // It runs nothing unless `update-hashes` exists.
            self.parts(&rustup, &["settings.toml", "toolchains", "update-hashes"]);
            self.set("RUSTUP_HOME", &rustup);
        }
    }

    fn uv(&mut self) {
        let data = self.location("XDG_DATA_HOME", ".local/share");
        let default = data.map(|data| data.join("uv/python")).filter(|it| it.is_dir());
        let pythons = folder_in(self.env, "UV_PYTHON_INSTALL_DIR").or(default);
        if let Some(pythons) = &pythons {
            self.tree.show(pythons);
            children(pythons).for_each(|python| self.tree.hide_credentials_of(&python));
            self.set("UV_PYTHON_INSTALL_DIR", pythons);
        }
        let pythons = pythons.and_then(|folder| folder.canonicalize().ok());
        let programs = self.location("XDG_BIN_HOME", ".local/bin");
        for program in programs.iter().flat_map(|folder| children(folder)) {
            let is_managed =
                |pythons| program.canonicalize().is_ok_and(|it| it.starts_with(pythons));
            if program.ends_with("uv")
                || program.ends_with("uvx")
                || name_starts_with(&program, "python") && pythons.as_ref().is_some_and(is_managed)
            {
                self.tree.show(&program);
            }
        }
    }

    fn path_entry(&mut self, folder: &Path) {
        let Some(parent) = folder.parent() else { return };
        let in_home = |name| self.home.as_ref().is_some_and(|home| home.join(name) == folder);
        if PROGRAM_FOLDERS.into_iter().any(in_home) {
            self.tree.show(folder);
        } else if folder.ends_with("shims") && parent.join("versions").is_dir() {
            self.version_manager(parent);
        } else if folder.ends_with("bin") {
            self.prefix(parent);
        }
    }

    fn version_manager(&mut self, root: &Path) {
        self.parts(root, MANAGER_PARTS);
        for version in children(&root.join("versions")) {
            self.tree.hide_credentials_of(&version);
            children(&version.join("envs")).for_each(|venv| self.tree.hide_credentials_of(&venv));
        }
        if root.join("shims/python").exists() {
            self.set("PYENV_ROOT", root);
        }
    }

    fn prefix(&mut self, prefix: &Path) {
        self.installation(prefix);
        // A virtual environment runs the Python that made it.
        let config = fs::read_to_string(prefix.join("pyvenv.cfg")).unwrap_or_default();
        let mut settings = config.lines().filter_map(|line| line.split_once('='));
        if let Some((_, programs)) = settings.find(|(key, _)| key.trim() == "home") {
            let python = prefix.join("bin/python").canonicalize().unwrap_or_default();
            for base in [Path::new(programs.trim()).parent(), python.ancestors().nth(2)] {
                base.into_iter().for_each(|base| self.installation(base));
            }
        }
    }

    fn installation(&mut self, prefix: &Path) {
        // `~` and `~/.local` are prefixes too, but their `share` holds every program's data.
        let is_shared = |home: &PathBuf| {
            let real = prefix.canonicalize().ok();
            [home, &home.join(".local")].iter().any(|shared| shared.canonicalize().ok() == real)
        };
        let is_system = ["/", "/usr", "/usr/local"].iter().any(|it| prefix == Path::new(it));
        if is_system || self.home.as_ref().is_some_and(is_shared) {
            return;
        }
        let is_python = || children(&prefix.join("lib")).any(|it| it.join("os.py").exists());
        let marked = PREFIX_MARKERS.iter().find(|(marker, _)| prefix.join(marker).exists());
        if let Some(extra) = marked.map(|(_, extra)| *extra).or_else(|| is_python().then_some(&[]))
        {
            self.parts(prefix, PREFIX_PARTS);
            self.parts(prefix, extra);
        }
    }

    fn parts(&mut self, folder: &Path, parts: &[&str]) {
        for part in parts {
            self.tree.show(&folder.join(part));
        }
        self.tree.hide_credentials_of(folder);
    }

    fn location(&self, variable: &str, in_home: &str) -> Option<PathBuf> {
        let default = || self.home.as_ref().map(|home| home.join(in_home));
        folder_in(self.env, variable).or_else(default).filter(|folder| folder.is_dir())
    }

    fn set(&mut self, name: &str, path: &Path) {
        self.inside.insert(name.into(), path.to_string_lossy().into());
    }
}
