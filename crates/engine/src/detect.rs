//! What a repository's files say about how it is installed and tested.

mod node;
mod python;
mod tools;

use lockwork_core::shell_quoted;
use lockwork_workspace::Files;

pub(crate) use self::tools::{Tool, needed_tools};

/// Of a repository whose top is no project.
const MAX_SUBPROJECTS: usize = 4;
/// These hold projects that are about the real one.
const SIDE_FOLDERS: [&str; 7] = ["doc", "docs", "example", "examples", "test", "tests", "vendor"];

/// One language's project. Its commands run at the top of the repository.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Project {
    /// It can be run again over its own result.
    pub set_up: String,
    pub test: Option<String>,
    /// One that has its tools.
    pub image: &'static str,
}

/// Those at the top, or else those in the folders there.
pub(crate) fn projects(files: &Files) -> Vec<Project> {
    let top = Folder::at(files, "");
    let projects = top.projects();
    if !projects.is_empty() {
        return projects;
    }
    let is_main = |name: &&String| !name.starts_with('.') && !SIDE_FOLDERS.contains(&name.as_str());
    let below = top.names.iter().filter(is_main).flat_map(|name| {
        let within =
            move |command| format!("cd {} && {command}", shell_quoted(&format!("./{name}")));
        Folder::at(files, name).projects().into_iter().map(move |project| Project {
            set_up: within(project.set_up),
            test: project.test.map(within),
            ..project
        })
    });
    // Any more, and it is a collection of samples.
    let below = Vec::from_iter(below.take(MAX_SUBPROJECTS + 1));
    if below.len() > MAX_SUBPROJECTS { Vec::new() } else { below }
}

struct Folder<'a> {
    files: &'a Files,
    prefix: String,
    names: Vec<String>,
}

impl<'a> Folder<'a> {
    fn at(files: &'a Files, path: &str) -> Self {
        let prefix = if path.is_empty() { String::new() } else { format!("{path}/") };
        Self { files, prefix, names: files.names(path) }
    }

    fn projects(&self) -> Vec<Project> {
        [node::project(self), python::project(self), rust(self)].into_iter().flatten().collect()
    }

    fn has(&self, name: &str) -> bool {
        self.names.iter().any(|held| held == name)
    }

    /// A file that cannot be read says nothing here. Its own tool will name the fault.
    fn text(&self, path: &str) -> Option<String> {
        let bytes = self.files.read(&format!("{}{path}", self.prefix)).ok()??;
        Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
    }
}

fn rust(folder: &Folder<'_>) -> Option<Project> {
    folder.has("Cargo.toml").then(|| Project {
        // A base that does not compile may be the task.
        set_up: "cargo fetch && (cargo test --no-run || true)".to_owned(),
        test: Some("cargo test".to_owned()),
        image: "rust:1",
    })
}

#[cfg(test)]
mod tests;
