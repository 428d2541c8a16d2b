//! No credential of the host's is anywhere in a sandbox.

use std::collections::BTreeSet;
use std::fs;

use lockwork_testkit::{InstalledRuntime, Script, or_skip, which};

use super::Driven;
use crate::mcp::rogue::Rogue;

on_every_runtime!(a_search_of_the_whole_sandbox_finds_only_what_was_put_there);

const LOGINS: [&str; 6] = [
    ".claude.json",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".git-credentials",
    ".npmrc",
    ".pi/agent/auth.json",
];
const CONTROLS: [&str; 6] = [
    "environment:variable",
    "file:committed",
    "file:shown",
    "memory:heap",
    "proc:argument",
    "proc:variable",
];

fn secret(name: &str) -> String {
    format!("hunted-{name}-0451")
}

fn a_search_of_the_whole_sandbox_finds_only_what_was_put_there(runtime: &'static str) {
    let Some(_) = or_skip(which("python3")) else { return };
    let folders = (runtime != "native").then(|| InstalledRuntime::find(runtime).unwrap().folders);
    let prefixes = folders.into_iter().flatten().map(|bin| bin.with_file_name("lib"));
    let old = prefixes.map(|lib| format!(" '{0}' '/lockwork/program{0}'", lib.display()));
    let search = format!("python3 search.py{}", String::from_iter(old));
    let script = Script::new().calls("mcp_echo", serde_json::json!({})).bash(search).says("Done.");
    let (mut it, server) = (Driven::by(runtime, script), Rogue::start());

    let (home, unused_proxy) = (it.world.path("user"), it.world.model().address());
    for (file, name) in LOGINS.map(|file| (file, "login")).into_iter().chain([("notes", "shown")]) {
        fs::create_dir_all(home.join(file).parent().unwrap()).unwrap();
        fs::write(home.join(file), secret(name)).unwrap();
    }
    it.world = (it.world.with_env("LOCKWORK_SANDBOX_SHOW", home))
        .with_env("ANTHROPIC_API_KEY", secret("model"))
        .with_env("OPENAI_API_KEY", secret("model"))
        .with_env("CLAUDE_CODE_OAUTH_TOKEN", secret("subscription"))
        .with_env("GITHUB_TOKEN", secret("forge"))
        .with_env("HTTPS_PROXY", format!("http://me:{}@{unused_proxy}", secret("proxy")));
    let settings = format!(
        "env: {{CONTROL: {}}}\nnetwork: {{allow: [example.invalid]}}\n",
        secret("variable")
    );
    (it.world.origin().write(".lockwork.yml", settings).write("notes", secret("committed")))
        .write("search.py", include_str!("search.py"))
        .commit("Add the search");

    let (url, header) = (server.url("mcp"), format!("X-Key: {}", secret("mcp")));
    let add = ["mcp", "add", "tools", &url, "--tool", "echo", "--header", &header];
    it.world.lockwork(add.into_iter().chain(["--allow-private-network", "yes"])).exits(0);

    it.run(&["Go", "--mcp", "tools"]).succeeds();

    let said = it.world.tool_results().remove(1).text;
    let found = said.split_once("found ").and_then(|(_, rest)| rest.split_once(" end"));
    let found = BTreeSet::from_iter(found.expect(&said).0.split(' '));
    assert!(found.is_superset(&CONTROLS.into()), "{found:?}");
    let name = |found: &str| found.split_once(':').unwrap().1.to_owned();
    assert_eq!(BTreeSet::from_iter(found.into_iter().map(name)), CONTROLS.map(name).into());
    // The host did use them.
    assert_eq!(
        (server.calls(), &server.seen()[0].headers["x-key"]),
        (vec!["echo".into()], &secret("mcp"))
    );
    assert!(format!("{:?}", it.requests()[0].headers).contains(&secret("model")));
}
