use toml::{Table, Value};

use super::{Folder, Project};

/// Cleared, so that a dependency which a change removes is gone.
const NEW_ENVIRONMENT: &str = "python3 -m venv --clear .venv";
const TEST_DEPTH: usize = 2;
const TEST_NAMES: [&str; 3] = ["test", "tests", "testing"];
const DEVELOPMENT: &str = "dev";

pub(super) fn project(folder: &Folder<'_>) -> Option<Project> {
    let text = folder.has("pyproject.toml").then(|| folder.text("pyproject.toml")).flatten();
    let settings: Table = text.and_then(|text| toml::from_str(&text).ok()).unwrap_or_default();
    let has_tests = || {
        let is_test = |name: &str| {
            ["test", "tests", "tests.py", "conftest.py"].contains(&name)
                || (name.starts_with("test_") && name.ends_with(".py"))
        };
        find(&settings, ["tool", "pytest"]).is_some() || folder.has_below(TEST_DEPTH, is_test)
    };
    let locks_pytest = |lock| folder.text(lock).is_some_and(|text| text.contains("\"pytest\""));
    let extras = for_testing(|name| match find(&settings, ["project", "optional-dependencies"]) {
        Some(extras) => extras.get(name).is_some(),
        None => is_setuptools_extra(folder, name),
    });
    let groups = for_testing(|name| find(&settings, ["dependency-groups", name]).is_some());
    let flags = |flag: &str, names: &[&str]| -> String {
        names.iter().map(|name| format!(" --{flag} {name}")).collect()
    };

    let (set_up, has_pytest) = if folder.has("uv.lock") {
        let sync =
            format!("uv sync --frozen{}{}", flags("extra", &extras), flags("group", &groups));
        (sync, locks_pytest("uv.lock"))
    } else if folder.has("poetry.lock") || find(&settings, ["tool", "poetry"]).is_some() {
        (format!("{NEW_ENVIRONMENT} && poetry install"), locks_pytest("poetry.lock"))
    } else if folder.has("Pipfile") {
        let install = if folder.has("Pipfile.lock") { "sync" } else { "install" };
        (format!("{NEW_ENVIRONMENT} && pipenv {install} --dev"), locks_pytest("Pipfile.lock"))
    } else {
        let is_package = folder.has("setup.py")
            || ["project", "build-system"].iter().any(|key| settings.contains_key(*key));
        let package = is_package.then(|| match &extras[..] {
            [] => " -e .".to_owned(),
            extras => format!(" -e '.[{}]'", extras.join(",")),
        });
        let files = Vec::from_iter(requirements(folder).iter().map(|file| format!(" -r {file}")));
        let own = package.unwrap_or_default() + &flags("group", &groups);
        if files.is_empty() && own.is_empty() {
            return None;
        }
        // `--group` is newer than the pip of most Pythons.
        let (upgrade, has_pytest) =
            ((!groups.is_empty()).then(|| " -U pip".to_owned()), has_tests());
        // One at a time: a file with hashes allows nothing else, and the package may not build.
        let steps =
            upgrade.into_iter().chain(files).chain(has_pytest.then(|| " pytest".to_owned()));
        let steps = steps.chain([own]).filter(|step| !step.is_empty());
        let steps = String::from_iter(steps.map(|step| format!(" && .venv/bin/pip install{step}")));
        (format!("{NEW_ENVIRONMENT}{steps}"), has_pytest)
    };
    let test = match folder.has("manage.py") {
        true => Some(".venv/bin/python manage.py test"),
        false => has_pytest.then_some(".venv/bin/python -m pytest"),
    };
    Some(Project { set_up: Some(set_up), test: test.map(str::to_owned), image: "python:3" })
}

fn find<'a>(settings: &'a Table, [section, key]: [&str; 2]) -> Option<&'a Value> {
    settings.get(section)?.get(key)
}

/// The sets of dependencies that are named for tests, or else the one for development.
fn for_testing(exists: impl Fn(&str) -> bool) -> Vec<&'static str> {
    let named = Vec::from_iter(TEST_NAMES.into_iter().filter(|name| exists(name)));
    if named.is_empty() && exists(DEVELOPMENT) { vec![DEVELOPMENT] } else { named }
}

/// A guess, since only running `setup.py` would tell. pip merely warns of a wrong one.
fn is_setuptools_extra(folder: &Folder<'_>, name: &str) -> bool {
    let files = ["setup.py", "setup.cfg"].into_iter().filter(|file| folder.has(file));
    let spellings =
        [format!("\"{name}\":"), format!("'{name}':"), format!("\n{name} ="), format!("\n{name}=")];
    files
        .filter_map(|file| folder.text(file))
        .any(|text| text.contains("extras_require") && spellings.iter().any(|it| text.contains(it)))
}

fn requirements(folder: &Folder<'_>) -> Vec<String> {
    let file_for = |name: &str| {
        let at_top = [
            format!("requirements-{name}.txt"),
            format!("requirements_{name}.txt"),
            format!("{name}-requirements.txt"),
            format!("{name}_requirements.txt"),
        ];
        let below = Some(format!("requirements/{name}.txt"))
            .filter(|path| folder.has("requirements") && folder.text(path).is_some());
        at_top.into_iter().find(|file| folder.has(file)).or(below)
    };
    let main = Some("requirements.txt".to_owned()).filter(|file| folder.has(file));
    let others = for_testing(|name| file_for(name).is_some()).into_iter().filter_map(file_for);
    main.or_else(|| file_for("base")).into_iter().chain(others).collect()
}
