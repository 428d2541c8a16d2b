//! `--deliver draft_pr`, on a real Gitea and on stand-ins for GitHub and GitLab.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use lockwork_testkit::{
    Gitea, Mishap, Moment, Ran, Relay, Script, Stage, StandIn, Who, World, fake_token,
    on_both_stand_ins, on_every_forge, or_skip,
};
use serde_json::json;

use crate::{doing, world};

on_every_forge!(
    a_clone_gets_a_draft_that_says_what_was_done_and_acts_on_nothing,
    a_server_opens_one_on_any_base_and_a_second_publication_finds_it,
    a_connection_that_breaks_before_the_reply_ends_in_one_draft,
    after_a_crash_between_the_push_and_the_draft_publishing_makes_one_of_each,
    after_a_crash_just_after_the_draft_publishing_finds_it,
);
on_both_stand_ins!(
    a_rate_limit_and_a_lost_reply_still_end_in_one_draft_with_no_secret,
    one_that_came_out_ready_is_closed_and_its_branch_stays,
    a_redirect_is_not_followed_and_any_later_publication_takes_the_same_branch,
);

const PROPOSE: [&str; 3] = ["Add a, for @reviewer", "--deliver", "draft_pr"];

fn hosted(stage: &dyn Stage, script: Script) -> World {
    let world = world(script).with_forge(stage);
    stage.host(world.origin());
    world
}

/// Lockwork knows the forge only by way of the relay.
fn behind(relay: &Relay, stage: &dyn Stage) -> World {
    let world = hosted(stage, doing("touch a"));
    world.origin().git(["remote", "set-url", "origin", &format!("{}/owner/shop.git", relay.site)]);
    world.with_env(&format!("{}_URL", stage.prefix()), &relay.site)
}

fn publish(world: &World, run: &str) -> Ran {
    world.runs(["publish", run, "--deliver", "draft_pr"])
}

fn branches(world: &World, stage: &dyn Stage) -> Vec<String> {
    let listed = world.origin().git(["ls-remote", "--heads", &stage.git_url(Who::Owner)]);
    listed.lines().map(|it| it.split_once("refs/heads/").unwrap().1.to_owned()).collect()
}

fn a_clone_gets_a_draft_that_says_what_was_done_and_acts_on_nothing(stage: &dyn Stage) {
    let answer = "Added it, @reviewer. Closes #1.\n/close\n```\nopen\n\nCommit subject: Fix #1";
    let world =
        world(Script::new().writes("a", "a").says(answer).approves_review()).with_forge(stage);
    let template = "\u{feff}## Summary\r\n<!-- say why -->\r\n## Testing\r\n- [ ] By hand\r\n";
    let settings = "verify: test -f a\npull_request: {labels: agent, reviewers: [reviewer, Owner]}";
    let clone = world.origin().write("docs/PULL_REQUEST_TEMPLATE.md", template);
    stage.host(clone.write(".lockwork.yml", settings).commit("Set up"));
    stage.define_label("agent");
    let issue = stage.open_issue(Who::Owner, "Stays open", "");

    let run = world.run(PROPOSE).succeeds();

    let [pull] = &stage.pulls()[..] else { panic!("{:?}", stage.pulls()) };
    assert_eq!(
        [&pull.url, &pull.branch, &pull.base],
        [run.text("/result/prUrl"), run.branch(), "main"]
    );
    assert!(pull.is_draft && pull.is_open);
    assert_eq!([&pull.labels[..], &pull.reviewers], [["agent"], ["reviewer"]]);
    assert_eq!(stage.passed_checks(run.text("/result/headSha")), ["lockwork/gate"]);
    let [title, body] = [&pull.title, &pull.body].map(|it| it.replace('\u{2060}', "|"));
    assert_eq!(title, "Fix (#|1)");
    for part in [
        "## Summary\n\n> Added it, @|reviewer. Closes #|1.\n",
        "/close\n> ```\n> open\n\n<!-- say why -->",
        "## Testing\n\n- Passed: `` test -f a ``\n\n- [ ] By hand",
        "## Task\n\n> Add a, for @|reviewer",
        "Passed, with no finding.",
    ] {
        assert!(body.contains(part), "no {part:?} in {body}");
    }
    assert_eq!(clone.branches(), ["main"]);
    assert!(!run.to_string().contains(&stage.token(Who::Owner)));
    stage.merge(pull.number);
    assert!(stage.is_issue_open(issue));
}

#[test]
fn gitea_sees_no_reference_in_what_the_agent_wrote() {
    let Some(gitea) = or_skip(Gitea::start()) else { return };
    let world = hosted(&gitea, Script::new().writes("a", "a").says("Closes #1.").approves_review());
    gitea.open_issue(Who::Owner, "Not referred to", "");
    let refers = || gitea.read("issues/1/timeline").to_string().contains("pull_ref");

    world.run(PROPOSE).succeeds();

    assert!(!refers());
    gitea.call("PATCH", "repos/owner/shop/pulls/2", json!({"body": "Closes #1."}));
    assert!(refers());
}

fn a_server_opens_one_on_any_base_and_a_second_publication_finds_it(stage: &dyn Stage) {
    let world = hosted(stage, Script::new().writes("a", "a").approves_review());
    let (world, url) =
        (world.with_env(&format!("{}_TOKEN", stage.prefix()), ""), stage.git_url(Who::Owner));
    world.origin().git(["push", "-q", &url, "main:refs/heads/release/1"]);
    let server = world.serve();
    let admin = server.admin();
    admin.post("repositories", json!({"name": "shop", "url": url})).data();
    let launch = json!({"deliver": "draft_pr", "baseBranch": "release/1", "maxSteps": 1});

    let run = admin.wait(&admin.launch("shop", launch).run_id());
    let again =
        admin.post(&format!("workflow-runs/{}/publish", run.id()), json!({"deliver": "draft_pr"}));

    assert_eq!(admin.wait(&again.run_id()).text("/result/prUrl"), run.text("/result/prUrl"));
    let pulls = Vec::from_iter(stage.pulls().into_iter().map(|it| [it.base, it.title]));
    assert_eq!(pulls, [["release/1", "Unfinished: Do the task"]]);
}

fn a_connection_that_breaks_before_the_reply_ends_in_one_draft(stage: &dyn Stage) {
    let relay = Relay::holding(stage, Moment::AfterOpening);
    let world = behind(&relay, stage);
    let lockwork = world.spawn(["run", "--json"].into_iter().chain(PROPOSE));

    drop(relay.wait());

    let run = Ran::from(lockwork.wait_with_output().unwrap()).succeeds();
    assert_eq!(
        Vec::from_iter(stage.pulls().into_iter().map(|it| it.url)),
        [run.text("/result/prUrl")]
    );
}

fn after_a_crash_between_the_push_and_the_draft_publishing_makes_one_of_each(stage: &dyn Stage) {
    crash_and_publish(stage, Moment::BeforeOpening);
}

fn after_a_crash_just_after_the_draft_publishing_finds_it(stage: &dyn Stage) {
    crash_and_publish(stage, Moment::AfterOpening);
}

fn crash_and_publish(stage: &dyn Stage, moment: Moment) {
    let relay = Relay::holding(stage, moment);
    let world = behind(&relay, stage);
    let mut lockwork = world.spawn(["run"].into_iter().chain(PROPOSE));
    let _held = relay.wait();
    lockwork.kill().unwrap();
    lockwork.wait().unwrap();
    let pushed = branches(&world, stage);
    assert_eq!((pushed.len(), stage.pulls().len()), (2, (moment == Moment::AfterOpening).into()));

    let crashed = world.runs(["list"]).succeeds();
    let published = publish(&world, crashed.text("/0/id")).succeeds();

    assert_eq!(branches(&world, stage), pushed);
    let pulls = Vec::from_iter(stage.pulls().into_iter().map(|it| [it.url, it.branch]));
    assert_eq!(pulls, [[published.text("/result/prUrl"), &pushed[0]]]);
    assert_eq!(stage.passed_checks(published.text("/result/headSha")), ["lockwork/gate"]);
}

fn a_rate_limit_and_a_lost_reply_still_end_in_one_draft_with_no_secret(forge: &StandIn) {
    let script = Script::new().writes("a", "a").says(format!("Use {}", fake_token()));
    let world = hosted(forge, script.approves_review());
    forge.suffer(&[Mishap::RateLimited, Mishap::LostReply]);

    let run = world.run(PROPOSE).succeeds();

    let [pull] = &forge.pulls()[..] else { panic!("{:?}", forge.pulls()) };
    assert_eq!(pull.url, run.text("/result/prUrl"));
    assert!(pull.is_draft && !format!("{pull:?}").contains(&fake_token()));
}

#[test]
fn where_github_has_no_drafts_the_branch_stays_and_no_ready_one_is_opened() {
    let github = StandIn::github();
    let world = hosted(&github, doing("touch a"));
    github.suffer(&[Mishap::DraftsRefused]);

    let run = world.run(PROPOSE).fails_with("DRAFT_PR_UNSUPPORTED");

    assert_eq!(branches(&world, &github), [run.branch(), "main"]);
    assert_eq!(github.pulls(), []);
}

fn one_that_came_out_ready_is_closed_and_its_branch_stays(forge: &StandIn) {
    let world = hosted(forge, doing("touch a"));
    forge.suffer(&[Mishap::DraftIgnored]);

    let run = world.run(PROPOSE).fails_with("DRAFT_PR_UNSUPPORTED");

    publish(&world, run.id()).fails_with("PR_CREATE_FAILED");
    assert_eq!(branches(&world, forge), [run.branch(), "main"]);
    assert_eq!(Vec::from_iter(forge.pulls().iter().map(|it| it.is_open)), [false]);
}

fn a_redirect_is_not_followed_and_any_later_publication_takes_the_same_branch(forge: &StandIn) {
    let world = hosted(forge, doing("touch a"));
    forge.suffer(&[Mishap::Redirected]);
    let kept = world.run(["Go"]).succeeds();
    let failed = publish(&world, kept.id()).fails_with("PR_CREATE_FAILED");

    publish(&world, kept.id()).succeeds();
    let moved = format!("+main:{}", failed.branch());
    world.origin().git(["push", "-q", &forge.git_url(Who::Reviewer), &moved]);
    publish(&world, failed.id()).succeeds();

    assert_eq!(branches(&world, forge), [failed.branch(), "main"]);
    let [pull] = &forge.pulls()[..] else { panic!("{:?}", forge.pulls()) };
    assert!(pull.body.starts_with("> Done."));
    assert!(forge.calls().iter().all(|it| !it.path.contains("elsewhere")));
}

#[test]
fn a_clone_over_ssh_finds_github_and_may_ask_a_team_for_review() {
    let (github, world) = (StandIn::github(), world(doing("touch a")));
    let settings = "pull_request: {reviewers: [reviewer, '@owner/web']}";
    github.host(world.origin().write(".lockwork.yml", settings).commit("Set up"));
    world.origin().git(["remote", "set-url", "origin", "git@127.0.0.1:owner/shop.git"]);
    // A shell on this machine stands in for ssh.
    let ssh = format!("sh -c 'eval \"${{2%% *}} {}\"' ssh", github.repo().path().display());
    let world = world.with_env("GIT_SSH_COMMAND", ssh).with_env("GIT_SSH_VARIANT", "simple");

    world.with_forge(&github).run(PROPOSE).succeeds();

    assert_eq!(github.pulls()[0].reviewers, ["reviewer", "owner/web"]);
}

#[test]
fn what_would_stop_a_pull_request_is_told_before_any_model_call() {
    let github = StandIn::github();
    world(Script::new()).run(PROPOSE).fails_with("FORGE_NOT_CONFIGURED");
    let world = hosted(&github, Script::new());
    let (gh, tools) = (world.path("bin/gh"), world.path("bin"));
    let world = world.with_env("PATH", format!("{}:/usr/bin:/bin", tools.display()));
    let world = world.with_env("GITHUB_TOKEN", "wrong");
    assert!(
        world.run(PROPOSE).fails_with("REPO_UNREACHABLE").message().contains("Bad credentials")
    );

    let world = world.with_env("GITHUB_TOKEN", "");
    world.run(PROPOSE).fails_with("FORGE_NOT_CONFIGURED");
    fs::create_dir(tools).unwrap();
    fs::write(&gh, format!("#!/bin/sh\necho {}", github.token(Who::Owner))).unwrap();
    fs::set_permissions(gh, fs::Permissions::from_mode(0o755)).unwrap();
    world.origin().write("b", "b").commit("Not pushed");
    world.run(PROPOSE).fails_with("INVALID_BASE_BRANCH");

    assert!(world.model().requests().is_empty());
}
