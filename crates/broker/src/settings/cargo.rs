//! Cargo's `config.toml`, `credentials.toml` and `CARGO_REGISTRIES_*` variables.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::reader::Reader;
use crate::registry::Credential;

const SPARSE: &str = "sparse+";
/// Cargo will not ask a registry that wants a token unless it has one. The broker replaces it.
const PLACEHOLDER: &str = "added-by-lockwork";
const TOKEN_PROVIDER: &str = "cargo:token";

#[derive(Default, Deserialize)]
#[serde(default)]
struct HostConfig {
    source: BTreeMap<String, Source>,
    registries: BTreeMap<String, HostRegistry>,
    http: Http,
}

#[derive(Default, Deserialize)]
struct HostRegistry {
    index: Option<String>,
    token: Option<String>,
}

#[derive(Default, Deserialize)]
struct Http {
    cainfo: Option<String>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
struct Source {
    registry: Option<String>,
    replace_with: Option<String>,
}

#[derive(Default, Serialize)]
struct SandboxConfig {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    source: BTreeMap<String, Source>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    registries: BTreeMap<String, BTreeMap<&'static str, String>>,
}

pub fn read(reader: &mut Reader) {
    let home = reader.path_in("CARGO_HOME").or_else(|| reader.in_home(".cargo"));
    let mut file = |name| home.as_ref().and_then(|it| file(reader, it, name)).unwrap_or_default();
    let (HostConfig { source, mut registries, http }, credentials) =
        (file("config"), file("credentials").registries);
    if let (Some(path), Some(base)) = (http.cainfo, home.as_deref().and_then(Path::parent)) {
        reader.trust("cargo's http.cainfo", base.join(path));
    }
    let only_in_variables = Vec::from_iter(
        (reader.env.keys())
            .filter_map(|name| name.strip_prefix("CARGO_REGISTRIES_")?.strip_suffix("_INDEX"))
            .filter(|name| registries.keys().all(|known| shouted(known) != *name))
            .map(str::to_lowercase),
    );
    registries.extend(only_in_variables.iter().map(|name| (name.clone(), HostRegistry::default())));

    let (mut config, mut carried) = (SandboxConfig::default(), Vec::new());
    for (name, mut registry) in registries {
        let saved = credentials.iter().find(|(known, _)| shouted(known) == shouted(&name));
        registry.token = saved.and_then(|(_, saved)| saved.token.clone()).or(registry.token);
        let Some(keys) = carry_registry(reader, &name, registry) else { continue };
        carried.push(shouted(&name));
        // In a variable, `_` stands for `-` too, and only a variable can leave that open.
        if name.contains('_') && only_in_variables.contains(&name) {
            let variables = keys.into_iter().map(|(key, value)| (variable(&name, key), value));
            reader.found.variables.extend(variables);
        } else {
            config.registries.insert(name, keys);
        }
    }
    config.source = carry_sources(reader, source, &carried);
    reader.give_toml(".cargo/config.toml", &config);
}

/// The older name, without `.toml`, wins.
fn file(reader: &mut Reader, home: &Path, name: &str) -> Option<HostConfig> {
    let older = home.join(name);
    reader.toml(&if older.is_file() { older } else { older.with_extension("toml") })
}

fn carry_registry(
    reader: &mut Reader,
    name: &str,
    HostRegistry { index, token }: HostRegistry,
) -> Option<BTreeMap<&'static str, String>> {
    let set = |key| reader.variable(&variable(name, key)).map(str::to_owned);
    let (index, token) = (set("index").or(index)?, set("token").or(token));
    // An index in git lies on a forge, which the token is not for.
    let token = token.filter(|_| index.starts_with(SPARSE));
    let index = carry_index(reader, name, &index, token.as_deref())?;
    let mut keys = BTreeMap::from([("index", index)]);
    if token.is_some() {
        keys.insert("token", PLACEHOLDER.into());
        keys.insert("credential-provider", TOKEN_PROVIDER.into());
    }
    Some(keys)
}

/// A replacement that ends in one of the host's folders, such as vendored sources, stays behind.
fn carry_sources(
    reader: &mut Reader,
    mut sources: BTreeMap<String, Source>,
    registries: &[String],
) -> BTreeMap<String, Source> {
    for (name, source) in &mut sources {
        source.registry =
            source.registry.take().and_then(|it| carry_index(reader, name, &it, None));
    }
    let is_reachable = |start: &String| {
        let chain =
            std::iter::successors(Some(start), |&it| sources.get(it)?.replace_with.as_ref());
        // The bound ends a cycle.
        let end = chain.take(sources.len() + 1).last().unwrap_or(start);
        match sources.get(end) {
            Some(source) => source.registry.is_some() && source.replace_with.is_none(),
            None => registries.contains(&shouted(end)),
        }
    };
    let reachable = Vec::from_iter(sources.keys().filter(|it| is_reachable(it)).cloned());
    // Only cargo's built-in source needs no location.
    sources.retain(|name, it| {
        reachable.contains(name) && (it.registry.is_some() || name == "crates-io")
    });
    sources
}

fn carry_index(
    reader: &mut Reader,
    name: &str,
    index: &str,
    token: Option<&str>,
) -> Option<String> {
    let (kind, url) = index.strip_prefix(SPARSE).map_or(("", index), |url| (SPARSE, url));
    let setting = format!("cargo's index `{name}`");
    let url = reader.registry(&setting, url, |_, _| Credential::verbatim(token?))?;
    Some(format!("{kind}{url}"))
}

fn variable(registry: &str, key: &str) -> String {
    format!("CARGO_REGISTRIES_{}_{}", shouted(registry), shouted(key))
}

/// As a name stands in a variable.
fn shouted(name: &str) -> String {
    name.to_uppercase().replace('-', "_")
}
