//! What the host asks of a guest, and what it gets back.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::time::Duration;

use bstr::BString;
use serde::{Deserialize, Serialize};

/// What a guest is told once, when it connects.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// The whole environment of every command.
    pub env: BTreeMap<String, String>,
    pub memory_bytes: u64,
    /// Threads count as processes.
    pub processes: u64,
    /// How much of one command's long output is saved to a file.
    pub saved_output_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exec {
    pub argv: Vec<String>,
    pub timeout: Duration,
    /// Output beyond this is cut in the middle.
    pub keep_bytes: usize,
}

/// A program to talk with. It has no timeout.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spawn {
    pub argv: Vec<String>,
    /// Added to the environment that every command has.
    pub env: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    TimedOut,
}

/// A command's standard output and error, merged in the order they were written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Output {
    pub exit: Exit,
    /// All of the output, unless it was cut.
    pub head: BString,
    /// Empty unless the output was cut.
    pub tail: BString,
    pub total_bytes: u64,
    /// A file in the sandbox that holds the first `saved_bytes` of output that was cut.
    pub full_output_path: Option<String>,
    pub saved_bytes: u64,
    /// Set when a limit killed a process of this command, or one left by an earlier command.
    pub exceeded: Option<Exceeded>,
}

impl Output {
    /// How many bytes lie between `head` and `tail`.
    pub fn omitted_bytes(&self) -> u64 {
        self.total_bytes.saturating_sub((self.head.len() + self.tail.len()) as u64)
    }
}

/// A limit that kills the offender and lets the run go on. It displays as a note for the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exceeded {
    Memory { limit_bytes: u64 },
    Processes { limit: u64 },
}

impl Display for Exceeded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Memory { limit_bytes } => write!(
                f,
                "the sandbox passed its memory limit of {} MiB, so its largest process was killed",
                limit_bytes >> 20
            ),
            Self::Processes { limit } => write!(
                f,
                "the sandbox passed its limit of {limit} processes and threads, so the command \
                 that had the most was killed"
            ),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LineRange {
    /// Counted from 1.
    pub first_line: u64,
    pub max_lines: usize,
    /// For all lines together.
    pub max_bytes: usize,
    pub max_line_bytes: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lines {
    /// Empty for a binary file.
    pub lines: Vec<Line>,
    /// The first line after `lines`, if the file goes on.
    pub next_line: Option<u64>,
    /// Absent for a binary file, and for one too large to count.
    pub total_lines: Option<u64>,
    pub file_bytes: u64,
    pub binary: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Line {
    /// Counted from 1.
    pub number: u64,
    /// Without its line end or a byte-order mark. UTF-16 arrives as UTF-8.
    pub text: BString,
    /// How much of the line is not in `text`.
    pub omitted_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing {
    /// Sorted by name.
    pub entries: Vec<Entry>,
    pub omitted_entries: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Entry {
    pub name: BString,
    pub kind: EntryKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum EntryKind {
    File,
    Directory,
    Symlink,
    /// A FIFO, socket or device.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SearchLimits {
    pub max_matches: usize,
    /// For all paths and lines together.
    pub max_bytes: usize,
    /// A longer line is cut to the part around its first match.
    pub max_line_bytes: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Matches {
    /// By path, then by line.
    pub matches: Vec<Match>,
    /// Why the search stopped early, if it did.
    pub left_out: Option<LeftOut>,
    /// Files and folders that could not be read to their end.
    pub unreadable: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Match {
    /// Relative to the workspace, or absolute if outside it.
    pub path: BString,
    pub line: Line,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LeftOut {
    TooManyMatches,
    TooManyBytes,
    OutOfTime,
}

/// Work that is in the repository, but not in the workspace's files.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SideWork {
    /// `stash@{0}`, or a branch's name.
    pub name: String,
    /// What `git apply` takes on the base commit. Empty if the work is too large to offer.
    pub patch: BString,
}

impl SideWork {
    pub const MAX_COUNT: usize = 32;
    pub const MAX_NAME_BYTES: usize = 255;
    /// For all patches together.
    pub const MAX_BYTES: usize = 16 << 20;
}
