//! A repository's commits, as the changes that capture would have made of them.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Stdio};

use anyhow::{Context, Result, bail, ensure};
use lockwork_core::RepoPath;
use lockwork_workspace::{Change, FileEdit, Kind, ObjectId, Version};

use crate::process::{Succeed, git};

pub struct Commit {
    pub id: String,
    parent: String,
}

pub struct History {
    folder: PathBuf,
    cat_file: Child,
    blobs: BufReader<ChildStdout>,
}

impl History {
    pub fn open(folder: &Path) -> Result<Self> {
        let mut command = git(folder);
        command.args(["cat-file", "--batch"]).env("GIT_NO_LAZY_FETCH", "1");
        let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut cat_file =
            started.with_context(|| format!("could not read {}", folder.display()))?;
        let blobs = BufReader::new(cat_file.stdout.take().context("no pipe")?);
        Ok(Self { folder: folder.to_owned(), cat_file, blobs })
    }

    /// Those with exactly one parent, as a run's commit has.
    pub fn latest(&self, count: usize) -> Result<Vec<Commit>> {
        let args = ["rev-list", "--parents", "--min-parents=1", "--max-parents=1", "HEAD"];
        let list = git(&self.folder).args(args).arg(format!("--max-count={count}")).succeed()?;
        let pairs = list.lines().filter_map(|line| line.split_once(' '));
        Ok(pairs.map(|(id, parent)| Commit { id: id.into(), parent: parent.into() }).collect())
    }

    /// `None` if the repository lacks one of its files.
    pub fn change(&mut self, Commit { id, parent }: &Commit) -> Result<Option<Change>> {
        let listed = git(&self.folder).args(["diff-tree", "-r", "-z", parent, id]).output()?;
        ensure!(listed.status.success(), "could not compare {id} with its parent");
        let words: Vec<_> = listed.stdout.split(|&byte| byte == 0).collect();
        let mut files = Vec::new();
        for [facts, path] in words.as_chunks().0 {
            let facts: Vec<_> = str::from_utf8(facts)?.trim_start_matches(':').split(' ').collect();
            let [old_mode, new_mode, old_id, new_id, _] = facts[..] else { bail!("{facts:?}") };
            let mut sides = [None, None];
            for (side, (mode, id)) in sides.iter_mut().zip([(old_mode, old_id), (new_mode, new_id)])
            {
                let (kind, bytes) = match mode {
                    "000000" => continue,
                    "160000" => (Kind::Submodule, Some(Vec::new())),
                    "120000" => (Kind::Symlink, self.blob(id)?),
                    "100755" => (Kind::Executable, self.blob(id)?),
                    _ => (Kind::File, self.blob(id)?),
                };
                let Some(bytes) = bytes else { return Ok(None) };
                *side = Some(Version { kind, id: object_id(id)?, bytes: bytes.into() });
            }
            let ([before, after], path) = (sides, RepoPath::new(*path));
            files.push(FileEdit { path, before, after, within_submodule: false });
        }
        Ok(Some(Change { files, ..Change::empty(object_id(parent)?) }))
    }

    fn blob(&mut self, id: &str) -> Result<Option<Vec<u8>>> {
        writeln!(self.cat_file.stdin.as_mut().context("no pipe")?, "{id}")?;
        let mut head = String::new();
        self.blobs.read_line(&mut head)?;
        let size = match head.split_whitespace().last().context("git ended early")? {
            "missing" => return Ok(None),
            size => size.parse::<usize>()?,
        };
        let mut bytes = vec![0; size + 1];
        self.blobs.read_exact(&mut bytes)?;
        bytes.pop();
        Ok(Some(bytes))
    }
}

impl Drop for History {
    fn drop(&mut self) {
        // Waiting closes its input, on which it ends.
        self.cat_file.wait().ok();
    }
}

fn object_id(hex: &str) -> Result<ObjectId> {
    ObjectId::from_hex(hex.as_bytes()).ok().with_context(|| format!("`{hex}` is no object id"))
}
