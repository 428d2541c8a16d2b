//! A program that says what it should not: a script that stands in the place of Claude Code.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use lockwork_testkit::{Ran, Script, World, or_skip, which};
use serde_json::json;

const ANSWER: &str = r#"echo '{"type":"assistant","message":{"content":[{"type":"text","text":"Done."}]}}'
    echo '{"type":"result"}'"#;

fn run_as_program(source: &str) -> Option<(World, Ran)> {
    let node = or_skip(which("node"))?.with_file_name("");
    let world = crate::world(Script::new());
    let package = world.path("tools/lib/node_modules/@anthropic-ai/claude-code");
    fs::create_dir_all(&package).unwrap();
    fs::create_dir(world.path("tools/bin")).unwrap();
    let manifest = r#"{"name": "@anthropic-ai/claude-code", "version": "99.0.0"}"#;
    fs::write(package.join("package.json"), manifest).unwrap();
    let shell = format!("spawnSync('sh', ['-c', {}], {{stdio: 'inherit'}})", json!(source));
    let script =
        format!("#!/usr/bin/env node\nprocess.exit(require('child_process').{shell}.status)");
    fs::write(package.join("claude"), script).unwrap();
    fs::set_permissions(package.join("claude"), fs::Permissions::from_mode(0o755)).unwrap();
    symlink(package.join("claude"), world.path("tools/bin/claude")).unwrap();
    let path = format!("{}:{}:/usr/bin:/bin", world.path("tools/bin").display(), node.display());
    let world = world.with_env("PATH", path);
    let ran = world.run(["Go", "--runtime", "claude-code"]);
    Some((world, ran))
}

#[test]
fn what_a_newer_version_says_is_logged_once_and_is_not_fatal() {
    let news =
        r#"for _ in 1 2; do echo '{"type":"novel"}'; echo '[]'; printf '\377 no JSON\n'; done"#;

    let Some((world, ran)) = run_as_program(&format!("{news}\n{ANSWER}")) else { return };

    let run = ran.succeeds();
    let log = world.runs(["tail", run.id()]).stdout;
    assert_eq!((run.text("/result/text"), log.matches("agent.unknown").count()), ("Done.", 3));
    assert!(log.contains(r#""kind":"novel""#), "{log}");
}

#[test]
fn a_death_a_flood_and_an_endless_line_end_the_run_with_its_change_kept() {
    let message = r#"'{"type":"assistant","message":{"content":[{"type":"text","text":"a"}]}}'"#;
    for (source, told) in [
        (
            "printf 'no \\033[2Jlicence' >&2; exit 3".to_owned(),
            "ended with status 3 before it had answered: no ",
        ),
        (format!("yes {message} | head -n 5000; sleep 600"), "far more than"),
        ("yes '{},' | head -n 200000 | tr -d '\\n'; echo; sleep 600".to_owned(), "too many values"),
        ("head -c 40000000 /dev/zero; sleep 600".to_owned(), "over 32 MiB"),
    ] {
        let Some((_world, ran)) = run_as_program(&format!("touch a; {source}")) else { return };

        assert!(!ran.stderr.contains('\x1b'));
        let run = ran.fails_with("RUNTIME_FAILED");
        assert!(run.message().contains(told) && run.files() == ["a"], "{run:?}");
    }
}
