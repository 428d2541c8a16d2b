//! The steps that the readers of all programs' settings share.

use std::path::{Path, PathBuf};
use std::{fs, io};

use configparser::ini::{Ini, IniDefault};
use lockwork_trust::CaFile;
use netrc::Netrc;
use serde::Serialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::Settings;
use crate::registry::Credential;
use crate::target::Site;
use crate::upstream::Env;

/// Parts of the names of variables that hold a credential.
const SECRET_WORDS: [&str; 4] = ["TOKEN", "SECRET", "PASSWORD", "KEY"];
const MIN_SECRET_BYTES: usize = 12;

pub struct Reader<'a> {
    pub env: &'a Env,
    pub found: Settings,
}

impl<'a> Reader<'a> {
    pub fn new(env: &'a Env) -> Self {
        Self { env, found: Settings::default() }
    }

    /// A blank variable counts as unset.
    pub fn variable(&self, name: &str) -> Option<&'a str> {
        self.env.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub fn path_in(&self, variable: &str) -> Option<PathBuf> {
        self.variable(variable).map(|path| self.path(path))
    }

    pub fn path(&self, typed: &str) -> PathBuf {
        typed.strip_prefix("~/").and_then(|rest| self.in_home(rest)).unwrap_or_else(|| typed.into())
    }

    pub fn in_home(&self, path: &str) -> Option<PathBuf> {
        Some(Path::new(self.variable("HOME")?).join(path))
    }

    pub fn in_user_config(&self, path: &str) -> Option<PathBuf> {
        Some(self.path_in("XDG_CONFIG_HOME").or_else(|| self.in_home(".config"))?.join(path))
    }

    pub fn in_system_config(&self, path: &str) -> Vec<PathBuf> {
        let folders = self.variable("XDG_CONFIG_DIRS").unwrap_or("/etc/xdg").split(':');
        folders.map(|folder| Path::new(folder).join(path)).collect()
    }

    /// `None` if the file is absent or broken. A parser's words are dropped, as they quote the text.
    pub fn parse<T>(&mut self, path: &Path, parser: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        // Opening a pipe would wait.
        if !path.is_file() {
            return None;
        }
        let parsed = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return None,
            Err(_) => None,
            Ok(bytes) => {
                let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
                parser(text.trim_start_matches('\u{feff}'))
            }
        };
        if parsed.is_none() {
            self.found.problems.push(format!("{} is not valid, and was left out", path.display()));
        }
        parsed
    }

    pub fn toml<T: DeserializeOwned>(&mut self, path: &Path) -> Option<T> {
        self.parse(path, |text| toml::from_str(text).ok())
    }

    pub fn ini(&mut self, path: &Path, dialect: impl FnOnce(&mut IniDefault)) -> Option<Ini> {
        let mut options = IniDefault::default();
        options.enable_inline_comments = false;
        dialect(&mut options);
        let mut ini = Ini::new_from_defaults(options);
        self.parse(path, |text| ini.read(text.to_owned()).ok()).map(|_| ini)
    }

    /// Notes a registry, and returns its URL as a sandbox may see it. A login in the URL outranks
    /// `otherwise`.
    pub fn registry(
        &mut self,
        setting: &str,
        typed: &str,
        otherwise: impl FnOnce(&mut Self, &Url) -> Option<Credential>,
    ) -> Option<Url> {
        let Some(typed) = Url::parse(typed).ok().filter(|url| Site::of(url).is_some()) else {
            return self.leave_out(setting, "is not an HTTP URL");
        };
        let url = Url::parse(&typed.origin().ascii_serialization()).ok().map(|mut url| {
            url.set_path(typed.path());
            url
        })?;
        if self.secret_variables().any(|secret| url.path().contains(secret)) {
            return self.leave_out(setting, "has a credential in its path");
        }
        let credential = match typed.password() {
            Some(_) => Credential::in_url(&typed),
            None => otherwise(self, &url).or_else(|| Credential::in_url(&typed)),
        };
        self.found.registries.add(&url, credential);
        Some(url)
    }

    /// The `default` entry is for hosts that the user picks one by one, so it does not count.
    pub fn netrc_login(&mut self, url: &Url) -> Option<Credential> {
        let path = self.path_in("NETRC").or_else(|| self.in_home(".netrc"))?;
        let netrc: Netrc = self.parse(&path, |text| text.parse().ok())?;
        let entry = netrc.hosts.get(url.host_str().filter(|&host| host != "default")?)?;
        Credential::basic(&entry.login, &entry.password)
    }

    pub fn trust(&mut self, setting: &str, path: PathBuf) {
        self.found.ca_files.push(CaFile { setting: setting.to_owned(), path });
    }

    pub fn give(&mut self, path: &'static str, text: String) {
        if !text.trim().is_empty() {
            self.found.home_files.insert(path, text);
        }
    }

    pub fn give_toml(&mut self, path: &'static str, value: &impl Serialize) {
        self.give(path, toml::to_string(value).expect("tables of strings are valid TOML"));
    }

    fn leave_out<T>(&mut self, setting: &str, why: &str) -> Option<T> {
        self.found.problems.push(format!("{setting} {why}, and was left out"));
        None
    }

    fn secret_variables(&self) -> impl Iterator<Item = &'a str> {
        let is_secret = |(name, value): &(&String, &String)| {
            value.len() >= MIN_SECRET_BYTES && SECRET_WORDS.iter().any(|word| name.contains(word))
        };
        self.env.iter().filter(is_secret).map(|(_, value)| value.as_str())
    }
}

/// An INI value without its quotes, or else without the comment after it.
pub fn unquoted(value: &str) -> &str {
    let quoted = |quote| Some(value.strip_prefix(quote)?.rsplit_once(quote)?.0);
    let bare = || value.split(['#', ';']).next().unwrap_or_default().trim_end();
    quoted('"').or_else(|| quoted('\'')).unwrap_or_else(bare)
}
