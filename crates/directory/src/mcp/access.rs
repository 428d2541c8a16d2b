//! How an MCP server is reached. Any part of that may be a secret, so all of it is sealed.

use std::collections::BTreeMap;

use lockwork_core::{Code, Error, RepoPath, Result};
use lockwork_scan::{Masker, secret};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use url::{Position, Url};

use super::{McpConnection, McpSettings, McpTransport};
use crate::{CallbackUrl, Directory, SecretKey, names};

const MAX_VALUES: usize = 50;
const MAX_VALUE_BYTES: usize = 8192;
const MAX_NAME_BYTES: usize = 100;
/// Some services put the key in the path, and no word is this long.
const MIN_SECRET_SEGMENT_BYTES: usize = 20;
/// HTTP's and MCP's own. A `-` at the end stands for any ending.
const RESERVED_HEADERS: &str = "accept accept-encoding connection content- expect host keep-alive \
    last-event-id mcp- proxy- te trailer transfer-encoding upgrade";

type Values = BTreeMap<String, String>;

#[derive(Serialize, Deserialize)]
pub enum McpAccess {
    Http { url: String, headers: Values },
    Stdio { command: Vec<String>, env: Values },
}

impl McpAccess {
    /// Takes what it needs out of `change`.
    pub(super) fn changed(before: Option<Self>, change: &mut McpSettings) -> Result<Self> {
        let url = change.url.take().map(checked_url).transpose()?;
        let command = change.command.take().map(checked_command).transpose()?;
        let headers = change.headers.take().map(checked_headers).transpose()?;
        let env = change.env.take().map(checked_env).transpose()?;
        let (has_http, has_stdio) =
            (url.is_some() || headers.is_some(), command.is_some() || env.is_some());
        match (before, url, command) {
            (None, Some(url), _) if !has_stdio => {
                Ok(Self::Http { url, headers: headers.unwrap_or_default() })
            }
            (None, _, Some(command)) if !has_http => {
                Ok(Self::Stdio { command, env: env.unwrap_or_default() })
            }
            (Some(Self::Http { url: old_url, headers: old }), url, _) if !has_stdio => {
                let url = url.unwrap_or_else(|| old_url.clone());
                // Else whoever may change it could have a colleague's credentials sent to them.
                if url != old_url && headers.is_none() && !old.is_empty() {
                    let message = "its headers were given for the URL that it had";
                    return Err(Error::new(Code::InvalidRequest, message, "give them again"));
                }
                Ok(Self::Http { url, headers: headers.unwrap_or(old) })
            }
            (Some(Self::Stdio { command: old_command, env: old }), _, command) if !has_http => {
                Ok(Self::Stdio { command: command.unwrap_or(old_command), env: env.unwrap_or(old) })
            }
            _ => Err(Error::new(
                Code::InvalidRequest,
                "a connection has either a URL and headers, or a command and variables",
                "give one of the two; to go from one to the other, add a new connection",
            )),
        }
    }

    pub fn url(&self) -> Option<Url> {
        match self {
            Self::Http { url, .. } => url.parse().ok(),
            Self::Stdio { .. } => None,
        }
    }

    /// What must be masked. A plain setting such as `production` is not among them.
    pub fn secrets(&self) -> Vec<String> {
        let (mut named, mut urls, mut found) = (Vec::new(), Vec::from_iter(self.url()), Vec::new());
        for (name, value) in self.values().clone() {
            // Results link to the service that a server is pointed at, so only parts of that count.
            match CallbackUrl::checked(&value) {
                Ok(url) => urls.push(url.expose_secret().clone()),
                Err(_) => named.push((name, value)),
            }
        }
        match self {
            Self::Http { headers, .. } => {
                // The token of `Bearer <token>`.
                let tokens = headers.values().filter_map(|value| value.split_once(' '));
                found.extend(tokens.map(|(_, token)| token.to_owned()));
            }
            Self::Stdio { command, .. } => {
                // So that `--key value` reads as an assignment.
                for line in command.windows(2).map(|pair| pair.join("=")) {
                    let hits = secret::scan(&RepoPath::new(""), line.as_bytes()).into_iter();
                    found.extend(hits.filter_map(|hit| line.get(hit.range)).map(str::to_owned));
                }
            }
        }
        for url in urls {
            named.extend(url.query_pairs().into_owned());
            let segments = url.path().split('/').filter(|it| it.len() >= MIN_SECRET_SEGMENT_BYTES);
            found.extend(segments.map(str::to_owned));
        }
        let named = named.into_iter().map(|(name, value)| serde_json::json!({name: value}));
        let named = serde_json::Value::from_iter(named).to_string();
        [found, secret::values_in(&RepoPath::new(""), named.as_bytes())].concat()
    }

    pub(super) fn transport(&self) -> McpTransport {
        match self {
            Self::Http { .. } => McpTransport::Http,
            Self::Stdio { .. } => McpTransport::Stdio,
        }
    }

    pub(super) fn shown_address(&self) -> String {
        let whole = match self {
            Self::Http { .. } => self.url().map(|url| url[..Position::AfterPath].to_owned()),
            Self::Stdio { command, .. } => Some(command.join(" ")),
        };
        Masker::new(self.secrets()).mask(&whole.unwrap_or_default()).into_owned()
    }

    pub(super) fn secret_names(&self) -> Vec<String> {
        self.values().keys().cloned().collect()
    }

    fn values(&self) -> &Values {
        let (Self::Http { headers: values, .. } | Self::Stdio { env: values, .. }) = self;
        values
    }
}

impl Directory {
    pub fn mcp_access(&self, connection: &McpConnection, key: &SecretKey) -> Result<McpAccess> {
        let stored = self.secret(key, &connection.id.to_string())?.unwrap_or_default();
        serde_json::from_str(stored.expose_secret())
            .map_err(|_| Error::internal("an MCP connection is damaged"))
    }

    pub(super) fn save_connection(
        &mut self,
        it: McpConnection,
        access: &McpAccess,
        key: &SecretKey,
    ) -> Result<McpConnection> {
        let (owner, json) = (it.id.to_string(), serde_json::json!(access).to_string());
        self.secrets.put(owner.clone(), key.seal(&owner, &json.into())?);
        Ok(self.mcp_connections.put(it.id, it))
    }
}

fn checked_url(typed: String) -> Result<String> {
    let url = CallbackUrl::checked(lockwork_core::cleaned(&typed).as_str());
    url.map(|url| url.expose_secret().to_string()).map_err(|fault| names::invalid("url", fault))
}

fn checked_command(command: Vec<String>) -> Result<Vec<String>> {
    let is_sound = |word: &String| word.len() <= MAX_VALUE_BYTES && !word.contains('\0');
    let has_program = command.first().is_some_and(|program| !program.trim().is_empty());
    match has_program && command.len() <= MAX_VALUES && command.iter().all(is_sound) {
        true => Ok(command),
        false => Err(names::invalid(
            "command",
            format!("must be a program and its arguments, {MAX_VALUES} words at most"),
        )),
    }
}

fn checked_headers(typed: Values) -> Result<Values> {
    let tidied =
        typed.iter().map(|(name, value)| (name.trim().to_lowercase(), value.trim().into()));
    let headers = checked_values("headers", tidied.collect(), "-_", |c| matches!(c, ' '..='~'))?;
    let is_reserved = |name: &&String| {
        let mut all = RESERVED_HEADERS.split_whitespace();
        all.any(|it| *name == it || (it.ends_with('-') && name.starts_with(it)))
    };
    match headers.keys().find(is_reserved) {
        Some(name) => {
            Err(names::invalid("headers", format!("holds `{name}`, which Lockwork sets")))
        }
        None => Ok(headers),
    }
}

fn checked_env(typed: Values) -> Result<Values> {
    checked_values("env", typed, "_", |c| c != '\0')
}

/// No error quotes a bad name, which may be a value in the wrong place.
fn checked_values(
    field: &str,
    values: Values,
    signs: &str,
    may_stand_in_value: fn(char) -> bool,
) -> Result<Values> {
    names::within(&format!("the number of {field}"), values.len(), 0..=MAX_VALUES)?;
    for (name, value) in &values {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c));
        if !is_plain || !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            let rule = format!("holds a name that is not letters, digits and `{signs}`");
            return Err(names::invalid(field, rule));
        }
        if value.len() > MAX_VALUE_BYTES || !value.chars().all(may_stand_in_value) {
            let rule = format!("must give `{name}` up to {MAX_VALUE_BYTES} bytes of plain text");
            return Err(names::invalid(field, rule));
        }
    }
    Ok(values)
}
