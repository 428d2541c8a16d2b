//! The one comparison of a checkout against its manifest. Capture and reset both start from it.

use std::collections::HashSet;
use std::io;

use bstr::{BStr, BString};
use rayon::prelude::*;

use crate::manifest::{Entry, Folder, Manifest};
use crate::objects::blob_id;
use crate::root::{Contents, Root, ancestors, join, names_in, stat_in};
use crate::stamp::{Proof, Stamp};

/// How a checkout has moved away from its manifest.
#[derive(Default)]
pub(crate) struct Drift {
    /// What is at each of these is not what the manifest says. None lies below another.
    pub paths: Vec<BString>,
    /// Folders that are still there, but whose own mode or attributes may have changed.
    pub touched: Vec<BString>,
}

pub(crate) fn compare(root: &Root, manifest: &Manifest) -> io::Result<Drift> {
    let comparison = Comparison { root, manifest, proof: manifest.taken.proof(root.fd())? };
    let folders: Vec<_> = manifest.folders.iter().collect();
    let mut drift = folders
        .into_par_iter()
        .with_min_len(64)
        .try_fold(Drift::default, |mut drift, (path, folder)| {
            comparison.folder(path.as_ref(), folder, &mut drift).map(|()| drift)
        })
        .try_reduce(Drift::default, |mut all, drift| {
            all.paths.extend(drift.paths);
            all.touched.extend(drift.touched);
            Ok(all)
        })?;
    let paths: HashSet<BString> = drift.paths.drain(..).collect();
    let is_topmost = |path: &&BString| !ancestors(path).any(|folder| paths.contains(folder));
    drift.paths = paths.iter().filter(is_topmost).cloned().collect();
    drift.paths.sort_unstable();
    Ok(drift)
}

struct Comparison<'a> {
    root: &'a Root,
    manifest: &'a Manifest,
    proof: Proof,
}

impl Comparison<'_> {
    fn folder(&self, path: &BStr, folder: &Folder, drift: &mut Drift) -> io::Result<()> {
        let Some(fd) = self.root.folder(path)? else {
            drift.paths.push(path.to_owned());
            return Ok(());
        };
        let stamp = Stamp::from(&rustix::fs::fstat(&fd)?);
        let is_root = path.is_empty();
        // The root changes in every run, because `.git` is made anew.
        if !is_root && (folder.stamp != Some(stamp) || self.manifest.taken.is_as_new_as(stamp)) {
            drift.touched.push(path.to_owned());
        }
        if !self.proof.is_untouched(folder.stamp, stamp) {
            for name in names_in(&fd)? {
                let name = name?;
                if folder.position(&name).is_none() && !(is_root && name == ".git") {
                    drift.paths.push(join(path, &name));
                }
            }
        }
        for entry in folder.entries.iter().filter(|entry| !entry.kind.is_folder_on_disk()) {
            let stamp = stat_in(&fd, &entry.name)?.as_ref().map(Stamp::from);
            if !self.is_untouched(path, entry, stamp)? {
                drift.paths.push(join(path, &entry.name));
            }
        }
        Ok(())
    }

    fn is_untouched(&self, folder: &BStr, entry: &Entry, now: Option<Stamp>) -> io::Result<bool> {
        let Some(stamp) = now.filter(|_| now == entry.stamp) else { return Ok(false) };
        if self.proof.is_untouched(entry.stamp, stamp) {
            return Ok(true);
        }
        Ok(match self.root.read(join(folder, &entry.name).as_ref(), stamp.size)? {
            Contents::Found(_, bytes) => blob_id(entry.id.kind(), &bytes)? == entry.id_on_disk(),
            Contents::Absent | Contents::TooLarge => false,
        })
    }
}
