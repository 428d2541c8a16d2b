//! A package as npm, pnpm, Yarn and Bun lay it out.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{children, is_binary, text_of};

const MODULES: &str = "node_modules";
/// How deep in its package a command may lie.
const MAX_DEPTH: usize = 4;

#[derive(Deserialize)]
pub struct Manifest {
    name: Option<String>,
    pub version: String,
    #[serde(default)]
    engines: BTreeMap<String, String>,
}

pub struct Package {
    pub folder: PathBuf,
    pub manifest: Manifest,
}

impl Manifest {
    pub fn read(path: &Path) -> Option<Self> {
        serde_json::from_str(text_of(path)?.trim_start_matches('\u{feff}')).ok()
    }

    pub fn oldest_node(&self) -> String {
        let oldest = self.engines.get("node").and_then(|range| range.strip_prefix(">="));
        oldest.map_or("0.0.0", str::trim).into()
    }
}

impl Package {
    pub fn around(file: &Path, name: &str) -> Option<Self> {
        file.ancestors().skip(1).take(MAX_DEPTH).find_map(|folder| {
            let manifest = Manifest::read(&folder.join("package.json"))?;
            // Bun links a command straight into the package that is built for this machine.
            let suffix = manifest.name.as_ref()?.strip_prefix(name)?;
            (suffix.is_empty() || suffix.starts_with("-linux-"))
                .then(|| Self { folder: folder.into(), manifest })
        })
    }

    /// From the dependency that is built for this kind of machine.
    pub fn binary(&self, command: &str) -> Option<PathBuf> {
        let processor = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
        let name = format!("{}-linux-{processor}", self.manifest.name.as_ref()?);
        let names = [name.clone(), format!("{name}-musl")];
        let places = self.folder.ancestors().map(|above| above.join(MODULES));
        let mut built = places.flat_map(|modules| names.clone().map(|name| modules.join(name)));
        let built = built.find(|folder| folder.is_dir())?;
        let bundled = children(&built.join("vendor")).map(|target| target.join("bin"));
        let mut files = bundled.chain([built.clone()]).map(|folder| folder.join(command));
        files.find(|file| is_binary(file))?.canonicalize().ok()
    }

    /// `None` for a source checkout that was linked in, which may hold anything.
    pub fn with_dependencies(&self) -> Option<PathBuf> {
        let last = |name| self.folder.ancestors().filter(move |above| above.ends_with(name)).last();
        let modules = last(MODULES)?;
        let is_pnpms_store =
            |above: &&Path| above.ends_with("links") && above.with_file_name("files").is_dir();
        let tree = match last(".pnpm").or_else(|| self.folder.ancestors().find(is_pnpms_store)) {
            Some(store) => store,
            // npm keeps a global package's dependencies inside it.
            None if modules.ends_with("lib/node_modules") => &self.folder,
            None => modules,
        };
        Some(tree.into())
    }
}
