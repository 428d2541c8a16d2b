//! What a run may use, where the settings list it.

use lockwork_core::{Code, Error, ModelName, Result, RuntimeName};

use super::Terms;
use crate::{NetworkBound, names};

impl Terms {
    pub fn check_model(&self, model: &ModelName) -> Result<()> {
        check_listed("model", &model.to_string(), &self.settings.models)
    }

    pub fn check_runtime(&self, runtime: RuntimeName) -> Result<()> {
        check_listed("runtime", &runtime.to_string(), &self.settings.runtimes)
    }

    pub fn check_image(&self, image: &str) -> Result<()> {
        let allowed = if self.has_ceilings { &self.settings.images[..] } else { &[] };
        let (image, tagged) = (image.trim(), format!("{}:latest", image.trim()));
        check_listed("image", image, allowed)
            .or_else(|error| check_listed("image", &tagged, allowed).or(Err(error)))
    }

    /// The kind that a run gets. `None` leaves it to the machine.
    pub fn sandbox<'a>(&'a self, asked: Option<&'a str>) -> Result<Option<&'a str>> {
        let allowed = &self.settings.sandboxes;
        asked.iter().try_for_each(|name| check_listed("sandbox", name, allowed))?;
        Ok(asked.or(allowed.first().map(String::as_str)))
    }

    /// For a rule that no ADMIN gave. With `*.com`, a restricted network would be an open one.
    pub fn check_host(&self, rule: &str) -> Result<()> {
        let covers = |listed: &String| match listed.to_lowercase().strip_prefix('*') {
            Some(ending) => ending.starts_with('.') && rule.ends_with(ending),
            None => rule.eq_ignore_ascii_case(listed),
        };
        let is_bounded = self.settings.max_network_mode == NetworkBound::Restricted;
        if !is_bounded || self.settings.hosts.iter().any(covers) {
            return Ok(());
        }
        let message = format!("the host `{}` is not allowed here", names::quoted(rule));
        Err(Error::new(
            Code::NotAllowedHere,
            message,
            "ask an ADMIN to add it to workspace.allowedHosts",
        ))
    }
}

fn check_listed(kind: &str, name: &str, allowed: &[String]) -> Result<()> {
    let covers = |rule: &String| match rule.strip_suffix('*') {
        // `python:5000/x` is no tag of `python`, but another registry.
        Some(start) => name.split_at_checked(start.len()).is_some_and(|(own, rest)| {
            own.eq_ignore_ascii_case(start) && !(start.ends_with(':') && rest.contains('/'))
        }),
        None => name.eq_ignore_ascii_case(rule),
    };
    if allowed.is_empty() || allowed.iter().any(covers) {
        return Ok(());
    }
    let message = format!("the {kind} `{}` is not allowed here", names::quoted(name));
    Err(Error::new(
        Code::NotAllowedHere,
        message,
        format!("use one of: {}", lockwork_core::listed(allowed.iter(), 20)),
    ))
}
