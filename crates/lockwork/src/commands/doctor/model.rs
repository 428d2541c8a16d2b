use std::path::{Path, PathBuf};

use lockwork_core::{Code, Error, ModelName, Usd};
use lockwork_engine::{check_wire, default_model_for};
use lockwork_model::{KeyTrial, Provider, Providers, how_to_price, require_price};

use super::{Check, DoctorArgs};
use crate::config::Config;
use crate::host::Host;

/// Where a product keeps a subscription's login: a variable that moves its folder, the folder in
/// the user's home, and the file. The file is never opened.
const LOGINS: [(&str, &str, &str, &str); 2] = [
    ("Claude Code", "CLAUDE_CONFIG_DIR", ".claude", ".credentials.json"),
    ("Codex", "CODEX_HOME", ".codex", "auth.json"),
];

pub async fn checks(host: &Host, config: &Config, args: &DoctorArgs) -> Vec<Check> {
    let providers = host.providers_of(config);
    let examiner = Examiner { host, providers: &providers, offline: args.offline };
    let runtime = config.run.runtime.unwrap_or_default();
    let model = default_model_for(runtime, &providers).and_then(|name| {
        let provider = providers.connect(&name).ok();
        provider.map_or(Ok(()), |it| check_wire(runtime, &name, it.wire())).map(|()| name)
    });
    let mut checks = match &model {
        Ok(name) => examiner.examine("model", name, config.run.max_cost).await,
        Err(error) => vec![examiner.not_set_up("model", error.clone())],
    };
    match config.reviewer.as_ref().filter(|&reviewer| Ok(reviewer) != model.as_ref()) {
        Some(reviewer) => checks.extend(examiner.examine("reviewer", reviewer, None).await),
        None => checks.push(Check::ok("reviewer", "the run's own model")),
    }
    checks
}

struct Examiner<'a> {
    host: &'a Host,
    providers: &'a Providers,
    offline: bool,
}

impl Examiner<'_> {
    async fn examine(&self, role: &'static str, name: &ModelName, cap: Option<Usd>) -> Vec<Check> {
        match self.providers.connect(name) {
            Ok(provider) => vec![self.key(role, name).await, price(name, &*provider, cap)],
            Err(error) => vec![self.not_set_up(role, error)],
        }
    }

    async fn key(&self, role: &'static str, name: &ModelName) -> Check {
        if self.offline {
            return Check::ok(role, format!("{name}; its key was not tried"));
        }
        match self.providers.try_key(name).await {
            Ok(KeyTrial::Accepted { host }) => {
                Check::ok(role, format!("{name}; {host} accepts the key"))
            }
            Ok(KeyTrial::Unclear { host, status }) => Check::warning(
                role,
                format!("{name}; {host} lists no models ({status}), so the key is unproven"),
                "if a run fails, check the base URL and what the key may do",
            ),
            Err(error) => Check::failed(role, error),
        }
    }

    /// Someone with no key may expect their subscription to serve.
    fn not_set_up(&self, role: &'static str, mut error: Error) -> Check {
        if error.code == Code::ModelNotConfigured && error.hint.contains("_API_KEY") {
            if let Some(product) = self.login() {
                error.message += &format!("; the {product} login on this machine is not used");
            }
            if !error.hint.contains("subscription") {
                error.hint += ". Lockwork needs an API key, billed by use, not a Claude or \
                               ChatGPT subscription";
            }
        }
        Check::failed(role, error)
    }

    fn login(&self) -> Option<&'static str> {
        let in_file = LOGINS.into_iter().find_map(|(product, variable, folder, file)| {
            let default = || Some(Path::new(self.host.variable("HOME")?).join(folder));
            let folder = self.host.variable(variable).map(PathBuf::from).or_else(default)?;
            folder.join(file).exists().then_some(product)
        });
        in_file.or(self.host.variable("CLAUDE_CODE_OAUTH_TOKEN").map(|_| "Claude Code"))
    }
}

fn price(name: &ModelName, provider: &dyn Provider, cap: Option<Usd>) -> Check {
    const NAME: &str = "price";
    if let Err(error) = require_price(name, provider, cap) {
        let hint = format!("unset run.maxCost, or {}", how_to_price(name));
        return Check::failed(NAME, Error { hint, ..error });
    }
    match provider.info().price {
        Some(price) => {
            let [input, output] =
                [price.base.input, price.base.output].map(|it| it.times(1_000_000));
            Check::ok(NAME, format!("{input} in and {output} out, for a million tokens"))
        }
        None => Check::warning(
            NAME,
            format!("{name} has none: its calls count as $0, and only token budgets bind"),
            how_to_price(name),
        ),
    }
}
