//! The set of host paths that show, and of those hidden beneath them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use lockwork_guest::{TMP, WORKSPACE};

use crate::plan::{Placement, What};

/// The sandbox has its own of each, and nothing may be mounted in them.
const RESERVED: [&str; 6] = [WORKSPACE, "/lockwork", "/proc", "/dev", "/var/tmp", "/etc/passwd"];

/// Where package managers keep tokens, relative to a prefix that they are installed under.
const PREFIX_CREDENTIALS: [&str; 5] =
    ["pip.conf", "etc/pip.conf", "etc/npmrc", "etc/gitconfig", "lib/node_modules/npm/.npmrc"];

/// These stay hidden even if the operator shows a folder above them.
const HOME_CREDENTIALS: [&str; 19] = [
    ".aws",
    ".cargo/config.toml",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude",
    ".claude.json",
    ".codex",
    ".config",
    ".docker",
    ".git-credentials",
    ".gnupg",
    ".kube",
    ".m2/settings.xml",
    ".netrc",
    ".npmrc",
    ".pi",
    ".pip",
    ".pypirc",
    ".ssh",
];

pub struct Tree {
    home: Option<PathBuf>,
    /// These two hold canonical paths, so that no other name gets round a hidden one.
    shown: BTreeSet<PathBuf>,
    hidden: BTreeSet<PathBuf>,
    /// From the name that programs use to the canonical one.
    links: BTreeMap<PathBuf, PathBuf>,
}

impl Tree {
    pub fn new(home: Option<PathBuf>) -> Self {
        let home = home.and_then(|home| home.canonicalize().ok());
        Self { home, shown: BTreeSet::new(), hidden: BTreeSet::new(), links: BTreeMap::new() }
    }

    /// Shows `path` if it exists and may be shown. A link that leads to the home folder may not.
    pub fn show(&mut self, path: &Path) {
        if let Ok(real) = resolve(path)
            && !self.home.as_ref().is_some_and(|home| home.starts_with(&real))
        {
            self.link(path, &real);
            self.shown.insert(real);
        }
    }

    /// The error completes "which …".
    pub fn show_as_told(&mut self, path: &str) -> Result<(), &'static str> {
        let path = match (path.strip_prefix("~/"), &self.home) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => PathBuf::from(path),
        };
        let real = resolve(&path)?;
        self.link(&path, &real);
        self.shown.insert(real);
        Ok(())
    }

    pub fn hide(&mut self, path: &Path) {
        // One call settles it for most, which do not exist.
        if path.exists() {
            self.hidden.extend(path.canonicalize());
        }
    }

    /// As `hide`, for a folder that may be made only later.
    pub fn hide_in_advance(&mut self, path: &Path) {
        let through = |above: &Path| {
            let real = above.canonicalize().ok()?;
            Some(real.iter().chain(path.strip_prefix(above).ok()?).collect::<PathBuf>())
        };
        self.hidden.extend(path.ancestors().find_map(through));
    }

    pub fn hide_credentials_of(&mut self, prefix: &Path) {
        for file in PREFIX_CREDENTIALS {
            self.hide(&prefix.join(file));
        }
    }

    pub fn hide_credentials(&mut self) {
        if let Some(home) = self.home.clone() {
            for file in HOME_CREDENTIALS {
                self.hide(&home.join(file));
            }
            // People's homes may lie in /usr/home. A daemon's, such as /usr/sbin, must still show.
            if home.starts_with("/usr/home") && !self.shown.contains(&home) {
                self.hide(&home);
            }
        }
    }

    /// Whether anything of this folder shows. If so, it is made reachable by this name.
    pub fn reach(&mut self, folder: &Path) -> bool {
        let Ok(real) = resolve(folder) else { return false };
        let holds_shown = self.shown.iter().any(|path| path.parent() == Some(&real));
        let reachable = holds_shown || self.shows(&real);
        if reachable {
            self.link(folder, &real);
        }
        reachable
    }

    /// Whether this folder does not show, and would if the operator named it.
    pub fn leaves_out(&self, folder: &Path) -> bool {
        resolve(folder)
            .is_ok_and(|real| real.is_dir() && !self.shows(&real) && !self.hidden.contains(&real))
    }

    /// The nearest rule decides, and hiding wins a tie.
    fn shows(&self, path: &Path) -> bool {
        let ruled = |path: &&Path| self.hidden.contains(*path) || self.shown.contains(*path);
        path.ancestors().find(ruled).is_some_and(|path| !self.hidden.contains(path))
    }

    fn link(&mut self, name: &Path, real: &Path) {
        if name != real && !name.components().any(|part| part == Component::ParentDir) {
            self.links.insert(name.components().collect(), real.into());
        }
    }

    pub fn into_placements(self) -> Vec<Placement> {
        let parent_shows = |path: &Path| path.parent().is_some_and(|parent| self.shows(parent));
        let mut all = BTreeMap::new();
        for path in self.shown.iter().chain(&self.hidden) {
            match (parent_shows(path), self.shows(path)) {
                (false, true) => all.insert(path, What::Shown),
                (true, false) => all.insert(path, What::Hidden),
                _ => None,
            };
        }
        for (name, real) in &self.links {
            let under_link = name.ancestors().skip(1).any(|above| self.links.contains_key(above));
            if !under_link && !parent_shows(name) {
                all.insert(name, What::Link(real.clone()));
            }
        }
        all.into_iter().map(|(path, what)| Placement { path: path.clone(), what }).collect()
    }
}

fn resolve(path: &Path) -> Result<PathBuf, &'static str> {
    if !path.is_absolute() {
        return Err("is not a full path");
    }
    let real = path.canonicalize().map_err(|_| "does not exist, or cannot be reached")?;
    let clashes = |path: &Path| {
        let overlaps = |own| path.starts_with(own) || Path::new(own).starts_with(path);
        path == Path::new(TMP) || RESERVED.into_iter().any(overlaps)
    };
    if clashes(path) || clashes(&real) {
        Err("overlaps a folder of the sandbox's own")
    } else if real.to_str().is_none() {
        Err("leads to a name that is not UTF-8")
    } else {
        Ok(real)
    }
}

/// The entries of a folder, or none if it cannot be read.
pub fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

pub fn name_starts_with(path: &Path, prefix: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
}
