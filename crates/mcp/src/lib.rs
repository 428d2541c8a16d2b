//! The host's client of MCP servers, over streamable HTTP or stdio.
//!
//! All that a server sends is bounded in size and time here. This crate knows no run, no model and
//! no secret: every text that it returns may quote the server, and is the caller's to mask.

mod failure;
mod http;
mod process;
mod session;
mod tool;

use std::collections::BTreeMap;

use lockwork_broker::{Clearance, Upstream};
use url::Url;

pub use crate::session::Session;
pub use crate::tool::Tool;

/// Of one HTTP answer, or of one line from a process.
const MAX_MESSAGE_BYTES: usize = 4 << 20;
/// What a process gets of the host's environment.
const INHERITED: [&str; 6] = ["PATH", "HOME", "USER", "LANG", "TMPDIR", "SSL_CERT_FILE"];

type Values = BTreeMap<String, String>;

pub enum Server {
    Http { url: Url, clearance: Clearance, headers: Values },
    Stdio { command: Vec<String>, env: Values },
}

/// What reaching a server takes from the host.
#[derive(Clone)]
pub struct Dialer {
    upstream: Upstream,
    inherited: Values,
}

impl Dialer {
    pub fn new(upstream: Upstream, env: &Values) -> Self {
        let inherited = INHERITED.iter().filter_map(|name| env.get_key_value(*name));
        let inherited = inherited.map(|(name, value)| (name.clone(), value.clone())).collect();
        Self { upstream, inherited }
    }
}
