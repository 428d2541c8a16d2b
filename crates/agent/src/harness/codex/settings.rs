//! How Codex is started, and which of its tools it keeps.

use lockwork_guest::WORKSPACE;
use serde_json::{Value, json};

use crate::harness::driver::{Brief, Launch};
use crate::harness::talk::{list, text};
use crate::tools::Tool;

const CATALOG: &str = "catalog.json";

pub(super) fn launch(brief: &Brief) -> Launch {
    let Brief { folder, proxy_url, token, .. } = brief;
    let mut config = String::new();
    let mut files = Vec::new();
    // No setting takes `apply_patch` from a model that Codex knows, so it is made to know none.
    if !brief.grant.allows(Tool::WriteFile) {
        config += &format!("model_catalog_json = '{folder}/{CATALOG}'\n");
        files.push((CATALOG, catalog_of_no_model().to_string()));
    }
    // Unless told otherwise it trusts the workspace, and starts the servers in its `.codex`.
    config += &format!("projects.'{WORKSPACE}'.trust_level = 'untrusted'\n");
    config += include_str!("config.toml");
    config += &format!("base_url = '{proxy_url}/v1'\n");
    files.push(("config.toml", config));
    let env = [("CODEX_HOME", folder), ("LOCKWORK_RUN_TOKEN", token)];
    Launch {
        args: vec!["app-server".to_owned()],
        env: env.map(|(name, value)| (name.to_owned(), value.clone())).into(),
        files,
    }
}

/// What holds for a thread, whether it is new or taken up again.
pub(super) fn thread(brief: &Brief, skills: &Value) -> Value {
    // Else `$name` in a prompt would read one, past the grant and even from the home.
    let skills = list(skills).iter().map(|it| json!({"path": it["path"], "enabled": false}));
    json!({
        "model": brief.model.id,
        "cwd": WORKSPACE,
        // It then offers every command and patch for approval.
        "approvalPolicy": "untrusted",
        "developerInstructions": brief.system,
        "config": {
            "skills.config": Value::from_iter(skills),
            "features.shell_tool": brief.grant.has_shell(),
            "features.view_image": brief.grant.allows(Tool::ReadFile) && brief.grant.can_write(),
            "model_auto_compact_token_limit": brief.info.context_window / 4 * 3,
        },
    })
}

/// `known` is its list of models. One that is on it edits with `apply_patch`, and needs none of ours.
pub(super) fn host_tools(brief: &Brief, known: &Value) -> Value {
    let id = brief.model.id.rsplit('/').next().unwrap_or_default();
    let has_patches = list(known).iter().any(|it| id.starts_with(text(&it["model"])));
    let is_replaced =
        |name: &str| has_patches && matches!(name.parse(), Ok(Tool::WriteFile | Tool::EditFile));
    let offered = brief.offered.iter().filter(|it| !is_replaced(&it.name));
    Value::from_iter(offered.map(|it| {
        json!({"type": "function", "name": it.name, "description": it.description, "inputSchema": it.parameters})
    }))
}

/// Codex reads only part of JSON Schema, and one tool beyond it would stop the run. The tool that
/// `cause` blames gets its schema as text instead. False if it blames none that can be mended.
pub(super) fn loosen_schema(tools: &mut Value, cause: &str) -> bool {
    let any = json!({"type": "object", "properties": {}, "additionalProperties": true});
    let is_blamed = |tool: &&mut Value| {
        tool["inputSchema"] != any
            && cause.contains(&format!("schema is not supported for {}:", text(&tool["name"])))
    };
    let Some(tool) = tools.as_array_mut().into_iter().flatten().find(is_blamed) else {
        return false;
    };
    let schema = std::mem::replace(&mut tool["inputSchema"], any);
    tool["description"] =
        format!("{}\nThe schema of its arguments: {schema}", text(&tool["description"])).into();
    true
}

/// It refuses an empty one.
fn catalog_of_no_model() -> Value {
    json!({"models": [{
        "slug": "(none)",
        "display_name": "",
        "base_instructions": "",
        "experimental_supported_tools": [],
        "priority": 0,
        "shell_type": "disabled",
        "support_verbosity": false,
        "supported_in_api": false,
        "supported_reasoning_levels": [],
        "truncation_policy": {"mode": "bytes", "limit": 1},
        "visibility": "none",
    }]})
}
