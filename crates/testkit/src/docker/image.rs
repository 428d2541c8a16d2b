use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use tempfile::TempDir;

use crate::which;

/// The files of an image, made of this machine's programs.
pub struct ImageRoot(TempDir);

impl ImageRoot {
    pub fn empty() -> io::Result<Self> {
        let folder = tempfile::tempdir()?;
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755))?;
        fs::create_dir(folder.path().join("tmp"))?;
        Ok(Self(folder))
    }

    /// Git, and these programs from `PATH`, all in /bin.
    pub fn with_git_and<'a>(programs: impl IntoIterator<Item = &'a str>) -> io::Result<Self> {
        let root = Self::empty()?;
        let git_folder = Command::new("git").arg("--exec-path").output()?.stdout;
        let git = PathBuf::from(String::from_utf8_lossy(&git_folder).trim()).join("git");
        root.install(&git, Path::new("/bin/git"))?;
        for alias in ["git-upload-pack", "git-receive-pack"] {
            symlink("git", root.inside(&Path::new("/bin").join(alias)))?;
        }
        for program in programs {
            root.install(&which(program)?, &Path::new("/bin").join(program))?;
        }
        Ok(root)
    }

    /// Copies a file or folder to its own path.
    pub fn add(&self, path: &Path) -> io::Result<()> {
        if path.is_dir() {
            return fs::read_dir(path)?.try_for_each(|entry| self.add(&entry?.path()));
        }
        match path.extension().is_some_and(|it| it == "so")
            || path.parent() == Some("/usr/bin".as_ref())
        {
            true => self.install(path, path),
            false if path.exists() => self.copy(path, path),
            // A link that leads nowhere.
            false => Ok(()),
        }
    }

    /// A tar archive, as `docker import` takes it.
    pub fn archive(&self) -> Command {
        let mut tar = Command::new("tar");
        tar.arg("-C").arg(self.0.path()).args(["-cf", "-", "."]);
        tar
    }

    /// Copies a program, and the libraries that it loads to their own paths.
    pub fn install(&self, program: &Path, destination: &Path) -> io::Result<()> {
        self.copy(program, destination)?;
        self.add_libraries(program, |_| true)
    }

    /// What a distribution's image would have for it: not those that come with the program.
    pub fn add_system_libraries_of(&self, program: &Path) -> io::Result<()> {
        let is_systems =
            |path: &Path| ["/lib", "/lib64", "/usr"].iter().any(|it| path.starts_with(it));
        self.add_libraries(program, is_systems)
    }

    pub fn write(&self, path: &Path, text: &str) -> io::Result<()> {
        fs::write(self.place_for(path)?, text)
    }

    fn add_libraries(&self, program: &Path, is_wanted: impl Fn(&Path) -> bool) -> io::Result<()> {
        // ldd fails on a static program, which needs nothing.
        let listing = Command::new("ldd").arg(program).output()?.stdout;
        for library in String::from_utf8_lossy(&listing).split_whitespace().map(Path::new) {
            if library.is_absolute() && is_wanted(library) && !self.inside(library).exists() {
                self.copy(library, library)?;
            }
        }
        Ok(())
    }

    pub(super) fn link(&self, target: &Path, link: &Path) -> io::Result<()> {
        symlink(target, self.inside(link))
    }

    fn copy(&self, file: &Path, destination: &Path) -> io::Result<()> {
        fs::copy(file, self.place_for(destination)?).map(drop)
    }

    fn place_for(&self, path: &Path) -> io::Result<PathBuf> {
        let place = self.inside(path);
        fs::create_dir_all(place.parent().unwrap_or(self.0.path())).map(|()| place)
    }

    fn inside(&self, path: &Path) -> PathBuf {
        self.0.path().join(path.strip_prefix("/").unwrap_or(path))
    }
}
