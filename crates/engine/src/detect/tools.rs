//! Package managers that set-up needs, and that a machine or an image may lack.

use lockwork_core::shell_quoted;
use lockwork_workspace::Files;

use super::{Folder, node};

const FROM_NPM: [&str; 3] = ["pnpm", "yarn", "bun"];
const FROM_PIP: [&str; 3] = ["uv", "poetry", "pipenv"];

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Tool {
    pub name: &'static str,
    /// Puts it in `~/.local/bin`.
    pub install: String,
}

/// Those that `commands` run without first installing them.
pub(crate) fn needed_tools(commands: &[String], files: &Files) -> Vec<Tool> {
    let steps = || commands.iter().flat_map(|command| command.split(['\n', ';', '&', '|']));
    let is_needed = |name: &&str| {
        let is_named = |word: &str| word.split(['@', '=']).next() == Some(name);
        let first_use = steps().find_map(|step| step.split_whitespace().position(is_named));
        first_use == Some(0)
    };
    let folder_of = |name: &str| {
        let user = commands.iter().find(|command| command.contains(name));
        let folder = user.and_then(|command| command.strip_prefix("cd ")?.split_once(" &&"));
        folder.map_or("", |(folder, _)| folder.trim_matches(['\'', '"']).trim_start_matches("./"))
    };
    let from_npm = FROM_NPM.into_iter().filter(is_needed).map(|name| {
        let package = shell_quoted(&node::package_of(name, &Folder::at(files, folder_of(name))));
        Tool { name, install: format!("npm install --global --prefix ~/.local {package}") }
    });
    let from_pip = FROM_PIP.into_iter().filter(is_needed).map(|name| Tool {
        name,
        install: format!(
            "python3 -m venv ~/.{name} && ~/.{name}/bin/pip install {name} && \
             mkdir -p ~/.local/bin && ln -s ~/.{name}/bin/{name} ~/.local/bin"
        ),
    });
    from_npm.chain(from_pip).collect()
}
