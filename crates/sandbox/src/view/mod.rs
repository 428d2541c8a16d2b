//! What a sandbox sees of the host: which folders show, and the environment of its commands.

mod system;
mod toolchains;
mod tree;

use std::path::{Path, PathBuf};

use lockwork_core::{Code, Error, Result, inert_line};
use lockwork_guest::{HOME, TMP};

use self::tree::Tree;
use crate::Env;
use crate::plan::Placement;

pub(crate) const USER_NAME: &str = "agent";

pub(crate) const SYSTEM_PATH: [&str; 6] =
    ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];

const LANGUAGES: [&str; 6] = ["cargo", "go", "java", "node", "python3", "ruby"];

/// Each names a file or folder that holds a credential.
const CREDENTIAL_PLACES: [&str; 4] =
    ["CLAUDE_CONFIG_DIR", "CODEX_HOME", "GITHUB_APP_PRIVATE_KEY_FILE", "PI_CODING_AGENT_DIR"];

/// No program may wait for a person, or dress its output for one.
pub(crate) const FIXED_ENV: [(&str, &str); 17] = [
    ("HOME", HOME),
    ("TMPDIR", TMP),
    ("USER", USER_NAME),
    ("LOGNAME", USER_NAME),
    ("SHELL", "/bin/bash"),
    ("LANG", "C.UTF-8"),
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    // A git built from source looks under its own prefix.
    ("GIT_CONFIG_SYSTEM", "/etc/gitconfig"),
    ("DEBIAN_FRONTEND", "noninteractive"),
    // Otherwise its errors overtake its output, and a timeout loses the rest.
    ("PYTHONUNBUFFERED", "1"),
];

/// The host's system folders and the operator's toolchains, without their credentials.
#[derive(Clone, Debug)]
pub struct HostView {
    pub(crate) placements: Vec<Placement>,
    pub(crate) env: Env,
    unshown_path: Vec<String>,
}

impl HostView {
    pub const SHOW_VARIABLE: &str = "LOCKWORK_SANDBOX_SHOW";

    /// `env` is the operator's environment, whose variable outranks the `configured` folders.
    /// `lockwork_home` never shows, wherever it lies.
    pub fn new(env: &Env, configured: &[String], lockwork_home: &Path) -> Result<Self> {
        let mut tree = Tree::new(folder_in(env, "HOME"));
        system::show(&mut tree);
        let mut inside = toolchains::show(&mut tree, env);
        let (setting, folders) = match Self::folders_in_variable(env) {
            Some(folders) => (Self::SHOW_VARIABLE, folders),
            None => ("sandbox.show", configured.to_vec()),
        };
        for folder in &folders {
            tree.show_as_told(folder).map_err(|why| cannot_show(setting, folder, why))?;
        }
        tree.hide_credentials();
        for path in CREDENTIAL_PLACES.iter().filter_map(|&name| env.get(name)) {
            tree.hide(path.trim().as_ref());
        }
        tree.hide_in_advance(lockwork_home);

        let mut path = Vec::new();
        for folder in search_path(env).chain(SYSTEM_PATH) {
            if !path.contains(&folder) && tree.reach(folder.as_ref()) {
                path.push(folder);
            }
        }
        let mut unshown_path = Vec::new();
        for folder in search_path(env).map(str::to_owned) {
            if !unshown_path.contains(&folder) && tree.leaves_out(folder.as_ref()) {
                unshown_path.push(folder);
            }
        }
        inside.insert("PATH".into(), path.join(":"));
        inside.extend(FIXED_ENV.map(|(name, value)| (name.into(), value.into())));
        Ok(Self { placements: tree.into_placements(), env: inside, unshown_path })
    }

    /// It changes when a language is upgraded in place, or another version of one is chosen.
    pub(crate) fn toolchains(&self) -> String {
        let programs = LANGUAGES.map(|name| {
            let path = search_path(&self.env)
                .find_map(|it| Path::new(it).join(name).canonicalize().ok())?;
            Some((path.metadata().ok()?.len(), path))
        });
        let choices = self.env.iter().filter(|(name, _)| toolchains::chooses_version(name));
        format!("{programs:?} {:?}", Vec::from_iter(choices))
    }

    /// `None` if the variable names none.
    pub fn folders_in_variable(env: &Env) -> Option<Vec<String>> {
        let folders = env.get(Self::SHOW_VARIABLE)?.split(':').map(str::trim);
        let folders: Vec<String> = folders.filter(|it| !it.is_empty()).map(Into::into).collect();
        Some(folders).filter(|folders| !folders.is_empty())
    }

    /// The folders on the operator's `PATH` that could be shown, but show only in part or not at all.
    pub fn unshown_path(&self) -> &[String] {
        &self.unshown_path
    }
}

fn search_path(env: &Env) -> impl Iterator<Item = &str> {
    let entries = env.get("PATH").into_iter().flat_map(|path| path.split(':'));
    entries.filter(|entry| entry.starts_with('/'))
}

fn folder_in(env: &Env, name: &str) -> Option<PathBuf> {
    env.get(name).map(PathBuf::from).filter(|path| path.is_absolute())
}

fn cannot_show(setting: &str, folder: &str, why: &str) -> Error {
    Error::new(
        Code::InvalidRequest,
        format!("{setting} names `{}`, which {why}", inert_line(folder)),
        "list the full paths of the folders to show, with `:` between them",
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::What;

    #[test]
    fn a_lockwork_home_that_is_yet_to_be_made_is_hidden() {
        let folder = tempfile::tempdir().unwrap();
        let shown = folder.path().canonicalize().unwrap();
        let env = Env::from([(HostView::SHOW_VARIABLE.into(), shown.to_str().unwrap().into())]);
        let path = shown.join("state/lockwork");
        let view = HostView::new(&env, &[], &path).unwrap();
        assert!(view.placements.contains(&Placement { path, what: What::Hidden }));
    }
}
