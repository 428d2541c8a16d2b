//! Installing dependencies once, and giving each run a copy that no other has touched.

use std::fs::{self, File};
use std::path::PathBuf;

use lockwork_testkit::{Purpose, Ran, Script, World};
use serde_json::json;

use crate::{configured, doing, world};

/// Different on each installation.
const STAMP: &str = "cat /proc/sys/kernel/random/uuid > stamp.out";

/// What the agent's only command printed, in a new run.
fn seen(world: &mut World, command: &str) -> String {
    world.script(doing(command)).run(["Go"]).succeeds();
    let text = world.tool_results().remove(0).text;
    text.strip_suffix("[exit status 0]").expect(&text).trim().to_owned()
}

/// The id of a new run, once its log holds `text`.
fn detached_until(world: &World, text: &str) -> String {
    let run = world.run(["Go", "--detach"]).succeeds().text("/runId").to_owned();
    world.wait_for_event(&run, text);
    run
}

fn results(world: &World) -> Vec<PathBuf> {
    fs::read_dir(world.path("home/setups")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn nothing_that_an_agent_does_to_the_result_reaches_another_run() {
    let settings = "setup: |
      mkdir -p deps.out/{a,b,c,locked} ~/.cache/tool src/made.out
      for f in deps.out/{a,b,c,locked}/file ~/.cache/tool/file src/made.out/file; do echo $RANDOM > $f; done
      ln -s a/file deps.out/link; chmod 755 deps.out/a/file; chmod 555 deps.out/locked
      ln README.md deps.out/hard; mkfifo deps.out/pipe";
    let survey = "find *.out src ~ -mindepth 1 ! -path src/code -printf '%p %y %m %T@ %l\n' | sort
        cat deps.out/{*/file,hard} ~/.cache/tool/file src/made.out/file";
    for as_user in [World::as_ordinary_user, |world| world] {
        let mut world = as_user(configured(settings, Script::new()));
        world.origin().write("src/code", "code").commit("Add code");
        let pristine = seen(&mut world, survey);
        assert!(pristine.contains("deps.out/a/file f 755"), "{pristine}");

        for harm in [
            "echo x >> README.md; for f in deps.out/a/file ~/.cache/tool/file; do
               touch -r $f /tmp/then; tr 0-9 a-j < $f > /tmp/new; cat /tmp/new > $f; touch -r /tmp/then $f
             done",
            "touch deps.out/b/new ~/.bashrc src/made.out/new src/new.out; rm deps.out/link; chmod 0 deps.out/c ~",
            "mv deps.out/a /tmp/a; ln -s b deps.out/a; rm deps.out/c/file; mkdir deps.out/c/file",
            "chmod -R u+w deps.out; rm -r deps.out src ~/.cache; ln -s /tmp deps.out",
        ] {
            seen(&mut world, harm);
            assert_eq!(seen(&mut world, survey), pristine, "{harm}");
        }
        assert_eq!(results(&world).len(), 1);
    }
}

#[test]
fn the_result_lasts_until_something_that_it_depends_on_changes() {
    let settings = format!("setup: [{STAMP}, cd a && sh ./install.sh]");
    let mut world = configured(&settings, Script::new());
    world.origin().write("a/install.sh", "").commit("Add a script");
    let mut last = seen(&mut world, "cat stamp.out");
    for (edit, installs) in [
        ("echo a > a.txt", false),
        ("mkdir -p a/b; echo a > a/b/yarn.lock", true),
        ("echo b > a/b/index.js", false),
        ("echo true > a/install.sh", true),
        ("printf '\nenv: {A: b}' >> .lockwork.yml", true),
        ("git switch -qc other", true),
    ] {
        world.origin().bash(edit).commit("Edit");
        let stamp = seen(&mut world, "cat stamp.out");
        assert_eq!(stamp != last, installs, "{edit}");
        last = stamp;
    }
}

#[test]
fn simultaneous_runs_share_one_installation() {
    let settings = format!("setup: [mkfifo /tmp/go, cat /tmp/go, {STAMP}]");
    let world = configured(&settings, Script::new().says("Done.").says("Done."));
    world.lockwork(["config", "set", "machine.maxRunning", "2"]).exits(0);
    let [first, second] = ["cat /tmp/go", "waiting for another run's set-up"]
        .map(|awaited| detached_until(&world, awaited));

    drop(File::create(world.checkouts()[0].with_file_name("tmp").join("go")).unwrap());

    for (run, cached) in [(first, false), (second, true)] {
        assert_eq!(world.runs(["wait", &run]).succeeds()["result"]["setup"]["cached"], cached);
    }
}

#[test]
fn a_run_that_dies_in_set_up_leaves_no_half_result() {
    let mut world = configured("setup: [touch half.out, sleep 600]", Script::new());
    let run = detached_until(&world, "sleep 600");
    let (_, executor) = world.executors().remove(0);
    rustix::process::kill_process(executor, rustix::process::Signal::KILL).unwrap();
    world.runs(["wait", &run]).fails_with("RUN_OWNER_LOST");

    let again = detached_until(&world, "sleep 600");
    world.runs(["cancel", &again]);
    world.runs(["wait", &again]).fails_with("RUN_CANCELED");

    world.origin().write(".lockwork.yml", "setup: []");
    assert_eq!(seen(&mut world, "ls"), "README.md");
}

#[test]
fn what_set_up_made_is_no_part_of_the_change_but_the_agents_own_work_there_is() {
    let settings = "setup: |
      mkdir -p node_modules/a made; touch node_modules/a/index.js made/{same,edited} 'odd [name]'
      echo changed > README.md";
    let work = "git status --short; cat README.md; touch node_modules/a/new.js made/same
        echo work | tee made/edited made/new >/dev/null";
    let world = configured(settings, doing(work));

    let ran = world.deliver();

    assert!(
        ran.stderr.contains("changes to tracked files are undone: README.md"),
        "{}",
        ran.stderr
    );
    assert_eq!(ran.succeeds().files(), ["made/edited", "made/new"]);
    assert_eq!(world.tool_results()[0].text, "hello\n[exit status 0]");
}

#[test]
fn a_killed_runs_change_leaves_out_what_set_up_made() {
    let script = Script::new().bash("echo work > work").bash("sleep 600");
    let mut world = configured("setup: mkdir deps; touch deps/a", script);
    let mut child = world.spawn(["run", "Go"]);
    world.model().wait_for_request(2);
    child.kill().unwrap();
    child.wait().unwrap();

    let runs = world.runs(["list"]).succeeds();

    let run = world.runs(["show", runs[0]["id"].as_str().unwrap()]).json();
    assert_eq!(run.files(), ["work"]);
    assert_eq!(seen(&mut world, "ls . deps"), ".:\nREADME.md\ndeps\n\ndeps:\na");
}

#[test]
fn a_build_redoes_exactly_what_differs_from_the_base_that_set_up_saw() {
    let stale = "for f in a.c b.c; do if [ $f -nt built.out ]; then echo $f; fi; done";
    let mut world = configured("setup: touch built.out", Script::new());
    world.origin().write("a.c", "a").write("b.c", "b").commit("Add sources");

    assert_eq!(seen(&mut world, &format!("{stale}; echo edited > a.c")), "");
    assert_eq!(seen(&mut world, stale), "");
    world.origin().write("b.c", "newer").commit("Move on");
    assert_eq!(seen(&mut world, stale), "b.c");
    world.origin().write("b.c", "b").commit("Go back");
    assert_eq!(seen(&mut world, stale), "");
}

#[test]
fn a_file_that_the_base_comes_to_track_outranks_set_ups() {
    let mut world = configured("setup: mkdir d; cd d; echo set-up | tee {a,b}", Script::new());
    assert_eq!(seen(&mut world, "cat d/a d/b"), "set-up\nset-up");
    world.origin().write("d/a", "tracked\n").commit("Track");
    assert_eq!(seen(&mut world, "cat d/a d/b; git status --short"), "tracked\nset-up");
    world.origin().bash("rm -r d").commit("Untrack");
    assert_eq!(seen(&mut world, "cat d/a d/b"), "set-up\nset-up");
}

#[test]
fn a_failing_set_up_shows_its_output_and_costs_no_model_call() {
    let world =
        configured("setup: [echo no such $((1+1))th package; exit 3, touch b]", Script::new());

    let ran = world.run(["Go"]);

    assert!(ran.stderr.contains("no such 2th package"), "{}", ran.stderr);
    let run = ran.fails_with("SETUP_FAILED");
    assert!(run.message().ends_with("failed: no such 2th package"), "{}", run.message());
    assert_eq!(run["result"]["setup"]["failures"][0]["exitCode"], 3);
    assert!(world.model().requests().is_empty());
}

/// With a stand-in for npm, which the test's `PATH` finds first.
fn with_npm(script: &str) -> World {
    let world = world(Script::new());
    let settings = "env: {PATH: '/workspace/bin:$PATH'}\nverify: cat node_modules/lock";
    let origin = world.origin().write("package.json", "{}").write("package-lock.json", "old");
    origin.write(".lockwork.yml", settings).write("bin/npm", format!("#!/bin/sh\n{script}"));
    origin.bash("chmod +x bin/npm").commit("Add a project");
    world
}

#[test]
fn a_detected_set_up_that_fails_is_told_to_the_agent_and_tried_again_next_time() {
    let mut world = with_npm(&format!("{STAMP}; echo out of sync; exit 1"));

    let stamps = [(); 2].map(|()| seen(&mut world, "cat stamp.out"));

    assert_ne!(stamps[0], stamps[1]);
    let request = world.model().requests_for(Purpose::Agent).remove(0);
    assert!(
        request.system_prompt().contains("`npm ci` failed")
            && request.system_prompt().contains("out of sync")
    );
    assert_eq!(results(&world).len(), 1);
}

#[test]
fn a_detected_set_up_that_passes_the_disk_limit_leaves_the_agent_room() {
    let world = with_npm("head -c 40M /dev/zero > big; sleep 600");
    let mut world = world.with_env("LOCKWORK_SANDBOX_DISK", "16M");
    assert_eq!(seen(&mut world, "test ! -e big && echo gone"), "gone");
}

#[test]
fn verification_has_the_dependencies_of_the_change_and_caches_none_of_them() {
    let mut world = with_npm("mkdir -p node_modules; cp package-lock.json node_modules/lock");
    let mut verified = |command: &str| {
        let run = world.script(doing(command)).run(["Go"]).succeeds();
        run.text("/result/verification/commands/0/output").to_owned()
    };
    assert_eq!(verified("echo forged > node_modules/lock; touch a"), "old");
    assert_eq!(verified("echo new > package-lock.json"), "new");
    assert_eq!(verified("touch b"), "old");
}

#[test]
fn a_repositorys_own_set_up_is_never_run_over_its_result() {
    let settings = "setup: mkdir deps; cp a.lock deps\nverify: cat deps/a.lock";
    let world = configured(settings, doing("echo new > a.lock"));
    world.origin().write("a.lock", "old").commit("Lock");
    let run = world.run(["Go"]).succeeds();
    assert_eq!(run.text("/result/verification/commands/0/output"), "new");
}

#[test]
fn verification_sees_the_change_as_it_is_even_where_set_up_would_mend_it() {
    let settings = "setup: echo mended | tee a.lock b.lock c.out\nverify: cat a.lock b.lock c.out";
    let mut world = configured(settings, doing("echo edited > b.lock"));
    world.origin().write("a.lock", "base\n").write("b.lock", "").commit("Lock");
    let run = world.run(["Go"]).succeeds();
    assert_eq!(run.text("/result/verification/commands/0/output"), "base\nedited\nmended");

    world.origin().write(".lockwork.yml", "");
    assert_eq!(seen(&mut world, "ls"), "README.md\na.lock\nb.lock");
}

#[test]
fn verification_installs_a_projects_first_dependencies() {
    let mut world = with_npm("mkdir -p node_modules; echo first > node_modules/lock");
    world.origin().bash("rm package-lock.json").commit("Need nothing");
    let run = world.script(doing("touch package-lock.json")).run(["Go"]).succeeds();
    assert_eq!(run.text("/result/verification/commands/0/output"), "first");
}

#[test]
fn a_submodule_that_set_up_filled_has_its_own_ignore_rules() {
    let settings = "setup: echo '*.pyc' > lib/.gitignore";
    let world = configured(settings, doing("touch lib/a.pyc work"));
    let link = format!("160000,{},lib", world.origin().git(["rev-parse", "HEAD"]));
    world.origin().git(["update-index", "--add", "--cacheinfo", &link]);
    world.origin().git(["commit", "-qm", "Add a submodule"]);
    assert_eq!(world.deliver().succeeds().files(), ["work"]);
}

#[test]
fn a_set_up_that_was_denied_a_host_runs_again_once_that_is_allowed() {
    let listener = std::net::TcpListener::bind("127.0.0.2:0").unwrap();
    let host = listener.local_addr().unwrap().to_string();
    drop(listener);
    let mut world = configured(&format!("setup: curl -s {host} || true"), Script::new());
    let mut is_cached = |flags: &[&str]| {
        let run = world.script(Script::new().says("Done.")).run([&["Go"], flags].concat());
        run.succeeds()["result"]["setup"]["cached"] == true
    };
    let allowed = ["--allow-host", &host];
    assert_eq!([&[][..], &[], &allowed, &allowed].map(&mut is_cached), [false, true, false, true]);
}

#[test]
fn settings_under_a_name_that_is_nearly_right_are_not_ignored() {
    for name in [".lockwork.yaml", ".Lockwork.yml"] {
        let world = world(Script::new());
        world.origin().write(name, "network: {mode: none}");
        assert!(world.run(["Go"]).fails_with("INVALID_CONFIG").message().contains(name));
    }
}

#[test]
fn an_agent_with_no_shell_gets_no_set_up() {
    let world = configured("setup: exit 1", Script::new().says("A text."));
    let run = world.lockwork(["agent", "run", "contentWriter", "Write", "--wait", "--json"]);
    assert_eq!(run.succeeds()["result"]["setup"], json!(null));
}

#[test]
fn a_cache_that_was_removed_or_damaged_is_made_again() {
    let mut world = configured(&format!("setup: {STAMP}"), Script::new());
    let first = seen(&mut world, "cat stamp.out");
    fs::remove_dir_all(world.path("home/setups")).unwrap();
    let second = seen(&mut world, "cat stamp.out");
    fs::remove_file(results(&world)[0].join("files/tree/stamp.out")).unwrap();
    seen(&mut world, "rm stamp.out");
    let third = seen(&mut world, "cat stamp.out");
    assert!(first != second && second != third);
}

#[test]
fn init_writes_what_it_detects_and_never_over_a_file() {
    let world = world(Script::new());
    let package = r#"{"scripts": {"test": "jest"}}"#;
    world.origin().write("a: #b/package.json", package).write("a: #b/package-lock.json", "");
    world.origin().write("core/Cargo.toml", "");
    let setup = |ran: Ran| ran.succeeds()["setup"].clone();
    let detected = setup(world.lockwork(["check", "--json"]));
    assert_eq!(detected["commands"][0], "cd './a: #b' && npm ci");

    world.lockwork(["init"]).exits(0);

    let written = setup(world.lockwork(["check", "--json"]));
    assert_eq!(written, json!({"commands": detected["commands"], "detected": false}));
    let text = world.origin().read(".lockwork.yml");
    assert!(text.contains("\n  - cd ./core && cargo test\n"), "{text}");
    world.lockwork(["init", "--json"]).fails_with("INVALID_REQUEST");
    assert_eq!(world.origin().read(".lockwork.yml"), text);
}
