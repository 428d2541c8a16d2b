use lockwork_testkit::{GitHost, Script};

use super::*;
use crate::{doing, world};

const ADMIN_TOKEN: &str = "LOCKWORK_ADMIN_TOKEN";
const SECRET_KEY: &str = "LOCKWORK_SECRET_KEY";

#[test]
fn a_preset_token_works_for_as_long_as_it_is_set() {
    let world = world(Script::new());
    let tokens = ["the-first-preset-token", "the-second-preset-token"];
    let statuses = |server: &Server| tokens.map(|it| server.client(Some(it)).get("me").status);

    for (token, expected) in tokens.into_iter().zip([[200, 401], [401, 200]]) {
        let server = world.serve_as(&mut command_with(&world, &[(ADMIN_TOKEN, token)]));
        assert_eq!((statuses(&server), &server.first_token), (expected, &None));
        assert_eq!(files_holding(&world.path("home"), token), [""; 0].map(PathBuf::from));
    }

    let unset = world.serve();
    assert_eq!((statuses(&unset), unset.admin().get("me").status), ([401, 401], 200));
    let exposed = [(ADMIN_TOKEN, "short"), ("LOCKWORK_PUBLIC_URL", "https://lockwork.example")];
    assert_eq!(refusal_of(&world, &exposed), "LOCKWORK_ADMIN_TOKEN has fewer than 16 characters");
}

#[test]
fn the_server_starts_only_with_the_key_that_sealed_its_secrets() {
    let (key, other) = ("1a".repeat(32), "2b".repeat(32));
    let world = world(Script::new()).with_env(SECRET_KEY, &key);
    let git = GitHost::serve(world.origin());
    world.serve().admin().post("repositories", json!({"name": "a/b", "url": git.url})).data();

    assert!(files_holding(&world.path("home"), &key).is_empty());
    for wrong in [&other, ""] {
        let message = refusal_of(&world, &[(SECRET_KEY, wrong)]);
        assert_eq!(message, "a stored secret was sealed with another key");
    }
    for malformed in [&key[2..], &key.replace('a', "x")] {
        let message = refusal_of(&world, &[(SECRET_KEY, malformed)]);
        assert_eq!(message, "LOCKWORK_SECRET_KEY is not 64 hex digits");
    }
    assert_eq!(world.serve().client(None).get("/healthz").status, 200);
}

#[test]
fn a_credential_is_used_to_fetch_and_push_but_is_never_shown_or_stored_in_the_clear() {
    let world = world(doing("env; git config --list; echo a > a"));
    let (git, server) = (GitHost::serve(world.origin()), world.serve());
    let admin = server.admin();
    let registered = admin.post("repositories", json!({"name": "a/b", "url": git.url}));
    let repository = registered.data().id().to_owned();

    let run = admin.wait(&admin.launch(&repository, json!({"deliver": "branch"})).run_id());

    assert_eq!(world.origin().changed_files(run.branch()), ["a"]);
    let events = format!("workflow-runs/{}/events", run.id());
    let paths = ["repositories", "workflow-runs", "work-requests", "admin/audit-log", &events];
    let mut answers = vec![registered.text, run.to_string(), world.tool_results()[0].text.clone()];
    answers.extend(paths.map(|path| admin.get(path)).map(|answer| {
        assert_eq!(answer.status, 200, "{}", answer.text);
        answer.text
    }));
    drop(server);
    for secret in [GitHost::PASSWORD, &GitHost::basic()] {
        assert!(!answers.concat().contains(secret));
        assert_eq!(files_holding(&world.path("home"), secret), [""; 0].map(PathBuf::from));
    }
}
