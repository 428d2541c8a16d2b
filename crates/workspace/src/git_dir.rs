//! The `.git` that gives an agent a working `git`. It is made anew for each run and never read.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::lchown;
use std::path::Path;

use bstr::BString;
use gix::index::entry::stat::Time;
use gix::index::entry::{Flags, Mode, Stat};
use rustix::process::{getegid, geteuid};

use crate::change::Kind;
use crate::checkout::Occupant;
use crate::manifest::Manifest;
use crate::mirror::{Mirror, format_settings};
use crate::origin::Base;
use crate::root::join;
use crate::stamp::{NANOS_PER_SECOND, Stamp};

/// The branch of a run that starts from a detached `HEAD`.
const UNNAMED_BRANCH: &str = "work";

/// `git_dir` must not exist, and no process of a sandbox may live.
pub(crate) fn make(
    git_dir: &Path,
    mirror: &Mirror,
    base: &Base,
    index: &Path,
    excluded: &[BString],
    occupant: &Occupant,
) -> io::Result<()> {
    let head = format!("refs/heads/{}", base.branch.as_deref().unwrap_or(UNNAMED_BRANCH));
    let settings = format!(
        "{}[core]\n\tlogAllRefUpdates = true\n[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n\
         [user]\n\tname = Lockwork\n\temail = lockwork@localhost\n",
        format_settings(base.commit.kind()),
    );
    fs::create_dir_all(git_dir.join("objects/info"))?;
    fs::create_dir_all(git_dir.join("hooks"))?;
    fs::create_dir_all(git_dir.join("info"))?;
    fs::create_dir_all(git_dir.join(&head).with_file_name(""))?;
    fs::write(git_dir.join("objects/info/alternates"), format!("{}\n", occupant.objects_path))?;
    fs::write(git_dir.join("config"), settings)?;
    fs::write(git_dir.join("HEAD"), format!("ref: {head}\n"))?;
    fs::write(git_dir.join(head), format!("{}\n", base.commit))?;
    if !excluded.is_empty() {
        fs::write(git_dir.join("info/exclude"), exclude_rules(excluded))?;
    }
    fs::copy(index, git_dir.join("index"))?;
    let shallow = mirror.path().join("shallow");
    if shallow.exists() {
        fs::copy(shallow, git_dir.join("shallow"))?;
    }
    occupant.owner.map_or(Ok(()), |owner| give_all(git_dir, owner))
}

fn exclude_rules(paths: &[BString]) -> Vec<u8> {
    let mut rules = Vec::new();
    for path in paths {
        rules.push(b'/');
        for &byte in path.iter() {
            match byte {
                b'\n' | b'\r' => rules.push(b'?'),
                b'*' | b'?' | b'[' | b'\\' | b' ' => rules.extend([b'\\', byte]),
                _ => rules.push(byte),
            }
        }
        rules.push(b'\n');
    }
    rules
}

fn give_all(path: &Path, (user, group): (u32, u32)) -> io::Result<()> {
    for entry in fs::read_dir(path).into_iter().flatten() {
        give_all(&entry?.path(), (user, group))?;
    }
    lchown(path, Some(user), Some(group))
}

/// An index that already knows each file's times, so the agent's first `git status` reads no file.
pub(crate) fn write_index(
    path: &Path,
    manifest: &Manifest,
    hash: gix::hash::Kind,
    occupant: &Occupant,
) -> io::Result<()> {
    let owner = occupant.owner.unwrap_or((geteuid().as_raw(), getegid().as_raw()));
    let mut state = gix::index::State::new(hash);
    for (folder_path, folder) in &manifest.folders {
        for entry in folder.entries.iter().filter(|entry| entry.kind != Kind::Folder) {
            let stat = entry.stamp.map(|stamp| index_stat(stamp, owner)).unwrap_or_default();
            let mode = Mode::from_bits_truncate(entry.kind.mode());
            let path = join(folder_path, &entry.name);
            state.dangerously_push_entry(stat, entry.id, Flags::empty(), mode, path.as_ref());
        }
    }
    state.sort_entries();
    let draft = path.with_extension("new");
    let mut file = BufWriter::with_capacity(1 << 16, File::create(&draft)?);
    let index = gix::index::File::from_state(state, path);
    index.write_to(&mut file, Default::default()).map_err(io::Error::other)?;
    file.flush()?;
    fs::rename(draft, path)
}

/// Git keeps the low 32 bits of each.
fn index_stat(stamp: Stamp, (uid, gid): (u32, u32)) -> Stat {
    let time = |nanos: i64| Time {
        secs: (nanos / NANOS_PER_SECOND) as u32,
        nsecs: (nanos % NANOS_PER_SECOND) as u32,
    };
    let (ino, size) = (stamp.inode as u32, stamp.size as u32);
    Stat { mtime: time(stamp.mtime), ctime: time(stamp.ctime), dev: 0, ino, uid, gid, size }
}
