//! `--deliver draft_pr`, on a real Gitea and on a stand-in for GitHub.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use lockwork_testkit::{
    GitHubStandIn, Gitea, Mishap, Ran, Repo, Script, Stage, World, fake_token, or_skip,
};
use serde_json::json;

use crate::{doing, world};

const SETTINGS: &str =
    "verify: test -f a\npull_request: {labels: agent, reviewers: [reviewer, '@acme/web']}";

fn propose(world: &World) -> Ran {
    world.run(["Add a, for @reviewer", "--deliver", "draft_pr"])
}

fn on_gitea(gitea: &Gitea, script: Script) -> World {
    world(script).with_env("GITEA_URL", &gitea.url).with_env("GITEA_TOKEN", &gitea.token)
}

#[test]
fn a_clone_gets_a_draft_that_says_what_was_done_and_acts_on_nothing() {
    let Some(gitea) = or_skip(Gitea::start()) else { return };
    let answer = "Added it, @reviewer. Closes #1.\n```\nopen\n\nCommit subject: Fix #1";
    let world = on_gitea(&gitea, Script::new().writes("a", "a").says(answer).approves_review());
    let template = "\u{feff}## Summary\r\n<!-- say why -->\r\n## Testing\r\n- [ ] By hand\r\n";
    let clone = world.origin().write(".gitea/PULL_REQUEST_TEMPLATE.md", template);
    clone.write(".lockwork.yml", SETTINGS.replace("'@acme/web'", "Owner")).commit("Set up");
    gitea.host(clone);
    gitea.call("POST", "repos/owner/shop/labels", json!({"name": "agent", "color": "#000000"}));
    gitea.call("POST", "repos/owner/shop/issues", json!({"title": "Stays open"}));

    let run = propose(&world).succeeds();

    let pull = gitea.read("pulls/2");
    assert_eq!(pull["html_url"], run["result"]["prUrl"]);
    assert_eq!((&pull["draft"], &pull["head"]["sha"]), (&json!(true), &run["result"]["headSha"]));
    assert_eq!(
        (&pull["labels"][0]["name"], &pull["requested_reviewers"][0]["login"]),
        (&json!("agent"), &json!("reviewer"))
    );
    let status = gitea.read(&format!("commits/{}/status", run.text("/result/headSha")));
    assert_eq!(
        (&status["state"], &status["statuses"][0]["context"]),
        (&json!("success"), &json!("lockwork/gate"))
    );
    let text = |field: &str| pull[field].as_str().unwrap().replace('\u{2060}', "|");
    assert_eq!(text("title"), "WIP: Fix (#|1)");
    for part in [
        "## Summary\n\n> Added it, @|reviewer. Closes #|1.\n> ```\n> open\n\n<!-- say why -->",
        "## Testing\n\n- Passed: `` test -f a ``\n\n- [ ] By hand",
        "## Task\n\n> Add a, for @|reviewer",
        "Passed, with no finding.",
    ] {
        assert!(text("body").contains(part), "no {part:?} in {}", text("body"));
    }
    let refers = || gitea.read("issues/1/timeline").to_string().contains("pull_ref");
    assert!(!refers());
    gitea.call("PATCH", "repos/owner/shop/pulls/2", json!({"body": "Closes #1."}));
    assert!(refers());
    assert_eq!(clone.branches(), ["main"]);
    assert!(!run.to_string().contains(&gitea.token));
}

#[test]
fn a_server_opens_one_on_any_base_and_a_second_publication_finds_it() {
    let Some(gitea) = or_skip(Gitea::start()) else { return };
    let script = Script::new().writes("a", "a").approves_review();
    let world = world(script).with_env("GITEA_URL", &gitea.url);
    let url = gitea.host(world.origin()).replace("//", &format!("//owner:{}@", gitea.token));
    gitea.push(world.origin(), "main:refs/heads/release/1");
    let server = world.serve();
    let admin = server.admin();
    admin.post("repositories", json!({"name": "shop", "url": url})).data();
    let launch = json!({"deliver": "draft_pr", "baseBranch": "release/1", "maxSteps": 1});

    let run = admin.wait(&admin.launch("shop", launch).run_id());
    let again =
        admin.post(&format!("workflow-runs/{}/publish", run.id()), json!({"deliver": "draft_pr"}));

    assert_eq!(admin.wait(&again.run_id()).text("/result/prUrl"), run.text("/result/prUrl"));
    let pulls = gitea.read("pulls?state=all");
    assert_eq!(
        (pulls.as_array().unwrap().len(), &pulls[0]["base"]["ref"]),
        (1, &json!("release/1"))
    );
    assert_eq!(pulls[0]["title"], "WIP: Unfinished: Do the task");
}

/// Its clone's `origin` is reached by ssh, for which a shell on this machine stands in.
fn on_github(github: &GitHubStandIn, script: Script) -> (World, Repo) {
    let world = world(script);
    world.origin().write(".lockwork.yml", SETTINGS).commit("Set up");
    world.origin().bash(
        "git clone -q --bare . ../acme/shop.git; git remote add origin git@127.0.0.1:acme/shop.git",
    );
    let ssh = format!("sh -c 'cd {}; eval \"$2\"' ssh", world.path("").display());
    let remote = Repo::at(world.path("acme/shop.git"));
    let world = world.with_env("GIT_SSH_COMMAND", ssh).with_env("GIT_SSH_VARIANT", "simple");
    (
        world.with_env("GITHUB_URL", &github.url).with_env("GITHUB_TOKEN", GitHubStandIn::TOKEN),
        remote,
    )
}

#[test]
fn a_rate_limit_and_a_lost_reply_still_end_in_one_draft_with_no_secret() {
    let github = GitHubStandIn::start(&[Mishap::RateLimited, Mishap::LostReply]);
    let script = Script::new().writes("a", "a").says(format!("Use {}", fake_token()));
    let (world, _) = on_github(&github, script.approves_review());

    let run = propose(&world).succeeds();

    let pulls = github.pulls();
    assert_eq!((pulls.len(), &pulls[0]["html_url"]), (1, &run["result"]["prUrl"]));
    assert!(pulls[0]["draft"] == true && !pulls[0].to_string().contains(&fake_token()));
    let reviewers = json!({"reviewers": ["reviewer"], "team_reviewers": ["web"]});
    assert_eq!(github.calls().pop().unwrap().1, reviewers);
}

#[test]
fn where_there_are_no_drafts_the_branch_stays_and_no_ready_one_is_left() {
    for (mishap, states) in
        [(Mishap::DraftsRefused, vec![]), (Mishap::DraftIgnored, vec!["closed"])]
    {
        let github = GitHubStandIn::start(&[mishap]);
        let (world, remote) = on_github(&github, doing("touch a"));

        let run = propose(&world).fails_with("DRAFT_PR_UNSUPPORTED");

        assert_eq!(remote.branches(), [run.branch(), "main"]);
        assert_eq!(Vec::from_iter(github.pulls().iter().map(|it| it["state"].clone())), states);
        if !states.is_empty() {
            world
                .runs(["publish", run.id(), "--deliver", "draft_pr"])
                .fails_with("PR_CREATE_FAILED");
        }
    }
}

#[test]
fn a_redirect_is_not_followed_and_any_later_publication_takes_the_same_branch() {
    let github = GitHubStandIn::start(&[Mishap::Redirected]);
    let (world, remote) = on_github(&github, doing("touch a"));
    let kept = world.run(["Go"]).succeeds();
    let publish = |run: &str| world.runs(["publish", run, "--deliver", "draft_pr"]);
    let failed = publish(kept.id()).fails_with("PR_CREATE_FAILED");

    publish(kept.id()).succeeds();
    remote.git(["branch", "-f", failed.branch(), "main"]);
    publish(failed.id()).succeeds();

    assert_eq!(remote.branches(), [failed.branch(), "main"]);
    assert_eq!(github.pulls().len(), 1);
    assert!(github.pulls()[0]["body"].as_str().unwrap().starts_with("> Done."));
    assert!(github.calls().iter().all(|(call, _)| !call.contains("elsewhere")));
}

#[test]
fn what_would_stop_a_pull_request_is_told_before_any_model_call() {
    let github = GitHubStandIn::start(&[]);
    propose(&world(Script::new())).fails_with("FORGE_NOT_CONFIGURED");
    let (world, _) = on_github(&github, Script::new());
    let (gh, tools) = (world.path("bin/gh"), world.path("bin"));
    let world = world.with_env("PATH", format!("{}:/usr/bin:/bin", tools.display()));
    let world = world.with_env("GITHUB_TOKEN", "wrong");
    assert!(propose(&world).fails_with("REPO_UNREACHABLE").message().contains("Bad credentials"));

    let world = world.with_env("GITHUB_TOKEN", "");
    propose(&world).fails_with("FORGE_NOT_CONFIGURED");
    fs::create_dir(tools).unwrap();
    fs::write(&gh, format!("#!/bin/sh\necho {}", GitHubStandIn::TOKEN)).unwrap();
    fs::set_permissions(gh, fs::Permissions::from_mode(0o755)).unwrap();
    world.origin().write("b", "b").commit("Not pushed");
    propose(&world).fails_with("INVALID_BASE_BRANCH");

    assert!(world.model().requests().is_empty());
}
