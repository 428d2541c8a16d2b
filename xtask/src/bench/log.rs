//! The events of a finished run.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use super::sitting::Sitting;
use crate::process::Succeed;

pub struct Log(Vec<Value>);

impl Log {
    pub fn of_latest_run(sitting: &Sitting) -> Result<Self> {
        let runs =
            |args: &[&str]| sitting.lockwork().arg("runs").args(args).arg("--json").succeed();
        let listed: Value = serde_json::from_str(&runs(&["list"])?)?;
        let events = runs(&["tail", listed[0]["id"].as_str().context("no run is listed")?])?;
        Ok(Self(events.lines().map(serde_json::from_str).collect::<Result<_, _>>()?))
    }

    pub fn events(&self, kind: &str) -> Vec<&Value> {
        self.0.iter().filter(|event| event["type"] == kind).collect()
    }
}

pub fn duration_of(event: &Value) -> Result<Duration> {
    event["millis"].as_u64().map(Duration::from_millis).context("an event has no duration")
}

/// What the command of a `bash` step printed. It must have succeeded.
pub fn output_of(step: &Value) -> Result<&str> {
    let output = step["output"].as_str().and_then(|it| it.trim().strip_suffix("[exit status 0]"));
    output.map(str::trim).with_context(|| format!("a step failed: {step}"))
}
