//! The CA files of the system, of general variables, and of git.

use std::fs;
use std::path::{Path, PathBuf};

use super::reader::{Reader, unquoted};
use crate::variables::CA_VARIABLES;

/// Where Debian, Fedora, SUSE and Alpine keep their store as one file.
const SYSTEM_STORES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

pub fn read(reader: &mut Reader) {
    let store = SYSTEM_STORES.map(Path::new).into_iter().find(|path| path.is_file());
    if let Some(store) = store {
        reader.trust("the system's store", store.into());
    }
    for name in CA_VARIABLES {
        if let Some(path) = reader.path_in(name) {
            reader.trust(name, path);
        }
    }
    let folders = reader.variable("SSL_CERT_DIR").into_iter().flat_map(|list| list.split(':'));
    // The store's own folder only repeats it, in hundreds of files.
    for folder in folders.filter(|folder| store.and_then(Path::parent) != Some(folder.as_ref())) {
        let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        files.filter(|file| file.is_file()).for_each(|file| reader.trust("SSL_CERT_DIR", file));
    }
    read_git(reader);
}

fn read_git(reader: &mut Reader) {
    let own = match reader.path_in("GIT_CONFIG_GLOBAL") {
        Some(file) => [Some(file), None],
        None => [reader.in_user_config("git/config"), reader.in_home(".gitconfig")],
    };
    for file in own.into_iter().flatten().chain([PathBuf::from("/etc/gitconfig")]) {
        let Some(config) = reader.ini(&file, |_| {}) else { continue };
        let sections = config.sections().into_iter().filter(|name| name.starts_with("http"));
        for path in sections.filter_map(|section| config.get(&section, "sslcainfo")) {
            reader.trust("git's http.sslCAInfo", reader.path(unquoted(&path)));
        }
    }
}
