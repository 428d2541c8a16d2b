//! The `uv.toml` files and `UV_*` variables.

use std::collections::HashSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::reader::Reader;
use crate::registry::Credential;

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
struct Config {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    index: Vec<Index>,
    #[serde(skip_serializing)]
    index_url: Option<String>,
    #[serde(skip_serializing)]
    extra_index_url: Vec<String>,
    /// For `uv pip` alone.
    pip: Option<Box<Config>>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Index {
    name: Option<String>,
    url: String,
    default: bool,
    explicit: bool,
    format: Option<String>,
}

pub fn read(reader: &mut Reader) {
    let (mut indexes, mut for_pip) = (in_variables(reader), Vec::new());
    let has_variables = !indexes.is_empty();
    for file in files(reader) {
        let Some(mut config) = reader.toml::<Config>(&file) else { continue };
        // Inside, `[pip]` would outrank what came from a variable.
        for_pip.extend(
            config.pip.take().filter(|_| !has_variables).into_iter().flat_map(|it| it.indexes()),
        );
        indexes.extend(config.indexes());
    }
    let only = |index| Config { index, ..Config::default() };
    let (indexes, for_pip) = (carried(reader, indexes), carried(reader, for_pip));
    let pip = (!for_pip.is_empty()).then(|| Box::new(only(for_pip)));
    reader.give_toml(".config/uv/uv.toml", &Config { pip, ..only(indexes) });
}

impl Config {
    /// The older keys say what `[[index]]` does.
    fn indexes(self) -> impl Iterator<Item = Index> {
        let extra = self.extra_index_url.into_iter().map(|url| Index { url, ..Index::default() });
        let main = self.index_url.map(|url| Index { url, default: true, ..Index::default() });
        self.index.into_iter().chain(extra).chain(main)
    }
}

fn in_variables(reader: &Reader) -> Vec<Index> {
    let variables = [
        ("UV_DEFAULT_INDEX", true),
        ("UV_INDEX", false),
        ("UV_EXTRA_INDEX_URL", false),
        ("UV_INDEX_URL", true),
    ];
    let indexes = variables.into_iter().flat_map(|(variable, default)| {
        reader.variable(variable).unwrap_or_default().split_whitespace().map(move |word| {
            let (name, url) = match word.split_once('=') {
                Some((name, url)) if !name.contains(':') => (Some(name.to_owned()), url),
                _ => (None, word),
            };
            Index { name, url: url.to_owned(), default, ..Index::default() }
        })
    });
    indexes.collect()
}

/// Each outranks those after it.
fn files(reader: &Reader) -> Vec<PathBuf> {
    if let Some(file) = reader.path_in("UV_CONFIG_FILE") {
        return vec![file];
    }
    if matches!(reader.variable("UV_NO_CONFIG"), Some("1" | "true")) {
        return Vec::new();
    }
    let mut system =
        reader.in_system_config("uv/uv.toml").into_iter().chain(["/etc/uv/uv.toml".into()]);
    reader.in_user_config("uv/uv.toml").into_iter().chain(system.find(|it| it.is_file())).collect()
}

/// One file may hold a name, and the default, only once. The first wins, as it does among files.
fn carried(reader: &mut Reader, mut indexes: Vec<Index>) -> Vec<Index> {
    let (mut names, mut has_default) = (HashSet::new(), false);
    indexes.retain(|index| index.name.clone().is_none_or(|name| names.insert(name)));
    indexes.retain(|index| !(index.default && std::mem::replace(&mut has_default, true)));
    let carry = |index: Index| {
        let url = reader.registry("an index of uv's", &index.url, |reader, url| {
            let named = index.name.as_ref().and_then(|name| login_in_variables(reader, name));
            named.or_else(|| reader.netrc_login(url))
        })?;
        Some(Index { url: url.into(), ..index })
    };
    indexes.into_iter().filter_map(carry).collect()
}

fn login_in_variables(reader: &Reader, index: &str) -> Option<Credential> {
    let index = index.to_uppercase().replace(|it: char| !it.is_ascii_alphanumeric(), "_");
    let part = |name| reader.variable(&format!("UV_INDEX_{index}_{name}")).unwrap_or_default();
    Credential::basic(part("USERNAME"), part("PASSWORD"))
}
