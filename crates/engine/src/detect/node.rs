use serde_json::Value;

use super::{Folder, Project};

const DEPENDENCY_KEYS: [&str; 4] =
    ["dependencies", "devDependencies", "optionalDependencies", "workspaces"];

pub(super) fn project(folder: &Folder<'_>) -> Option<Project> {
    let package = package(folder)?;
    let declared = declared_manager(&package).map(|(name, _)| name);
    let locks = [
        ("pnpm", "pnpm-lock.yaml"),
        ("yarn", "yarn.lock"),
        ("bun", "bun.lock"),
        ("bun", "bun.lockb"),
        ("npm", "package-lock.json"),
        ("npm", "npm-shrinkwrap.json"),
    ];
    let is_in_use =
        |&(name, file): &(&str, &str)| folder.has(file) && declared.is_none_or(|it| it == name);
    let locked = locks.into_iter().find(is_in_use).map(|(name, _)| name);
    let manager = locked.or(declared.filter(|it| locks.iter().any(|(name, _)| name == it)));
    let manager = manager.unwrap_or("npm");
    let set_up = match locked {
        Some("npm") => "npm ci".to_owned(),
        Some("yarn") if is_modern_yarn(folder) => "yarn install --immutable".to_owned(),
        Some(_) => format!("{manager} install --frozen-lockfile"),
        None if manager == "npm" => "npm install --no-package-lock".to_owned(),
        None => format!("{manager} install"),
    };
    // What `npm init` writes always fails.
    let script = package["scripts"]["test"].as_str().filter(|it| !it.contains("no test specified"));
    let test = if manager == "bun" { "bun run test".to_owned() } else { format!("{manager} test") };
    let needs_any =
        locked.is_some() || DEPENDENCY_KEYS.iter().any(|key| package.get(key).is_some());
    Some(Project {
        set_up: needs_any.then_some(set_up),
        test: script.map(|_| test),
        image: "node:22",
    })
}

/// The npm package that holds `manager`, in a version that reads this project's lock file.
pub(super) fn package_of(manager: &str, folder: &Folder<'_>) -> String {
    let package = package(folder).unwrap_or_default();
    let declared = declared_manager(&package).filter(|(name, _)| *name == manager);
    let version = declared.map(|(_, version)| version).unwrap_or_else(|| match manager {
        "pnpm" => pnpm_for_lock(&folder.text("pnpm-lock.yaml").unwrap_or_default()),
        "yarn" if is_modern_yarn(folder) => "4",
        _ => "1",
    });
    let is_modern_yarn = manager == "yarn" && !version.starts_with('1');
    format!("{}@{version}", if is_modern_yarn { "@yarnpkg/cli-dist" } else { manager })
}

fn package(folder: &Folder<'_>) -> Option<Value> {
    let text = folder.has("package.json").then(|| folder.text("package.json"))??;
    Some(serde_json::from_str(&text).unwrap_or_default())
}

/// `pnpm@9.1.0+sha512.…` names `pnpm` and `9.1.0`.
fn declared_manager(package: &Value) -> Option<(&str, &str)> {
    package["packageManager"].as_str()?.split('+').next()?.split_once('@')
}

fn is_modern_yarn(folder: &Folder<'_>) -> bool {
    folder.text("yarn.lock").is_some_and(|lock| lock.contains("\n__metadata:"))
}

fn pnpm_for_lock(lock: &str) -> &'static str {
    let version = lock.lines().find_map(|line| line.strip_prefix("lockfileVersion:"));
    match version.unwrap_or_default().trim_matches([' ', '\'', '"']).split('.').next() {
        Some("5") => "7",
        Some("6") => "8",
        _ => "10",
    }
}
