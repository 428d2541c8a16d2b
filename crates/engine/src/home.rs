use std::fs::{self, DirBuilder, File, Metadata, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use lockwork_core::{Code, Context, Error, Result, RunId};
use lockwork_directory::SecretKey;
use secrecy::{ExposeSecret, SecretString};

/// The folder that holds all of Lockwork's data and caches.
#[derive(Clone, Debug)]
pub struct Home {
    path: PathBuf,
    secret_key: Option<SecretString>,
}

/// Whoever holds it owns the run on this machine. The kernel frees it when its holder dies.
#[derive(Debug)]
pub(crate) struct OwnerLock {
    name: Name,
    file: File,
}

/// Removes the lock's file when dropped. Two processes may each lock a file of this name after
/// that; the run's epoch decides between them.
#[derive(Debug)]
struct Name(PathBuf);

impl OwnerLock {
    /// The run stays owned for as long as any process has this open.
    pub fn into_file(self) -> File {
        std::mem::forget(self.name);
        self.file
    }
}

impl Home {
    pub const SECRET_KEY_VARIABLE: &str = "LOCKWORK_SECRET_KEY";
    pub const SECRET_KEY_FILE: &str = "secret.key";

    /// `path` must be absolute. Without a `secret_key`, one is kept in a file there.
    pub fn new(path: PathBuf, secret_key: Option<SecretString>) -> Self {
        Self { path, secret_key }
    }

    pub(crate) fn secret_key(&self) -> Result<SecretKey> {
        let (text, source) = self.secret_key_text()?;
        SecretKey::parse(&text, &source)
    }

    pub(crate) fn copy_secret_key(&self, to: &Self) -> Result<()> {
        create_private(&to.key_file(), &self.secret_key_text()?.0)
            .context(Code::StoreUnavailable, "copy the secret key")
    }

    /// With the name of where it is from.
    fn secret_key_text(&self) -> Result<(SecretString, String)> {
        if let Some(given) = &self.secret_key {
            return Ok((given.clone(), Self::SECRET_KEY_VARIABLE.to_owned()));
        }
        let path = self.key_file();
        if !path.exists() {
            // Another process may have been first, and what went wrong shows below.
            create_private(&path, &SecretKey::generate()?).ok();
        }
        let text =
            fs::read_to_string(&path).context(Code::StoreUnavailable, "keep the secret key")?;
        Ok((text.into(), path.display().to_string()))
    }

    fn key_file(&self) -> PathBuf {
        self.path.join(Self::SECRET_KEY_FILE)
    }

    pub fn has_store(&self) -> bool {
        self.database().exists()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn database(&self) -> PathBuf {
        self.path.join("store/lockwork.db")
    }

    pub(crate) fn mirrors(&self) -> PathBuf {
        self.path.join("mirrors")
    }

    pub(crate) fn checkouts(&self) -> PathBuf {
        self.path.join("checkouts")
    }

    pub(crate) fn set_ups(&self) -> PathBuf {
        self.path.join("setups")
    }

    pub(crate) fn scratch(&self) -> PathBuf {
        self.path.join("scratch")
    }

    fn owners(&self) -> PathBuf {
        self.path.join("owners")
    }

    /// Each folder is private by itself, because the home may be one that already existed.
    pub(crate) fn create(&self) -> Result<()> {
        let folders = [
            self.database().with_file_name(""),
            self.mirrors(),
            self.checkouts(),
            self.set_ups(),
            self.owners(),
            self.scratch(),
        ];
        folders
            .iter()
            .try_for_each(|folder| DirBuilder::new().recursive(true).mode(0o700).create(folder))
            .context(Code::StoreUnavailable, format!("create {}", self.path.display()))
    }

    /// `file` is from [`OwnerLock::into_file`].
    pub(crate) fn adopt(&self, run: RunId, file: File) -> Result<OwnerLock> {
        let path = self.owners().join(run.to_string());
        let identity =
            |found: io::Result<Metadata>| found.ok().map(|found| (found.dev(), found.ino()));
        if identity(file.metadata()) != identity(path.metadata()) || file.try_lock().is_err() {
            let hint = "start a run with `lockwork run`";
            return Err(Error::new(
                Code::InvalidRequest,
                "this process was not handed that run",
                hint,
            ));
        }
        Ok(OwnerLock { name: Name(path), file })
    }

    /// Waits until no other process is writing into a working tree.
    pub(crate) fn lock_applying(&self) -> Result<File> {
        let lock = File::create(self.database().with_file_name("applying"))
            .and_then(|file| file.lock().map(|()| file));
        lock.context(Code::StoreUnavailable, "wait for another `runs apply`")
    }

    /// `None` while the run has a living owner.
    pub(crate) fn lock(&self, run: RunId) -> Result<Option<OwnerLock>> {
        let path = self.owners().join(run.to_string());
        let locked = File::create(&path).and_then(|file| match file.try_lock() {
            Ok(()) => Ok(Some(OwnerLock { name: Name(path), file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        });
        locked.context(Code::StoreUnavailable, "lock the run")
    }
}

/// Whole and on disk, or not at all.
fn create_private(path: &Path, text: &SecretString) -> io::Result<()> {
    let folder = path.with_file_name("");
    let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
    draft.write_all(text.expose_secret().as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(path)?;
    File::open(folder)?.sync_all()
}

impl Drop for Name {
    fn drop(&mut self) {
        fs::remove_file(&self.0).ok();
    }
}
