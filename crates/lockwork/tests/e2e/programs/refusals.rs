use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use lockwork_testkit::{RunView, Script, Wire, World, or_skip, which};

use super::{PI, link, with_own_programs, write};
use crate::config::set;
use crate::{configured, world};

/// As Claude Code's own installer lays it out.
fn with_claude(version: &str) -> (World, PathBuf) {
    let (world, folder) = with_own_programs(world(Script::new()));
    let file = world.path("user/.local/share/claude/versions").join(version);
    write(&file, "\x7fELF");
    link(&folder.join("claude"), &file);
    (world, file)
}

#[track_caller]
fn refused_at_launch(world: &World, runtime: &str) -> RunView {
    let refused = world.run(["Go", "--runtime", runtime]).fails_with("RUNTIME_UNAVAILABLE");
    assert_eq!(*world.runs(["list"]).succeeds(), serde_json::json!([]));
    refused
}

#[test]
fn a_missing_program_is_named_with_its_package() {
    let (world, _) = with_own_programs(world(Script::new()).speaking(Wire::Responses));
    set(&world, "run.runtime", "Codex");
    let refused = world.run(["Go"]).fails_with("RUNTIME_UNAVAILABLE");
    let message = "the runtime codex needs `codex` 0.177.4 or later, and there is none on PATH";
    assert_eq!(refused.message(), message);
    assert_eq!(refused.text("/error/hint"), "run `npm install --global @openai/codex@latest`");

    let report = world.lockwork(["doctor", "--offline"]).exits(0).stdout;
    assert!(
        report.contains("ok    runtimes   native; not installed: claude-code, pi\n"),
        "{report}"
    );
    assert!(report.contains(&format!("warn  runtimes   {message}\n")), "{report}");
}

#[test]
fn an_old_program_is_refused() {
    let (world, _) = with_claude("2.1.99");
    assert!(refused_at_launch(&world, "claude-code").message().ends_with("is version 2.1.99"));
}

#[test]
fn an_old_node_is_refused() {
    let (world, folder) = with_own_programs(configured("setup: exit 1\n", Script::new()));
    let package = world.path("user/.local/lib/node_modules").join(PI);
    let manifest =
        serde_json::json!({"name": PI, "version": "9.0.0", "engines": {"node": ">=99.1.0"}});
    write(&package.join("package.json"), manifest.to_string());
    write(&package.join("cli.js"), "#!/usr/bin/env node\n");
    link(&folder.join("pi"), &package.join("cli.js"));

    let message = "the runtime pi needs `node` 99.1.0 or later, and";
    assert_eq!(
        refused_at_launch(&world, "pi").message(),
        format!("{message} there is none on PATH")
    );

    // This one has no header beside it, so it is asked in the sandbox.
    let Some(node) = or_skip(which("node")) else { return };
    fs::copy(node, folder.join("node")).unwrap();
    let refused = world.run(["Go", "--runtime", "pi"]).fails_with("RUNTIME_UNAVAILABLE");
    assert!(refused.message().starts_with(message), "{}", refused.message());
    assert!(refused.message().contains("/node is version "), "{}", refused.message());
    assert!(world.model().requests().is_empty());
}

#[test]
fn under_root_a_private_program_is_refused_and_anyone_elses_is_not() {
    let (world, file) = with_claude("9.0.0");
    fs::set_permissions(&file, Permissions::from_mode(0o700)).unwrap();
    if rustix::process::geteuid().is_root() {
        let hint = format!("run `chmod -R a+rX {}`", file.display());
        assert_eq!(refused_at_launch(&world, "claude-code").text("/error/hint"), hint);
    }
    let report = world.as_ordinary_user().lockwork(["doctor", "--offline"]).exits(0).stdout;
    assert!(report.contains("runtimes   native, claude-code 9.0.0;"), "{report}");
}

#[test]
fn a_program_in_the_repository_does_not_count_even_if_it_is_on_the_path() {
    let (world, own) = with_own_programs(world(Script::new()));
    let folder = world.origin().path().join(".venv/bin");
    write(&folder.join("claude"), "\x7fELF");
    let world = world.with_env("PATH", format!("{}:{}", folder.display(), own.display()));
    assert!(refused_at_launch(&world, "claude-code").message().ends_with("none on PATH"));

    let git = world.origin().path().join(".git");
    let run = ["run", "Go", "--runtime", "claude-code", "--json", "--repo", git.to_str().unwrap()];
    let refused = world.lockwork(run).fails_with("RUNTIME_UNAVAILABLE");
    assert!(refused.message().ends_with("none on PATH"), "{}", refused.message());
}

#[test]
fn a_binary_that_does_not_run_is_found_out_before_set_up() {
    let (world, folder) = with_own_programs(configured("setup: exit 1\n", Script::new()));
    write(&folder.join("claude"), "\x7fELF");
    let refused = world.run(["Go", "--runtime", "claude-code"]).fails_with("RUNTIME_UNAVAILABLE");
    assert!(refused.message().contains("does not run in the sandbox"), "{}", refused.message());
}

#[test]
fn a_model_that_it_cannot_speak_to_is_refused_and_a_default_is_one_that_it_can() {
    let (world, _) = with_claude("9.0.0");
    let refused = refused_at_launch(&world, "codex");
    let message =
        "the runtime codex speaks only Responses, and anthropic/claude-sonnet-5-6 speaks Messages";
    assert_eq!(refused.message(), message);
    assert!(refused.text("/error/hint").starts_with("give --model openai/"));

    let mut world = world;
    for (name, value) in world.model().env(Wire::Responses) {
        world = world.with_env(&name, value);
    }
    let world = world.with_env("LOCKWORK_MODEL", "");
    assert!(refused_at_launch(&world, "codex").message().ends_with("none on PATH"));
}

#[test]
fn an_agents_runtime_outranks_the_default_and_a_rerun_keeps_its_own() {
    let (world, _) =
        with_own_programs(world(Script::new().says("Done.").says("Done.").says("Done.")));
    let before = world.run(["Go"]).succeeds();
    set(&world, "run.runtime", "pi");
    let file = world.path("own.md");
    write(&file, "---\nruntime: native\n---\nHelp.\n");
    world.lockwork(["agent", "load", file.to_str().unwrap()]).exits(0);

    world.run(["Go"]).fails_with("RUNTIME_UNAVAILABLE");
    let own = world.lockwork(["agent", "run", "own", "Go", "--wait", "--json"]).succeeds();
    assert_eq!(own.text("/runtime"), "native");
    let again = world.lockwork(["agent", "rerun", before.id(), "--wait", "--json"]).succeeds();
    assert_eq!(again.text("/runtime"), "native");
}

#[test]
fn the_key_that_a_runtime_lacks_is_named_by_a_run_and_by_doctor() {
    let (world, _) = with_own_programs(world(Script::new()));
    set(&world, "run.runtime", "codex");
    let report = world.lockwork(["doctor", "--offline"]).exits(1).stdout;
    assert!(
        report.contains("FAIL  model      the runtime codex speaks only Responses"),
        "{report}"
    );

    let world = world.with_env("LOCKWORK_MODEL", "").with_env("ANTHROPIC_API_KEY", "");
    let refused = world.run(["Go"]).fails_with("MODEL_NOT_CONFIGURED");
    assert!(refused.text("/error/hint").starts_with("set OPENAI_API_KEY; "));
}
