//! A run's way through the API.

use lockwork_testkit::Script;
use serde_json::json;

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
