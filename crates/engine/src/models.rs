use std::sync::Arc;

use lockwork_core::{ModelName, Result};
use lockwork_model::{Provider, Providers, Wire};

/// The models that runs may name.
pub trait Models: Send + Sync {
    fn default_model(&self) -> Result<ModelName>;
    /// Where there is a choice of defaults, one that speaks any of `wires`.
    fn default_model_speaking(&self, _wires: &[Wire]) -> Result<ModelName> {
        self.default_model()
    }
    fn connect(&self, name: &ModelName) -> Result<Arc<dyn Provider>>;
    /// What must never show in a log.
    fn secrets(&self) -> Vec<String>;
}

impl Models for Providers {
    fn default_model(&self) -> Result<ModelName> {
        self.default_model()
    }

    fn default_model_speaking(&self, wires: &[Wire]) -> Result<ModelName> {
        self.default_model_speaking(wires)
    }

    fn connect(&self, name: &ModelName) -> Result<Arc<dyn Provider>> {
        self.connect(name)
    }

    fn secrets(&self) -> Vec<String> {
        self.secrets()
    }
}
