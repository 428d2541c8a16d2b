//! The `.npmrc` files and variables, which npm, pnpm and Yarn 1 share.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use url::Url;

use super::reader::{Reader, unquoted};
use crate::registry::Credential;

const VARIABLE_PREFIX: &str = "npm_config_";

type Values = BTreeMap<String, String>;

pub fn read(reader: &mut Reader) {
    let values = values(reader);
    if let Some(path) = values.get("cafile") {
        reader.trust("npm's cafile", reader.path(path));
    }
    let mut registries = BTreeMap::new();
    for (key, typed) in values.iter().filter(|(key, _)| names_a_registry(key)) {
        // Old versions send a login that names no place to the main registry.
        let unplaced = |_: &mut Reader, url: &Url| {
            let is_placed = places(&values).any(|place| is_at(url, place));
            login(&values, "").filter(|_| key == "registry" && !is_placed)
        };
        if let Some(url) = reader.registry(&format!("npm's {key}"), typed, unplaced) {
            registries.insert(key.as_str(), url);
        }
    }
    for place in places(&values) {
        // A place has no scheme, and a credential goes in the clear only at the user's word.
        let registry = registries.values().find(|url| is_on_site_of(url, place));
        let url = format!("{}:{place}", registry.map_or("https", Url::scheme));
        reader.registry("a login of npm's", &url, |_, _| login(&values, &format!("{place}:")));
    }
    reader.give(".npmrc", registries.iter().map(|(key, url)| format!("{key}={url}\n")).collect());
    reader.give(".yarnrc.yml", for_modern_yarn(&registries));
}

/// A variable outranks the user's files, and those the global one.
fn values(reader: &mut Reader) -> Values {
    let mut values: Values = reader.env.iter().filter_map(from_variable).collect();
    let named = |values: &Values, reader: &Reader, key| values.get(key).map(|it| reader.path(it));
    let own = named(&values, reader, "userconfig").or_else(|| reader.in_home(".npmrc"));
    for file in [own, reader.in_user_config("pnpm/rc")].into_iter().flatten() {
        add_file(reader, &file, &mut values);
    }
    let prefix = named(&values, reader, "prefix").or_else(|| prefix_of_node(reader));
    let global = match named(&values, reader, "globalconfig") {
        Some(file) => [Some(file), None],
        // Distributions move the file to /etc.
        None => [prefix.map(|prefix| prefix.join("etc/npmrc")), Some("/etc/npmrc".into())],
    };
    for file in global.into_iter().flatten() {
        add_file(reader, &file, &mut values);
    }
    values
}

fn from_variable((name, value): (&String, &String)) -> Option<(String, String)> {
    let (prefix, key) = name.split_at_checked(VARIABLE_PREFIX.len())?;
    let key = if key.starts_with("//") { key.to_owned() } else { key.to_lowercase() };
    (prefix.eq_ignore_ascii_case(VARIABLE_PREFIX) && !value.is_empty())
        .then(|| (key, value.trim().to_owned()))
}

fn add_file(reader: &mut Reader, file: &Path, values: &mut Values) {
    let ini = reader.ini(file, |dialect| {
        (dialect.delimiters, dialect.case_sensitive) = (vec!['='], true);
    });
    let entries = ini.iter().filter_map(|ini| ini.get_map_ref().get("default")).flatten();
    for (key, value) in entries {
        let value = value.as_deref().and_then(|value| expanded(reader, unquoted(value)));
        if let (Some(key), Some(value)) = (expanded(reader, unquoted(key)), value) {
            values.entry(key).or_insert(value);
        }
    }
}

/// Fills in `${NAME}` and the optional `${NAME?}`. It is `None` if a needed variable is unset.
fn expanded(reader: &Reader, text: &str) -> Option<String> {
    let mut parts = text.split("${");
    let mut whole = parts.next()?.to_owned();
    for part in parts {
        let (name, rest) = part.split_once('}')?;
        whole += match name.strip_suffix('?') {
            Some(name) => reader.variable(name).unwrap_or_default(),
            None => reader.variable(name)?,
        };
        whole += rest;
    }
    Some(whole)
}

fn prefix_of_node(reader: &Reader) -> Option<PathBuf> {
    let folders = reader.variable("PATH")?.split(':').filter(|folder| folder.starts_with('/'));
    let node = folders.map(|folder| Path::new(folder).join("node")).find(|it| it.is_file())?;
    Some(node.canonicalize().ok()?.ancestors().nth(2)?.to_owned())
}

fn names_a_registry(key: &str) -> bool {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "-_.".contains(it);
    key == "registry" || scope_in(key).is_some_and(|scope| scope.chars().all(is_plain))
}

fn scope_in(key: &str) -> Option<&str> {
    key.strip_prefix('@')?.strip_suffix(":registry")
}

/// The `//host/path/` that stands before each login.
fn places(values: &Values) -> impl Iterator<Item = &str> {
    values.keys().filter(|key| key.starts_with("//")).filter_map(|key| {
        [":_authToken", ":_auth", ":_password"].iter().find_map(|field| key.strip_suffix(field))
    })
}

fn is_on_site_of(url: &Url, place: &str) -> bool {
    Url::parse(&format!("{}:{place}", url.scheme())).is_ok_and(|it| it.origin() == url.origin())
}

fn is_at(url: &Url, place: &str) -> bool {
    format!("{url}/").starts_with(&format!("{}:{}/", url.scheme(), place.trim_end_matches('/')))
}

/// From the keys that start with `front`.
fn login(values: &Values, front: &str) -> Option<Credential> {
    let field = |name| values.get(&format!("{front}{name}"));
    let decoded = |name| String::from_utf8(BASE64_STANDARD.decode(field(name)?).ok()?).ok();
    let joined = || {
        let login = decoded("_auth")?;
        login.split_once(':').and_then(|(user, password)| Credential::basic(user, password))
    };
    (field("_authToken").and_then(|token| Credential::bearer(token)))
        .or_else(joined)
        .or_else(|| Credential::basic(field("username")?, &decoded("_password")?))
}

/// From version 2, Yarn reads no `.npmrc`.
fn for_modern_yarn(registries: &BTreeMap<&str, Url>) -> String {
    let server = |url: &Url| format!("npmRegistryServer: {:?}", url.as_str().trim_end_matches('/'));
    let scopes = Vec::from_iter(
        (registries.iter())
            .filter_map(|(key, url)| Some(format!("{:?}: {{{}}}", scope_in(key)?, server(url)))),
    );
    let plain = registries.values().filter(|url| url.scheme() == "http");
    let plain = Vec::from_iter(plain.filter_map(Url::host_str));
    let mut text = registries.get("registry").map(|url| server(url) + "\n").unwrap_or_default();
    if !scopes.is_empty() {
        let _ = writeln!(text, "npmScopes: {{{}}}", scopes.join(", "));
    }
    if !plain.is_empty() {
        let _ = writeln!(text, "unsafeHttpWhitelist: {plain:?}");
    }
    text
}
