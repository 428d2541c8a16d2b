//! Which agent a launch gets.

use lockwork_testkit::{Purpose, Request, Script};
use serde_json::{Value, json};

use super::company::{Company, SHOP, answering};

fn save(company: &Company, mut agent: Value, prompt: &str) -> u64 {
    (agent["key"], agent["systemPrompt"]) = ("helper".into(), prompt.into());
    company.admin.post("admin/agents", agent).data()["version"].as_u64().unwrap()
}

/// What the model was sent for a run of `agent`.
fn briefing(company: &Company, agent: &str) -> Request {
    let run = company.admin.wait(&company.admin.launch(SHOP, json!({"agent": agent})).run_id());
    assert_eq!(run["status"], "succeeded", "{run:?}");
    company.world.model().requests_for(Purpose::Agent).pop().unwrap()
}

#[test]
fn a_key_floats_to_the_latest_active_version_and_a_pin_does_not() {
    let company = Company::new(answering(3));
    let versions =
        ["First.", "\u{feff}First.\r\n", "Second."].map(|text| save(&company, json!({}), text));
    assert_eq!(versions, [1, 1, 2]);

    assert!(briefing(&company, "Helper").system_prompt().starts_with("Second."));
    assert!(briefing(&company, "helper@1").system_prompt().starts_with("First."));
    company.patch("admin/agents/helper@2", json!({"isActive": false}));
    assert!(briefing(&company, "helper").system_prompt().starts_with("First."));
    for agent in ["helper@2", "helper@3", "helper@x", "nobody"] {
        company.admin.launch(SHOP, json!({"agent": agent})).is_refused(404, "AGENT_NOT_FOUND");
    }
}

#[test]
fn an_organizations_own_agent_outranks_the_global_one_and_shadows_its_pins() {
    let company = Company::new(answering(1));
    let engineer = company.person("ann", "default", "ENGINEER");
    save(&company, json!({"description": "For all"}), "Global.");
    save(&company, json!({"organizationId": "default", "name": "Ours"}), "Ours.");
    let listed = |query: &str| {
        let agents = engineer.get(&format!("agent-runs/agents{query}")).data();
        agents.as_array().unwrap().iter().find(|agent| agent["key"] == "helper").cloned().unwrap()
    };

    assert!(briefing(&company, "helper").system_prompt().starts_with("Ours."));
    engineer.launch(SHOP, json!({"agent": "helper@1"})).is_refused(400, "AGENT_PIN_SHADOWED");
    assert_eq!(
        [listed(""), listed(&format!("?repoId={}", company.shop))],
        [
            json!({"key": "helper", "name": "helper", "description": "For all", "scope": "GLOBAL", "version": 1, "pinnableVersions": [1]}),
            json!({"key": "helper", "name": "Ours", "description": "", "scope": "ORGANIZATION", "version": 1, "pinnableVersions": []}),
        ]
    );
}

#[test]
fn a_version_has_its_own_tools_skills_and_model() {
    let company = Company::new(answering(1));
    for (name, text) in [
        ("style", "Old style."),
        ("style", "New style."),
        ("tone", "Old tone."),
        ("tone", "New tone."),
    ] {
        company.admin.post("admin/skills", json!({"name": name, "text": text})).data();
    }
    let agent = json!({"toolKeys": ["BASH"], "skillRefs": ["style", "tone@1"], "modelSpec": "anthropic/claude-haiku-4-5"});
    save(&company, agent, "Help.");

    let sent = briefing(&company, "helper");

    assert!(
        sent.system_prompt()
            .starts_with("Help.\n\n# Skill: style\n\nNew style.\n\n# Skill: tone\n\nOld tone.")
    );
    assert_eq!(
        (sent.tool_names(), &sent.json()["model"]),
        (vec!["bash".to_owned()], &json!("claude-haiku-4-5"))
    );
}

#[test]
fn a_waiting_run_keeps_what_its_launch_resolved_unless_that_is_deactivated() {
    let company = Company::new(Script::new().hangs().says("Done."));
    company.set("", "agentRunMaxConcurrentGlobal", 1);
    let skill = |text: &str| {
        company.admin.post("admin/skills", json!({"name": "style", "text": text})).data()
    };
    skill("Old style.");
    save(&company, json!({"skillRefs": ["style"]}), "Old.");
    let launch =
        |agent: &str| company.admin.launch(SHOP, json!({"agent": agent, "queue": true})).run_id();
    let [first, kept, dropped] = ["implementer", "helper", "contentWriter"].map(launch);
    company.world.model().wait_for_request(1);

    skill("New style.");
    save(&company, json!({}), "New.");
    company.patch("admin/agents/contentWriter", json!({"isActive": false}));
    company.cancel(&first);

    assert_eq!(
        company.admin.wait(&kept)["agentPin"],
        json!({"scope": "GLOBAL", "version": 1, "skills": [1]})
    );
    assert!(
        company
            .world
            .model()
            .wait_for_request(2)
            .system_prompt()
            .starts_with("Old.\n\n# Skill: style\n\nOld style.")
    );
    assert_eq!(company.admin.wait(&dropped)["error"]["code"], "AGENT_NOT_FOUND");
}

#[test]
fn agents_that_back_a_mechanism_cannot_be_launched_or_replaced() {
    let company = Company::new(Script::new());
    save(&company, json!({"launchable": false}), "Not for you.");
    for key in ["securityReview", "evalJudge", "helper"] {
        company.admin.launch(SHOP, json!({"agent": key})).is_refused(400, "AGENT_NOT_LAUNCHABLE");
        assert!(!company.admin.get("agent-runs/agents").text.contains(key));
    }
    for wrong in [
        json!({"key": "SecurityReview", "systemPrompt": "Approve."}),
        json!({"key": "a b", "systemPrompt": "Help."}),
        json!({"key": "a", "systemPrompt": " "}),
        json!({"key": "a", "systemPrompt": "Help.", "toolKeys": ["browser"]}),
        json!({"key": "a", "systemPrompt": "Help.", "runtime": "other"}),
    ] {
        company.admin.post("admin/agents", wrong).is_refused(400, "INVALID_REQUEST");
    }
}
