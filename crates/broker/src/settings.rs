//! What the settings of the host's package managers say about registries and authorities.
//!
//! A sandbox's settings are made anew from the parts that are understood, never copied, so that a
//! credential under a name unknown here stays behind too.

mod authorities;
mod cargo;
mod npm;
mod pip;
mod reader;
mod uv;

use std::collections::BTreeMap;

use lockwork_trust::CaFile;

use self::reader::Reader;
use crate::registry::Registries;
use crate::upstream::Env;

#[derive(Default)]
pub struct Settings {
    pub registries: Registries,
    /// By path in a sandbox's home, where a project's own settings outrank them.
    pub home_files: BTreeMap<&'static str, String>,
    /// For what no file can say.
    pub variables: Env,
    pub ca_files: Vec<CaFile>,
    pub problems: Vec<String>,
}

impl Settings {
    pub fn read(env: &Env) -> Self {
        let mut reader = Reader::new(env);
        authorities::read(&mut reader);
        npm::read(&mut reader);
        pip::read(&mut reader);
        uv::read(&mut reader);
        cargo::read(&mut reader);
        reader.found
    }
}

#[cfg(test)]
mod tests;
