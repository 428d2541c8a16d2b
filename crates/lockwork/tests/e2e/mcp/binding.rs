//! Which runs get a connection's tools.

use std::fs;

use lockwork_testkit::{Client, On, Script, Stage, Step, Who, on_every_forge};
use serde_json::{Value, json};

use super::rogue::Rogue;
use super::{connect, offered, refusal};
use crate::following::rig::{By, Rig};
use crate::server::company::{Company, SHOP};
use crate::world;

on_every_forge!(whoever_asks_on_a_forge_needs_the_right_themselves);

fn answering() -> Script {
    Script::new().otherwise(|_| Step::says("Done."))
}

/// A connection of the default team's, and an agent that names it.
fn equip(admin: &Client, rogue: &Rogue, agent: &str) {
    let connection = json!({"name": "tools", "url": rogue.url("mcp"), "tools": ["echo"], "allowPrivateNetwork": true});
    admin.post("teams/default/mcp-connections", connection).data();
    admin
        .post(
            "admin/agents",
            json!({"key": agent, "systemPrompt": "Help.", "mcpConnectionId": "tools"}),
        )
        .data();
}

/// `bound`, or why not.
fn outcome(admin: &Client, run: &str) -> String {
    let events = admin.events(run);
    let is_about_mcp = |event: &&Value| event["type"].as_str().unwrap().starts_with("mcp.");
    let event = events.iter().find(is_about_mcp).expect("an event about MCP");
    event["reason"].as_str().unwrap_or("bound").to_owned()
}

#[test]
fn an_agent_file_names_a_connection_which_binds_where_its_tools_allow() {
    let (rogue, world) = (Rogue::start(), world(answering()));
    connect(&world, &rogue.url("mcp"), ["--tool", "echo"]);
    let load = |front: &str| {
        fs::write(world.path("helper.md"), format!("---\n{front}\n---\nHelp.")).unwrap();
        world.lockwork(["agent", "load", world.path("helper.md").to_str().unwrap(), "--json"])
    };
    let run = || world.lockwork(["agent", "run", "helper", "Go", "--wait", "--json"]).succeeds();

    for tools in ["", "tools: []", "tools: [bash, MCP]"] {
        load(&format!("mcp: tools\n{tools}")).succeeds();
        run();
        assert_eq!(offered(&world), ["mcp_echo"], "{tools}");
    }
    load("mcp: tools\ntools: [bash]").succeeds();
    assert_eq!(refusal(&world, run().id()), "the agent's toolKeys leave out `mcp`");
    assert_eq!(offered(&world), [""; 0]);
    world
        .lockwork(["agent", "run", "helper", "Go", "--mcp", "tools", "--json"])
        .fails_with("INVALID_REQUEST");
    assert!(load("mcp: absent").fails_with("NOT_FOUND").message().contains("helper.md:2: "));
}

#[test]
fn the_implementer_has_one_only_by_the_flag_which_a_rerun_keeps() {
    let (rogue, world) = (Rogue::start(), world(answering()));
    connect(&world, &rogue.url("mcp"), ["--tool", "echo"]);
    world.run(["Go"]).succeeds();
    assert!(rogue.seen().is_empty());

    let first = world.run(["Go", "--mcp", "tools"]).succeeds();
    let rerun = || world.lockwork(["agent", "rerun", first.id(), "--wait", "--json"]).succeeds();
    rerun();
    assert_eq!(offered(&world), ["mcp_echo"]);

    world.lockwork(["mcp", "change", "tools", "--tool", ""]).exits(0);
    assert_eq!(refusal(&world, rerun().id()), "its allowlist names none of the server's tools");
    world.lockwork(["mcp", "remove", "tools"]).exits(0);
    assert!(refusal(&world, rerun().id()).ends_with("has no such connection"));
}

#[test]
fn on_a_server_it_takes_the_owning_teams_connection_and_a_launcher_who_may_use_it() {
    let (company, rogue) = (Company::new(answering()), Rogue::start());
    let admin = &company.admin;
    equip(admin, &rogue, "helper");
    company.team("guests", "default");
    company.repository("theirs", "guests");
    company.share("guests", json!({"canLaunch": true}));
    let owners = [
        company.person("member", "default", "ENGINEER"),
        company.principal("own", "default", json!({})),
    ];
    let guests = [
        company.person("guest", "guests", "LEAD"),
        company.principal("robot", "guests", json!({})),
    ];
    let launch = |who: &Client, repository| {
        outcome(admin, &who.launch(repository, json!({"agent": "helper"})).run_id())
    };

    for guest in &guests {
        assert_eq!(
            launch(guest, SHOP),
            "the repository is shared with its launcher without `canUseMcp`"
        );
        guest.launch(SHOP, json!({"mcpConnectionId": "tools"})).is_refused(403, "FORBIDDEN");
    }
    assert_eq!(launch(admin, "theirs"), "the team that owns the repository has no such connection");
    admin.launch("theirs", json!({"mcpConnectionId": "tools"})).is_refused(404, "NOT_FOUND");
    assert!(rogue.seen().is_empty());

    owners.iter().for_each(|who| assert_eq!(launch(who, SHOP), "bound"));
    company.share("guests", json!({"canLaunch": true, "canUseMcp": true}));
    guests.iter().for_each(|who| assert_eq!(launch(who, SHOP), "bound"));
}

#[test]
fn a_program_is_not_started_for_a_registered_repository() {
    let Company { admin, world, .. } = &Company::new(answering());
    let mark = world.path("started");
    world.lockwork(["mcp", "add", "own", "--", "touch", mark.to_str().unwrap()]).exits(0);
    fs::write(world.path("helper.md"), "---\nmcp: own\n---\nHelp.").unwrap();
    world.lockwork(["agent", "load", world.path("helper.md").to_str().unwrap()]).exits(0);

    let why = outcome(admin, &admin.launch(SHOP, json!({"agent": "helper"})).run_id());

    assert!(why.contains("only the operator's own runs") && !mark.exists(), "{why}");
}

fn whoever_asks_on_a_forge_needs_the_right_themselves(forge: &dyn Stage) {
    let (rig, rogue) = (Rig::new(forge, By::Webhook, "", answering()), Rogue::start());
    equip(&rig.admin, &rogue, "implementer");
    let ask = || {
        rig.answer(On::Issue(forge.open_issue(Who::Reviewer, "Broken", "/lockwork look")), 1);
        outcome(&rig.admin, rig.runs().pop().unwrap()["id"].as_str().unwrap())
    };
    assert_eq!(ask(), "reviewer asked on the forge, and is not linked to anyone who may use it");

    rig.admin.post("users", json!({"name": "known"})).data();
    rig.admin.put("teams/default/members/known", json!({})).data();
    let link = ["accounts", "link", &forge.site(), "--login", "Reviewer", "--user", "known"];
    rig.world.lockwork(link).exits(0);

    assert_eq!(ask(), "bound");
}
