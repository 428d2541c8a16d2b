//! Runs that nobody waits for.

use std::io::{BufRead, BufReader};

use lockwork_testkit::{Ran, Release, RunView, Script, ScriptedModel, Step, Wire, World};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::{Value, json};

use crate::{doing, world};

/// Gives the run's id.
fn detach(world: &World, model: &ScriptedModel) -> String {
    let mut command = world.command(["run", "Go", "--detach", "--json"]);
    let launched = Ran::from(command.envs(model.env(Wire::Messages)).output().unwrap());
    launched.succeeds().text("/runId").to_owned()
}

/// An agent that writes `name`, leaves a process behind, and then thinks until it is released.
fn held(name: &str, release: &Release) -> ScriptedModel {
    let script = Script::new().bash(format!("echo {name} > {name}; setsid sleep 600 &"));
    ScriptedModel::start(script.step(Step::says("Done.").held_until(release)))
}

fn with_capacity(runs: &str) -> World {
    let world = world(Script::new());
    world.lockwork(["config", "set", "machine.maxRunning", runs]).exits(0);
    world
}

fn kill(world: &World, run: &str) {
    let (_, pid) = world.executors().into_iter().find(|(id, _)| id == run).unwrap();
    kill_process(pid, Signal::KILL).unwrap();
}

fn status(world: &World, run: &str) -> String {
    world.runs(["show", run]).succeeds().text("/status").to_owned()
}

#[test]
fn a_detached_run_outlives_its_terminal_and_can_be_followed_from_elsewhere() {
    let release = Release::new();
    let world =
        world(Script::new().bash("echo a > a").step(Step::says("Done.").held_until(&release)));
    let launcher = world.spawn(["agent", "run", "implementer", "Add a"]);
    let group = Pid::from_child(&launcher);
    let id = Ran::from(launcher.wait_with_output().unwrap()).exits(0).stdout.trim().to_owned();
    assert!(kill_process_group(group, Signal::HUP).is_err(), "nothing is left in the shell's job");

    let mut tail = world.spawn(["runs", "tail", &id]);
    let mut lines = BufReader::new(tail.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.ends_with("step 1 bash echo a > a")));
    assert_eq!(status(&world, &id), "running");
    world.runs(["apply", &id]).fails_with("RUN_CONFLICT");
    release.release();

    assert_eq!(lines.last().unwrap(), "  change 1 file, +1 -0");
    assert!(tail.wait().unwrap().success());
    assert_eq!(world.runs(["wait", &id]).succeeds().files(), ["a"]);
    let log = world.runs(["tail", &id]).exits(0).stdout;
    let events: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        (&events[0]["seq"], &events.last().unwrap()["type"]),
        (&json!(1), &json!("run.ended"))
    );
}

#[test]
fn launches_past_the_capacity_wait_their_turn_and_start_from_what_was_checked_out() {
    let (world, release) = (with_capacity("1"), Release::new());
    let models = ["first", "second", "third"].map(|name| held(name, &release));
    let [first, second, third] = models.each_ref().map(|model| detach(&world, model));
    let base = world.origin().git(["rev-parse", "HEAD"]);
    world.origin().commit("Move on");
    models[0].wait_for_request(2);
    assert_eq!(
        [&first, &second, &third].map(|run| status(&world, run)),
        ["running", "queued", "queued"]
    );

    // Nobody runs a command here: the waiting run finds the dead one by itself.
    kill(&world, &first);
    models[1].wait_for_request(2);
    assert!(models[2].requests().is_empty());

    assert_eq!(world.runs(["cancel", &third]).succeeds()["status"], "canceled");
    release.release();
    assert_eq!(world.runs(["wait", &second]).succeeds()["result"]["baseSha"], base);
    assert!(models[2].requests().is_empty());
}

#[test]
fn waiting_for_a_run_ends_when_its_process_is_killed() {
    let (world, model) = (world(Script::new()), held("a", &Release::new()));
    let run = detach(&world, &model);
    let mut tail = world.spawn(["runs", "tail", &run]);
    let mut lines = BufReader::new(tail.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains("step 1")));

    kill(&world, &run);

    assert!(Ran::from(tail.wait_with_output().unwrap()).stderr.contains("RUN_OWNER_LOST"));
    world.runs(["apply", &run]).succeeds();
    assert_eq!(world.origin().read("a"), "a\n");
}

#[test]
fn twenty_runs_end_in_a_true_state_however_each_is_stopped() {
    let (world, release) = (with_capacity("8"), Release::new());
    let models: Vec<_> = (0..20).map(|n| held(&format!("file-{n}"), &release)).collect();
    let runs: Vec<_> = models.iter().map(|model| detach(&world, model)).collect();
    let (killed, canceled) = ([0, 3, 7, 9, 12], [1, 4, 8, 13]);
    let (killed_waiting, canceled_waiting) = (19, 18);
    kill(&world, &runs[killed_waiting]);
    world.runs(["cancel", &runs[canceled_waiting]]).succeeds();
    for n in (0..14).filter(|n| killed.contains(n) || canceled.contains(n)) {
        models[n].wait_for_request(2);
        if killed.contains(&n) {
            kill(&world, &runs[n]);
        } else {
            world.runs(["cancel", &runs[n]]).succeeds();
        }
    }
    release.release();

    let ended =
        world.runs(["wait"].into_iter().chain(runs.iter().map(String::as_str))).exits(1).json();
    for (n, id) in runs.iter().enumerate() {
        let run = RunView(ended[n].clone());
        let expected = match n {
            _ if killed.contains(&n) || n == killed_waiting => json!(["failed", "RUN_OWNER_LOST"]),
            _ if canceled.contains(&n) || n == canceled_waiting => {
                json!(["canceled", "RUN_CANCELED"])
            }
            _ => json!(["succeeded", null]),
        };
        assert_eq!(json!([run["status"], run["error"]["code"]]), expected, "run {n}");
        let patch = world.lockwork(["runs", "diff", id]).exits(0).stdout;
        let had_started = n < canceled_waiting;
        assert_eq!(patch.ends_with(&format!("+file-{n}\n")), had_started, "run {n}: {patch}");
        assert_eq!(run.files().len(), usize::from(had_started));
    }
    assert!(world.checkouts().len() <= 8);
}

#[test]
fn the_list_says_what_each_run_needs_until_someone_acts() {
    let mut world = world(Script::new());
    let needs =
        |world: &World, run: &str| world.runs(["show", run]).succeeds()["needsUser"] == true;
    let kept = world.script(doing("echo a > a")).run(["Kept"]).succeeds();
    let capped = world.script(doing("echo b > b")).run(["Capped", "--max-steps", "1"]).succeeds();
    let refused = world.script(doing("ln -s a c")).run(["Refused", "--deliver", "branch"]).json();
    world.script(doing("echo d > d")).run(["Delivered", "--deliver", "branch"]).succeeds();
    world.script(doing("true")).run(["Answered"]).succeeds();

    let list = world.lockwork(["runs", "list"]).exits(0).stdout;
    let column = list.find("NEEDS").unwrap();
    let shown: Vec<&str> =
        list.lines().skip(1).map(|line| line[column..column + 8].trim()).collect();
    assert_eq!(shown, ["", "", "review", "continue", "apply"]);

    world.runs(["apply", kept.id()]).succeeds();
    world.script(doing("true")).lockwork(["agent", "rerun", capped.request(), "--wait"]).exits(0);
    world.runs(["dismiss", refused.id()]).succeeds();
    assert_eq!([&kept, &capped, &refused].map(|run| needs(&world, run.id())), [false; 3]);
}

#[test]
fn the_agents_that_can_be_launched_are_listed_without_their_prompts() {
    let agents = world(Script::new()).lockwork(["agent", "list", "--json"]).succeeds();
    let keys: Vec<&Value> = agents.as_array().unwrap().iter().map(|agent| &agent["key"]).collect();
    assert_eq!(keys, ["contentWriter", "implementer", "supportResponder"]);
    let fields = ["description", "key", "name", "pinnableVersions", "scope", "version"];
    assert!(agents[0].as_object().unwrap().keys().eq(fields));
}
