//! Reads the change out of a workspace, as `git add -A` would stage it, without running git there.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;

use bstr::{BStr, BString};
use lockwork_core::RepoPath;
use rustix::fs::Stat;

use crate::change::{Change, FileEdit, Kind, Version};
use crate::checkout::Claim;
use crate::compare::Drift;
use crate::manifest::{Entry, Manifest};
use crate::objects::{Reader, blob_id};
use crate::root::{Contents, Root, ancestors, is_folder, join, names_in, split};
use crate::rules::{Converter, Rules};
use crate::set_up::{Layer, Standing};

pub(crate) const LIMITS: &str = "512 MB, 100,000 new files and folders, or paths of 4,000 bytes";
pub(crate) const MAX_BYTES: u64 = 512_000_000;
const MAX_NEW_ENTRIES: usize = 100_000;
const MAX_PATH_BYTES: usize = 4000;
/// Past this many omitted paths, their folders are named instead.
const MAX_OMITTED: usize = 1000;

pub(crate) fn capture(
    root: &Root,
    manifest: &Manifest,
    layer: Option<&Layer>,
    drift: &Drift,
    reader: Reader,
    claim: &Claim,
) -> io::Result<Change> {
    let mut capture = Capture {
        root,
        manifest,
        layer,
        reader,
        rules: Rules::new()?,
        converter: Converter::new(claim.base.kind()),
        candidates: BTreeMap::new(),
        omitted: BTreeSet::new(),
        new_entries: 0,
        bytes_left: MAX_BYTES,
        change: claim.empty_change(),
    };
    for path in &drift.paths {
        capture.find_tracked(path.as_ref())?;
    }
    capture.find_on_disk(&drift.paths)?;
    for path in claim.carried.iter().map(RepoPath::as_bstr) {
        capture.rules.load_above(root, path)?;
        if manifest.entry(path).is_none_or(|entry| entry.kind == Kind::Folder) {
            capture.candidates.entry(path.to_owned()).or_default();
        }
    }
    for path in claim.private.iter().map(RepoPath::as_bstr) {
        if manifest.entry(path).is_none() {
            capture.candidates.remove(path);
        }
    }
    // Smallest first, so that a stray archive cannot crowd out the work.
    let mut candidates: Vec<_> = std::mem::take(&mut capture.candidates).into_iter().collect();
    candidates.sort_by_key(|(_, candidate)| candidate.stored_size + candidate.size_on_disk);
    for (path, candidate) in candidates {
        capture.read(path, &candidate)?;
    }
    capture.change.files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    capture.change.omitted = capture.omitted.into_iter().map(RepoPath::new).collect();
    Ok(capture.change)
}

/// A path that may have changed.
#[derive(Default)]
struct Candidate<'a> {
    tracked: Option<&'a Entry>,
    stored_size: u64,
    size_on_disk: u64,
}

struct Capture<'a> {
    root: &'a Root,
    manifest: &'a Manifest,
    layer: Option<&'a Layer>,
    reader: Reader,
    rules: Rules,
    converter: Converter,
    candidates: BTreeMap<BString, Candidate<'a>>,
    omitted: BTreeSet<BString>,
    new_entries: usize,
    bytes_left: u64,
    change: Change,
}

impl Capture<'_> {
    /// Every tracked file at or below `path` is a candidate, ignored or not.
    fn find_tracked(&mut self, path: &BStr) -> io::Result<()> {
        let manifest = self.manifest;
        let below = manifest.folders_from(path).flat_map(|(path, folder)| {
            folder.entries.iter().map(move |entry| (join(path, &entry.name), entry))
        });
        let at = manifest.entry(path).map(|entry| (path.to_owned(), entry));
        for (path, entry) in at.into_iter().chain(below).filter(|(_, e)| e.kind != Kind::Folder) {
            let stored_size = self.reader.size(entry.id)?;
            self.candidates
                .insert(path, Candidate { tracked: Some(entry), stored_size, size_on_disk: 0 });
        }
        Ok(())
    }

    /// Takes one entry from each of `starts` in turn, so that a flood in one folder cannot use up
    /// the limit before the others are read.
    fn find_on_disk(&mut self, starts: &[BString]) -> io::Result<()> {
        let mut walks: VecDeque<Vec<BString>> =
            starts.iter().map(|path| vec![path.clone()]).collect();
        while let Some(mut pending) = walks.pop_front() {
            let Some(path) = pending.pop() else { continue };
            self.visit(path, &mut pending)?;
            walks.push_back(pending);
        }
        Ok(())
    }

    fn visit(&mut self, path: BString, pending: &mut Vec<BString>) -> io::Result<()> {
        if path.len() > MAX_PATH_BYTES {
            self.omit(path);
            return Ok(());
        }
        let Some(stat) = self.root.stat(path.as_ref())? else { return Ok(()) };
        if !self.admits(path.as_ref(), &stat)? {
            return Ok(());
        }
        if !is_folder(&stat) {
            self.candidates.entry(path).or_default().size_on_disk = stat.st_size as u64;
        } else if let Some(folder) = self.root.folder(path.as_ref())? {
            for name in names_in(folder)? {
                pending.push(join(&path, &name?));
            }
        }
        Ok(())
    }

    fn admits(&mut self, path: &BStr, stat: &Stat) -> io::Result<bool> {
        // A nested repository's files are ordinary files, but its `.git` is not read.
        if split(path).1 == ".git" {
            return Ok(false);
        }
        let is_ignored = self.rules.ignore(self.root, path, is_folder(stat))?;
        if self.candidates.contains_key(path) && !is_folder(stat) {
            return Ok(true);
        }
        // Our rules do not reach into another repository, and a write there must not vanish. One
        // that set-up filled has its own rules in place.
        let is_filled = |submodule| self.layer.is_some_and(|layer| layer.holds(submodule));
        if is_ignored && self.submodule_above(path).is_none_or(is_filled) {
            return Ok(false);
        }
        if let Some(layer) = self.layer.filter(|_| self.manifest.entry(path).is_none()) {
            match layer.standing(self.root, path, stat)? {
                Standing::SetUps => return Ok(false),
                Standing::Shared => return Ok(true),
                Standing::Agents => {}
            }
        }
        self.new_entries += 1;
        if self.new_entries > MAX_NEW_ENTRIES {
            self.omit(path.to_owned());
            return Ok(false);
        }
        Ok(true)
    }

    fn submodule_above<'p>(&self, path: &'p [u8]) -> Option<&'p [u8]> {
        let mut tracked =
            ancestors(path).skip(1).map_while(|it| Some((it, self.manifest.entry(it)?)));
        tracked.find(|(_, entry)| entry.kind == Kind::Submodule).map(|(folder, _)| &**folder)
    }

    fn read(&mut self, path: BString, candidate: &Candidate<'_>) -> io::Result<()> {
        let Some(room) = self.bytes_left.checked_sub(candidate.stored_size) else {
            self.omit(path);
            return Ok(());
        };
        let contents = match self.rules.files.remove(&path) {
            Some(contents) => contents,
            None => self.root.read(path.as_ref(), room)?,
        };
        let hash = self.change.base.kind();
        let on_disk = match contents {
            Contents::Found(kind, bytes) => Some((kind, bytes)),
            Contents::Absent => None,
            Contents::TooLarge => {
                self.omit(path);
                return Ok(());
            }
        };
        if let (Some(entry), Some((kind, bytes))) = (candidate.tracked, &on_disk)
            && entry.kind == *kind
            && entry.id_on_disk() == blob_id(hash, bytes)?
        {
            return Ok(());
        }

        let before = candidate.tracked.map(|entry| self.stored(entry)).transpose()?;
        let mut after = None;
        if let Some((kind, bytes)) = on_disk {
            let stored = before.as_ref().map(|version| version.bytes.as_slice());
            let bytes =
                self.converter.for_git(&self.rules.attributes, path.as_ref(), kind, bytes, stored);
            after = Some(Version { kind, id: blob_id(hash, &bytes)?, bytes: bytes.into() });
        }
        if before != after {
            let size = after.as_ref().map_or(0, |version| version.bytes.len() as u64);
            self.bytes_left = room.saturating_sub(size);
            let within_submodule = self.submodule_above(&path).is_some();
            let path = RepoPath::new(path);
            self.change.files.push(FileEdit { path, before, after, within_submodule });
        }
        Ok(())
    }

    fn stored(&self, entry: &Entry) -> io::Result<Version> {
        let bytes = match entry.kind {
            // As git shows a submodule in a diff.
            Kind::Submodule => format!("Subproject commit {}\n", entry.id).into_bytes(),
            _ => self.reader.blob(entry.id)?,
        };
        Ok(Version { kind: entry.kind, id: entry.id, bytes: bytes.into() })
    }

    /// No path is ever just dropped: excluding those that are named must leave a whole change.
    fn omit(&mut self, path: BString) {
        if ancestors(&path).any(|folder| self.omitted.contains(folder)) {
            return;
        }
        self.omitted.insert(path);
        while self.omitted.len() > MAX_OMITTED {
            let depth = |path: &BString| ancestors(path).count();
            let deepest = self.omitted.iter().map(depth).max();
            let shortened = |path: &BString| {
                if Some(depth(path)) == deepest { split(path).0.to_owned() } else { path.clone() }
            };
            self.omitted = self.omitted.iter().map(shortened).collect();
        }
    }
}
