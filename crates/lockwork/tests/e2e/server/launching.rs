//! A run's way through the API.

use lockwork_testkit::{Purpose, Script};
use serde_json::{Value, json};

use super::company::{Company, SHOP, answering, column};
use crate::{doing, world};

#[test]
fn a_new_server_signs_its_administrator_in_once_and_delivers_a_branch() {
    let world = world(doing("echo a > a"));
    let server = world.serve();
    let admin = server.admin();
    let repository = admin.register(&world, "acme/shop");

    let launched = admin.launch(&repository, json!({"deliver": "branch", "maxSteps": 7}));

    let effective = json!({"maxSteps": 7, "maxWallClockSeconds": 1800, "budgetTier": "STANDARD", "maxCostUsd": null});
    assert_eq!(launched.data()["effective"], effective);
    let run = admin.wait(&launched.run_id());
    assert_eq!(world.origin().changed_files(run.branch()), ["a"]);
    let listed = admin.get(&format!("workflow-runs?workRequestId={}", run.request())).json();
    assert_eq!((&listed["data"][0]["id"], &listed["meta"]["total"]), (&run["id"], &json!(1)));

    drop(server);
    let again = world.serve();
    assert_eq!(again.first_token, None);
    assert_eq!(again.client(admin.token.as_deref()).get("me").data()["name"], "admin");
}

#[test]
fn the_stream_resumes_after_the_last_event_that_was_seen() {
    let world = world(Script::new().says("Done."));
    let server = world.serve();
    let admin = server.admin();
    let run = admin.launch(&admin.register(&world, "acme/shop"), json!({})).run_id();

    let all = admin.events(&run);

    assert_eq!(all.last().unwrap()["type"], "run.ended");
    for seen in [2, all.len()] {
        assert_eq!(admin.with_header("Last-Event-ID", &seen.to_string()).events(&run), all[seen..]);
    }
}

#[test]
fn a_launch_that_is_wrong_names_its_fault_and_leaves_no_run() {
    let company = Company::new(Script::new());
    for (more, status, code) in [
        (json!({"prompt": " \r\n"}), 400, "INVALID_REQUEST"),
        (json!({"prompt": "é".repeat(20_001)}), 400, "PROMPT_TOO_LONG"),
        (json!({"repoId": "acme/none"}), 404, "CONNECTION_NOT_FOUND"),
        (json!({"baseBranch": "a..b"}), 400, "INVALID_BASE_BRANCH"),
        (json!({"baseBranch": "--upload-pack=x"}), 400, "INVALID_BASE_BRANCH"),
        (json!({"baseBranch": "lockwork/agent-1"}), 400, "INVALID_BASE_BRANCH"),
        (json!({"baseBranch": "absent"}), 400, "INVALID_BASE_BRANCH"),
        (json!({"maxSteps": 0}), 400, "INVALID_REQUEST"),
        (json!({"maxCostUsd": -1}), 400, "INVALID_REQUEST"),
        (json!({"budgetTier": "HUGE"}), 400, "INVALID_REQUEST"),
        (json!({"deliverr": "branch"}), 400, "INVALID_REQUEST"),
    ] {
        company.admin.launch(SHOP, more).is_refused(status, code);
    }
    let folder = json!({"name": "a", "url": company.world.path("absent")});
    company.admin.post("repositories", folder).is_refused(400, "NOT_A_GIT_REPO");
    company.patch(&format!("repositories/{}", company.shop), json!({"isActive": false}));
    company.admin.launch(SHOP, json!({})).is_refused(404, "CONNECTION_NOT_FOUND");
    assert_eq!(company.admin.get("workflow-runs").json()["meta"]["total"], 0);
}

#[test]
fn an_idempotency_key_is_the_callers_own_on_one_repository() {
    let company = Company::new(Script::new().hangs().hangs().hangs());
    let other = company.repository("acme/other", "default");
    company.set("", "agentRunMaxConcurrentPerTeam", 3);
    let person = company.person("ann", "default", "ENGINEER");
    let [mine, theirs] =
        [&company.admin, &person].map(|it| it.with_header("Idempotency-Key", "same"));

    let first = mine.launch(SHOP, json!({})).run_id();
    theirs.launch(SHOP, json!({})).run_id();
    mine.launch(&other, json!({})).run_id();

    // Whatever else would now refuse it, the caller must learn that it has started.
    company.set("", "agentRunMaxConcurrentGlobal", 0);
    let again = mine.launch(&company.shop, json!({}));
    again.is_refused(409, "RUN_CONFLICT");
    assert!(again.text.contains(&first));
}

#[test]
fn a_rerun_is_a_new_attempt_by_whoever_asks_for_it() {
    let write =
        |script: Script, text: &str| script.writes("a", text).says("Done.").approves_review();
    let company = Company::new(write(write(Script::new(), "one"), "two").says("Done."));
    company.world.origin().bash("git branch release");
    let person = company.person("ann", "default", "ENGINEER");
    company.grant("users/ann");
    let launch = json!({"deliver": "branch", "baseBranch": "release", "budgetTier": "LARGE"});
    let first = company.admin.wait(&company.admin.launch(SHOP, launch).run_id());
    let rerun = |body| person.post(&format!("agent-runs/{}/rerun", first.request()), body);

    let second = person.wait(&rerun(json!({"instructions": "Try harder"})).run_id());
    let third = person.wait(&rerun(Value::Null).run_id());

    assert_ne!(second.branch(), first.branch());
    assert_eq!(
        (second.text("/baseBranch"), second.text("/limits/budgetTier")),
        ("release", "LARGE")
    );
    assert_eq!(second["launchedBy"]["id"], person.get("me").data()["id"]);
    let tasks = company
        .world
        .model()
        .requests_for(Purpose::Agent)
        .into_iter()
        .map(|it| it.user_texts().remove(0));
    assert_eq!(
        Vec::from_iter(tasks.step_by(2)),
        ["Do the task", "Do the task\n\nThe user adds:\nTry harder", "Do the task"]
    );
    let request = person.get(&format!("work-requests/{}", first.request())).data();
    assert_eq!((&request["attempts"], &request["latestRun"]["id"]), (&json!(3), &third["id"]));

    rerun(json!({"instructions": "a".repeat(4001)})).is_refused(400, "PROMPT_TOO_LONG");
    person
        .post(&format!("work-requests/{}/retry", first.request()), Value::Null)
        .is_refused(409, "USE_AGENT_RUN_RERUN");
    company.patch("admin/agents/implementer", json!({"isActive": false}));
    rerun(Value::Null).is_refused(404, "AGENT_NOT_FOUND");
}

#[test]
fn lists_are_filtered_and_paged() {
    let company = Company::new(answering(2));
    let other = company.repository("acme/other", &company.team("others", "default"));
    let person = company.person("ann", "default", "ENGINEER");
    let launches = [
        (&person, SHOP, "implementer"),
        (&company.admin, &other, "contentWriter@1"),
        (&company.admin, SHOP, "implementer"),
    ];
    let [a, b, failed] = launches.map(|(it, repository, agent)| {
        it.wait(&it.launch(repository, json!({"agent": agent})).run_id())
    });

    for (query, expected, total) in [
        ("limit=2", vec![&failed, &b], 3),
        ("limit=2&offset=2", vec![&a], 3),
        ("offset=9", vec![], 3),
        ("status=failed", vec![&failed], 1),
        ("repoId=acme/shop&status=succeeded", vec![&a], 1),
        ("teamId=others", vec![&b], 1),
        ("userId=ann", vec![&a], 1),
        ("agent=ContentWriter", vec![&b], 1),
    ] {
        for (list, field) in [("workflow-runs", "/id"), ("work-requests", "/workRequestId")] {
            let page = company.admin.get(&format!("{list}?{query}")).json();
            let expected = Vec::from_iter(expected.iter().map(|run| run.text(field).to_owned()));
            assert_eq!(
                (column(&page["data"], "id"), &page["meta"]["total"]),
                (expected, &json!(total)),
                "{list}?{query}"
            );
        }
    }
}
