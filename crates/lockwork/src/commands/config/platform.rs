//! The platform's settings, which the API keeps rather than the config file.

use clap::Args;
use lockwork_core::{Code, Error, Result};
use lockwork_directory::{Overrides, Settings};
use serde_json::{Value, json};

use super::{Setting, Source};
use crate::api::{Api, Call};
use crate::host::Host;
use crate::terminal::{self, Format};

const PATH: &[&str] = &["admin", "platform-settings"];

#[derive(Args)]
pub struct Scope {
    /// The platform's setting as it holds in this organization
    #[arg(long, conflicts_with = "team")]
    org: Option<String>,
    /// The platform's setting as it holds in this team
    #[arg(long)]
    team: Option<String>,
}

pub(super) struct PlatformKey<'a> {
    name: String,
    scope: &'a Scope,
}

impl Scope {
    pub(super) fn is_given(&self) -> bool {
        self.org.is_some() || self.team.is_some()
    }

    /// `None` for a key of the config file.
    pub(super) fn platform_key(&self, typed: &str) -> Result<Option<PlatformKey<'_>>> {
        let (wanted, defaults) = (typed.trim().to_lowercase(), defaults());
        let section = |key: &str| key.split('.').next().map(str::to_lowercase);
        let distance = |key: &&String| strsim::damerau_levenshtein(&key.to_lowercase(), &wanted);
        let akin = defaults.keys().filter(|key| section(key) == section(&wanted));
        let (message, hint) = match akin.min_by_key(distance) {
            Some(name) if distance(&name) == 0 => {
                return Ok(Some(PlatformKey { name: name.clone(), scope: self }));
            }
            Some(name) => {
                (format!("there is no key `{typed}`"), format!("the nearest valid key is `{name}`"))
            }
            None if self.is_given() => (
                format!("`{typed}` is not one of the platform's settings"),
                "leave --org and --team out".to_owned(),
            ),
            None => return Ok(None),
        };
        Err(Error::new(Code::InvalidConfig, message, hint))
    }

    pub(super) async fn settings(&self, host: &Host) -> Result<Vec<Setting>> {
        let settings = self.ask(host, Call::get(PATH)).await?;
        Ok(settings.keys().map(|key| setting(key, &settings)).collect())
    }

    async fn ask(&self, host: &Host, call: Call) -> Result<Overrides> {
        let call =
            call.query("organizationId", self.org.as_ref()).query("teamId", self.team.as_ref());
        Api::open(host).await?.ask(&call).await
    }
}

impl PlatformKey<'_> {
    pub async fn get(&self, host: &Host) -> Result<Setting> {
        Ok(setting(&self.name, &self.scope.ask(host, Call::get(PATH)).await?))
    }

    /// Without a text, it goes back to what holds above.
    pub async fn put(&self, host: &Host, text: Option<&str>, format: Format) -> Result<()> {
        let value = text.map(|text| match defaults()[&self.name] {
            Value::Array(_) => {
                text.split([',', ' ', '\n', '\r']).filter(|it| !it.is_empty()).collect()
            }
            // A name keeps its letter case.
            Value::String(_) if takes(&self.name, text.trim()) => json!(text.trim()),
            // The API says what is wrong with anything else.
            _ => serde_json::from_str(&text.to_lowercase())
                .unwrap_or_else(|_| json!(text.trim().to_lowercase())),
        });
        let settings = self.scope.ask(host, Call::put(PATH).with(&self.name, value)).await?;
        if format == Format::Json {
            terminal::print_json(&setting(&self.name, &settings))
        } else {
            Ok(())
        }
    }
}

fn takes(key: &str, text: &str) -> bool {
    serde_json::from_value::<Settings>(json!({key: text})).is_ok()
}

fn defaults() -> Overrides {
    serde_json::from_value(json!(Settings::default())).unwrap_or_default()
}

fn setting(key: &str, settings: &Overrides) -> Setting {
    let value = settings.get(key).cloned().unwrap_or_default();
    let word = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let text = match &value {
        Value::Array(items) => Vec::from_iter(items.iter().map(word)).join(","),
        single => word(single),
    };
    Setting {
        key: key.to_owned(),
        source: if defaults().get(key) == Some(&value) {
            Source::Default
        } else {
            Source::Platform
        },
        value,
        variable: None,
        description: "one of the platform's settings",
        text: Some(text).filter(|text| !text.is_empty()),
    }
}
