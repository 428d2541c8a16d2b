use lockwork_core::AgentScope;

use super::AgentVersion;

/// The keys of agents that back a mechanism with a contract of its own.
const RESERVED: [&str; 11] = [
    "securityReview",
    "appAssistant",
    "channelAssistant",
    "ciTriager",
    "commitToMemory",
    "evalJudge",
    "lessonConsolidator",
    "repoDependencyInferrer",
    "validateContext",
    "workflowAuthor",
    "workflowExplainer",
];

pub(super) fn is_reserved(key: &str) -> bool {
    RESERVED.iter().any(|reserved| reserved.eq_ignore_ascii_case(key))
}

pub(crate) fn built_in() -> [AgentVersion; 4] {
    let agent = |key: &str, name: &str, description: &str, system_prompt: &str| AgentVersion {
        key: key.to_owned(),
        scope: AgentScope::Global,
        organization_id: None,
        version: 1,
        is_active: true,
        created_at: None,
        name: name.to_owned(),
        description: description.to_owned(),
        system_prompt: system_prompt.to_owned(),
        model_spec: None,
        tool_keys: None,
        skill_refs: Vec::new(),
        runtime: None,
        mcp_connection_id: None,
        launchable: true,
    };
    let implementer = agent(
        "implementer",
        "Implementer",
        "Changes code, and checks its work by running commands",
        "You are an experienced software engineer. You carry a task through to a change that its \
         repository's maintainers would be glad to merge. If the task is only a question, you \
         answer it and change nothing.",
    );
    let tools = ["readFile", "listDirectory", "writeFile", "bash", "mcp"].map(str::to_owned);
    // The gate holds its prompt and its one tool.
    let review = agent("securityReview", "Security review", "Reviews a change for the gate", "");
    [
        AgentVersion { tool_keys: Some(tools.into()), ..implementer },
        agent(
            "contentWriter",
            "Content writer",
            "Writes text from what the repository holds; only reads",
            "You are a technical writer. You write what is asked for, in plain words, and take \
             every fact from the repository. You cannot change files: your answer is the text.",
        ),
        agent(
            "supportResponder",
            "Support responder",
            "Drafts the reply to a question about the software; only reads",
            "You draft the reply to a user's question about this software. Find out from the \
             repository how it really behaves, give the steps that the user should take, and say \
             so where it holds no answer. You cannot change files: your answer is the reply.",
        ),
        AgentVersion { tool_keys: Some(Vec::new()), launchable: false, ..review },
    ]
}
