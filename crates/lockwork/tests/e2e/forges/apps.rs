//! Lockwork as a GitHub App.

use std::fs;
use std::process::Command;
use std::time::Duration;

use lockwork_testkit::{GitHubApp, Ran, Release, Script, Stage, StandIn, Step, World};
use secrecy::ExposeSecret;
use serde_json::json;

use super::{connect, ok};
use crate::world;

const HOUR: Duration = Duration::from_hours(1);
const PROPOSE: [&str; 3] = ["Go", "--deliver", "draft_pr"];

fn as_app(github: &StandIn, app: &GitHubApp) -> World {
    let world = world(Script::new()).with_env("GITHUB_URL", github.site());
    github.host(world.origin());
    world.with_env("GITHUB_APP_ID", &app.id)
}

fn tokens_bought(github: &StandIn) -> usize {
    let bought = github.calls().into_iter().filter(|it| it.path.ends_with("/access_tokens"));
    bought.inspect(|it| assert_eq!(it.body, json!({"repositories": ["shop"]}))).count()
}

#[test]
fn its_key_is_read_in_every_usual_spelling_and_buys_one_token_until_that_is_revoked() {
    let (github, folder) = (StandIn::github(), tempfile::tempdir().unwrap());
    let GitHubApp { id, client_id, private_key: key, login } = github.install_app(HOUR);
    let file = folder.path().join("key.pem");
    fs::write(&file, &key).unwrap();
    let pkcs8 = Command::new("openssl").args(["pkey", "-in"]).arg(&file).output().unwrap().stdout;
    let pkcs8 = String::from_utf8(pkcs8).unwrap();
    assert!(!pkcs8.contains("RSA PRIVATE"));

    for (id, key) in [
        (&id, format!("\u{feff}{}", key.replace('\n', "\r\n"))),
        (&id, format!("\"{}\"", key.replace('\n', "\\n"))),
        (&client_id, pkcs8),
    ] {
        let settings = [("APP_ID", id.as_str()), ("APP_PRIVATE_KEY", &key), ("TOKEN", "unused")];
        let (forge, before) = (connect(&github, "owner/shop", &settings), tokens_bought(&github));
        assert_eq!(ok(forge.login()), login);
        ok(forge.check());
        github.revoke(ok(forge.token()).expose_secret());
        assert_eq!(tokens_bought(&github), before + 1);

        ok(forge.check());
        assert_eq!(tokens_bought(&github), before + 2);
    }
}

#[test]
fn a_run_that_outlasts_its_token_pushes_with_another_and_never_sees_the_key() {
    let (github, release) = (StandIn::github(), Release::new());
    // Lockwork takes so short a life for one that is about to end.
    let app = github.install_app(Duration::from_mins(1));
    let world = as_app(&github, &app);
    let shown = world.path("user/data");
    fs::create_dir_all(&shown).unwrap();
    fs::write(shown.join("key.pem"), &app.private_key).unwrap();
    fs::write(shown.join("beside"), "this shows\n").unwrap();
    let world = world.with_env("GITHUB_APP_PRIVATE_KEY_FILE", shown.join("key.pem"));
    let mut world = world.with_env("LOCKWORK_SANDBOX_SHOW", &shown);
    let look = Script::new().bash(format!("cat {}/* > a; env >> a", shown.display()));
    world.script(look.step(Step::says("Done.").held_until(&release)).approves_review());

    let running = world.spawn([&["run", "--json"][..], &PROPOSE].concat());
    world.model().wait_for_request(2);
    github.end_app_tokens();
    release.release();
    let run = Ran::from(running.wait_with_output().unwrap()).succeeds();

    assert_eq!(github.pulls()[0].author, app.login);
    let seen = github.repo().git(["show", &format!("{}:a", run.branch())]);
    assert!(
        seen.starts_with("this shows") && !seen.contains("PRIVATE") && !seen.contains("GITHUB")
    );
}

#[test]
fn a_bad_key_or_a_retired_installation_is_told_before_any_model_call() {
    let github = StandIn::github();
    let app = github.install_app(HOUR);
    let line_of_the_key = app.private_key.lines().nth(3).unwrap();
    let world = as_app(&github, &app);
    world.run(PROPOSE).fails_with("INVALID_CONFIG");

    let world = world.with_env("GITHUB_APP_PRIVATE_KEY_FILE", &app.private_key);
    assert!(!world.run(PROPOSE).fails_with("INVALID_CONFIG").to_string().contains(line_of_the_key));

    let world = world.with_env("GITHUB_APP_PRIVATE_KEY_FILE", "");
    let world = world.with_env("GITHUB_APP_PRIVATE_KEY", &app.private_key);
    let elsewhere = [&PROPOSE[..], &["--repo", "owner/other"]].concat();
    world.run(elsewhere).fails_with("INSTALLATION_RETIRED");
    github.suspend_app();
    assert!(world.run(PROPOSE).fails_with("INSTALLATION_RETIRED").message().contains("suspended"));
    assert!(world.model().requests().is_empty());
}
