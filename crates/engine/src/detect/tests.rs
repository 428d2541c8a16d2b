use std::fs;

use super::*;

const NEEDS: (&str, &str) = ("package.json", r#"{"dependencies": {"a": "1"}}"#);
const VENV: &str = "python3 -m venv --clear .venv && ";

/// Also as an editor on Windows would save them.
fn with_files(files: &[(&str, &str)], check: impl Fn(&Files)) {
    for save in [str::to_owned, |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        let folder = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = folder.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, save(text)).unwrap();
        }
        check(&Files::of_folder(folder.path().to_owned()));
    }
}

#[track_caller]
fn assert_set_up(files: &[(&str, &str)], expected: &[&str]) {
    with_files(files, |found| {
        let commands = projects(found).into_iter().filter_map(|it| it.set_up);
        let commands =
            commands.map(|it| it.replace(VENV, "… ").replace(".venv/bin/pip install", "pip"));
        assert_eq!(Vec::from_iter(commands), expected, "{files:?}");
    });
}

#[test]
fn a_node_project_is_installed_by_the_manager_of_its_lock_file() {
    assert_set_up(&[NEEDS, ("package-lock.json", "")], &["npm ci"]);
    assert_set_up(&[NEEDS, ("pnpm-lock.yaml", "")], &["pnpm install --frozen-lockfile"]);
    assert_set_up(&[NEEDS, ("yarn.lock", "")], &["yarn install --frozen-lockfile"]);
    assert_set_up(&[NEEDS, ("yarn.lock", "#\n__metadata:\n")], &["yarn install --immutable"]);
    assert_set_up(&[NEEDS], &["npm install --no-package-lock"]);
    assert_set_up(&[("package.json", r#"{"name": "a"}"#)], &[]);
    let declared = ("package.json", r#"{"packageManager": "npm@10.0.0"}"#);
    assert_set_up(&[declared, ("yarn.lock", ""), ("package-lock.json", "")], &["npm ci"]);
    let hostile = ("package.json", r#"{"packageManager": "$(id)@1", "workspaces": []}"#);
    assert_set_up(&[hostile], &["npm install --no-package-lock"]);
}

#[test]
fn a_python_project_gets_what_its_tests_need() {
    let settings = "[project.optional-dependencies]\ndev = []\ntest = []\ndocs = []\n";
    let (extras, groups) = (("pyproject.toml", settings), "[dependency-groups]\ndev = []\n");
    assert_set_up(&[extras, ("uv.lock", "")], &["uv sync --frozen --extra test"]);
    assert_set_up(&[extras, ("poetry.lock", "")], &["… poetry install"]);
    assert_set_up(&[extras, ("src/a/tests/b", "")], &["… pip pytest && pip -e '.[test]'"]);
    assert_set_up(&[("pyproject.toml", groups)], &["… pip -U pip && pip --group dev"]);
    assert_set_up(
        &[("setup.py", "extras_require={'tests': []}"), ("requirements-dev.txt", "")],
        &["… pip -r requirements-dev.txt && pip -e '.[tests]'"],
    );
    assert_set_up(
        &[("requirements.txt", ""), ("requirements/test.txt", ""), ("requirements/dev.txt", "")],
        &["… pip -r requirements.txt && pip -r requirements/test.txt"],
    );
    assert_set_up(&[("pyproject.toml", "[tool.ruff]\n")], &[]);
}

#[test]
fn a_folder_counts_unless_it_may_be_part_of_the_project_at_the_top() {
    let (web, lock) = (("my web/package.json", "{}"), ("my web/package-lock.json", ""));
    assert_set_up(&[web, lock, ("docs/requirements.txt", "")], &["cd './my web' && npm ci"]);
    assert_set_up(&[web, lock, ("uv.lock", "")], &["uv sync --frozen"]);
    assert_set_up(
        &[NEEDS, ("backend/uv.lock", ""), ("web/package.json", NEEDS.1)],
        &["npm install --no-package-lock", "cd ./backend && uv sync --frozen"],
    );
    let samples = ["a/uv.lock", "b/uv.lock", "c/uv.lock", "d/uv.lock", "e/uv.lock"];
    assert_set_up(&samples.map(|path| (path, "")), &[]);
}

#[test]
fn a_package_manager_is_installed_unless_the_commands_see_to_it() {
    let installs = |command: &str, files: &[(&str, &str)], expected: &[&str]| {
        with_files(files, |files| {
            let tools = needed_tools(&[command.to_owned()], files);
            let packages = tools.iter().map(|tool| tool.install.rsplit(' ').next().unwrap());
            assert_eq!(Vec::from_iter(packages.map(|it| it.trim_matches('\''))), expected);
        });
    };
    installs("cd a && pnpm i", &[("a/pnpm-lock.yaml", "lockfileVersion: '6.0'\n")], &["pnpm@8"]);
    let yarn = ("package.json", r#"{"packageManager": "yarn@4.1.0+sha224.1"}"#);
    installs("yarn", &[yarn], &["@yarnpkg/cli-dist@4.1.0"]);
    installs("npm i -g pnpm@9 && pnpm i", &[], &[]);
    installs("pip install uv==0.9.0\nuv sync", &[], &[]);
}
