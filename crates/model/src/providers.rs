//! Which providers the environment and the operator's settings set up.

use std::collections::HashMap;
use std::sync::Arc;

use lockwork_core::{Code, Error, ModelName, Result};
use lockwork_trust::{CaFile, Trust};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::catalog::{DEFAULT_ANTHROPIC, DEFAULT_OPENAI};
use crate::http::{Endpoint, HttpProvider, KeyTrial, Proxy};
use crate::key::{Key, KeyCommand, KeySource};
use crate::secrets::Secrets;
use crate::{HttpUrl, ModelInfo, Provider, ProviderSettings, Settings, Wire};

const KEYS: [&str; 2] = ["ANTHROPIC_API_KEY", "OPENAI_API_KEY"];
const BASE_URLS: [&str; 2] = ["ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"];
const HTTPS_PROXIES: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"];
const HTTP_PROXIES: [&str; 4] = ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];

pub struct Providers {
    env: HashMap<String, SecretString>,
    settings: Settings,
    /// By provider, so that all of its clients share one key.
    key_commands: HashMap<String, Arc<KeyCommand>>,
    secrets: Secrets,
    trust: Arc<Trust>,
}

impl Providers {
    /// Does no I/O and checks nothing: a mistake is reported when the setting is needed.
    pub fn new(
        env: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
        settings: Settings,
    ) -> Self {
        let mut env: HashMap<String, SecretString> = env
            .into_iter()
            .map(|(name, value)| (name.as_ref().to_owned(), value.as_ref().trim().into()))
            .collect();
        env.retain(|_, value| !value.expose_secret().is_empty());
        let ca_file = env.get("SSL_CERT_FILE").map(|path| CaFile {
            setting: "SSL_CERT_FILE".into(),
            path: path.expose_secret().into(),
        });
        let secrets = secrets_in(&env, &settings);
        let key_commands = settings.providers().iter().filter_map(|(name, own)| {
            let lifetime = own.key_lifetime.unwrap_or(ProviderSettings::DEFAULT_KEY_LIFETIME);
            let (setting, line) = (setting(name, "keyCommand"), own.key_command.clone()?);
            Some((name.clone(), KeyCommand::new(setting, line, lifetime, secrets.clone()).into()))
        });
        let key_commands = key_commands.collect();
        Self { env, settings, key_commands, secrets, trust: Arc::new(Trust::new(ca_file)) }
    }

    pub fn default_model(&self) -> Result<ModelName> {
        self.default_model_speaking(&[Wire::Messages, Wire::Responses, Wire::Chat])
    }

    /// Of the makers that are set up, prefers one that speaks any of `wires`. A model that the
    /// operator chose stands, as does the only maker, so the caller must still check its wire.
    pub fn default_model_speaking(&self, wires: &[Wire]) -> Result<ModelName> {
        if let Some(name) = self.get("LOCKWORK_MODEL") {
            return name.parse().map_err(|expected| {
                not_configured(
                    format!("LOCKWORK_MODEL is not a model's name: {expected}"),
                    format!("write it like anthropic/{DEFAULT_ANTHROPIC}"),
                )
            });
        }
        let of_maker = |(wire, id): (Wire, &str)| {
            let own = self.settings.providers().get(wire.provider());
            let is_set_up = self.get(wire.key_variable()).is_some()
                || own.is_some_and(|own| own.has_key() || own.base_url.is_some());
            is_set_up.then(|| ModelName { provider: wire.provider().to_owned(), id: id.to_owned() })
        };
        let mut makers = [(Wire::Messages, DEFAULT_ANTHROPIC), (Wire::Responses, DEFAULT_OPENAI)];
        makers.sort_by_key(|(wire, _)| !wires.contains(wire));
        let chosen = self.settings.default_model.clone();
        chosen.or_else(|| makers.into_iter().find_map(of_maker)).ok_or_else(|| {
            let hint = match self.settings.providers().keys().next() {
                Some(name) => format!("choose one: lockwork config set run.model {name}/<id>"),
                None => "set ANTHROPIC_API_KEY or OPENAI_API_KEY; for a local server, set \
                         OPENAI_BASE_URL and LOCKWORK_MODEL=openai-compatible/<id>"
                    .to_owned(),
            };
            not_configured("no model is set up", hint)
        })
    }

    /// Checks the settings that `name` needs; nothing is sent. If the provider speaks TLS, the
    /// trusted roots start to load in the background, so connect early and ask later.
    pub fn connect(&self, name: &ModelName) -> Result<Arc<dyn Provider>> {
        Ok(Arc::new(self.client(name)?))
    }

    /// Asks the provider of `name` for its list of models, which costs nothing.
    pub async fn try_key(&self, name: &ModelName) -> Result<KeyTrial> {
        self.client(name)?.try_key().await
    }

    /// Keys, header values, and the passwords in URLs both as written and decoded. The list grows
    /// by each key that a command prints.
    pub fn secrets(&self) -> Vec<String> {
        self.secrets.all()
    }

    fn client(&self, name: &ModelName) -> Result<HttpProvider> {
        let unset = ProviderSettings::default();
        let own = self.settings.providers().get(&name.provider).unwrap_or(&unset);
        let wire = self.wire(name, own)?;
        // The environment's key and address belong together, and to the built-in provider.
        let maker = Wire::of_provider(&name.provider).filter(|_| own.base_url.is_none());
        let (key_setting, key) = self.key(name, own, maker)?;
        let (url_setting, base_url) = self.base_url(name, own, maker)?;
        let info = ModelInfo::resolve(name, wire, self.settings.model(name))?;
        let proxy = self.proxy(&base_url)?;
        if base_url.scheme() == "https" {
            self.trust.load_in_background();
        }
        let endpoint = Endpoint {
            wire,
            base_url,
            url_setting,
            key,
            key_setting,
            auth: own.auth,
            extra_headers: own.headers.iter().cloned().collect(),
            proxy,
            secrets: self.secrets.clone(),
        };
        HttpProvider::new(name, info, endpoint, self.trust.clone())
    }

    fn wire(&self, name: &ModelName, own: &ProviderSettings) -> Result<Wire> {
        own.wire.or(Wire::of_provider(&name.provider)).ok_or_else(|| {
            let providers = self.settings.providers();
            if providers.contains_key(&name.provider) {
                return unset(name, "wire", "messages|responses|chat");
            }
            let others: String = providers.keys().map(|name| format!("{name}/, ")).collect();
            not_configured(
                format!("{name} names no known provider"),
                format!(
                    "start the model's name with {others}anthropic/, openai/ or openai-compatible/"
                ),
            )
        })
    }

    /// The key, and the name of what gives it.
    fn key(
        &self,
        name: &ModelName,
        own: &ProviderSettings,
        maker: Option<Wire>,
    ) -> Result<(String, KeySource)> {
        let fixed = |setting: &str, key: &str| {
            Ok((setting.to_owned(), KeySource::Fixed(Key::new(key, setting)?)))
        };
        let in_variable = |variable| match self.get(variable) {
            Some(key) => fixed(variable, key),
            None => Err(missing(name, variable)),
        };
        let provider = &name.provider;
        match (&own.key, &own.key_variable, self.key_commands.get(provider)) {
            (Some(key), None, None) => fixed(&setting(provider, "key"), key.expose_secret()),
            (None, Some(variable), None) => in_variable(variable.as_str()),
            (None, None, Some(command)) => {
                Ok((setting(provider, "keyCommand"), KeySource::Command(command.clone())))
            }
            (None, None, None) => match maker.map(Wire::key_variable) {
                Some(variable) if maker == Some(Wire::Chat) && self.get(variable).is_none() => {
                    Ok((variable.to_owned(), KeySource::None))
                }
                Some(variable) => in_variable(variable),
                None => Ok((setting(provider, "key, keyEnv or keyCommand"), KeySource::None)),
            },
            _ => Err(not_configured(
                format!("providers.{provider} has more than one of key, keyEnv and keyCommand"),
                "keep one, and remove the others with `lockwork config unset`",
            )),
        }
    }

    /// The address, and the name of what gives it.
    fn base_url(
        &self,
        name: &ModelName,
        own: &ProviderSettings,
        maker: Option<Wire>,
    ) -> Result<(String, Url)> {
        let Some(maker) = maker else {
            let url = own.base_url.clone().ok_or_else(|| unset(name, "baseUrl", "URL"))?;
            return Ok((setting(&name.provider, "baseUrl"), url.0));
        };
        let variable = maker.url_variable();
        let base = match (self.get(variable), maker) {
            (Some(base), _) => base,
            (None, Wire::Messages) => "https://api.anthropic.com",
            (None, Wire::Responses) => "https://api.openai.com/v1",
            (None, Wire::Chat) => return Err(missing(name, variable)),
        };
        Ok((variable.to_owned(), http_url(variable, base)?))
    }

    fn proxy(&self, target: &Url) -> Result<Option<Proxy>> {
        let variables = if target.scheme() == "https" { HTTPS_PROXIES } else { HTTP_PROXIES };
        let exempt = self.first_set(&["NO_PROXY", "no_proxy"]).map_or("", |(_, hosts)| hosts);
        let Some((variable, address)) = self.first_set(&variables).filter(|_| exempt != "*") else {
            return Ok(None);
        };
        let scheme = if address.contains("://") { "" } else { "http://" };
        let url = http_url(variable, &format!("{scheme}{address}"))?;
        Ok(Some(Proxy { variable, url, exempt: exempt.to_owned() }))
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.env.get(name).map(ExposeSecret::expose_secret)
    }

    fn first_set(&self, names: &[&'static str]) -> Option<(&'static str, &str)> {
        names.iter().find_map(|&name| Some((name, self.get(name)?)))
    }
}

fn secrets_in(env: &HashMap<String, SecretString>, settings: &Settings) -> Secrets {
    let secrets = Secrets::default();
    let get = |name: &str| env.get(name).map(ExposeSecret::expose_secret);
    KEYS.into_iter().filter_map(get).for_each(|key| secrets.add(key));
    let urls = BASE_URLS.into_iter().chain(HTTPS_PROXIES).chain(HTTP_PROXIES);
    urls.filter_map(get).for_each(|url| secrets.add_password_in(url));
    for own in settings.providers().values() {
        let written = own.key.as_ref().map(ExposeSecret::expose_secret);
        let named = own.key_variable.as_deref().and_then(get);
        written.into_iter().chain(named).for_each(|key| secrets.add(key));
        own.base_url.iter().for_each(|url| secrets.add_password_in(url.0.as_str()));
        let values = own.headers.iter().filter_map(|(_, value)| value.to_str().ok());
        values.for_each(|value| secrets.add_header(value));
    }
    secrets
}

fn setting(provider: &str, field: &str) -> String {
    format!("providers.{provider}.{field}")
}

fn http_url(variable: &str, text: &str) -> Result<Url> {
    // The value is left out of the error, since it may hold a password.
    text.parse().map(|HttpUrl(url)| url).map_err(|expected| {
        not_configured(
            format!("{variable} is not an http or https URL"),
            format!("set {variable} to {expected}"),
        )
    })
}

fn missing(name: &ModelName, variable: &str) -> Error {
    not_configured(
        format!("{name} needs {variable}, which is not set"),
        format!("set {variable}, or choose another model with --model"),
    )
}

fn unset(name: &ModelName, field: &str, value: &str) -> Error {
    let key = setting(&name.provider, field);
    not_configured(
        format!("{name} needs {key}, which is not set"),
        format!("lockwork config set {key} <{value}>"),
    )
}

fn not_configured(message: impl Into<String>, hint: impl Into<String>) -> Error {
    Error::new(Code::ModelNotConfigured, message, hint)
}
