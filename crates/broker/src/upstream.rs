//! The host's own way to the network: its proxy, its mirrors and the authorities that it trusts.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, OnceLock};

use lockwork_trust::Trust;
use rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::TlsConnector;

use crate::dial::Stream;
use crate::proxy::Proxies;
use crate::registry::Registries;
use crate::settings::Settings;
use crate::target::Host;

pub type Env = BTreeMap<String, String>;

/// It reads each file when first needed, and once for all its clones.
#[derive(Clone)]
pub struct Upstream(Arc<Shared>);

struct Shared {
    env: Env,
    proxies: Proxies,
    settings: OnceLock<Settings>,
    without_registries: OnceLock<Upstream>,
    trust: OnceLock<Arc<Trust>>,
    connector: OnceLock<Result<TlsConnector, rustls::Error>>,
}

impl Upstream {
    pub fn from_env(env: &Env) -> Self {
        Self::with(env, OnceLock::new())
    }

    /// The same proxies and authorities, for a run that may not use the host's registries.
    pub fn without_registries(&self) -> Self {
        let make = || {
            let ca_files = self.settings().ca_files.clone();
            Self::with(&self.0.env, Settings { ca_files, ..Settings::default() }.into())
        };
        self.0.without_registries.get_or_init(make).clone()
    }

    fn with(env: &Env, settings: OnceLock<Settings>) -> Self {
        Self(Arc::new(Shared {
            env: env.clone(),
            without_registries: OnceLock::new(),
            proxies: Proxies::from_env(env),
            settings,
            trust: OnceLock::new(),
            connector: OnceLock::new(),
        }))
    }

    /// Changes with the settings that a sandbox is given. It holds no secret.
    pub fn fingerprint(&self) -> String {
        let Settings { home_files, variables, .. } = self.settings();
        format!("{home_files:?}{variables:?}")
    }

    /// The credentials in the host's settings, for masking.
    pub fn secrets(&self) -> Vec<String> {
        self.registries().secrets().map(str::to_owned).collect()
    }

    /// A sentence for each setting that could not be used. None quotes a value.
    pub fn problems(&self) -> &[String] {
        &self.settings().problems
    }

    pub(crate) fn proxies(&self) -> &Proxies {
        &self.0.proxies
    }

    pub(crate) fn registries(&self) -> &Registries {
        &self.settings().registries
    }

    pub(crate) fn settings(&self) -> &Settings {
        self.0.settings.get_or_init(|| Settings::read(&self.0.env))
    }

    pub(crate) fn roots(&self) -> &[CertificateDer<'static>] {
        self.trust().roots_in_files()
    }

    /// Starts TLS with `host`, which is at the stream's other end.
    pub(crate) async fn secure(&self, stream: Stream, host: &Host) -> io::Result<Stream> {
        let connector = self.0.connector.get_or_init(|| {
            Ok(Arc::new(Arc::clone(self.trust()).client_config(&["http/1.1"])?).into())
        });
        let connector = connector.clone().map_err(io::Error::other)?;
        let name = ServerName::try_from(host.in_certificate()).map_err(io::Error::other)?;
        Ok(Box::new(connector.connect(name, stream).await.map_err(with_advice)?))
    }

    fn trust(&self) -> &Arc<Trust> {
        self.0.trust.get_or_init(|| Arc::new(Trust::new(self.settings().ca_files.clone())))
    }
}

fn with_advice(error: io::Error) -> io::Error {
    if !error.get_ref().is_some_and(|cause| lockwork_trust::is_about_certificates(cause)) {
        return error;
    }
    io::Error::other(format!(
        "its certificate could not be verified ({error}); if it uses a private CA, the user can \
         set SSL_CERT_FILE to that CA's PEM file"
    ))
}
