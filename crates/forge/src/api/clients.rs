//! The HTTP clients that all forges share. They hold no token, and are made when first needed.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use lockwork_core::{Error, Result, is_loopback};
use lockwork_trust::Trust;
use reqwest::{Client, redirect};
use url::Url;

const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Clients {
    trust: Arc<Trust>,
    usual: OnceLock<Result<Client>>,
    /// A proxy would take loopback for its own.
    without_proxy: OnceLock<Result<Client>>,
}

impl Clients {
    pub fn new(trust: Trust) -> Self {
        Self { trust: Arc::new(trust), usual: OnceLock::new(), without_proxy: OnceLock::new() }
    }

    pub fn for_site(&self, site: &Url) -> Result<Client> {
        let is_near = is_loopback(site);
        let make = || {
            let tls = self.trust.clone().client_config(&["h2", "http/1.1"]);
            let builder = Client::builder()
                .user_agent(concat!("lockwork/", env!("CARGO_PKG_VERSION")))
                .tls_backend_preconfigured(tls.map_err(Error::internal)?)
                .redirect(redirect::Policy::none())
                .timeout(PATIENCE);
            if is_near { builder.no_proxy() } else { builder }.build().map_err(Error::internal)
        };
        if is_near { &self.without_proxy } else { &self.usual }.get_or_init(make).clone()
    }
}
