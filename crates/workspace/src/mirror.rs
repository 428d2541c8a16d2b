//! One bare repository per origin, holding only the branches that runs started from.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use bstr::ByteSlice;
use gix::ObjectId;
use gix::hash::Kind as HashKind;
use lockwork_core::{Code, Context, RepoId, RepoPath, Result};
use tempfile::TempDir;

use crate::cache;
use crate::change::Change;
use crate::clean_merge::CleanMerge;
use crate::git::Git;
use crate::objects::{Objects, blob_id, overlay};
use crate::origin::{Base, Origin, Tip};
use crate::pool::lock_file;

/// Where every fetch lands, under the mirror's lock, before its commit is pinned.
const FETCHED: &str = "refs/fetched";

/// It is not removed to make room while a handle on it lives.
#[derive(Clone)]
pub struct Mirror {
    name: String,
    path: PathBuf,
    hash: HashKind,
    pub(crate) in_use: Arc<File>,
    /// The last that this handle or a clone of it worked out.
    pub(crate) merges: Arc<Mutex<Option<Arc<CleanMerge>>>>,
}

impl Mirror {
    /// Brings `commit`, else `branch`, else the origin's `HEAD` into the origin's mirror beneath
    /// `mirrors`. Nothing is fetched when the mirror has that commit already, so each registered
    /// repository has its own: knowing a URL must not be enough to read what another fetched.
    pub async fn update(
        mirrors: &Path,
        registered: Option<RepoId>,
        origin: &Origin,
        branch: Option<&str>,
        commit: Option<ObjectId>,
    ) -> Result<(Self, Base)> {
        let tip = match commit {
            Some(commit) => origin.at(Base { branch: branch.map(str::to_owned), commit }).await?,
            None => origin.tip(branch).await?,
        };
        let hash = tip.base.commit.kind();
        let identity = tip.git_dir.as_deref().map_or(origin.address(), Path::as_os_str);
        let owner = registered.map(String::from).unwrap_or_default();
        let name = blob_id(hash, &[owner.as_bytes(), identity.as_bytes()].concat())
            .context(Code::Internal, "name a mirror")?;
        let mirror = Self::open(mirrors, name.to_hex_with_len(20).to_string(), hash);
        let mirror = mirror.context(Code::WorkspaceFailed, "open the mirror")?;
        let base = mirror.catch_up(origin, tip).await?;
        Ok((mirror, base))
    }

    /// As [`update`](Self::update), for a mirror that is known.
    pub async fn refresh(&self, origin: &Origin, branch: Option<&str>) -> Result<Base> {
        self.catch_up(origin, origin.tip(branch).await?).await
    }

    async fn catch_up(&self, origin: &Origin, Tip { base, git_dir }: Tip) -> Result<Base> {
        if !self.is_pinned(base.commit) {
            let _lock = self.lock().await.context(Code::WorkspaceFailed, "lock the mirror")?;
            if !self.is_pinned(base.commit) {
                let partial = git_dir.is_some_and(|git_dir| is_partial_clone(&git_dir));
                self.fetch(origin, base.commit, partial).await?;
            }
        }
        Ok(base)
    }

    pub(crate) fn open(mirrors: &Path, name: String, hash: HashKind) -> io::Result<Self> {
        let path = mirrors.join(&name);
        fs::create_dir_all(&path)?;
        let in_use = lock_file(&path)?;
        in_use.lock_shared()?;
        cache::note_use(&in_use)?;
        Ok(Self { path, name, hash, in_use: in_use.into(), merges: Arc::default() })
    }

    /// The same for every run on one repository.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The folder that a sandbox sees, read-only.
    pub fn object_folder(&self) -> PathBuf {
        self.path.join("objects")
    }

    pub(crate) fn objects(&self) -> io::Result<Objects> {
        Objects::open(self.object_folder(), self.hash)
    }

    /// The subjects of the newest `count` commits that are not merges, to show the repository's
    /// style.
    pub fn recent_subjects(&self, from: ObjectId, count: usize) -> Result<Vec<String>> {
        let objects = self.objects().context(Code::WorkspaceFailed, "open the mirror")?;
        Ok(objects.reader().subjects(from, count))
    }

    /// Whether any file of `commit` holds `text`, which is one line.
    pub async fn holds(&self, commit: ObjectId, text: &str) -> bool {
        let grep = Git::at(&self.path).bare().args(["grep", "-qF", "-f", "-", &commit.to_string()]);
        !text.contains('\n') && grep.run_with(text.as_bytes()).await.is_ok()
    }

    /// An object folder over this mirror's, for what other runs' sandboxes must not see.
    pub fn quarantine(&self) -> Result<TempDir> {
        overlay(&self.object_folder(), &self.path)
            .context(Code::WorkspaceFailed, "set the commit aside")
    }

    pub async fn is_ancestor(&self, old: ObjectId, new: ObjectId) -> bool {
        let asked = ["merge-base", "--is-ancestor", &old.to_string(), &new.to_string()];
        old == new || Git::at(&self.path).bare().args(asked).run().await.is_ok()
    }

    /// The newest of `tip` and its first parents that `head` has in its history. A merge base could
    /// be a commit from within a merged branch, at which `tip`'s own branch never stood.
    pub async fn fork(&self, tip: ObjectId, head: ObjectId) -> Option<ObjectId> {
        let asked = ["rev-list", "--first-parent", "--parents", &format!("{head}..{tip}"), "--"];
        let said = Git::at(&self.path).bare().args(asked).run().await.ok()?;
        let Some(oldest) = said.lines().next_back() else { return Some(tip) };
        ObjectId::from_hex(oldest.fields().nth(1)?).ok()
    }

    /// Every path that may differ between `commit` and the files after `change`.
    pub fn paths_between(&self, commit: ObjectId, change: &Change) -> Result<Vec<RepoPath>> {
        let (beneath, mut paths) = (self.beneath(change)?, Vec::from_iter(change.paths().cloned()));
        if beneath != commit {
            let compare = || {
                let reader = self.objects()?.reader();
                reader.paths_between(reader.tree_of(commit)?, reader.tree_of(beneath)?)
            };
            let between = compare().context(Code::WorkspaceFailed, "compare two commits")?;
            paths.extend(between.into_iter().map(RepoPath::new));
        }
        Ok(paths)
    }

    /// A pin keeps a base from being collected, and says that its history arrived whole.
    fn pin(&self, commit: ObjectId) -> PathBuf {
        self.path.join(format!("refs/bases/{commit}"))
    }

    fn is_pinned(&self, commit: ObjectId) -> bool {
        self.pin(commit).exists()
    }

    async fn lock(&self) -> io::Result<File> {
        let file = File::create(self.path.join("fetching"))?;
        tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await?
    }

    async fn fetch(&self, origin: &Origin, commit: ObjectId, partial: bool) -> Result<()> {
        self.prepare().context(Code::WorkspaceFailed, "set up the mirror")?;
        // A partial clone holds the files of what is checked out, but not those of its history.
        let history = if partial { "--depth=1" } else { "--update-shallow" };
        // By its id, which the branch may have moved on from since it was asked.
        origin
            .transport(&self.path)
            .bare()
            .args(["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", history])
            .args(["--no-recurse-submodules", "--no-auto-gc", "--"])
            .args([origin.address()])
            .args([format!("+{commit}:{FETCHED}")])
            .run()
            .await
            .map_err(|failure| origin.unreadable(failure))?;

        cache::note_size(&self.path, cache::measure(&self.path))
            .and_then(|()| fs::rename(self.path.join(FETCHED), self.pin(commit)))
            .context(Code::WorkspaceFailed, "pin the base")
    }

    /// Makes the repository, or clears what a killed fetch left in it.
    fn prepare(&self) -> io::Result<()> {
        for leftover in [FETCHED, "refs/fetched.lock", "shallow.lock"] {
            fs::remove_file(self.path.join(leftover)).ok();
        }
        if self.path.join("HEAD").exists() {
            return Ok(());
        }
        // Under root the sandbox is another user, and must read objects whatever the umask is.
        for folder in ["objects", "objects/info", "objects/pack", "refs/bases"] {
            fs::create_dir_all(self.path.join(folder))?;
            fs::set_permissions(self.path.join(folder), Permissions::from_mode(0o755))?;
        }
        let settings = "[core]\n\tbare = true\n\tsharedRepository = 0644\n\
                        \tlogAllRefUpdates = false\n[gc]\n\tauto = 0\n";
        fs::write(self.path.join("config"), format_settings(self.hash) + settings)?;
        fs::write(self.path.join("HEAD"), "ref: refs/heads/main\n")
    }
}

/// The lines of a repository's `config` that say how its objects are named.
pub(crate) fn format_settings(hash: HashKind) -> String {
    if hash == HashKind::Sha1 {
        return "[core]\n\trepositoryFormatVersion = 0\n".to_owned();
    }
    format!("[core]\n\trepositoryFormatVersion = 1\n[extensions]\n\tobjectFormat = {hash}\n")
}

fn is_partial_clone(git_dir: &Path) -> bool {
    let mut packs = fs::read_dir(git_dir.join("objects/pack")).into_iter().flatten().flatten();
    packs.any(|pack| pack.file_name().as_bytes().ends_with(b".promisor"))
}
