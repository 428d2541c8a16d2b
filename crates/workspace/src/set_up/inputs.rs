//! What a result of set-up depends on.

use std::collections::HashSet;
use std::path::PathBuf;
use std::{fs, io};

use bstr::{BString, ByteSlice};
use gix::ObjectId;
use gix::objs::tree::EntryKind;
use lockwork_core::RepoPath;

use crate::mirror::Mirror;
use crate::objects::blob_id;
use crate::origin::Base;
use crate::root::{join, split};

/// Files that say what to install, besides those with one of the endings below.
const NAMES: [&str; 25] = [
    ".gitmodules",
    ".npmrc",
    ".nvmrc",
    ".python-version",
    ".tool-versions",
    ".yarnrc.yml",
    "Cargo.toml",
    "Gemfile",
    "Pipfile",
    "build.gradle",
    "build.gradle.kts",
    "composer.json",
    "go.mod",
    "go.sum",
    "mix.exs",
    "npm-shrinkwrap.json",
    "package.json",
    "pnpm-workspace.yaml",
    "pom.xml",
    "pyproject.toml",
    "rust-toolchain",
    "rust-toolchain.toml",
    "setup.cfg",
    "setup.py",
    "uv.toml",
];
const ENDINGS: [&str; 6] =
    [".lock", ".lockb", ".lockfile", "-lock.json", "-lock.yaml", ".lock.json"];

/// How a repository is set up.
#[derive(Clone)]
pub struct Recipe {
    commands: Vec<String>,
    /// All else that shapes the result, such as the image.
    surroundings: String,
    /// The names of the files that the commands use are among these.
    words: HashSet<BString>,
}

impl Recipe {
    pub fn new(commands: &[String], surroundings: String) -> Self {
        let words = commands.iter().flat_map(|command| {
            command.split(|c: char| c.is_whitespace() || ";&|<>()'\"=".contains(c))
        });
        // By name alone, since a command may change its folder first.
        let names = words.flat_map(|word| match word.rsplit('/').next().unwrap_or(word) {
            "make" => vec!["Makefile", "makefile", "GNUmakefile"],
            name => vec![name],
        });
        Self { commands: commands.to_vec(), surroundings, words: names.map(Into::into).collect() }
    }

    /// Whether a result made on the base may not suit files that differ at `paths`.
    pub fn is_outdated_by(&self, paths: &[RepoPath]) -> bool {
        paths.iter().any(|path| self.reads(path.as_bstr()))
    }

    fn reads(&self, path: &[u8]) -> bool {
        let (folder, name) = split(path);
        let is_for_pip = || path.contains_str("requirements") || name.starts_with(b"constraints");
        NAMES.iter().any(|known| name == *known)
            || ENDINGS.iter().any(|ending| name.ends_with(ending.as_bytes()))
            || (name.ends_with(b".txt") && is_for_pip())
            || (name.ends_with(b".patch") && split(folder).1 == "patches")
            || self.words.contains(name)
    }

    /// The family of this recipe on this branch, and the key of its result on these lock files.
    pub(super) fn names(&self, mirror: &Mirror, base: &Base) -> io::Result<(String, String)> {
        let digest = |bytes: &[u8]| -> io::Result<String> {
            Ok(blob_id(gix::hash::Kind::Sha256, bytes)?.to_hex_with_len(24).to_string())
        };
        // Commits that are on no branch have no reason to trust each other.
        let line = base.branch.clone().unwrap_or_else(|| format!("at {}", base.commit));
        let recipe = postcard::to_stdvec(&(line, &self.commands, &self.surroundings));
        let family = digest(&recipe.map_err(io::Error::other)?)?;

        // Reading every tree takes a while, and the base seldom moves.
        let (note, prefix) = (notes(mirror).join(&family), format!("{} ", base.commit));
        let noted = fs::read_to_string(&note).unwrap_or_default();
        if let Some(key) = noted.strip_prefix(&prefix).and_then(|rest| rest.strip_suffix('\n')) {
            return Ok((family, key.to_owned()));
        }
        let key = digest(&[family.as_bytes(), &self.inputs(mirror, base.commit)?].concat())?;
        fs::create_dir_all(notes(mirror))?;
        let draft = tempfile::NamedTempFile::new_in(notes(mirror))?;
        fs::write(&draft, format!("{prefix}{key}\n"))?;
        draft.persist(note)?;
        Ok((family, key))
    }

    fn inputs(&self, mirror: &Mirror, commit: ObjectId) -> io::Result<Vec<u8>> {
        let (reader, mut inputs) = (mirror.objects()?.reader(), Vec::new());
        let mut pending = vec![(BString::default(), reader.tree_of(commit)?)];
        while let Some((folder, tree)) = pending.pop() {
            for entry in reader.entries(tree)? {
                let path = join(&folder, &entry.name);
                if entry.kind == EntryKind::Tree {
                    pending.push((path, entry.id));
                } else if entry.kind == EntryKind::Commit || self.reads(&path) {
                    inputs.extend([&path, &b"\0"[..], entry.id.as_bytes()].concat());
                }
            }
        }
        Ok(inputs)
    }
}

/// For small files about a repository's set-ups, which go when its mirror does.
pub(super) fn notes(mirror: &Mirror) -> PathBuf {
    mirror.path().join("set-ups")
}
