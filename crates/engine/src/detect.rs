//! What a repository's files say about how it is installed and tested.

mod node;
mod python;
mod tools;

use lockwork_core::shell_quoted;
use lockwork_workspace::Files;

pub(crate) use self::tools::{Tool, needed_tools};

const MAX_SUBPROJECTS: usize = 4;
const APPLICATION_FOLDERS: [&str; 7] =
    ["api", "app", "backend", "client", "frontend", "server", "web"];
/// These hold projects that are about the real one.
const SIDE_FOLDERS: [&str; 7] = ["doc", "docs", "example", "examples", "test", "tests", "vendor"];

/// One language's project. Its commands run at the top of the repository.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Project {
    /// It can be run again over its own result.
    pub set_up: Option<String>,
    pub test: Option<String>,
    /// One that has its tools.
    pub image: &'static str,
}

/// Those at the top, and those in the folders there that are not part of one.
pub(crate) fn projects(files: &Files) -> Vec<Project> {
    let top = Folder::at(files, "");
    let projects = top.projects();
    let has_project = projects.iter().any(|project| project.set_up.is_some());
    let is_main = |name: &&String| match has_project {
        true => APPLICATION_FOLDERS.contains(&name.as_str()),
        false => !name.starts_with('.') && !SIDE_FOLDERS.contains(&name.as_str()),
    };
    // One of a language that the top has is most likely a member of its workspace.
    let is_apart =
        |it: &Project| projects.iter().all(|top| top.image != it.image || top.set_up.is_none());
    let below = top.names.iter().filter(is_main).flat_map(|name| {
        let within =
            move |command| format!("cd {} && {command}", shell_quoted(&format!("./{name}")));
        Folder::at(files, name).projects().into_iter().filter(is_apart).map(move |project| {
            Project {
                set_up: project.set_up.map(within),
                test: project.test.map(within),
                ..project
            }
        })
    });
    // Any more, and it is a collection of samples.
    let below = Vec::from_iter(below.take(MAX_SUBPROJECTS + 1));
    let is_few = below.len() <= MAX_SUBPROJECTS;
    projects.into_iter().chain(below.into_iter().filter(|_| is_few)).collect()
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

    /// Whether a name here, or up to `depth` folders down, is wanted.
    fn has_below(&self, depth: usize, is_wanted: fn(&str) -> bool) -> bool {
        let mut folders =
            self.names.iter().filter(|name| !name.contains('.') && *name != "node_modules");
        let inner = |name| Folder::at(self.files, &format!("{}{name}", self.prefix));
        self.names.iter().any(|name| is_wanted(name))
            || (depth > 0 && folders.any(|name| inner(name).has_below(depth - 1, is_wanted)))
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
        set_up: Some("cargo fetch && (cargo test --no-run || true)".to_owned()),
        test: Some("cargo test".to_owned()),
        image: "rust:1",
    })
}

#[cfg(test)]
mod tests;
