use std::io::Read;

use lockwork_testkit::{GitHost, Script, ScriptedModel};

use super::*;
use crate::{doing, world};

#[test]
fn requests_and_runs_are_logged_without_anything_that_was_typed() {
    let world = world(doing("echo private-command > a")).with_env("LOCKWORK_LOG", "trace");
    let (git, server) = (GitHost::serve(world.origin()), world.serve());
    let admin = server.admin();
    let me = admin.get("me").data();
    let repository = admin.post("repositories", json!({"name": "a/b", "url": git.url})).data();
    let launch = json!({"prompt": "private-prompt", "deliver": "branch"});
    let run = admin.wait(&admin.launch(repository.id(), launch).run_id());
    admin.get("/private-path?token=private-query");
    admin.with_token("private-wrong-token").get("workflow-runs/private-id");
    admin.send("POST", "agent-runs", br#"{"private-field": 1}"#);
    sent(&server, "private-nonsense\r\n\r\n").read_to_end(&mut Vec::new()).unwrap();
    drop(server);

    let log = log_of(&world);
    for secret in ["private-", admin.token.as_ref().unwrap(), GitHost::PASSWORD, ScriptedModel::KEY]
    {
        assert!(!log.contains(secret), "{secret} in {log}");
    }
    let requests = log_lines(&log, "request");
    let told = |line: &Value| json!([line["route"], line["status"], line["code"], line["actor"]]);
    assert_eq!(requests.len(), 8);
    assert_eq!(told(&requests[0]), json!(["/api/v1/me", 200, null, me["id"]]));
    assert_eq!(
        told(&requests[6]),
        json!(["/api/v1/workflow-runs/{id}", 401, "TOKEN_INVALID", null])
    );
    assert!(requests[0]["millis"].as_f64() > Some(0.));
    let (started, ended) = (&log_lines(&log, "run started")[0], &log_lines(&log, "run ended")[0]);
    assert_eq!((&started["run"], &started["actor"]), (&run["id"], &me["id"]));
    assert_eq!((&ended["run"], &ended["status"]), (&run["id"], &json!("succeeded")));
    assert!(!log.contains("WARN"), "{log}");
}

#[test]
fn the_level_is_chosen_and_checked() {
    let world = world(Script::new()).with_env("LOCKWORK_LOG", "WARN");
    world.serve().admin().get("me").data();

    assert_eq!(log_of(&world), "");
    assert_eq!(refusal_of(&world, &[("LOCKWORK_LOG", "loud")]), "LOCKWORK_LOG is not a level");
}

#[test]
fn a_log_that_is_blocked_or_closed_stops_nothing() {
    let world = world(Script::new());
    let (unread, writer) = std::io::pipe().unwrap();
    let server = world.serve_as(command_with(&world, &[]).stderr(writer));
    let anyone = server.client(None);

    (0..5000).for_each(|_| drop(anyone.get("/healthz").data()));

    assert!(BufReader::new(unread).lines().any(|line| line.unwrap().contains("lines were lost")));
    (0..10).for_each(|_| drop(anyone.get("/healthz").data()));
}

#[test]
fn a_server_whose_log_is_blocked_still_exits() {
    let world = world(Script::new());
    let (_unread, writer) = std::io::pipe().unwrap();
    let mut server = world.serve_as(command_with(&world, &[]).stderr(writer));
    let anyone = server.client(None);
    (0..1000).for_each(|_| drop(anyone.get("/healthz").data()));

    server.signal(rustix::process::Signal::TERM);

    assert!(server.wait().success());
}

#[test]
fn a_server_that_could_run_nothing_says_so_and_serves() {
    let world =
        world(Script::new()).with_env("LOCKWORK_MODEL", "").with_env("ANTHROPIC_API_KEY", "");
    // As in a container: with part of /proc covered, the kernel refuses a fresh one.
    let ran = crate::endings::unshared(
        &world,
        "mount -t tmpfs none /proc/fs; mkfifo ../said
         $0 serve --port 0 --json > ../said & read line < ../said; kill $!; wait $!",
    );

    let log = ran.exits(0).stderr;
    assert_eq!(log_lines(&log, "no model is configured")[0]["code"], "MODEL_NOT_CONFIGURED");
    assert_eq!(log_lines(&log, "no sandbox can start")[0]["code"], "SANDBOX_UNAVAILABLE");
}
