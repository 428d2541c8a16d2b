//! What only one of the forges does.

use std::thread;
use std::time::Duration;

use jiff::Timestamp;
use lockwork_forge::{Access, CheckState, RemarkKind, Thread};
use lockwork_testkit::{Gitea, On, Stage, StandIn, Who, or_skip};
use serde_json::{Value, json};

use super::{BRANCH, Proposal, acting_as, check, connect, log_of, ok, propose, states, told, wait};

#[test]
fn github_gives_what_a_narrow_token_may_read_of_checks() {
    let github = StandIn::github();
    let Proposal { forge, pull, .. } = propose(&github);
    github.fail_check(&pull.head_sha, "test", "2 is not 3");

    github.withhold("check-runs");
    assert_eq!(states(&*forge, &pull.head_sha), [("test".into(), CheckState::Failed)]);
    assert!(log_of(&*forge, &pull.head_sha, "test").contains("2 is not 3"));

    github.withhold("actions");
    assert_eq!(log_of(&*forge, &pull.head_sha, "test"), "a:1: failure: 2 is not 3");
}

#[test]
fn gitlab_counts_the_jobs_of_a_merged_result_for_the_head_that_it_was_made_from() {
    let gitlab = StandIn::gitlab();
    let Proposal { forge, pull, world } = propose(&gitlab);
    let merged = gitlab.merge_on_trial(pull.number);
    gitlab.fail_check(&merged, "test", "2 is not 3");
    gitlab.fail_check(&merged, "optional lint", "ugly");

    let expected =
        [("optional lint".into(), CheckState::Neutral), ("test".into(), CheckState::Failed)];
    assert_eq!(states(&*forge, &pull.head_sha), expected);
    assert!(log_of(&*forge, &pull.head_sha, "test").contains("2 is not 3"));

    world.origin().write("a", "three").commit("Mend");
    world.origin().git(["push", "-q", &gitlab.git_url(Who::Bot), &format!("HEAD:{BRANCH}")]);
    assert_eq!(states(&*forge, &ok(forge.pull(pull.number)).head_sha), []);
}

#[test]
fn gitlab_shows_an_undated_note_as_a_change_and_forgets_a_request_that_was_withdrawn() {
    let gitlab = StandIn::gitlab();
    let Proposal { forge, pull, .. } = propose(&gitlab);
    let before = Timestamp::now();
    gitlab.request_changes(Who::Reviewer, pull.number, "", &[]);
    assert!(ok(forge.changed(before))[0].at > before);

    gitlab.approve(Who::Reviewer, pull.number);
    let kinds = ok(forge.remarks(Thread::Pull(pull.number))).into_iter().map(|it| it.kind);
    assert_eq!(Vec::from_iter(kinds), [RemarkKind::Approval]);

    let asked = wait(forge.ask_for_review(&pull, &["owner".into(), "owner/web".into()]));
    assert_eq!(asked.unwrap_err().to_string(), "GitLab knows no person called owner/web");
    assert_eq!(gitlab.pulls()[0].reviewers, ["owner", "reviewer"]);
}

/// Gitea dates things in whole seconds.
fn next_second() -> Timestamp {
    let now = Timestamp::now();
    thread::sleep(Duration::from_secs(1) - Duration::from_nanos(now.subsec_nanosecond() as u64));
    Timestamp::from_second(now.as_second() + 1).unwrap()
}

#[test]
fn gitea_dates_a_review_by_its_sending_pages_by_count_and_links_to_jobs() {
    let Some(gitea) = or_skip(Gitea::start()) else { return };
    let Proposal { forge, pull, world } = propose(&gitea);
    let (thread, path) = (Thread::Pull(pull.number), "repos/owner/shop/pulls/1/reviews");
    let on_code = [json!({"path": "a", "new_position": 1, "body": "Begun early"})];
    let begun =
        gitea.call("POST", path, json!({"event": "PENDING", "body": "No", "comments": on_code}));
    assert_eq!(ok(acting_as(&gitea, Who::Owner).remarks(thread)), []);

    let sent = next_second();
    assert_eq!(ok(forge.changed(sent)), []);
    gitea.call(
        "POST",
        &format!("{path}/{}", begun["id"]),
        json!({"event": "REQUEST_CHANGES", "body": "No"}),
    );
    let remarks = ok(forge.remarks(thread));
    assert_eq!(told(&remarks), [("owner", "No"), ("owner", "Begun early")]);
    assert!(remarks.iter().all(|it| it.at >= sent));
    assert_eq!(ok(forge.changed(sent))[0].thread, thread);

    gitea.call(
        "POST",
        &format!("{path}/{}/dismissals", begun["id"]),
        json!({"message": "Never mind"}),
    );
    assert_eq!(ok(forge.remarks(thread))[0].kind, RemarkKind::Comment);

    let commented = next_second();
    assert_eq!(ok(forge.changed(commented)), []);
    gitea.comment(Who::Reviewer, On::Pull(pull.number), "Hello");
    assert_eq!(ok(forge.changed(commented))[0].thread, thread);

    gitea.define_label("Agent");
    let refusal = wait(forge.label(pull.number, &["agent".into(), "typo".into()])).unwrap_err();
    assert_eq!(refusal.to_string(), "Gitea shows no label called typo");
    assert_eq!(gitea.pulls()[0].labels, ["Agent"]);

    (0..51).for_each(|it| gitea.pass_check(&pull.head_sha, &it.to_string()));
    assert_eq!(ok(forge.checks(&pull.head_sha)).len(), 51);

    let workflow = "name: ci\non: push\njobs:\n  test: {runs-on: any, steps: [{run: make}]}\n";
    world.origin().write(".gitea/workflows/ci.yml", workflow).commit("Add CI");
    gitea.push(world.origin(), &format!("HEAD:{BRANCH}"));
    let head = world.origin().git(["rev-parse", "HEAD"]);
    gitea.fail_job(&head, "2 is not 3");
    for forge in [forge, acting_as(&gitea, Who::Owner)] {
        assert_eq!(check(&*forge, &head, "ci / test (push)").state, CheckState::Failed);
        assert!(log_of(&*forge, &head, "ci / test (push)").contains("2 is not 3"));
    }
}

#[test]
fn in_an_organization_on_gitea_a_team_that_only_reads_never_counts_as_pushing() {
    let Some(gitea) = or_skip(Gitea::start()) else { return };
    gitea.call("POST", "orgs", json!({"username": "acme"}));
    gitea.call("POST", "orgs/acme/repos", json!({"name": "shop", "private": true}));
    let team = |may: &str, members: &[&str]| {
        let units = json!({"repo.code": may, "repo.pulls": may, "repo.issues": may});
        let team = json!({"name": may, "includes_all_repositories": true, "units_map": units});
        let id = gitea.call("POST", "orgs/acme/teams", team)["id"].take();
        for login in members {
            gitea.call("PUT", &format!("teams/{id}/members/{login}"), Value::Null);
        }
    };
    let seen_by = |who| {
        let forge = connect(&gitea, "acme/shop", &[("TOKEN", &gitea.token(who))]);
        ["owner", "reviewer", "stranger"].map(|it| ok(forge.access_of(it)))
    };

    team("write", &["robot", "reviewer"]);
    assert_eq!(seen_by(Who::Bot), [Access::Write, Access::Write, Access::None]);
    team("read", &["stranger"]);
    assert_eq!(seen_by(Who::Owner), [Access::Write, Access::Write, Access::Read]);
    assert_eq!(seen_by(Who::Bot), [Access::Write, Access::Write, Access::Unproven]);
}
