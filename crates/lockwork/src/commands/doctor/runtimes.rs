use lockwork_core::RuntimeName;
use lockwork_engine::Programs;
use strum::IntoEnumIterator;

use super::Check;
use crate::config::Config;
use crate::host::Host;

const NAME: &str = "runtimes";

/// None fails, since `native` needs no program and an image may have the others'.
pub fn checks(host: &Host, config: &Config) -> Vec<Check> {
    let programs = Programs::new(host.environment());
    let (mut ready, mut missing, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
    for runtime in RuntimeName::iter() {
        let Some(on_host) = programs.find(runtime, None) else {
            ready.push(runtime.to_string());
            continue;
        };
        match on_host.ready().map(|program| &program.version) {
            Ok(Some(version)) => ready.push(format!("{runtime} {version}")),
            Ok(None) => ready.push(format!("{runtime} (a run checks its version)")),
            Err(_) if on_host.is_missing() && config.run.runtime != Some(runtime) => {
                missing.push(runtime.to_string());
            }
            Err(error) => warnings.push(Check::warning(NAME, error.message, error.hint)),
        }
    }
    let mut summary = ready.join(", ");
    if !missing.is_empty() {
        summary += &format!("; not installed: {}", missing.join(", "));
    }
    [vec![Check::ok(NAME, summary)], warnings].concat()
}
