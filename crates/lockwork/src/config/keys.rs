//! Every key, declared once.

use lockwork_core::{Deliver, Limits, Tier};
use lockwork_model::ProviderSettings;
use lockwork_sandbox::{HostView, Limits as SandboxLimits};

use super::Config;
use super::key::Kind::{List, Number, Secret, Text, Url};
use super::key::{Declaration, Expected, Given};
use super::values::{duration_text, size_text};

/// Declares `pattern`, whose value is parsed into the place that `apply` names.
macro_rules! key {
    ($pattern:literal, $kind:expr, $about:literal, |$config:ident, $given:ident| $apply:expr) => {
        Declaration::new($pattern, $kind, $about, |$config: &mut Config, $given: &Given| {
            $apply;
            Ok::<(), Expected>(())
        })
    };
}

#[rustfmt::skip]
pub static DECLARATIONS: &[Declaration] = &[
    key!("run.deliver", Text, "none keeps a change here; branch sends it through the gate",
        |config, given| config.run.deliver = Some(given.parsed("none, branch or draft_pr")?))
        .defaults_to(|| Deliver::default().to_string()),
    key!("run.model", Text, "provider/id; unset, it is chosen from the keys that are set",
        |config, given| config.run.model = Some(given.model()?))
        .outranked_by("LOCKWORK_MODEL"),
    key!("run.runtime", Text, "native, claude-code, codex or pi, for an agent that names none",
        |config, given| config.run.runtime = Some(given.parsed("native, claude-code, codex or pi")?)),
    key!("run.maxSteps", Number, "the most model calls in a run",
        |config, given| config.run.max_steps = Some(given.count(1..=100_000)?))
        .defaults_to(|| Limits::default().max_steps.to_string()),
    key!("run.timeout", Number, "the most seconds that an agent works",
        |config, given| config.run.timeout = Some(given.timeout_seconds()?))
        .defaults_to(|| Limits::default().max_wall_clock_seconds.to_string()),
    key!("run.budget", Text, "the token budget: STANDARD, LARGE or EPIC",
        |config, given| config.run.budget = Some(given.parsed("STANDARD, LARGE or EPIC")?))
        .defaults_to(|| Tier::default().to_string()),
    key!("run.maxCost", Number, "the most dollars that an agent spends in a run",
        |config, given| config.run.max_cost = Some(given.dollars()?)),
    key!("review.model", Text, "the gate's reviewer; unset, the run's own model",
        |config, given| config.reviewer = Some(given.model()?)),
    key!("signing.key", Text, "signs commits to registered repositories: an SSH key's path, or an OpenPGP key's id",
        |config, given| config.signing_key = Some(given.signing_key()?)),

    key!("machine.maxRunning", Number, "how many runs work at once; the others queue",
        |config, given| config.max_running = Some(given.count(1..=10_000)?))
        .defaults_to(|| Config::default().max_running().to_string()),
    key!("storage.cacheSize", Text, "the size that mirrors, set-ups and checkouts stay under",
        |config, given| config.cache_bytes = given.size()?)
        .defaults_to(|| size_text(Config::default().cache_bytes)),
    key!("storage.keepChanges", Text, "how long an undelivered change is kept",
        |config, given| config.keep_changes_for = given.duration()?)
        .defaults_to(|| duration_text(Config::default().keep_changes_for)),

    key!("network.registries", List(','), "hosts that set-up may read although their address is private",
        |config, given| config.registries = given.hosts()?),

    key!("sandbox.memory", Text, "one sandbox's memory",
        |config, given| config.sandbox.memory_bytes = Some(given.size()?))
        .defaults_to(|| size_text(SandboxLimits::default().memory_bytes))
        .outranked_by(SandboxLimits::MEMORY_VARIABLE),
    key!("sandbox.processes", Number, "one sandbox's processes and threads",
        |config, given| config.sandbox.processes = Some(given.processes()?))
        .defaults_to(|| SandboxLimits::default().processes.to_string())
        .outranked_by(SandboxLimits::PROCESSES_VARIABLE),
    key!("sandbox.disk", Text, "one sandbox's files; unset, half of the disk",
        |config, given| config.sandbox.disk_bytes = Some(given.size()?))
        .outranked_by(SandboxLimits::DISK_VARIABLE),
    key!("sandbox.show", List(':'), "more folders that sandboxes see, read-only",
        |config, given| config.sandbox.shown = given.folders()?)
        .outranked_by(HostView::SHOW_VARIABLE),

    key!("providers.<name>.wire", Text, "messages, responses or chat",
        |config, given| given.provider_in(config).wire = Some(given.parsed("messages, responses or chat")?)),
    key!("providers.<name>.baseUrl", Url, "where the provider is",
        |config, given| given.provider_in(config).base_url = Some(given.url()?)),
    key!("providers.<name>.auth", Text, "the key goes in the wire's own header, or as a bearer",
        |config, given| given.provider_in(config).auth = given.parsed("wire or bearer")?)
        .defaults_to(|| "wire".to_owned()),
    key!("providers.<name>.key", Secret, "the key itself",
        |config, given| given.provider_in(config).key = Some(given.text.into())),
    key!("providers.<name>.keyEnv", Text, "the variable that holds the key",
        |config, given| given.provider_in(config).key_variable = Some(given.variable()?)),
    key!("providers.<name>.keyCommand", Secret, "a shell command that prints the key",
        |config, given| given.provider_in(config).key_command = Some(given.text.into())),
    key!("providers.<name>.keyLifetime", Text, "how long a printed key is used",
        |config, given| given.provider_in(config).key_lifetime = Some(given.duration()?))
        .defaults_to(|| duration_text(ProviderSettings::DEFAULT_KEY_LIFETIME)),
    key!("providers.<name>.headers.<header>", Secret, "sent with every request",
        |config, given| given.provider_in(config).add_header(&given.names[1], given.text)?),

    key!("models.<provider/id>.aliasOf", Text, "the catalog model whose limits and price it takes",
        |config, given| given.model_in(config).alias_of = Some(given.listed_model()?)),
    key!("models.<provider/id>.inputPrice", Number, "dollars for a million input tokens",
        |config, given| given.model_in(config).input_price = Some(given.token_price()?)),
    key!("models.<provider/id>.outputPrice", Number, "dollars for a million output tokens",
        |config, given| given.model_in(config).output_price = Some(given.token_price()?)),
    key!("models.<provider/id>.cacheReadPrice", Number, "the same, for tokens read from the cache",
        |config, given| given.model_in(config).cache_read_price = Some(given.token_price()?)),
    key!("models.<provider/id>.cacheWritePrice", Number, "the same, for tokens written to it",
        |config, given| given.model_in(config).cache_write_price = Some(given.token_price()?)),
    key!("models.<provider/id>.contextWindow", Number, "the most tokens in a prompt",
        |config, given| given.model_in(config).context_window = Some(given.count(4096..=100_000_000)?)),
    key!("models.<provider/id>.maxOutput", Number, "the most tokens in a reply",
        |config, given| given.model_in(config).max_output = Some(given.count(1024..=10_000_000)?)),
];
