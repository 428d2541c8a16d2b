//! One checkout's life: prepared for a run, captured, and put back.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use bstr::{BStr, BString};
use gix::ObjectId;
use lockwork_core::{Code, Context, RepoPath, Result, RunId};
use serde::{Deserialize, Serialize};

use crate::cache;
use crate::capture::capture;
use crate::change::Change;
use crate::compare::{Drift, compare};
use crate::git_dir;
use crate::manifest::Manifest;
use crate::mirror::Mirror;
use crate::origin::Base;
use crate::place::give;
use crate::remove::remove;
use crate::reset::Reset;
use crate::root::{Root, ancestors, split};
use crate::set_up::{Layer, SetUp};
use crate::start::Start;

pub(crate) const TREE: &str = "tree";
pub(crate) const HOME: &str = "home";
const TMP: &str = "tmp";
const INDEX: &str = "index";
pub(crate) const CLAIM: &str = "claim";

/// The sandbox that checkouts are made for.
#[derive(Clone, Copy, Debug)]
pub struct Occupant {
    /// The host user and group that must own the files, if not our own.
    pub owner: Option<(u32, u32)>,
    /// Where the mirror's objects show inside.
    pub objects_path: &'static str,
}

/// Says whose change a checkout holds, and against what.
#[derive(Serialize, Deserialize)]
pub(crate) struct Claim {
    pub run: String,
    pub mirror: String,
    pub base: ObjectId,
    /// Where `base` is a clean merge, which only the mirror has.
    parents: Option<(ObjectId, ObjectId)>,
    /// Files that the run started with. Like tracked ones, no rule can ignore them.
    pub carried: Vec<RepoPath>,
    /// The user's copied files, which are never part of a change.
    pub private: Vec<RepoPath>,
    secrets: Vec<String>,
}

impl Claim {
    /// Only a claim that is known to be absent frees a checkout. One that cannot be read may still
    /// guard work.
    pub fn is_absent(folder: &Path) -> bool {
        matches!(folder.join(CLAIM).try_exists(), Ok(false))
    }

    pub fn empty_change(&self) -> Change {
        match self.parents {
            Some((base, merged)) => Change { merged: Some(merged), ..Change::empty(base) },
            None => Change::empty(self.base),
        }
    }

    pub fn read(folder: &Path) -> Option<Self> {
        postcard::from_bytes(&fs::read(folder.join(CLAIM)).ok()?).ok()
    }

    fn write(&self, folder: &Path) -> io::Result<()> {
        let draft = folder.join("claim.new");
        fs::write(&draft, postcard::to_stdvec(self).map_err(io::Error::other)?)?;
        fs::rename(draft, folder.join(CLAIM))
    }
}

/// A locked checkout that holds one run's work. Its calls block. Dropped without
/// [`release`](Self::release), it stays claimed and no other run can touch it.
pub struct Checkout {
    folder: PathBuf,
    lock: File,
    mirror: Mirror,
    claim: Claim,
    occupant: Occupant,
    manifest: Manifest,
    set_up: Option<SetUp>,
    /// That of `set_up`, or in a dead run's checkout the one that it started with.
    layer: Option<Layer>,
    /// As of the last capture.
    drift: Drift,
}

impl Checkout {
    pub(crate) fn prepare(
        folder: PathBuf,
        lock: File,
        mirror: Mirror,
        base: &Base,
        start: &Start,
        occupant: Occupant,
    ) -> io::Result<Self> {
        let manifest = Manifest::load(&folder).unwrap_or_default();
        let drift = Drift::default();
        let merge = start.change.as_ref().filter(|change| change.merged.is_some());
        let commit = merge.map_or(Ok(base.commit), |change| mirror.beneath(change));
        let commit = commit.map_err(|error| io::Error::other(error.message))?;
        let base = &Base { commit, ..base.clone() };
        let claim = Claim {
            run: String::new(),
            mirror: mirror.name().to_owned(),
            base: base.commit,
            parents: merge.and_then(|change| Some((change.base, change.merged?))),
            carried: start.edits().iter().map(|edit| edit.path.clone()).collect(),
            private: start.copies.iter().map(|copy| copy.path.clone()).collect(),
            secrets: start.secrets.clone(),
        };
        let set_up = start.set_up.clone();
        let layer = set_up.as_ref().and_then(|it| Layer::load(&folder).filter(|l| l.is_of(it)));
        // The tracked files' times belong to one set-up too.
        let is_reusable = !manifest.folders.is_empty() && set_up.is_some() == layer.is_some();
        let mut checkout =
            Self { folder, lock, mirror, claim, occupant, manifest, set_up, layer, drift };
        if !is_reusable || checkout.reuse().is_err() {
            checkout.write_afresh()?;
        }
        checkout.remove_private_folders()?;
        if checkout.set_up.is_none() {
            checkout.make_folder(HOME)?;
        }
        checkout.make_folder(TMP)?;
        cache::note_use(&checkout.lock)?;
        // Later, so that these outlast the checkout: they cost more to make again.
        checkout.set_up.iter().try_for_each(|set_up| cache::note_use(&set_up.in_use))?;
        cache::note_use(&checkout.mirror.in_use)?;
        start.write(&Root::open(&checkout.tree())?, occupant.owner)?;
        let Self { folder, mirror, manifest, layer, .. } = &checkout;
        let excluded = layer.as_ref().map(|layer| layer.tops(manifest)).unwrap_or_default();
        let (git_dir, index) = (checkout.tree().join(".git"), folder.join(INDEX));
        git_dir::make(&git_dir, mirror, base, &index, &excluded, &occupant)?;
        Ok(checkout)
    }

    /// Once it is prepared: what a crash leaves before that is no run's work.
    pub(crate) fn claim_for(&mut self, run: RunId) -> io::Result<()> {
        self.claim.run = run.to_string();
        self.claim.write(&self.folder)
    }

    pub(crate) fn resume(
        folder: PathBuf,
        lock: File,
        mirrors: &Path,
        claim: Claim,
        occupant: Occupant,
    ) -> io::Result<Self> {
        let mirror = Mirror::open(mirrors, claim.mirror.clone(), claim.base.kind())?;
        let reader = mirror.objects()?.reader();
        let tree = Some(reader.tree_of(claim.base)?);
        let is_of_base = |manifest: &Manifest| {
            manifest.folders.first_key_value().is_some_and(|(_, root)| root.tree == tree)
        };
        let manifest = match Manifest::load(&folder).filter(is_of_base) {
            Some(manifest) => manifest,
            None => Manifest::of_commit(&reader, claim.base)?,
        };
        let (set_up, layer, drift) = (None, Layer::load(&folder), Drift::default());
        Ok(Self { folder, lock, mirror, claim, occupant, manifest, set_up, layer, drift })
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn mirror(&self) -> &Mirror {
        &self.mirror
    }

    pub fn base(&self) -> ObjectId {
        self.claim.base
    }

    pub fn tree(&self) -> PathBuf {
        self.folder.join(TREE)
    }

    pub fn home(&self) -> PathBuf {
        self.folder.join(HOME)
    }

    pub fn tmp(&self) -> PathBuf {
        self.folder.join(TMP)
    }

    /// The values that the run was started with, and that must not leave in its change.
    pub fn secrets(&self) -> &[String] {
        &self.claim.secrets
    }

    /// The checkout stays locked while this is open, even after our own death.
    pub fn share_lock(&self) -> Result<OwnedFd> {
        Ok(self
            .lock
            .try_clone()
            .context(Code::WorkspaceFailed, "share the checkout's lock")?
            .into())
    }

    /// Reads the change. This is safe while a sandbox runs.
    pub fn capture(&mut self) -> Result<Change> {
        let mut read = || {
            let root = Root::open(&self.tree())?;
            self.drift = compare(&root, &self.manifest)?;
            capture(
                &root,
                &self.manifest,
                self.layer.as_ref(),
                &self.drift,
                self.mirror.objects()?.reader(),
                &self.claim,
            )
        };
        read().context(Code::WorkspaceFailed, "read the change")
    }

    /// The topmost untracked paths, and the tracked files that no longer hold what they did.
    pub(crate) fn made_and_altered(&self) -> io::Result<(Vec<BString>, Vec<RepoPath>)> {
        let root = Root::open(&self.tree())?;
        let (tracked, made) = (compare(&root, &self.manifest)?.paths.into_iter())
            .partition(|path| self.manifest.entry(path).is_some());
        let (drift, reader) =
            (Drift { paths: tracked, ..Drift::default() }, self.mirror.objects()?.reader());
        let change = capture(&root, &self.manifest, None, &drift, reader, &self.claim)?;
        Ok((made, change.paths().cloned().collect()))
    }

    /// Makes room on a full disk: removes what the run left that is no part of `change`, its last
    /// capture. No process of the sandbox may live.
    pub fn shed(&self, change: &Change) -> Result<()> {
        let paths = change.paths();
        let needed: HashSet<&BStr> =
            paths.flat_map(|path| ancestors(path.as_bstr()).chain([path.as_bstr()])).collect();
        let shed = || -> io::Result<()> {
            self.remove_private_folders()?;
            let root = Root::open(&self.tree())?;
            for path in self.drift.paths.iter().map(AsRef::<BStr>::as_ref) {
                let (folder, name) = split(path);
                if !needed.contains(path)
                    && self.manifest.entry(path).is_none()
                    && let Some(folder) = root.folder(folder)?
                {
                    remove(folder, name)?;
                }
            }
            Ok(())
        };
        shed().context(Code::WorkspaceFailed, "make room")
    }

    /// Gives the checkout up and wipes what the run left. Call it once a capture made after the
    /// sandbox's end is safely kept.
    pub fn release(mut self) -> Result<()> {
        fs::remove_file(self.folder.join(CLAIM))
            .context(Code::WorkspaceFailed, "release the checkout")?;
        // The next run proves for itself that the checkout is clean, or writes it afresh.
        self.remove_private_folders().and_then(|()| self.reset()).ok();
        Ok(())
    }

    /// Puts the tracked files and those of `start` back, and leaves all others. No process of the
    /// sandbox may live.
    pub fn undo_edits(&mut self, start: &Start) -> Result<()> {
        let mut undo = || {
            let root = Root::open(&self.tree())?;
            self.drift = compare(&root, &self.manifest)?;
            self.reset_tracked(|_, _| true)?;
            start.write(&root, self.occupant.owner)
        };
        undo().context(Code::WorkspaceFailed, "undo set-up's edits")
    }

    /// Wipes a borrowed checkout. No process of its sandbox may live.
    pub fn give_back(mut self) {
        // As in `release`.
        self.remove_private_folders().and_then(|()| self.reuse()).ok();
    }

    pub(crate) fn reuse(&mut self) -> io::Result<()> {
        self.drift = compare(&Root::open(&self.tree())?, &self.manifest)?;
        self.reset()
    }

    fn write_afresh(&mut self) -> io::Result<()> {
        (self.manifest, self.drift) = Default::default();
        Layer::forget(&self.folder)?;
        self.layer = self.set_up.as_ref().map(Layer::new).transpose()?;
        remove(File::open(&self.folder)?, TREE.as_bytes())?;
        self.make_folder(TREE)?;
        self.reset()
    }

    fn reset(&mut self) -> io::Result<()> {
        if self.set_up.is_none() && self.layer.take().is_some() {
            Layer::forget(&self.folder)?;
        }
        self.reset_tracked(|layer, path| layer.is_some_and(|layer| layer.holds(path)))?;
        let Self { layer: Some(layer), set_up: Some(set_up), .. } = self else { return Ok(()) };
        layer.restore(set_up, &self.folder, &self.manifest, self.occupant.owner)
    }

    /// Removes the untracked paths too, but for those that it `spares`.
    fn reset_tracked(&mut self, spares: fn(Option<&Layer>, &[u8]) -> bool) -> io::Result<()> {
        let (root, objects) = (Root::open(&self.tree())?, self.mirror.objects()?);
        let (owner, sources) = (self.occupant.owner, self.set_up.as_ref().map(SetUp::sources));
        let reset = Reset { root: &root, objects: &objects, owner, sources };
        let mut drift = std::mem::take(&mut self.drift);
        let is_spared = |path: &mut BString| {
            self.manifest.entry(path).is_none() && spares(self.layer.as_ref(), path)
        };
        let spared: Vec<BString> = drift.paths.extract_if(.., is_spared).collect();
        reset.discard(&mut self.manifest, &drift)?;
        let tree = objects.reader().tree_of(self.claim.base)?;
        let outdated =
            reset.fill(&mut self.manifest, tree)? || !self.manifest.taken.is_from_this_boot();
        spared.iter().for_each(|path| self.manifest.doubt(split(path).0));

        let index = self.folder.join(INDEX);
        if outdated {
            // Before the manifest is saved, so that a crash cannot leave the two at odds.
            remove(File::open(&self.folder)?, INDEX.as_bytes())?;
        }
        if outdated || !drift.touched.is_empty() {
            self.manifest.save(&self.folder)?;
            let layer_bytes = self.layer.as_ref().map_or(0, Layer::disk_bytes);
            cache::note_size(&self.folder, self.manifest.disk_bytes() + layer_bytes)?;
        }
        if !index.exists() {
            git_dir::write_index(&index, &self.manifest, tree.kind(), &self.occupant)?;
        }
        Ok(())
    }

    fn remove_private_folders(&self) -> io::Result<()> {
        let folder = File::open(&self.folder)?;
        if self.set_up.is_none() {
            remove(&folder, HOME.as_bytes())?;
        }
        remove(&folder, TMP.as_bytes())?;
        remove(Root::open(&self.tree())?.fd(), b".git")
    }

    fn make_folder(&self, name: &str) -> io::Result<()> {
        fs::create_dir(self.folder.join(name))?;
        give(File::open(&self.folder)?, name.as_bytes(), self.occupant.owner)
    }
}
