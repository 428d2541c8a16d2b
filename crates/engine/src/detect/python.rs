use toml::{Table, Value};

use super::{Folder, Project};

const NEW_ENVIRONMENT: &str = "python3 -m venv .venv";
const TEST_NAMES: [&str; 3] = ["test", "tests", "testing"];
const DEVELOPMENT: &str = "dev";

pub(super) fn project(folder: &Folder<'_>) -> Option<Project> {
    let text = folder.has("pyproject.toml").then(|| folder.text("pyproject.toml")).flatten();
    let settings: Table = text.and_then(|text| toml::from_str(&text).ok()).unwrap_or_default();
    let has_tests = ["test", "tests", "conftest.py", "pytest.ini"].iter().any(|it| folder.has(it))
        || folder.names.iter().any(|name| name.starts_with("test_") && name.ends_with(".py"))
        || find(&settings, ["tool", "pytest"]).is_some();
    let extras = for_testing(|name| match find(&settings, ["project", "optional-dependencies"]) {
        Some(extras) => extras.get(name).is_some(),
        None => is_setuptools_extra(folder, name),
    });
    let groups = for_testing(|name| find(&settings, ["dependency-groups", name]).is_some());
    let flags = |flag: &str, names: &[&str]| -> String {
        names.iter().map(|name| format!(" --{flag} {name}")).collect()
    };

    let set_up = if folder.has("uv.lock") {
        format!("uv sync --frozen{}{}", flags("extra", &extras), flags("group", &groups))
    } else if folder.has("poetry.lock") || find(&settings, ["tool", "poetry"]).is_some() {
        format!("{NEW_ENVIRONMENT} && poetry install")
    } else if folder.has("Pipfile.lock") {
        format!("{NEW_ENVIRONMENT} && pipenv sync --dev")
    } else {
        let is_package = folder.has("setup.py")
            || ["project", "build-system"].iter().any(|key| settings.contains_key(*key));
        let package = is_package.then(|| match &extras[..] {
            [] => " -e .".to_owned(),
            extras => format!(" -e '.[{}]'", extras.join(",")),
        });
        let files = requirements(folder).into_iter().map(|file| format!(" -r {file}"));
        let wanted = String::from_iter(package.into_iter().chain(files)) + &flags("group", &groups);
        if wanted.is_empty() {
            return None;
        }
        // `--group` is newer than the pip of most Pythons.
        let upgrade = if groups.is_empty() { "" } else { " && .venv/bin/pip install -U pip" };
        let runner = if has_tests { " pytest" } else { "" };
        format!("{NEW_ENVIRONMENT}{upgrade} && .venv/bin/pip install{wanted}{runner}")
    };
    let test = has_tests.then(|| ".venv/bin/python -m pytest".to_owned());
    Some(Project { set_up, test, image: "python:3" })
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
    let spellings = [format!("\"{name}\":"), format!("'{name}':"), format!("\n{name} =")];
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
