//! The operator's settings: a TOML file in the home, which people also edit by hand.

mod document;
mod file;
mod key;
mod keys;
mod values;

use std::num::NonZero;
use std::time::Duration;

use lockwork_broker::HostRule;
use lockwork_core::{Code, Deliver, Error, ModelName, Result, RuntimeName, Tier, Usd};

pub use self::document::Document;
pub use self::file::ConfigFile;
pub use self::key::{Declaration, Key, Kind};
pub use self::keys::DECLARATIONS;
pub use self::values::size_text;

const MEMORY_PER_RUN: u64 = 2 << 30;

pub struct Config {
    pub run: RunDefaults,
    /// `None` is the run's own model.
    pub reviewer: Option<ModelName>,
    pub signing_key: Option<String>,
    max_running: Option<usize>,
    pub cache_bytes: u64,
    pub keep_changes_for: Duration,
    pub registries: Vec<HostRule>,
    sandbox: SandboxSettings,
    models: lockwork_model::Settings,
}

/// What stands in for a flag that is left out.
#[derive(Default)]
pub struct RunDefaults {
    pub deliver: Option<Deliver>,
    pub model: Option<ModelName>,
    pub runtime: Option<RuntimeName>,
    pub max_steps: Option<u32>,
    /// In seconds.
    pub timeout: Option<u32>,
    pub budget: Option<Tier>,
    pub max_cost: Option<Usd>,
}

#[derive(Default)]
struct SandboxSettings {
    memory_bytes: Option<u64>,
    processes: Option<u64>,
    disk_bytes: Option<u64>,
    shown: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            run: RunDefaults::default(),
            reviewer: None,
            signing_key: None,
            max_running: None,
            cache_bytes: 20 << 30,
            keep_changes_for: Duration::from_secs(90 * 24 * 60 * 60),
            registries: Vec::new(),
            sandbox: SandboxSettings::default(),
            models: lockwork_model::Settings::default(),
        }
    }
}

impl Config {
    /// Fails at the document's first mistake.
    pub fn read(document: &Document) -> Result<Self> {
        let mut config = Self::default();
        let mut seen: Vec<(Key, usize)> = Vec::new();
        for entry in document.entries() {
            let at_line = |error| document.mistake_at(entry.line, error);
            let key = Key::parse(&entry.key()).map_err(at_line)?;
            if let Some((_, line)) = seen.iter().find(|(other, _)| *other == key) {
                let message = format!("{key} is already set on line {line}");
                return Err(at_line(invalid(message, "remove one of the two")));
            }
            key.apply(&mut config, &entry.value).map_err(at_line)?;
            seen.push((key, entry.line));
        }
        Ok(config)
    }

    pub fn max_running(&self) -> usize {
        self.max_running.unwrap_or_else(|| {
            let machine = rustix::system::sysinfo();
            let memory_bytes = machine.totalram as u64 * u64::from(machine.mem_unit);
            capacity(std::thread::available_parallelism().map_or(1, NonZero::get), memory_bytes)
        })
    }

    pub fn model_settings(&self) -> lockwork_model::Settings {
        let mut settings = self.models.clone();
        settings.default_model = self.run.model.clone();
        settings
    }

    pub fn sandbox_limits(&self) -> lockwork_sandbox::Limits {
        let defaults = lockwork_sandbox::Limits::default();
        lockwork_sandbox::Limits {
            memory_bytes: self.sandbox.memory_bytes.unwrap_or(defaults.memory_bytes),
            processes: self.sandbox.processes.unwrap_or(defaults.processes),
            disk_bytes: self.sandbox.disk_bytes,
        }
    }

    pub fn shown_folders(&self) -> &[String] {
        &self.sandbox.shown
    }
}

/// A run mostly waits for its model, so a core serves two.
fn capacity(cores: usize, memory_bytes: u64) -> usize {
    (cores * 2).min((memory_bytes / MEMORY_PER_RUN) as usize).max(2)
}

fn invalid(message: impl Into<String>, hint: impl Into<String>) -> Error {
    Error::new(Code::InvalidConfig, message, hint)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn capacity_follows_cores_then_memory_and_is_at_least_two() {
        let machines = [(4, 64), (16, 16), (1, 1)];
        assert_eq!(machines.map(|(cores, gib)| capacity(cores, gib << 30)), [8, 8, 2]);
    }
}
