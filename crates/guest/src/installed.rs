//! Finding an installed program behind its links and wrappers, without running anything.
//!
//! The host does this on its own files, and a guest on those of its image.

mod package;
#[cfg(test)]
mod tests;
mod wrapper;

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use self::package::{Manifest, Package};

const MAX_FINDINGS: usize = 8;
const MAX_WRAPPERS: usize = 4;
const MAX_TEXT_BYTES: u64 = 64 << 10;
const BINARY_MAGIC: &[u8] = b"\x7fELF";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sought {
    pub command: String,
    /// Its name in npm.
    pub package: Option<String>,
    pub search_path: String,
    /// Folders that may not supply it.
    pub not_under: Vec<PathBuf>,
}

/// A command on the search path, and what stands behind it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub command: String,
    /// `None` for a launcher that cannot be seen through, such as a version manager's.
    pub installed: Option<Installed>,
}

/// Its paths hold no links.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Installed {
    pub file: String,
    /// `None` if only the program itself can tell.
    pub version: Option<String>,
    /// Set for a script, to the oldest Node that runs it.
    pub oldest_node: Option<String>,
    /// The files and folders that it needs, and none that holds its user's settings.
    pub parts: Vec<PathBuf>,
}

impl Sought {
    /// In the order of the search path.
    pub fn find(&self) -> Vec<Finding> {
        let barred = Vec::from_iter(self.not_under.iter().flat_map(|it| it.canonicalize()));
        let is_allowed = |path: &Path| !barred.iter().any(|folder| path.starts_with(folder));
        // A project's own programs are on the path while `npm run` is at work.
        let is_shared =
            |folder: &&Path| folder.is_absolute() && !folder.ends_with("node_modules/.bin");
        let finding = |folder: &Path| {
            let command = folder.join(&self.command);
            let file = command.canonicalize().ok().filter(|file| is_executable(file))?;
            let installed = self.behind(file, MAX_WRAPPERS);
            let is_allowed = is_allowed(&folder.canonicalize().ok()?)
                && installed.as_ref().is_none_or(|it| is_allowed(it.file.as_ref()));
            is_allowed.then_some(Finding { command: command.to_str()?.into(), installed })
        };
        let folders = self.search_path.split(':').map(Path::new).filter(is_shared);
        folders.filter_map(finding).take(MAX_FINDINGS).collect()
    }

    fn behind(&self, file: PathBuf, wrappers_left: usize) -> Option<Installed> {
        let package = self.package.as_deref().and_then(|name| Package::around(&file, name));
        if let Some(package) = package {
            return self.in_package(&package, file);
        }
        if is_binary(&file) {
            // By another name it is a version manager, which would pick a program as it starts.
            let name = file.file_name()?.to_str()?;
            return (name.contains(&self.command) || is_version(name))
                .then(|| self.binary(file))?;
        }
        self.behind(wrapper::target(&file, &text_of(&file)?)?, wrappers_left.checked_sub(1)?)
    }

    fn in_package(&self, package: &Package, file: PathBuf) -> Option<Installed> {
        let version = Some(package.manifest.version.clone());
        // A package's script only starts its binary, which is quicker alone and needs no Node.
        let binary = Some(file.clone()).filter(|file| is_binary(file));
        let Some(binary) = binary.or_else(|| package.binary(&self.command)) else {
            let is_for_node = text_of(&file)?.lines().next()?.contains("node");
            return is_for_node.then_some(Installed {
                file: file.to_str()?.into(),
                version,
                oldest_node: Some(package.manifest.oldest_node()),
                parts: vec![package.with_dependencies()?],
            });
        };
        let mut installed = self.binary(binary)?;
        installed.version = installed.version.or(version);
        // An archive with a folder of its own, where the binary has its files beside it.
        if file.parent() == Some(&package.folder) && package.folder.ends_with(&self.command) {
            installed.parts = vec![package.folder.clone()];
        }
        Some(installed)
    }

    fn binary(&self, file: PathBuf) -> Option<Installed> {
        let (folder, name) = (file.parent()?, file.file_name()?.to_str()?);
        let prefix = folder.parent().unwrap_or(folder);
        let mut parts = vec![file.clone()];
        // Claude Code's installer names the file after its version.
        let mut version = is_version(name).then(|| name.to_owned());

        // Codex's bundle. It may have been unpacked into a shared prefix, so only its own parts count.
        let own = |part: &str| prefix.join(format!("{}-{part}", self.command));
        if let Some(manifest) = Manifest::read(&own("package.json")) {
            version = Some(manifest.version);
            parts.extend(["package.json", "path", "resources"].map(own));
            let start = folder.join(format!("{}-", self.command)).into_os_string();
            let is_helper = |it: &PathBuf| {
                it.as_os_str().as_encoded_bytes().starts_with(start.as_encoded_bytes())
                    && is_binary(it)
            };
            parts.extend(children(folder).filter(is_helper));
        }
        if self.command == "node" {
            version = node_version(prefix);
            // Its libraries are there.
            if prefix.join("conda-meta").exists() {
                parts.push(prefix.join("lib"));
            }
        }
        parts.retain(|part| part.canonicalize().is_ok_and(|real| real == *part));
        parts.sort();
        parts.dedup();
        Some(Installed { file: file.to_str()?.into(), version, oldest_node: None, parts })
    }
}

fn node_version(prefix: &Path) -> Option<String> {
    let header = text_of(&prefix.join("include/node/node_version.h"))?;
    let number = |part| {
        let start = format!("#define NODE_{part}_VERSION ");
        header.lines().find_map(|line| line.strip_prefix(&start)).map(str::trim)
    };
    Some([number("MAJOR")?, number("MINOR")?, number("PATCH")?].join("."))
}

fn is_version(name: &str) -> bool {
    name.split('.').map(|number| number.parse::<u64>().is_ok()).eq([true; 3])
}

fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}

fn is_binary(path: &Path) -> bool {
    start_of(path, BINARY_MAGIC.len() as u64).is_some_and(|start| start == BINARY_MAGIC)
}

fn text_of(path: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&start_of(path, MAX_TEXT_BYTES)?).into_owned())
}

fn start_of(path: &Path, max_bytes: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    path.is_file().then(|| File::open(path))?.ok()?.take(max_bytes).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}
