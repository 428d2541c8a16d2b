//! Messages for an agent that is at work.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::Stdio;

use lockwork_testkit::{
    Purpose, Ran, Release, Request, Script, Step, Tokens, Wire, World, wait_until,
};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{configured, world};

fn detach<'a>(world: &World, flags: impl IntoIterator<Item = &'a str>) -> String {
    world.run(["Add a", "--detach"].into_iter().chain(flags)).succeeds().text("/runId").to_owned()
}

fn times_told(request: &Request, text: &str) -> usize {
    request.user_texts().concat().matches(text).count()
}

fn told_in_each_request(world: &World, text: &str) -> Vec<usize> {
    world.model().requests_for(Purpose::Agent).iter().map(|it| times_told(it, text)).collect()
}

/// The `text` of each event of that type.
fn logged(world: &World, run: &str, kind: &str) -> Vec<String> {
    let log = world.runs(["tail", run]).exits(0).stdout;
    let events = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    events.filter(|it| it["type"] == kind).map(|it| it["text"].as_str().unwrap().into()).collect()
}

#[test]
fn a_steer_from_another_process_is_in_the_very_next_request_and_in_the_log() {
    for wire in Wire::ALL {
        let release = Release::new();
        let script = Script::new().step(Step::bash("true").held_until(&release));
        let world = world(script.bash("echo a > a").says("Done.")).speaking(wire);
        let run = detach(&world, []);
        world.model().wait_for_request(1);

        world.runs(["steer", &run[..8], "Use tabs \x1b[2J"]).succeeds();
        let mut piped = world.command(["runs", "steer", &run, "-"]);
        let mut piped = piped.stdin(Stdio::piped()).spawn().unwrap();
        piped.stdin.take().unwrap().write_all("\u{feff}And\r\ntest it\r\n".as_bytes()).unwrap();
        Ran::from(piped.wait_with_output().unwrap()).exits(0);
        release.release();

        world.runs(["wait", &run]).succeeds();
        assert_eq!(told_in_each_request(&world, "Use tabs"), [0, 1, 1]);
        assert_eq!(told_in_each_request(&world, "And\ntest it"), [0, 1, 1]);
        assert_eq!(logged(&world, &run, "agent.steered"), ["Use tabs \x1b[2J", "And\ntest it"]);
        let shown = world.lockwork(["runs", "tail", &run]).exits(0).stdout;
        assert!(shown.contains(r"steer admin: Use tabs \u{1b}[2J"), "{shown}");
        assert!(!shown.contains("never reached"), "{shown}");
    }
}

#[test]
fn a_steer_that_arrives_as_the_agent_answers_gives_it_another_step_if_it_has_one() {
    for (max_steps, answer) in [("2", "Second."), ("1", "First.")] {
        let release = Release::new();
        let world =
            world(Script::new().step(Step::says("First.").held_until(&release)).says("Second."));
        let run = detach(&world, ["--max-steps", max_steps]);
        world.model().wait_for_request(1);

        world.runs(["steer", &run, "Say more"]).succeeds();
        release.release();

        let ended = world.runs(["wait", &run]).succeeds();
        assert_eq!(ended.text("/result/text"), answer);
        assert_eq!(ended["result"]["stoppedReason"], Value::Null);
        let missed = "steer 1, from admin, never reached the agent: no step followed it".to_owned();
        assert_eq!(logged(&world, &run, "run.notice").contains(&missed), max_steps == "1");
    }
}

#[test]
fn a_steer_waits_for_a_queued_run_and_only_so_many_are_taken() {
    for wire in Wire::ALL {
        let world = world(Script::new().hangs().says("Done.")).speaking(wire);
        world.lockwork(["config", "set", "machine.maxRunning", "1"]).exits(0);
        let first = detach(&world, []);
        world.model().wait_for_request(1);
        let second = detach(&world, []);
        let count = if wire == Wire::Messages { 50 } else { 1 };

        world.runs(["steer", &second, " \n"]).fails_with("INVALID_REQUEST");
        world.runs(["steer", &second, &"é".repeat(4001)]).fails_with("PROMPT_TOO_LONG");
        for _ in 0..count {
            assert_eq!(world.runs(["steer", &second, "Be brief"]).succeeds()["status"], "queued");
        }
        if count == 50 {
            world.runs(["steer", &second, "Be brief"]).fails_with("RUN_CONFLICT");
        }
        world.runs(["cancel", &first]).succeeds();

        world.runs(["wait", &second]).succeeds();
        assert_eq!(told_in_each_request(&world, "Be brief"), [0, count]);
        let refusal = world.runs(["steer", &second, "More"]).fails_with("RUN_CONFLICT");
        assert!(refusal.message().ends_with("has ended"));
    }
}

#[test]
fn a_steer_sent_during_verification_reaches_the_turn_that_follows() {
    let script = Script::new().bash("echo a > a").says("Done.").says("It is not my change.");
    const WAITING: &[u8] = b"sleep\x00601\0";
    let world = configured("verify: sleep 601; false", script);
    let run = detach(&world, []);
    world.wait_for_event(&run, "verify.started");

    world.runs(["steer", &run, "Leave it failing"]).succeeds();
    wait_until("the check can be let go", || {
        let mut processes = world.sandboxed_processes().into_iter();
        let is_waiting = |it: &PathBuf| fs::read(it.join("cmdline")).is_ok_and(|it| it == WAITING);
        let pid = processes.find(is_waiting).and_then(|it| it.file_name()?.to_str()?.parse().ok());
        pid.and_then(Pid::from_raw).is_some_and(|pid| kill_process(pid, Signal::KILL).is_ok())
    });

    world.runs(["wait", &run]);
    assert_eq!(told_in_each_request(&world, "Leave it failing"), [0, 0, 1]);
}

#[test]
fn a_steer_survives_compaction_and_a_continued_run_recalls_it() {
    let release = Release::new();
    let script = Script::new()
        .step(Step::bash("echo a > a").held_until(&release))
        .step(Step::bash("seq 3000").using(Tokens { input: 260_000, ..Tokens::default() }))
        .says("Done.")
        .says("Done again.");
    let world = world(script);
    let run = detach(&world, []);
    world.model().wait_for_request(1);
    world.runs(["steer", &run, "Use tabs"]).succeeds();
    release.release();
    world.runs(["wait", &run]).succeeds();

    world.lockwork(["agent", "rerun", &run, "--continue", "--wait"]).exits(0);

    assert_eq!(world.model().requests_for(Purpose::Compaction).len(), 1);
    assert_eq!(told_in_each_request(&world, "Use tabs"), [0, 1, 1, 1]);
}

#[test]
fn a_run_with_no_agent_refuses_a_steer() {
    let release = Release::new();
    let review = Step::calls("reportReview", json!({"findings": []})).held_until(&release);
    let world = world(Script::new().bash("echo a > a").says("Done.").review(review));
    let kept = world.run(["Add a"]).succeeds();
    let publishing = world.spawn(["runs", "publish", kept.id()]);
    world.model().wait_for_request(3);
    let newest = world.runs(["list"]).succeeds();

    let refusal = world.runs(["steer", newest.text("/0/id"), "More"]).fails_with("RUN_CONFLICT");

    assert!(refusal.message().ends_with("has no agent"));
    release.release();
    Ran::from(publishing.wait_with_output().unwrap()).exits(0);
}
