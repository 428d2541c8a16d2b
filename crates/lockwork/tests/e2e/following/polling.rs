//! What polling costs, and what it outlasts.

use lockwork_testkit::{Stage, StandIn, Who};
use serde_json::json;

use super::rig::{By, Rig, opening, then_writing};

#[test]
fn a_pull_request_that_nothing_happens_to_uses_none_of_githubs_limit() {
    let github = StandIn::github();
    let pull = Rig::new(&github, By::Polling, "pull_request: {repair: true}", opening()).open();
    pull.comment(Who::Reviewer, "I will look at it");
    pull.wait_for("comments", 1);
    let after_calls = |more| {
        let until = github.calls().len() + more;
        pull.rig.wait_until("it has polled", || github.calls().len() >= until);
        github.counted_calls()
    };

    let settled = after_calls(30);

    assert_eq!(after_calls(30), settled);
}

#[test]
fn a_command_outlasts_a_token_that_was_revoked() {
    let github = StandIn::github();
    let pull = Rig::new(&github, By::Polling, "", then_writing(opening(), "b", "b")).open();
    let log = || std::fs::read_to_string(pull.rig.world.path("server.log")).unwrap();
    github.revoke(&github.token(Who::Owner));
    pull.comment(Who::Reviewer, "/lockwork fix");
    pull.rig.wait_until("it says why", || log().contains("Bad credentials"));

    let url = pull.rig.forge.git_url(Who::Reviewer);
    pull.rig.admin.call("PATCH", "repositories/shop", json!({"url": url})).data();

    assert!(pull.answer(1).contains("> Wrote b."));
}
