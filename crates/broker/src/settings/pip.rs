//! The `pip.conf` files and `PIP_*` variables.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::reader::Reader;
use crate::target::{HTTPS_PORT, Target};

pub fn read(reader: &mut Reader) {
    let values = values(reader);
    if let Some(path) = values.get("cert") {
        reader.trust("pip's cert", reader.path(path));
    }
    let words = |key| values.get(key).into_iter().flat_map(|list| list.split_whitespace());
    let mut indexes = |key| {
        let setting = format!("pip's {key}");
        let urls = words(key).filter_map(|it| reader.registry(&setting, it, Reader::netrc_login));
        (key, Vec::from_iter(urls.map(String::from)))
    };
    // Without this, pip ignores an index on plain HTTP.
    let trusted = words("trusted-host").filter(|host| Target::parse(host, HTTPS_PORT).is_some());
    let lists = [
        indexes("index-url"),
        indexes("extra-index-url"),
        ("trusted-host", trusted.map(String::from).collect()),
    ];
    let lines = (lists.iter().filter(|(_, list)| !list.is_empty()))
        .map(|(key, list)| format!("{key} = {}\n", list.join(" ")));
    let lines = String::from_iter(lines);
    if !lines.is_empty() {
        reader.give(".config/pip/pip.conf", format!("[global]\n{lines}"));
    }
}

/// What `pip install` would see: a variable outranks `[install]`, and that `[global]`.
fn values(reader: &mut Reader) -> BTreeMap<String, String> {
    let files = files(reader).into_iter();
    let files = Vec::from_iter(files.filter_map(|it| reader.ini(&it, |it| it.multiline = true)));
    let in_files = ["global", "install"].into_iter().flat_map(|section| {
        let entries = files.iter().filter_map(move |ini| ini.get_map_ref().get(section)).flatten();
        entries.filter_map(|(key, value)| Some((key.as_str(), value.as_ref()?)))
    });
    let in_variables =
        reader.env.iter().filter_map(|(name, value)| Some((name.strip_prefix("PIP_")?, value)));
    (in_files.chain(in_variables).filter(|(_, value)| !value.trim().is_empty()))
        .map(|(key, value)| (key.to_lowercase().replace('_', "-"), value.trim().to_owned()))
        .collect()
}

/// Each outranks those before it.
fn files(reader: &Reader) -> Vec<PathBuf> {
    let named = reader.path_in("PIP_CONFIG_FILE");
    if named.as_deref() == Some("/dev/null".as_ref()) {
        return Vec::new();
    }
    let mut files = reader.in_system_config("pip/pip.conf");
    files.push("/etc/pip.conf".into());
    if !named.as_ref().is_some_and(|file| file.exists()) {
        files.extend(reader.in_home(".pip/pip.conf"));
        files.extend(reader.in_user_config("pip/pip.conf"));
    }
    files.extend(reader.path_in("VIRTUAL_ENV").map(|folder| folder.join("pip.conf")));
    files.extend(named);
    files
}
