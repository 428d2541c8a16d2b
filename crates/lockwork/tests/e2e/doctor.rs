use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use lockwork_testkit::{Ran, RunView, Script, ScriptedModel, Wire, World};
use serde_json::Value;

use crate::config::{set, write_config};
use crate::{BINARY, world};

fn doctor(world: &World) -> Ran {
    world.lockwork(["doctor", "--json"])
}

/// The verdict, message and fix of each check of this name.
fn said(report: &RunView, name: &str) -> String {
    let checks = report["checks"].as_array().unwrap().iter().filter(|check| check["name"] == name);
    let line = |check: &Value| {
        ["verdict", "message", "fix"].map(|field| check[field].as_str().unwrap_or("")).join(" | ")
    };
    checks.map(line).collect::<Vec<_>>().join("\n")
}

#[track_caller]
fn assert_said(report: &RunView, name: &str, verdict: &str, words: &str) {
    let said = said(report, name);
    assert!(said.starts_with(verdict) && said.contains(words), "{name}: {said}");
}

/// Puts a folder with one script first on `PATH`.
fn with_program(world: World, name: &str, script: &str) -> (World, PathBuf) {
    let folder = world.path("user/my tools");
    fs::create_dir_all(&folder).unwrap();
    // Written by a child, so that no other test's fork holds it open when it runs.
    let write = "printf '#!/bin/sh\\n%s\\n' \"$1\" > \"$0\"; chmod 755 \"$0\"";
    let mut shell = Command::new("sh");
    assert!(
        shell.args(["-c", write]).arg(folder.join(name)).arg(script).status().unwrap().success()
    );
    (world.with_env("PATH", format!("{}:/usr/local/bin:/usr/bin:/bin", folder.display())), folder)
}

/// Runs `doctor` with mounts of its own, which `setup` makes.
fn doctor_after(world: &World, setup: &str) -> Ran {
    let mut unshare = Command::new("unshare");
    if !rustix::process::geteuid().is_root() {
        unshare.args(["--map-current-user", "--keep-caps"]);
    }
    unshare.args(["--mount", "sh", "-c", &format!("{setup}; $0 doctor --json"), BINARY]);
    unshare.env_clear().envs(world.environment()).output().unwrap().into()
}

#[test]
fn a_sound_machine_is_ready_and_nothing_is_spent() {
    for wire in Wire::ALL {
        let world = world(Script::new()).speaking(wire).as_ordinary_user();
        let report = doctor(&world).succeeds();
        assert_eq!(report["ready"], true);
        assert_said(&report, "model", "ok", "accepts the key");
        assert_said(&report, "price", if wire == Wire::Chat { "warning" } else { "ok" }, "$");
        assert_eq!((world.model().listings().len(), world.model().requests().len()), (1, 0));
    }
}

#[test]
fn the_text_is_a_line_for_each_check_and_each_fix() {
    let world = world(Script::new()).speaking(Wire::Chat).with_env("LOCKWORK_SANDBOX_DISK", "1G");
    set(&world, "sandbox.memory", "1.5G");
    set(&world, "sandbox.processes", "500");
    let ran = world.lockwork(["doctor", "--offline"]).exits(0);
    assert!(world.model().listings().is_empty());
    insta::with_settings!({filters => vec![
        (r"(?m)^(?:ok  |warn)  (git|config|home|disk|runtimes) .*(?:\n +fix: .*)?", "[$1]"),
        (r"started in .*", "started in [time]"),
        (r"(1.5 GiB a run); (hard|watchdog).*", "$1; [how]"),
    ]}, {
        insta::assert_snapshot!(ran.stdout, @r"
        [git]
        [config]
        ok    model      openai-compatible/scripted; its key was not tried
        warn  price      openai-compatible/scripted has none: its calls count as $0, and only token budgets bind
                         fix: give it a price: lockwork config set models.openai-compatible/scripted.inputPrice <dollars a million tokens>, and outputPrice too
        ok    reviewer   the run's own model
        [home]
        [disk]
        ok    cache      0 KiB of 20 GiB
        ok    sandbox    Linux namespaces; one started in [time]
        ok    memory     1.5 GiB a run; [how]
        ok    processes  500 a run; watchdog, with a hard limit just above
        ok    files      1 GiB a run; watchdog
        ok    PATH       every folder on it shows in the sandbox
        [runtimes]
        ok    forge      no token, which only a pull request needs

        Ready to run.
        ");
    });
}

#[test]
fn a_refused_key_fails_and_a_provider_without_a_list_only_warns() {
    let world = world(Script::new()).with_env("ANTHROPIC_API_KEY", "wrong-key");
    assert_said(&doctor(&world).exits(1).json(), "model", "failed", "answered 401");

    let elsewhere = format!("http://{}/elsewhere", world.model().address());
    let world = world.with_env("ANTHROPIC_BASE_URL", elsewhere);
    assert_said(&doctor(&world).succeeds(), "model", "warning", "lists no models (404)");
}

#[test]
fn a_subscription_is_recognised_and_its_token_is_sent_nowhere() {
    // The middle part is {"chatgpt_plan_type":"pro"}.
    for (wire, variable, token) in [
        (Wire::Messages, "ANTHROPIC_API_KEY", "sk-ant-oat01-made-up"),
        (Wire::Responses, "OPENAI_API_KEY", "e30.eyJjaGF0Z3B0X3BsYW5fdHlwZSI6InBybyJ9.made-up"),
    ] {
        let world = world(Script::new()).speaking(wire).with_env(variable, token);
        assert_said(
            &doctor(&world).exits(1).json(),
            "model",
            "failed",
            "subscription, not an API key",
        );
        assert!(world.model().listings().is_empty());
    }

    let world =
        world(Script::new()).with_env("ANTHROPIC_API_KEY", "").with_env("LOCKWORK_MODEL", "");
    assert_said(&doctor(&world).exits(1).json(), "model", "failed", "needs an API key");
    fs::create_dir(world.path("user/.codex")).unwrap();
    fs::write(world.path("user/.codex/auth.json"), "").unwrap();
    assert_said(&doctor(&world).exits(1).json(), "model", "failed", "the Codex login");
}

#[test]
fn the_reviewer_is_tried_through_its_gateway_and_a_cap_needs_a_price() {
    let world = world(Script::new());
    set(&world, "providers.corp.wire", "chat");
    set(&world, "review.model", "corp/judge");
    assert_said(&doctor(&world).exits(1).json(), "reviewer", "failed", "providers.corp.baseUrl");

    set(&world, "providers.corp.baseUrl", &format!("http://{}/v1", world.model().address()));
    set(&world, "providers.corp.keyCommand", &format!("echo {}", ScriptedModel::KEY));
    set(&world, "run.maxCost", "5");
    let report = doctor(&world).succeeds();
    assert_said(&report, "reviewer", "ok", "accepts the key");
    assert_said(&report, "price", "ok", "\nwarning | corp/judge has none");

    let world = world.with_env("LOCKWORK_MODEL", "corp/judge");
    assert_said(&doctor(&world).exits(1).json(), "price", "failed", "unset run.maxCost");
}

#[test]
fn a_broken_file_fails_and_the_rest_is_still_checked() {
    let world = world(Script::new());
    write_config(&world, "\nrun.maxSteps = 0");
    let report = doctor(&world).exits(1).json();
    assert_said(&report, "config", "failed", "line 2");
    assert_said(&report, "sandbox", "ok", "started");
    assert!(world.model().listings().is_empty());

    write_config(&world, "");
    fs::set_permissions(world.path("home/config.toml"), Permissions::from_mode(0o644)).unwrap();
    assert_said(&doctor(&world).succeeds(), "config", "warning", "chmod 600");
}

#[test]
fn git_must_exist_and_be_new_enough() {
    for (version, code, verdict) in [("2.9.5", 1, "failed"), ("2.29.0 (Vendor-1)", 0, "ok")] {
        let script = format!("echo 'git version {version}'");
        let (world, _) = with_program(world(Script::new()), "git", &script);
        assert_said(&doctor(&world).exits(code).json(), "git", verdict, version);
    }
    let world = world(Script::new()).with_env("PATH", "/nonexistent");
    assert_said(&doctor(&world).exits(1).json(), "git", "failed", "install git");
}

#[test]
fn the_command_that_shows_a_path_entry_works_as_printed() {
    let script = Script::new().bash("greet").says("Done.");
    let (world, folder) = with_program(world(script), "greet", "echo hello");
    set(&world, "sandbox.show", "/usr/share");
    let advice = said(&doctor(&world).succeeds(), "PATH");
    assert!(advice.contains(&format!("not shown in the sandbox: {}", folder.display())));

    let (_, arguments) = advice.split_once(": lockwork ").unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("$0 {arguments}"), BINARY]).env_clear().envs(world.environment());
    Ran::from(shell.output().unwrap()).exits(0);

    assert_said(&doctor(&world).succeeds(), "PATH", "ok", "every folder");
    assert!(world.lockwork(["config", "get", "sandbox.show"]).stdout.starts_with("/usr/share:"));
    world.run(["Go"]).succeeds();
    assert!(world.tool_results()[0].text.contains("hello"));

    let world = world.with_env("LOCKWORK_SANDBOX_SHOW", "/usr/lib");
    let advice = "export LOCKWORK_SANDBOX_SHOW='/usr/lib:";
    assert_said(&doctor(&world).succeeds(), "PATH", "warning", advice);
}

#[test]
fn a_container_that_forbids_the_sandbox_gets_its_fix() {
    let world = world(Script::new());
    let report = doctor_after(&world, "mount -t tmpfs none /proc/fs").exits(1).json();
    assert_said(&report, "sandbox", "failed", "systempaths=unconfined");
}

#[test]
fn a_full_disk_fails_and_untrusted_times_warn() {
    let world = world(Script::new());
    let setup = "H=$LOCKWORK_HOME; mkdir $H; mount -t tmpfs -o size=20M none $H
                 head -c 19M /dev/zero > $H/junk";
    let report = doctor_after(&world, setup).exits(1).json();
    assert_said(&report, "disk", "failed", "free of 20 MiB");
    assert_said(&report, "home", "warning", "times are not trusted");
}

#[test]
fn a_cache_over_its_budget_warns() {
    let world = world(Script::new().says("Done."));
    world.origin().write("large.txt", "line\n".repeat(4 << 20)).commit("Grow");
    world.run(["Go"]).succeeds();
    assert_said(&doctor(&world).succeeds(), "cache", "ok", "MiB of 20 GiB");
    set(&world, "storage.cacheSize", "16M");
    assert_said(&doctor(&world).succeeds(), "cache", "warning", "MiB of 16 MiB");
}

#[test]
fn a_home_that_cannot_be_written_fails() {
    let world = world(Script::new());
    fs::write(world.path("home"), "").unwrap();
    assert_said(&doctor(&world).exits(1).json(), "home", "failed", "LOCKWORK_HOME");
}
