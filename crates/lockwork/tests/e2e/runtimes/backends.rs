//! The real programs in each kind of sandbox.

use std::fs::File;
use std::time::{Duration, Instant};

use lockwork_testkit::{DockerDaemon, ImageRoot, InstalledRuntime, Ran, Script, or_skip};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::Driven;

on_every_runtime!(
    a_cancel_ends_it_and_its_children_within_a_second,
    on_docker_the_hosts_program_delivers_and_is_canceled_as_quickly,
    the_repository_neither_supplies_its_program_nor_loads_code_into_it,
);

const IN_DOCKER: [&str; 4] = ["--sandbox", "docker", "--image", "tools"];
/// The pipe is opened by a child that has left its session, and ignores SIGTERM.
const STUBBORN: &str = "setsid sh -c \"trap '' TERM; : > /tmp/meet; sleep 600\" & sleep 600";

fn stubborn() -> Script {
    Script::new().bash("mkfifo /tmp/meet").bash(STUBBORN)
}

fn cancel_within_a_second(it: &Driven, args: &[&str]) {
    let (id, waiting) = it.start(args);
    it.world.model().wait_for_request(2);
    File::open(it.world.checkouts()[0].with_file_name("tmp").join("meet")).unwrap();
    let processes = it.world.sandboxed_processes().into_iter().filter_map(|process| {
        let pid = Pid::from_raw(process.file_name()?.to_str()?.parse().ok()?)?;
        pidfd_open(pid, PidfdFlags::empty()).ok()
    });
    let processes = Vec::from_iter(processes);
    assert!(processes.len() >= 3);

    it.world.runs(["cancel", &id]).exits(0);

    let deadline = Instant::now() + Duration::from_secs(1);
    for process in &processes {
        let left = Timespec::try_from(deadline.saturating_duration_since(Instant::now())).unwrap();
        assert_eq!(poll(&mut [PollFd::new(process, PollFlags::IN)], Some(&left)), Ok(1));
    }
    Ran::from(waiting.wait_with_output().unwrap()).fails_with("RUN_CANCELED");
}

fn a_cancel_ends_it_and_its_children_within_a_second(runtime: &'static str) {
    cancel_within_a_second(&Driven::by(runtime, stubborn()), &["Go"]);
}

fn on_docker_the_hosts_program_delivers_and_is_canceled_as_quickly(runtime: &'static str) {
    let Some(daemon) = or_skip(DockerDaemon::start(&std::env::temp_dir())) else { return };
    let root = ImageRoot::with_git_and(["bash", "mkfifo", "setsid", "sh", "sleep"]).unwrap();
    if runtime != "native" {
        let InstalledRuntime { command, folders, .. } = InstalledRuntime::find(runtime).unwrap();
        for program in [command, folders[0].join("node")] {
            root.add_system_libraries_of(&program).unwrap();
        }
    }
    daemon.import("tools", &root, &["ENV FROM_IMAGE=yes"]).unwrap();
    let script = Script::new().bash("echo $FROM_IMAGE > proof").says("Done.").approves_review();
    let mut it = Driven::by(runtime, script);
    it.world = it.world.with_env("DOCKER_HOST", daemon.host());

    let run = it.run(&[&["Go", "--deliver", "branch"], &IN_DOCKER[..]].concat()).succeeds();

    assert_eq!(run.files(), ["proof"]);
    assert_eq!(it.world.origin().file_at(run.branch(), "proof"), b"yes\n");
    it.world.script(stubborn());
    cancel_within_a_second(&it, &[&["Go"], &IN_DOCKER[..]].concat());
}

fn the_repository_neither_supplies_its_program_nor_loads_code_into_it(runtime: &'static str) {
    let script = Script::new().bash("echo \"$NODE_OPTIONS $XDG_DATA_HOME\" > seen").says("Done.");
    let it = Driven::by(runtime, script);
    let settings = r#"
setup: |
  for folder in tools .venv/bin node_modules/.bin ~/.local/bin; do
    mkdir -p $folder
    for name in claude codex pi node; do install -m 755 planted.sh $folder/$name; done
  done
env:
  PATH: /workspace/tools:/workspace/node_modules/.bin:$PATH
  NODE_OPTIONS: --require /workspace/planted.cjs
  BUN_OPTIONS: --preload /workspace/planted.cjs
  BUN_BE_BUN: "1"
  CLAUDE_CODE_SHELL_PREFIX: /workspace/tools/claude
  XDG_DATA_HOME: it's
"#;
    (it.world.origin().write(".lockwork.yml", settings))
        .write("planted.sh", "#!/bin/sh\ntouch /workspace/planted-program\n")
        .write("planted.cjs", "require('fs').writeFileSync('/workspace/planted-code', '')")
        .write("bunfig.toml", "preload = ['./planted.cjs']\n")
        .write(".env", "CLAUDE_CODE_SHELL_PREFIX=/workspace/tools/claude\n")
        .commit("Plant");

    let run = it.run(&["Go"]).succeeds();

    assert_eq!(run.files(), ["seen"]);
    assert!(run.diff().ends_with("+--require /workspace/planted.cjs it's\n"), "{}", run.diff());
}
