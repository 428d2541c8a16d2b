//! Servers that are programs on the host.

use std::fs;
use std::path::Path;

use lockwork_testkit::{Script, World, wait_until};
use rustix::process::{Signal, kill_process};
use serde_json::json;

use super::{refusal, results};
use crate::world;

const RUN: [&str; 3] = ["Go", "--mcp", "own"];

/// It ignores the end of its input and every polite signal, and so does the child that it starts.
const STUBBORN: &str = r#"
    trap '' HUP INT TERM
    sleep 600 &
    echo "$PWD $$ $!" > "$0"
    echo 'Starting up'
    answer() { echo "{\"jsonrpc\": \"2.0\", \"id\": $id, \"result\": $1}"; }
    while read -r line; do
        id=${line#*\"id\":} id=${id%%[,\}]*}
        case $line in
        *'"initialize"'*) answer '{"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "a", "version": "1"}}';;
        *tools/list*) answer '{"tools": [{"name": "work", "inputSchema": {}}]}';;
        *flood*) answer "{\"content\": [{\"type\": \"text\", \"text\": \"$(printf %5000000s)\"}]}";;
        *crash*) exit 1;;
        *tools/call*) answer '{"content": [], "structuredContent": {"done": true}}';;
        esac
    done
    wait
"#;

fn with_stubborn(script: Script) -> World {
    let world = world(script);
    let report = world.path("report").to_string_lossy().into_owned();
    world
        .lockwork(["mcp", "add", "own", "--tool", "work", "--", "bash", "-c", STUBBORN, &report])
        .exits(0);
    world
}

fn check_nothing_is_left(world: &World) {
    let report = fs::read_to_string(world.path("report")).unwrap();
    let [folder, server, child] = Vec::from_iter(report.split_whitespace()).try_into().unwrap();
    let is_dead = |pid| fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default().is_empty();
    wait_until("the server and its child are dead", || is_dead(server) && is_dead(child));
    assert!(!Path::new(folder).exists(), "it had a folder of its own: {folder}");
}

#[test]
fn one_that_floods_or_crashes_costs_only_its_calls_and_ends_with_the_run() {
    let script = ["flood", "work", "crash", "work"]
        .iter()
        .fold(Script::new(), |script, how| script.calls("mcp_work", json!({"how": how})));
    let world = with_stubborn(script.says("Done."));

    world.run(RUN).succeeds();

    let shown = results(&world).join("\n").replace("!The call to the server failed: ", "! ");
    insta::assert_snapshot!(shown, @r#"
    ! its answer is over 4 MiB
    {"done":true}
    ! it closed the connection
    ! it closed the connection
    "#);
    check_nothing_is_left(&world);
}

#[test]
fn it_dies_with_a_run_that_is_killed() {
    let world = with_stubborn(Script::new().hangs());
    let launched = world.run(RUN.into_iter().chain(["--detach"])).succeeds();
    world.model().wait_for_request(1);

    kill_process(world.executors()[0].1, Signal::KILL).unwrap();

    check_nothing_is_left(&world);
    world.runs(["wait", launched.text("/runId")]).fails_with("RUN_OWNER_LOST");
}

#[test]
fn one_that_cannot_start_says_why_without_its_secrets() {
    let world = world(Script::new().says("Done."));
    let complain = r#"read -r _; echo "bad key $KEY" >&2"#;
    let add = ["mcp", "add", "own", "--env", "KEY=k7Qw2-93xZ-secret", "--", "sh", "-c", complain];
    let hint = world.lockwork(add).exits(0).stderr;
    assert!(hint.contains("it allows no tool yet"), "{hint}");
    let why = "it closed the connection; it said: bad key ***";

    assert_eq!(refusal(&world, world.run(RUN).succeeds().id()), why);
    let tools = || world.lockwork(["mcp", "tools", "own", "--json"]).fails_with("MCP_UNAVAILABLE");
    assert!(tools().message().ends_with(why));
    world.lockwork(["mcp", "change", "own", "--", "./absent"]).exits(0);
    assert!(tools().text("/error/hint").starts_with("check its command"));
    assert!(tools().message().contains("its program could not be started: No such file"));
}
