//! Which of a program's headers reach the provider.

use hyper::HeaderMap;
use hyper::header::HeaderValue;

use super::Proxy;
use super::rules::unversioned;
use crate::http::BETA_HEADER;

/// These choose a format, or keep a session near its cache.
const PASSED: [&str; 4] =
    ["session-id", "session_id", "x-client-request-id", "x-openai-internal-codex-responses-lite"];

/// Betas that change neither the price nor what the provider does besides answering. Any other is
/// left out: it could give meaning to a field that passes as unknown.
const PLAIN_BETAS: &[&str] = &[
    "advanced-tool-use",
    "claude-code",
    "context-management",
    "effort",
    "fine-grained-tool-streaming",
    "inline-tools",
    "interleaved-thinking",
    "mid-conversation-output-config",
    "mid-conversation-system",
    "mid-conversation-system-clear-at",
    "mid-conversation-tool-changes",
    "model-context-window-exceeded",
    "output-128k",
    "per-turn-control",
    "prompt-caching",
    "prompt-caching-scope",
    "redact-thinking",
    "structured-outputs",
    "task-budgets",
    "thinking-binding-controls",
    "thinking-display-updates",
    "thinking-token-count",
    "token-efficient-tools",
];
const NETWORK_BETAS: &[&str] = &["code-execution", "mcp-client", "web-fetch", "web-search"];

pub(super) fn forwarded(proxy: &Proxy, given: &HeaderMap) -> HeaderMap {
    let mut headers = HeaderMap::new();
    for name in PASSED {
        if let Some(value) = given.get(name) {
            headers.insert(name, value.clone());
        }
    }
    let passes = |beta: &&str| {
        let name = unversioned(beta);
        PLAIN_BETAS.contains(&name)
            || (proxy.rules.may_reach_network && NETWORK_BETAS.contains(&name))
    };
    let lists = given.get_all(BETA_HEADER).iter().filter_map(|list| list.to_str().ok());
    let betas: Vec<_> =
        lists.flat_map(|list| list.split(',')).map(str::trim).filter(passes).collect();
    if let Ok(betas) = HeaderValue::try_from(betas.join(","))
        && !betas.is_empty()
    {
        headers.insert(BETA_HEADER, betas);
    }
    headers
}
