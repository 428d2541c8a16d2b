//! How Pi is started.

use lockwork_model::Wire;
use serde_json::{Value, json};

use super::own_tools::OWN_TOOLS;
use crate::harness::driver::{Brief, Launch};
use crate::tools::DEFAULT_TIMEOUT_SECONDS;

/// Nothing is taken from the repository or the home: the briefing holds what should be.
const ARGS: [&str; 9] = [
    "--mode",
    "rpc",
    "--offline",
    "--no-approve",
    "--no-context-files",
    "--no-extensions",
    "--no-prompt-templates",
    "--no-skills",
    "--no-themes",
];
/// The provider of a model that Pi does not know.
const OURS: &str = "lockwork";

pub(super) fn launch(brief: &Brief) -> Launch {
    let Brief { folder, grant, offered, token, .. } = brief;
    let own = OWN_TOOLS.iter().filter(|it| grant.allows(it.1)).map(|it| it.0);
    let tools = Vec::from_iter(own.chain(offered.iter().map(|it| it.name.as_str()))).join(",");
    let mut args = ARGS.map(str::to_owned).to_vec();
    let mut flag = |name: &str, value: String| args.extend([name.to_owned(), value]);
    // Under any other ending, Pi would load a compiler for it.
    flag("--extension", format!("{folder}/extension.mjs"));
    // Even an untrusted repository's settings could name another.
    flag("--session-dir", format!("{folder}/sessions"));
    flag("--session-id", "run".to_owned());
    match tools.is_empty() {
        true => args.push("--no-tools".to_owned()),
        false => flag("--tools", tools),
    }
    let offered = offered.iter().map(
        |it| json!({"name": it.name, "description": it.description, "parameters": it.parameters}),
    );
    let host =
        json!({"tools": Value::from_iter(offered), "timeoutSeconds": DEFAULT_TIMEOUT_SECONDS});
    let env = [("PI_CODING_AGENT_DIR", folder), ("LOCKWORK_RUN_TOKEN", token)];
    Launch {
        args,
        env: env.map(|(name, value)| (name.to_owned(), value.clone())).into(),
        files: vec![
            ("APPEND_SYSTEM.md", brief.system.clone()),
            ("extension.mjs", include_str!("extension.js").to_owned()),
            ("host.json", host.to_string()),
            ("models.json", models(brief).to_string()),
            ("settings.json", settings(brief).to_string()),
        ],
    }
}

/// The provider under which Pi may know the model, and so how to make it reason.
pub(super) fn maker(wire: Wire) -> Option<&'static str> {
    match wire {
        Wire::Messages => Some("anthropic"),
        Wire::Responses => Some("openai"),
        Wire::Chat => None,
    }
}

fn models(brief: &Brief) -> Value {
    let (api, path) = match brief.wire {
        Wire::Messages => ("anthropic-messages", ""),
        Wire::Responses => ("openai-responses", "/v1"),
        Wire::Chat => ("openai-completions", "/v1"),
    };
    let (id, url, key) =
        (&brief.model.id, format!("{}{path}", brief.proxy_url), "$LOCKWORK_RUN_TOKEN");
    let limits =
        json!({"contextWindow": brief.info.context_window, "maxTokens": brief.info.max_output});
    let mut model = limits.clone();
    model["id"] = json!(id);
    let mut providers =
        json!({OURS: {"baseUrl": url, "apiKey": key, "api": api, "models": [model]}});
    if let Some(maker) = maker(brief.wire) {
        providers[maker] = json!({"baseUrl": url, "apiKey": key, "modelOverrides": {id: limits}});
    }
    json!({"providers": providers})
}

fn settings(brief: &Brief) -> Value {
    let share = (brief.info.context_window / 4).min(20_000);
    json!({
        // Unlike its flag, these match a name exactly.
        "defaultProvider": OURS,
        "defaultModel": brief.model.id,
        "cacheWarming": "off",
        "compaction": {"reserveTokens": share, "keepRecentTokens": share},
        // The proxy tries a call again and times it. Only a cut stream is left to Pi.
        "retry": {"maxRetries": 2, "baseDelayMs": 100},
        "httpIdleTimeoutMs": 0,
        "transport": "sse",
    })
}
