//! The names, modes and times of what set-up made.

use std::io;

use bstr::{BStr, BString, ByteSlice};
use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

use crate::checkout::{HOME, TREE};
use crate::root::{FOLDER_MODE, Root, join, names_in, stat_in};
use crate::stamp::Stamp;

const MAX_DEPTH: usize = 200;
const MAX_ENTRIES: u64 = 2_000_000;

/// Folders that only tools write, by their name or by a file that they hold.
const TOOL_FOLDER_ENDINGS: [&str; 4] = ["node_modules", "__pycache__", ".pnpm-store", ".egg-info"];
const TOOL_FOLDER_MARKERS: [&str; 2] = ["pyvenv.cfg", "CACHEDIR.TAG"];

#[derive(Serialize, Deserialize)]
pub(super) struct Listing {
    pub tree: Folder,
    pub home: Folder,
    /// In whole blocks.
    pub bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Folder {
    pub own: Item,
    /// Links too. Both lists are in the byte order of their names.
    pub files: Vec<Item>,
    pub folders: Vec<Folder>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Item {
    pub name: BString,
    /// With its type.
    pub mode: u32,
    pub mtime: i64,
    /// Of its copy in a checkout.
    pub stamp: Option<Stamp>,
}

impl Listing {
    pub fn empty() -> Self {
        let folder = |name: &str| Folder {
            own: Item { name: name.into(), mode: FOLDER_MODE, mtime: 0, stamp: None },
            files: Vec::new(),
            folders: Vec::new(),
        };
        Self { tree: folder(TREE), home: folder(HOME), bytes: 0 }
    }

    pub fn of(root: &Root) -> io::Result<Self> {
        let (mut listing, mut scan) = (Self::empty(), Scan { root, entries: 0, bytes: 0 });
        scan.fill(&mut listing.tree, TREE.into(), 0)?;
        scan.fill(&mut listing.home, HOME.into(), 0)?;
        Ok(Self { bytes: scan.bytes, ..listing })
    }
}

impl Folder {
    pub fn file(&self, name: &[u8]) -> Option<&Item> {
        let index = self.files.binary_search_by(|file| file.name.as_slice().cmp(name));
        index.ok().map(|index| &self.files[index])
    }

    pub fn folder(&self, name: &[u8]) -> Option<&Folder> {
        let index = self.folders.binary_search_by(|folder| folder.own.name.as_slice().cmp(name));
        index.ok().map(|index| &self.folders[index])
    }

    pub fn holds(&self, name: &[u8]) -> bool {
        self.file(name).is_some() || self.folder(name).is_some()
    }

    /// The empty path is this folder.
    pub fn below(&self, path: &[u8]) -> Option<&Folder> {
        path.split_str("/").filter(|name| !name.is_empty()).try_fold(self, Self::folder)
    }

    pub fn belongs_to_tools(&self) -> bool {
        TOOL_FOLDER_ENDINGS.iter().any(|ending| self.own.name.ends_with(ending.as_bytes()))
            || TOOL_FOLDER_MARKERS.iter().any(|marker| self.file(marker.as_bytes()).is_some())
    }
}

impl Item {
    pub fn is_link(&self) -> bool {
        FileType::from_raw_mode(self.mode) == FileType::Symlink
    }
}

struct Scan<'a> {
    root: &'a Root,
    entries: u64,
    bytes: u64,
}

impl Scan<'_> {
    fn fill(&mut self, folder: &mut Folder, path: &BStr, depth: usize) -> io::Result<()> {
        if depth > MAX_DEPTH {
            return Err(io::Error::other(format!("it nests folders over {MAX_DEPTH} deep")));
        }
        let Some(fd) = self.root.folder(path)? else { return Ok(()) };
        for name in names_in(&fd)? {
            let name = name?;
            let Some(stat) = stat_in(&fd, &name)? else { continue };
            let Stamp { mode, mtime, size, .. } = Stamp::from(&stat);
            // The host must be able to read a copy, and to clear it away.
            let item = |rights| Item { name, mode: mode & !0o7000 | rights, mtime, stamp: None };
            match FileType::from_raw_mode(mode) {
                FileType::RegularFile | FileType::Symlink => folder.files.push(item(0o400)),
                FileType::Directory => folder.folders.push(Folder {
                    own: item(0o700),
                    files: Vec::new(),
                    folders: Vec::new(),
                }),
                _ => {}
            }
            self.bytes = self.bytes.saturating_add(size.next_multiple_of(4096));
            self.entries += 1;
            if self.entries > MAX_ENTRIES {
                return Err(io::Error::other(format!("it holds over {MAX_ENTRIES} files")));
            }
        }
        drop(fd);
        folder.files.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        folder.folders.sort_unstable_by(|a, b| a.own.name.cmp(&b.own.name));
        folder.folders.iter_mut().try_for_each(|inner| {
            let path = join(path, &inner.own.name);
            self.fill(inner, path.as_ref(), depth + 1)
        })
    }
}
