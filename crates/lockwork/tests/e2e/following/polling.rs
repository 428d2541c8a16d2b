//! What polling costs, and what it outlasts.

use lockwork_testkit::{Gitea, On, Stage, StandIn, Who, or_skip};
use serde_json::{Value, json};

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

#[test]
fn a_pull_request_that_is_deleted_counts_as_closed() {
    let Some(gitea) = or_skip(Gitea::start()) else { return };
    let pull = Rig::new(&gitea, By::Polling, "pull_request: {repair: true}", opening()).open();

    gitea.call("DELETE", &format!("repos/owner/shop/issues/{}", pull.number), Value::Null);

    pull.wait_for("outcome", "closed");
}

#[test]
fn one_whose_repository_was_moved_away_for_a_while_does_not() {
    let Some(gitea) = or_skip(Gitea::start()) else { return };
    let pull = Rig::new(&gitea, By::Polling, "pull_request: {repair: true}", opening()).open();
    let log = || std::fs::read_to_string(pull.rig.world.path("server.log")).unwrap();

    gitea.call("PATCH", "repos/owner/shop", json!({"name": "store"}));
    // Once for the list, and once for the pull request.
    pull.rig.wait_until("it says why", || log().matches("has moved").count() >= 2);
    assert_eq!(pull.record()["state"], "open");
    gitea.call("PATCH", "repos/owner/store", json!({"name": "shop"}));
    pull.comment(Who::Reviewer, "/lockwork help");

    assert!(pull.answer(1).contains("knows"));
}

#[test]
fn a_command_from_long_before_the_first_watch_is_found_at_once() {
    let github = StandIn::github();
    let mut pull = Rig::new(&github, By::Polling, "", opening()).open();
    let (on, database) = (On::Pull(pull.number), pull.rig.world.path("home/store/lockwork.db"));

    pull.rig.restart(&["--poll", "0.1", "--debounce", "0"], || {
        github.comment(Who::Reviewer, on, "/lockwork help");
        // The pull request is from 2001, and the watch from 2096.
        let age =
            "UPDATE pull_requests SET body = json_set(body, '$.activeAt', '2001-01-01T00:00Z');
            UPDATE watches SET since = 4000000000000000, read_to = 4000000000000000";
        rusqlite::Connection::open(database).unwrap().execute_batch(age).unwrap();
    });

    assert!(pull.answer(1).contains("knows"));
}
