//! However a run ends, its change is kept and nothing of it lives on.

use std::fs::{self, File};
use std::process::{Child, Command, Stdio};

use lockwork_testkit::{Ran, Release, RunView, Script, Step, World};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::{BINARY, doing, world};

/// An edit, then processes that ignore SIGTERM, one in a session of its own.
const STUBBORN: &str = "echo edited >> README.md; trap '' TERM INT HUP; setsid sleep 600 & sleep 600 & mkfifo /tmp/meet";

/// Starts a run, and returns while its agent is in the middle of a command.
fn run_until_busy(world: &World) -> Child {
    let child = world.spawn(["run", "Go", "--deliver", "branch", "--json"]);
    world.model().wait_for_request(2);
    // Opening a pipe waits for its other end.
    File::open(world.checkouts()[0].with_file_name("tmp").join("meet")).unwrap();
    child
}

fn busy_agent() -> Script {
    Script::new().bash(STUBBORN).bash("trap '' TERM; : > /tmp/meet; sleep 600")
}

fn only_run(world: &World) -> RunView {
    let runs = world.lockwork(["runs", "list", "--json"]).succeeds();
    assert_eq!(runs.as_array().unwrap().len(), 1);
    RunView(runs[0].clone())
}

#[track_caller]
fn assert_edit_is_kept(world: &World, run: &RunView) {
    let patch = world.lockwork(["runs", "diff", run.id()]).exits(0);
    assert!(patch.stdout.ends_with(" hello\n+edited\n"), "{}", patch.stdout);
    assert_eq!(world.sandboxed_processes(), [] as [std::path::PathBuf; 0]);
}

#[test]
fn ctrl_c_or_a_closed_terminal_cancels_cleanly_and_keeps_the_change() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let world = world(busy_agent());
        let child = run_until_busy(&world);
        assert_eq!(only_run(&world)["status"], "running");

        kill_process_group(Pid::from_child(&child), signal).unwrap();

        let run = Ran::from(child.wait_with_output().unwrap()).fails_with("RUN_CANCELED");
        assert_eq!((run.text("/status"), run.text("/result/gate")), ("canceled", "not_applicable"));
        assert_edit_is_kept(&world, &run);
        assert_eq!(world.origin().branches(), ["main"]);
    }
}

#[test]
fn ctrl_c_during_the_review_publishes_nothing() {
    let world = world(Script::new().bash(STUBBORN).says("Done.").review(Step::hangs()));
    let child = world.spawn(["run", "Go", "--deliver", "branch", "--json"]);
    world.model().wait_for_request(3);

    kill_process_group(Pid::from_child(&child), Signal::INT).unwrap();

    let run = Ran::from(child.wait_with_output().unwrap()).fails_with("RUN_CANCELED");
    assert_edit_is_kept(&world, &run);
    assert_eq!(world.origin().branches(), ["main"]);
}

fn kill(mut child: Child) {
    kill_process(Pid::from_child(&child), Signal::KILL).unwrap();
    child.wait().unwrap();
}

#[test]
fn after_kill_9_the_next_command_keeps_the_change_before_the_checkout_is_reused() {
    let mut world = world(busy_agent());
    kill(run_until_busy(&world));

    let next = world.script(doing("cat README.md")).run(["Go"]).succeeds();

    assert_eq!(
        (next.diff(), world.tool_results()[0].text.as_str()),
        ("", "hello\n[exit status 0]")
    );
    assert_eq!(world.checkouts().len(), 1);
    let dead = RunView(world.lockwork(["runs", "list", "--json"]).succeeds()[1].clone());
    assert_eq!((dead.text("/status"), dead.text("/error/code")), ("failed", "RUN_OWNER_LOST"));
    assert_edit_is_kept(&world, &dead);
}

#[test]
fn a_dead_runs_change_is_found_without_a_manifest_and_its_open_call_is_charged() {
    let world = world(Script::new().bash(STUBBORN).hangs());
    world
        .origin()
        .write("a/untouched", "x")
        .write(".gitattributes", "a/* eol=crlf\n")
        .commit("Add");
    let child = world.spawn(["run", "Go"]);
    let limit = world.model().wait_for_request(2).output_limit().unwrap();
    kill(child);
    fs::remove_file(world.checkouts()[0].with_file_name("manifest-1")).unwrap();

    let run = only_run(&world);

    assert_eq!(run.files(), ["README.md"]);
    assert!(run["usage"]["outputTokens"].as_u64().unwrap() > limit);
    assert_edit_is_kept(&world, &run);
}

#[test]
fn a_death_just_after_the_push_is_recorded_with_its_branch() {
    let mut world = world(doing("echo edited >> README.md"));
    // A git that kills its caller once the branch is made.
    let git = "#!/bin/sh\nPATH=${PATH#*:}\ncase \"$*\" in *update-ref*) git \"$@\"; kill -9 $PPID;; *) exec git \"$@\";; esac\n";
    world.origin().write("../bin/git", git).bash("chmod +x ../bin/git");
    let path = format!("{}:/usr/local/bin:/usr/bin:/bin", world.path("bin").display());
    world = world.with_env("PATH", path);
    assert_eq!(world.deliver().code, None);

    let run = only_run(&world);

    assert_eq!(run["error"]["code"], "RUN_OWNER_LOST");
    assert_eq!(world.origin().git(["rev-parse", run.branch()]), run.text("/result/headSha"));
    assert_edit_is_kept(&world, &run);
}

/// Runs `script` in namespaces of its own, where `$0` is the binary.
pub fn unshared(world: &World, script: &str) -> Ran {
    unsharing(world, script).output().unwrap().into()
}

pub fn unsharing(world: &World, script: &str) -> Command {
    let as_root = rustix::process::geteuid().is_root();
    let mut unshare = Command::new("unshare");
    unshare.args(if as_root {
        &["--mount"][..]
    } else {
        &["--mount", "--map-current-user", "--keep-caps"]
    });
    unshare.args(["sh", "-c", script, BINARY]).current_dir(world.origin().path());
    unshare.env_clear().envs(world.environment());
    unshare
}

#[test]
fn a_full_disk_fails_the_run_keeps_its_change_and_leaves_the_home_usable() {
    let filling =
        Script::new().bash("echo edited >> README.md; head -c 80M /dev/zero > junk; sleep 600");
    let world = world(filling.bash("echo second > a").says("Done."))
        .with_env("LOCKWORK_SANDBOX_DISK", "1G");
    world.origin().write(".gitignore", "junk\n").commit("Ignore");

    let ran = unshared(
        &world,
        "mkdir $LOCKWORK_HOME; mount -t tmpfs -o size=64M none $LOCKWORK_HOME
         $0 run Go --json > ../first; $0 run Go --json",
    );

    let first = RunView(serde_json::from_slice(&fs::read(world.path("first")).unwrap()).unwrap());
    assert_eq!(first["error"]["code"], "DISK_FULL", "{}", ran.stderr);
    assert_eq!(first.files(), ["README.md"]);
    assert_eq!(ran.succeeds().files(), ["a"]);
}

#[test]
fn where_no_sandbox_can_start_no_model_is_called() {
    let world = world(doing("true"));
    // As in a container: with part of /proc covered, the kernel refuses a fresh one.
    let run = unshared(&world, "mount -t tmpfs none /proc/fs; $0 run Go --json");

    assert!(run.fails_with("SANDBOX_UNAVAILABLE").text("/error/hint").contains("container"));
    assert!(world.model().requests().is_empty());
}

#[test]
fn work_that_was_stashed_when_the_run_was_killed_is_kept() {
    let world = world(Script::new().bash("echo edited >> README.md; git stash -q").hangs());
    let child = world.spawn(["run", "Go"]);
    world.model().wait_for_request(2);
    kill(child);

    let run = only_run(&world);

    let stash = world.lockwork(["runs", "diff", run.id(), "--side", "stash@{0}"]).exits(0);
    assert!(stash.stdout.contains("+edited\n"));
}

#[test]
fn under_nohup_a_closed_terminal_does_not_cancel() {
    let release = Release::new();
    let world = world(Script::new().step(Step::bash("true").held_until(&release)).says("Done."));
    let mut nohup = Command::new("nohup");
    nohup.args([BINARY, "run", "Go", "--json"]).current_dir(world.origin().path());
    let child = nohup
        .env_clear()
        .envs(world.environment())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    world.model().wait_for_request(1);

    kill_process(Pid::from_child(&child), Signal::HUP).unwrap();
    release.release();

    Ran::from(child.wait_with_output().unwrap()).succeeds();
}
