//! Ceilings, admission, monthly caps, and bounds on what a run may use.

use std::io::{BufRead, BufReader, Read};
use std::net::TcpListener;
use std::process::Stdio;
use std::{fs, io, thread};

use lockwork_testkit::{Purpose, Script, Step, Tokens, Wire};
use serde_json::{Value, json};

use super::company::{Company, SHOP, answering, column};
use crate::endings::unsharing;
use crate::world;

fn hanging(runs: usize) -> Script {
    (0..runs).fold(Script::new(), |script, _| script.hangs())
}

#[test]
fn a_ceiling_cascades_and_a_launch_can_only_lower_it() {
    let company = Company::new(answering(1));
    let limits =
        || company.admin.get(&format!("agent-runs/limits?repoId={}", company.shop)).data().0;
    let defaults = json!({
        "enabled": true, "maxConcurrentGlobal": 4, "maxConcurrentPerTeam": 2,
        "maxSteps": {"ceiling": 50, "min": 1, "max": 500},
        "maxWallClockSeconds": {"ceiling": 1800, "min": 60, "max": 14_400},
    });
    assert_eq!(limits(), defaults);
    for (scope, value, ceiling) in [
        ("organizationId=default", json!(30), 30),
        ("", json!(10), 30),
        ("teamId=default", json!(40), 40),
        ("teamId=default", json!(null), 30),
    ] {
        company.set(scope, "agentRunMaxSteps", value);
        assert_eq!(limits()["maxSteps"]["ceiling"], ceiling, "{scope}");
    }
    for caps in [json!({"maxSteps": 31}), json!({"maxWallClockSeconds": 1801})] {
        company.admin.launch(SHOP, caps).is_refused(400, "CAP_EXCEEDS_CEILING");
    }
    let run = company.admin.wait(&company.admin.launch(SHOP, json!({"maxSteps": 30})).run_id());
    company.set("teamId=default", "agentRunMaxSteps", 5);
    company
        .admin
        .post(&format!("agent-runs/{}/rerun", run.request()), Value::Null)
        .is_refused(400, "CAP_EXCEEDS_CEILING");

    for (query, wrong) in [
        ("", json!({"workspace.agentRunMaxSteps": 501})),
        ("", json!({"workspace.allowedSandboxes": ["namespace"]})),
        ("", json!({"workspace.allowedHosts": ["https://a.test/"]})),
        ("", json!({"workspace.agentRunMaxWallClockSeconds": 59})),
        ("", json!({"workspace.agentRunMaxSteps": 9, "workspace.agentRunMaxStep": 9})),
        ("?teamId=default", json!({"workspace.agentRunMaxConcurrentGlobal": 9})),
    ] {
        company
            .admin
            .put(&format!("admin/platform-settings{query}"), wrong)
            .is_refused(400, "INVALID_REQUEST");
    }
    assert_eq!(
        company.admin.get("admin/platform-settings").data()["workspace.agentRunMaxSteps"],
        10
    );
}

#[test]
fn a_run_that_waited_is_checked_again_as_it_starts() {
    let company = Company::new(Script::new().hangs().bash("true 1").bash("true 2").says("Done."));
    company.set("", "agentRunMaxConcurrentGlobal", 1);
    let person = company.person("ann", "default", "ENGINEER");
    let launchers = [&company.admin, &person, &company.admin];
    let [first, revoked, clamped] =
        launchers.map(|it| it.launch(SHOP, json!({"queue": true})).run_id());
    company.world.model().wait_for_request(1);

    company.admin.call("DELETE", "teams/default/members/ann", Value::Null).data();
    company.set("", "agentRunMaxSteps", 1);
    company.cancel(&first);

    assert_eq!(company.admin.wait(&revoked)["error"]["code"], "CONNECTION_NOT_FOUND");
    assert_eq!(company.admin.wait(&clamped)["result"]["stoppedReason"], "max_steps");
}

#[test]
fn of_simultaneous_launches_at_a_limit_of_one_only_one_starts_even_on_two_servers() {
    let company = Company::new(hanging(1));
    company.set("", "agentRunMaxConcurrentGlobal", 1);
    let second = company.world.serve();
    let clients = [company.admin.clone(), second.client(company.admin.token.as_deref())];

    let answers = thread::scope(|scope| {
        let launches =
            clients.iter().cycle().take(8).map(|it| scope.spawn(|| it.launch(SHOP, json!({}))));
        Vec::from_iter(Vec::from_iter(launches).into_iter().map(|launch| launch.join().unwrap()))
    });

    let (started, refused): (Vec<_>, Vec<_>) = answers.iter().partition(|it| it.status == 201);
    assert_eq!(started.len(), 1);
    refused.iter().for_each(|it| it.is_refused(429, "AGENT_RUN_CONCURRENCY_EXCEEDED"));
    assert_eq!(company.admin.get("workflow-runs").json()["meta"]["total"], 1);
}

#[test]
fn a_team_has_its_own_limit_and_takes_turns_with_the_others() {
    let company = Company::new(hanging(1).says("Done.").says("Done.").says("Done.").says("Done."));
    let theirs = company.repository("acme/other", &company.team("others", "default"));
    company.set("teamId=default", "agentRunMaxConcurrentPerTeam", 1);
    let first = company.admin.launch(SHOP, json!({})).run_id();
    company.world.model().wait_for_request(1);
    company.admin.launch(SHOP, json!({})).is_refused(429, "AGENT_RUN_CONCURRENCY_EXCEEDED");
    company.set("", "agentRunMaxConcurrentGlobal", 1);

    let queued = [(SHOP, "ours 1"), (SHOP, "ours 2"), (&theirs, "theirs 1"), (&theirs, "theirs 2")]
        .map(|(repository, prompt)| {
            company.admin.launch(repository, json!({"prompt": prompt, "queue": true})).run_id()
        });
    assert!(queued.iter().all(|run| company.status(run) == "queued"));
    let last = company.admin.launch(SHOP, json!({"queue": true})).data();
    assert_eq!(last["runsAhead"], 5);
    company.cancel(last.text("/runId"));
    company.set("", "agentRunMaxQueuedPerTeam", 2);
    company
        .admin
        .launch(SHOP, json!({"queue": true}))
        .is_refused(429, "AGENT_RUN_CONCURRENCY_EXCEEDED");
    company.cancel(&first);

    queued.iter().for_each(|run| drop(company.admin.wait(run)));
    let order =
        company.world.model().requests().into_iter().skip(1).map(|it| it.user_texts().remove(0));
    assert_eq!(Vec::from_iter(order), ["theirs 1", "ours 1", "theirs 2", "ours 2"]);
}

#[test]
fn a_run_waits_for_free_disk_space() {
    let world = world(answering(1));
    let script = "H=$LOCKWORK_HOME; mkdir $H; mount -t tmpfs -o size=64M none $H
                  head -c 58M /dev/zero > $H/junk; exec $0 serve --json --port 0";
    let (log, logging) = io::pipe().unwrap();
    let server = world.serve_as(unsharing(&world, script).stdout(Stdio::piped()).stderr(logging));
    let admin = server.admin();

    let run = admin.launch(&admin.register(&world, SHOP), json!({})).run_id();

    let mut log = BufReader::new(log).lines().map(Result::unwrap);
    let first = log.find(|line| line.contains("waiting for") || line.contains("run started"));
    assert!(first.unwrap().contains("waiting for free disk space"));
    let junk = world.path("home/junk");
    fs::remove_file(format!("/proc/{}/root{}", server.pid(), junk.display())).unwrap();
    assert_eq!(admin.wait(&run)["status"], "succeeded");
}

#[test]
fn the_kill_switch_stops_launches_waiting_runs_and_running_ones_and_keeps_their_work() {
    let company = Company::new(Script::new().writes("a", "a").hangs());
    company.set("", "agentRunMaxConcurrentGlobal", 1);
    let [running, waiting] =
        [(); 2].map(|()| company.admin.launch(SHOP, json!({"queue": true})).run_id());
    company.world.model().wait_for_request(2);

    company.set("", "agentRunMaxConcurrentGlobal", 0);

    assert_eq!(company.admin.wait(&waiting)["error"]["code"], "AGENT_RUNS_DISABLED");
    let stopped = company.admin.wait(&running);
    assert_eq!((stopped.text("/error/code"), stopped.files()), ("AGENT_RUNS_DISABLED", vec!["a"]));
    company.admin.launch(SHOP, json!({"queue": true})).is_refused(403, "AGENT_RUNS_DISABLED");
    company.world.run(["Go"]).fails_with("AGENT_RUNS_DISABLED");

    company.set("", "agentRunMaxConcurrentGlobal", 1);
    company.set("teamId=default", "agentRunMaxConcurrentPerTeam", 0);
    company.admin.launch(SHOP, json!({})).is_refused(403, "AGENT_RUNS_DISABLED");
    let enabled = |query: &str| {
        company.admin.get(&format!("agent-runs/limits{query}")).data()["enabled"] == true
    };
    assert_eq!([enabled(""), enabled(&format!("?repoId={}", company.shop))], [true, false]);
}

#[test]
fn a_stalled_fetch_ends_with_the_runs_time_and_leaves_no_process() {
    let (company, forge) = (Company::new(Script::new()), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}/stalls.git", forge.local_addr().unwrap());
    company.admin.post("repositories", json!({"name": "stalls", "url": url})).data();
    company.set("", "agentRunMaxOverheadSeconds", 1);

    let run = company.admin.launch("stalls", json!({"maxWallClockSeconds": 1})).run_id();

    let mut connection = forge.accept().unwrap().0;
    let run = company.admin.wait(&run);
    assert_eq!((run.text("/status"), run.text("/error/code")), ("timedOut", "RUN_TIMED_OUT"));
    // git's own patience is longer than this.
    connection.set_read_timeout(Some(std::time::Duration::from_mins(1))).unwrap();
    connection.read_to_end(&mut Vec::new()).unwrap();
}

#[test]
fn a_restricted_network_is_opened_only_to_listed_hosts_or_by_an_admin() {
    let company = Company::new(answering(3));
    let settings = "network: {allow: ['*.test', api.example.test]}";
    company.world.origin().write(".lockwork.yml", settings).commit("Allow");
    company.set("", "maxNetworkMode", "restricted");
    company.set("", "allowedHosts", json!(["*.Example.test"]));
    let person = company.person("ann", "default", "ENGINEER");
    let asking = |host| json!({"allowHosts": [host]});

    person.launch(SHOP, asking("*.test")).is_refused(403, "NOT_ALLOWED_HERE");
    person.wait(&person.launch(SHOP, asking("docs.example.test")).run_id());
    let admins = company.admin.wait(&company.admin.launch(SHOP, asking("other.test")).run_id());
    person.wait(&person.post(&format!("agent-runs/{}/rerun", admins.id()), Value::Null).run_id());

    let prompts =
        Vec::from_iter(company.world.model().requests().iter().map(|it| it.system_prompt()));
    assert!(prompts[0].contains("only: api.example.test, docs.example.test."), "{}", prompts[0]);
    assert!(prompts[1].contains("only: other.test, api.example.test."));
    assert!(prompts[2].contains("only: api.example.test."));
}

#[test]
fn a_launcher_does_not_choose_the_reviewer() {
    let company = Company::new(Script::new().writes("a", "a").says("Done.").approves_review());
    let chosen = json!({"deliver": "branch", "model": "anthropic/claude-haiku-4-5"});

    let run = company.admin.wait(&company.admin.launch(SHOP, chosen).run_id());

    let review = &company.world.model().requests_for(Purpose::Review)[0];
    assert!(Wire::Messages.model().ends_with(review.json()["model"].as_str().unwrap()));
    company.set("", "allowedModels", json!(["anthropic/claude-haiku-*"]));
    let publish = format!("workflow-runs/{}/publish", run.id());
    company.admin.post(&publish, Value::Null).is_refused(403, "NOT_ALLOWED_HERE");
}

/// It costs 10 cents.
fn costly(step: Step) -> Step {
    step.using(Tokens { input: 1, output: 10_000, ..Tokens::default() })
}

#[test]
fn runs_that_spend_at_once_never_pass_a_monthly_cap_together() {
    let steps = (0..40).map(|n| Step::bash(format!("true {n}")).using_its_whole_limit());
    let company = Company::new(steps.fold(Script::new(), Script::step));
    company.patch("teams/default", json!({"monthlyBudgetUsdCents": 150}));
    company.set("", "agentRunMaxConcurrentPerTeam", 4);

    let runs = [(); 4].map(|()| company.admin.launch(SHOP, json!({})).run_id());

    let runs = runs.map(|run| company.admin.wait(&run));
    assert!(
        runs.iter().all(|run| run.text("/error/code").ends_with("BUDGET_EXCEEDED")),
        "{runs:?}"
    );
    let spent: f64 = runs.iter().map(|run| run["usage"]["costUsd"].as_f64().unwrap()).sum();
    assert!((1.45..=1.5).contains(&spent), "{spent}");
    assert_eq!(company.audited("budget.near").len(), 1);
}

#[test]
fn each_kind_of_monthly_cap_draws_a_notice_and_then_refuses_launches() {
    let company = Company::new(
        (0..2).fold(Script::new(), |script, _| script.step(costly(Step::says("Done.")))),
    );
    let person = company.person("ann", "default", "ENGINEER");
    company.patch("users/ann", json!({"monthlyBudgetUsdCents": 24}));
    let is_told = || {
        let events = person.events(&person.launch(SHOP, json!({})).run_id());
        events
            .iter()
            .any(|it| it["text"] == "$0.20 of the monthly cap of $0.24 on the user `ann` is used")
    };

    assert_eq!([is_told(), is_told()], [false, true]);
    assert_eq!(person.get("usage/caps").data()[0]["isNear"], true);

    for (path, code) in [
        ("users/ann", "USER_BUDGET_EXCEEDED"),
        ("teams/default", "TEAM_BUDGET_EXCEEDED"),
        ("organizations/default", "ORG_BUDGET_EXCEEDED"),
    ] {
        company.patch(path, json!({"monthlyBudgetUsdCents": 20}));
        person.launch(SHOP, json!({})).is_refused(402, code);
    }
    let model = Wire::Messages.model().to_string();
    for (by, name) in
        [("team", "default"), ("person", "ann"), ("repository", SHOP), ("model", &model)]
    {
        let lines = person.get(&format!("usage?by={by}")).data();
        assert_eq!(
            (column(&lines, "name"), &lines[0]["usage"]["outputTokens"]),
            (vec![name.to_owned()], &json!(20_000))
        );
    }
    assert_eq!(person.get("usage?month=2001-01").data().0, json!([]));
    person.get("usage?month=2001-13").is_refused(400, "INVALID_REQUEST");
}

#[test]
fn a_tiers_tokens_are_the_platforms_to_set() {
    let steps =
        (0..2).fold(Script::new(), |it, _| it.step(costly(Step::bash("true"))).says("Done."));
    let company = Company::new(steps);
    company.set("", "budgetStandardOutputTokens", 10_000);
    let ended = |tier| {
        company.admin.wait(&company.admin.launch(SHOP, json!({"budgetTier": tier})).run_id())
    };

    assert_eq!(ended("LARGE")["status"], "succeeded");
    assert_eq!(ended("STANDARD")["error"]["code"], "BUDGET_EXCEEDED");
}

#[test]
fn a_model_with_no_price_is_refused_only_under_a_cap() {
    let company = Company::within(world(answering(1)).speaking(Wire::Chat));
    assert_eq!(
        company.admin.wait(&company.admin.launch(SHOP, json!({})).run_id())["status"],
        "succeeded"
    );

    company.patch("organizations/default", json!({"monthlyBudgetUsdCents": 100}));

    company.admin.launch(SHOP, json!({})).is_refused(422, "MODEL_UNPRICED");
}

#[test]
fn models_runtimes_images_and_the_network_can_be_bounded() {
    let company = Company::new(answering(2));
    company
        .admin
        .launch(SHOP, json!({"image": "python:5000/acme/shop"}))
        .is_refused(403, "NOT_ALLOWED_HERE");
    for (key, allowed, launch) in [
        ("allowedSandboxes", "docker", json!({"sandbox": "namespaces"})),
        ("allowedModels", "anthropic/claude-haiku-*", json!({})),
        ("allowedRuntimes", "other", json!({})),
        ("allowedImages", "node:*", json!({"image": "python:3"})),
    ] {
        company.set("", key, json!([allowed]));
        company.admin.launch(SHOP, launch).is_refused(403, "NOT_ALLOWED_HERE");
        company.set("teamId=default", key, json!([]));
    }
    company
        .world
        .origin()
        .write(".lockwork.yml", "network: {mode: open}\nimage: python:3")
        .commit("Open");
    company.set("teamId=default", "maxNetworkMode", "none");
    let ended = || company.admin.wait(&company.admin.launch(SHOP, json!({})).run_id());

    assert_eq!(ended()["status"], "succeeded");
    assert!(
        company.world.model().requests_for(Purpose::Agent)[0]
            .system_prompt()
            .contains("has no network")
    );
    company.set("teamId=default", "allowedImages", Value::Null);
    assert_eq!(ended()["status"], "succeeded");
    company.set("teamId=default", "allowedSandboxes", json!(["docker"]));
    assert_eq!(ended()["error"]["code"], "NOT_ALLOWED_HERE");
}

#[test]
fn an_admin_can_let_workflows_be_changed_and_nothing_else_that_is_protected() {
    let write = |script: Script, path: &str| script.writes(path, "on: push\n").says("Done.");
    let workflow = ".github/workflows/a.yml";
    let script =
        write(write(write(Script::new(), workflow).says("No."), workflow), ".lockwork.yml");
    let company = Company::new(script.says("No.").approves_review());
    let gate = || {
        let run = company.admin.launch(SHOP, json!({"deliver": "branch"})).run_id();
        company.admin.wait(&run).text("/result/gate").to_owned()
    };

    assert_eq!(gate(), "refused");
    company.set("", "agentRunAllowWorkflowChanges", true);
    assert_eq!([gate(), gate()], ["passed", "refused"]);
}
