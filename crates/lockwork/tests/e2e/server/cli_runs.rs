//! The commands for runs, against a server.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lockwork_core::RepoPath;
use lockwork_testkit::{Client, Ran, Repo, Script, Server, World};
use lockwork_workspace::Change;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::cli::Shell;
use crate::{doing, world};

/// The administrator's shell, with the world's repository registered as `acme/shop`.
fn shell<'a>(world: &'a World, server: &Server) -> Shell<'a> {
    server.admin().register(world, "acme/shop");
    Shell { world, client: Some(server.admin()) }
}

fn clone_of(world: &World) -> Repo {
    world.origin().bash("git clone -q . ../clone");
    Repo::at(world.path("clone"))
}

fn types_in(clone: &Repo, shell: &Shell, line: &str) -> Ran {
    shell.command(line).current_dir(clone.path()).output().unwrap().into()
}

fn principal<'a>(admin: &Shell<'a>, name: &str, scopes: &str) -> Shell<'a> {
    admin.types(&format!("principals add {name} --repo acme/shop --scope {scopes}")).exits(0);
    let token = admin.types(&format!("principals tokens {name} add")).exits(0).stdout;
    Shell {
        world: admin.world,
        client: admin.client.as_ref().map(|it| it.with_token(token.trim())),
    }
}

#[test]
fn runs_print_the_same_with_a_server_and_without() {
    let work = r"printf 'caf\351\n' > aside; git add aside; git stash -q; printf 'na\357ve\n' > a; printf '\0\1' > b.bin";
    let script = || doing(work).says("It must stay.").says("Done again.");
    let (near, far) = (world(script()), world(script()));
    let server = far.serve();
    let (local, remote) = (Shell { world: &near, client: None }, shell(&far, &server));
    local.types("repos add acme/shop .").exits(0);
    let lines = [
        "agent list",
        "run Go --repo acme/shop --deliver branch --max-steps 9",
        "runs show $run",
        "runs tail $run",
        "runs wait $run",
        "runs diff $run",
        "runs cancel $run",
        "runs publish $run --exclude b.bin",
        "runs dismiss $run",
        "runs apply $run",
        "runs list",
        "requests list",
        "agent rerun $run --instructions Again --deliver none --wait",
        "agent run nobody Go --repo acme/shop",
        "run Go --repo acme/shop --max-steps 400",
        "run Go --repo acme/shop --dirty",
        "run Go --repo acme/shop --copy .env",
        "runs show ffffffff",
    ];

    let said = remote.transcript(&lines);

    assert_eq!(local.transcript(&lines), said);
    for expected in [
        "To publish the rest:",
        "To merge it:",
        "Applied to 1 file",
        "CAP_EXCEEDS_CEILING",
        "--dirty needs",
    ] {
        assert!(said.contains(expected), "no `{expected}` in {said}");
    }
    let patches = [&local, &remote].map(|shell| {
        let first = shell.types("runs list --json").succeeds();
        let (id, side) = (first.text("/2/id"), first.text("/2/result/sideWork/0"));
        let whole = shell.types(&format!("runs diff {id}")).exits(0).bytes;
        let aside = shell.command(&format!("runs diff {id} --side")).arg(side).output().unwrap();
        (whole, aside.stdout)
    });
    assert_eq!(patches[0], patches[1]);
    assert!(patches[1].0.contains(&0o357) && patches[1].1.contains(&0o351));
}

#[test]
fn a_clone_stands_for_its_remote_and_takes_the_change() {
    let world = world(doing("echo a > a").bash("echo a >> a").says("Done.").approves_review());
    let server = world.serve();
    let (shell, clone) = (Shell { world: &world, client: Some(server.admin()) }, clone_of(&world));
    let types = |line: &str| types_in(&clone, &shell, line);
    types("run Go --json").fails_with("CONNECTION_NOT_FOUND");
    server.admin().register(&world, "acme/shop");

    clone.bash("git checkout -qb mine");
    assert!(
        types("run Go --json")
            .fails_with("INVALID_BASE_BRANCH")
            .message()
            .contains("`mine` is not on origin")
    );
    clone.bash("git push -q origin mine").write("later", "").commit("Later").write("edit", "");
    let ran = types("run Go --deliver branch --json");
    for note in [
        "not pushed: 1 of your commits on mine",
        "uncommitted: edit",
        "base mine at",
        "To apply it:",
    ] {
        assert!(ran.stderr.contains(note), "{}", ran.stderr);
    }
    let run = ran.succeeds();

    types(&format!("runs apply {}", run.id())).exits(0);
    assert_eq!(clone.read("a"), "a\n");
    assert!(!world.origin().path().join("a").exists());
    assert!(!types(&format!("runs show {} --json", run.id())).succeeds()["appliedAt"].is_null());
    let more = types(&format!("agent rerun {} --continue --wait --json", run.id())).succeeds();
    types(&format!("runs apply {}", more.id())).exits(0);
    assert_eq!(clone.read("a"), "a\na\n");
}

#[test]
fn ctrl_c_cancels_the_run_and_keeps_its_change() {
    let world = world(Script::new().writes("a", "kept").hangs());
    let server = world.serve();
    let waiting = shell(&world, &server).command("run Go --json").spawn().unwrap();
    world.model().wait_for_request(2);

    kill_process(Pid::from_child(&waiting), Signal::INT).unwrap();

    let run = Ran::from(waiting.wait_with_output().unwrap()).fails_with("RUN_CANCELED");
    assert_eq!(run.files(), ["a"]);
}

#[test]
fn a_log_goes_on_across_a_restart_with_no_event_lost_or_repeated() {
    let world = world(Script::new().writes("a", "kept").hangs());
    let mut server = world.serve();
    let shell = shell(&world, &server);
    let launched = shell.types("run Go --detach --json").succeeds();
    let run = launched.text("/runId");
    let mut tail = shell.command(&format!("runs tail {run} --json")).spawn().unwrap();
    let lines = BufReader::new(tail.stdout.take().unwrap()).lines();
    let mut events = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let first = events.next().unwrap();
    world.model().wait_for_request(2);

    server.signal(Signal::KILL);
    server.wait();
    let _again =
        world.serve_with(["--drain", "0", "--port", server.url.rsplit(':').next().unwrap()]);
    shell.types(&format!("runs cancel {run}")).exits(0);

    assert_eq!(Vec::from_iter([first].into_iter().chain(events)), server.admin().events(run));
    assert!(tail.wait().unwrap().success());
}

#[test]
fn a_service_principal_waits_without_the_log_and_is_told_only_what_it_can_do() {
    let world = world(doing("echo a > a").says("Done again."));
    let server = world.serve();
    let admin = shell(&world, &server);
    let (reader, blind) = (
        principal(&admin, "reader", "runs:agent,runs:read"),
        principal(&admin, "blind", "runs:agent"),
    );

    let run = reader.types("run Go --json").succeeds();

    reader.types(&format!("runs tail {} --json", run.id())).fails_with("SERVICE_TOKEN_NOT_ALLOWED");
    assert!(!reader.types(&format!("runs apply {}", run.id())).exits(0).stderr.contains("note:"));
    assert_eq!(world.origin().read("a"), "a\n");
    assert!(
        admin.types(&format!("runs show {} --json", run.id())).succeeds()["appliedAt"].is_null()
    );
    let launched = blind.types("run Go --repo acme/shop --detach").exits(0);
    assert_eq!(launched.stderr, "");
    admin.types(&format!("runs wait {}", launched.stdout.trim())).exits(0);
}

#[test]
fn doctor_checks_the_server_and_the_token() {
    let world = world(Script::new());
    let server = world.serve();
    let doctor =
        |client: &Client| Shell { world: &world, client: Some(client.clone()) }.types("doctor");
    let admin = server.admin();

    assert!(doctor(&admin).exits(0).stdout.contains("admin (ADMIN)"));
    assert!(doctor(&admin.with_token("wrong")).exits(1).stdout.contains("Fix: token."));
    let mut misdirected = admin.clone();
    misdirected.url += "/elsewhere";
    assert!(doctor(&misdirected).exits(1).stdout.contains("Fix: server."));
}

#[test]
fn what_a_server_sends_is_checked_before_it_is_written() {
    let world = world(doing("echo a > a"));
    let server = world.serve();
    let (shell, clone) = (shell(&world, &server), clone_of(&world));
    let run = shell.types("run Go --json").succeeds();
    let mut honest = server.admin().get(&format!("workflow-runs/{}/kept-work", run.id())).data().0;
    // As if the folder that is to be written were the server's to choose.
    honest["run"]["repoId"] = Value::Null;
    let change =
        Change::from_record(&BASE64_STANDARD.decode(honest["change"].as_str().unwrap()).unwrap())
            .unwrap();
    let record = |path: &str, is_deletion: bool| {
        let mut change = change.clone();
        let edit = &mut change.files[0];
        edit.path = RepoPath::new(path);
        edit.before = edit.after.take_if(|_| is_deletion);
        json!(BASE64_STANDARD.encode(change.to_record().unwrap()))
    };
    let stand_in = TcpListener::bind("127.0.0.1:0").unwrap();
    let apply = |field: &str, value: Value, requests: usize| {
        let mut work = honest.clone();
        work[field] = value;
        let mut command = shell.command("runs apply any --json");
        command
            .current_dir(clone.path())
            .env("LOCKWORK_URL", format!("http://{}", stand_in.local_addr().unwrap()));
        let child = command.spawn().unwrap();
        for data in [&work, &work["run"]].into_iter().take(requests) {
            let ((mut stream, _), body) =
                (stand_in.accept().unwrap(), json!({"data": data}).to_string());
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            write!(
                stream,
                "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            )
            .unwrap();
        }
        Ran::from(child.wait_with_output().unwrap())
    };
    let undoing =
        |path| json!([{"change": record(path, true), "id": "0".repeat(32), "excluded": []}]);

    for path in ["../outside", ".git/note", ".vscode/tasks.json"] {
        apply("change", record(path, false), 1).fails_with("APPLY_REFUSED");
    }
    apply("earlier", undoing(".vscode/tasks.json"), 1).fails_with("APPLY_REFUSED");
    apply("change", json!("bm90IGEgcmVjb3Jk"), 1).fails_with("INVALID_CONFIG");
    let applied = apply("earlier", undoing(".git/note"), 2).succeeds();

    assert_eq!(applied["files"], json!([{"path": "a", "operation": "added"}]));
    assert_eq!(clone.read("a"), "a\n");
    for path in ["outside", "clone/.git/note", "clone/.vscode", "repo/a"] {
        assert!(!world.path(path).exists(), "{path}");
    }
}
