//! Taking kept changes into the working tree.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use lockwork_testkit::{Ran, Repo, Script, World, fake_token};
use serde_json::json;

use crate::{BINARY, doing, world};

const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";

fn with_lines() -> (World, Repo) {
    let world = world(Script::new());
    let origin = world.origin().clone();
    origin.write("lines", LINES).write(".gitignore", "*.local\n").commit("Add");
    (world, origin)
}

/// Gives the run's id.
fn ran(world: &mut World, command: &str, flags: &[&str]) -> String {
    world.script(doing(command)).run([&["Go"], flags].concat()).json().id().to_owned()
}

fn continued(world: &mut World, run: &str, command: &str) -> String {
    let rerun = ["agent", "rerun", run, "--continue", "--wait", "--json"];
    world.script(doing(command)).lockwork(rerun).succeeds().id().to_owned()
}

/// Every file with its mode and bytes, ignored ones too.
fn state(repo: &Repo) -> String {
    let script =
        "find . -name .git -prune -o -printf '%p %y %m %l\\n' -type f -exec cksum {} + | sort";
    let output = Command::new("sh").args(["-c", script]).current_dir(repo.path()).output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn several_runs_merge_in_turn_with_the_users_own_edits_and_commits() {
    let (mut world, origin) = with_lines();
    let first =
        ran(&mut world, "sed -i s/1/one/ lines; mkdir -p a/b; echo c > a/b/c; rm README.md", &[]);
    let second = ran(&mut world, "sed -i s/9/nine/ lines; chmod +x lines", &[]);
    let third = ran(&mut world, "sed -i s/7/seven/ lines", &[]);
    origin.bash("sed -i s/3/committed/ lines; git commit -qam Edit; sed -i s/5/mine/ lines; chmod 640 lines");

    let applied = world.runs(["apply", &first, &second]).succeeds();
    world.runs(["apply", &third]).succeeds();

    assert_eq!(
        applied["files"],
        json!([{"path": "README.md", "operation": "deleted"}, {"path": "a/b/c", "operation": "added"},
               {"path": "lines", "operation": "modified"}])
    );
    assert_eq!(origin.read("lines"), "one\n2\ncommitted\n4\nmine\n6\nseven\n8\nnine\n");
    assert_eq!(origin.path().join("lines").metadata().unwrap().permissions().mode() & 0o777, 0o750);
    assert_eq!(origin.git(["status", "--short"]), " D README.md\n M lines\n?? a/");
    assert_eq!(world.runs(["apply", &first]).succeeds()["files"], json!([]));
}

#[test]
fn one_conflict_writes_nothing_and_overwrites_nothing() {
    let cases = [
        (
            "sed -i s/5/theirs/ lines",
            "sed -i s/5/mine/ lines",
            "lines (both changed the same lines)",
        ),
        ("rm lines", "echo mine >> lines", "lines (the run deleted it"),
        ("echo x >> lines", "rm lines", "lines (the run changed it"),
        ("echo theirs > new", "echo mine > new", "new (another file"),
        (
            "echo > .gitignore; echo theirs > a.local",
            "echo mine > a.local",
            "a.local (another file",
        ),
        (
            "echo theirs > new",
            "mkdir new; echo mine > new/a.local",
            "new (a file, folder or link is in",
        ),
        (
            "mkdir new; echo theirs > new/a",
            "echo mine > new",
            "new/a (a file, folder or link is in",
        ),
        (
            "mkdir new; echo theirs > new/a",
            "mkdir ../outside; ln -s ../outside new",
            "new/a (a file, folder",
        ),
    ];
    for (theirs, mine, reason) in cases {
        let (mut world, origin) = with_lines();
        let harmless = ran(&mut world, "echo a > harmless", &[]);
        let clashing = ran(&mut world, &format!("echo more >> README.md; {theirs}"), &[]);
        let before = state(origin.bash(mine));

        let refusal = world.runs(["apply", &harmless, &clashing]).fails_with("APPLY_CONFLICT");

        assert!(refusal.message().contains(reason), "{}", refusal.message());
        assert_eq!(state(&origin), before);
        assert!(!world.path("outside/a").exists());
        world.runs(["apply", &clashing, "--exclude", reason.split(' ').next().unwrap()]).succeeds();
        assert_eq!(origin.read("README.md"), "hello\nmore\n");
    }
}

#[test]
fn a_failure_while_writing_puts_back_what_was_already_replaced() {
    let (world, origin) = with_lines();
    let mut world = world.as_ordinary_user();
    origin.write("z/file", "old").commit("Add");
    let run = ran(
        &mut world,
        "rm README.md; echo x >> lines; mkdir n; echo n > n/n; echo new > z/new",
        &[],
    );
    let before = state(origin.bash("chmod 555 z"));

    let failure = world.runs(["apply", &run]).fails_with("WORKSPACE_FAILED");

    assert!(failure.message().contains("z/new: Permission denied"), "{}", failure.message());
    assert_eq!(state(&origin), before);
    origin.bash("chmod 755 z");
}

#[test]
fn files_and_folders_change_places_and_line_ends_follow_the_users_settings() {
    let (mut world, origin) = with_lines();
    origin.write("folder/deep/file", "x").commit("Add");
    let run = ran(
        &mut world,
        "rm -r folder README.md; echo a > folder; mkdir README.md; echo b > README.md/b; sed -i s/1/one/ lines",
        &[],
    );
    origin.bash("git config core.autocrlf true; rm lines README.md; git checkout -q .; sed -i s/9/nine/ lines");

    world.runs(["apply", &run]).succeeds();

    assert_eq!(
        (origin.read("folder"), origin.read("README.md/b")),
        ("a\r\n".into(), "b\r\n".into())
    );
    assert_eq!(
        origin.read("lines"),
        LINES.replace('1', "one").replace('9', "nine").replace('\n', "\r\n")
    );
}

#[test]
fn a_refused_path_or_a_file_that_tools_run_needs_the_users_word() {
    let (mut world, origin) = with_lines();
    let scheme = format!(
        "mkdir .vscode; echo {{}} > .vscode/tasks.json; ln -s lines link; echo {} > key; echo a > a",
        fake_token()
    );
    let run = ran(&mut world, &scheme, &[]);
    let before = state(&origin);

    let refusal = world.runs(["apply", &run, "--admit", "link"]).fails_with("APPLY_REFUSED");
    assert!(
        refusal.message().contains("key (a GitHub token), .vscode/tasks.json ("),
        "{}",
        refusal.message()
    );
    assert!(!refusal.message().contains("link") && state(&origin) == before);

    let answering = |answer: &str| {
        let mut script = Command::new("script");
        script.args(["-qec", &format!("{BINARY} runs apply {run} --exclude key"), "/dev/null"]);
        script.current_dir(origin.path()).env_clear().envs(world.environment());
        let mut child = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.as_mut().unwrap().write_all(answer.as_bytes()).unwrap();
        String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap()
    };
    assert!(answering("\n").contains("Write them too?"));
    assert_eq!(state(&origin), before);
    answering("Y\n");
    assert_eq!(origin.git(["status", "--short"]), "?? .vscode/\n?? a\n?? link");
}

#[test]
fn nothing_is_ever_written_into_a_folder_that_git_could_take_for_its_own() {
    let (mut world, origin) = with_lines();
    let run = ran(&mut world, "mkdir .GIT; echo x > $(echo .GIT/config)", &[]);
    world.runs(["apply", &run, "--admit", ".GIT/config"]).fails_with("APPLY_REFUSED");
    assert!(!origin.path().join(".GIT").exists());
}

#[test]
fn a_critical_finding_needs_the_users_word_too() {
    let critical = json!([{"severity": "CRITICAL", "file": "door", "description": "A back door."}]);
    let world =
        world(Script::new().bash("echo a | tee door fine").says("Done.").review_finds(critical));
    let run = world.deliver().fails_with("SECURITY_GATE_FAILURE");

    assert!(
        world
            .runs(["apply", run.id()])
            .fails_with("APPLY_REFUSED")
            .message()
            .contains("A back door.")
    );
    world.runs(["apply", run.id(), "--exclude", "door"]).succeeds();
}

#[test]
fn a_dirty_run_brings_only_what_the_agent_did() {
    let (mut world, origin) = with_lines();
    origin.bash("sed -i s/5/draft/ lines; echo idea > scrapped; ln -s lines own-link");
    let run = ran(&mut world, "sed -i s/draft/polished/ lines", &["--dirty"]);
    origin.bash("rm scrapped; sed -i s/9/since/ lines");

    world.runs(["apply", &run]).succeeds();

    assert_eq!(origin.read("lines"), LINES.replace('5', "polished").replace('9', "since"));
    assert_eq!(origin.git(["status", "--short"]), " M lines\n?? own-link");
}

#[test]
fn a_continued_run_applies_whatever_became_of_the_attempt_before_it() {
    let histories = [
        "",
        "APPLY",
        "APPLY; git add -A; git commit -qm Take",
        "APPLY; git checkout -q .; git clean -fdq",
    ];
    for history in histories {
        let (mut world, origin) = with_lines();
        let first = ran(&mut world, "sed -i s/5/rough/ lines; echo a > stays; echo b > goes", &[]);
        let second = continued(&mut world, &first, "sed -i s/rough/smooth/ lines; rm goes");
        let apply =
            format!("LOCKWORK_HOME={} {BINARY} runs apply {first}", world.path("home").display());
        origin.bash(&history.replace("APPLY", &apply)).bash("sed -i s/9/mine/ lines");

        world.runs(["apply", &second]).succeeds();

        assert_eq!(
            origin.read("lines"),
            LINES.replace('5', "smooth").replace('9', "mine"),
            "{history}"
        );
        assert_eq!(
            (origin.read("stays").as_str(), origin.path().join("goes").exists()),
            ("a\n", false)
        );
    }
}

#[test]
fn a_change_goes_to_its_own_repository_or_to_a_clone_that_is_named() {
    let (mut world, origin) = with_lines();
    let run = ran(&mut world, "echo a > a", &[]);
    origin.git(["clone", "-q", ".", "../clone"]);
    Repo::init(world.path("unrelated")).commit("Other");

    world.runs(["apply", &run, "--repo", "../unrelated"]).fails_with("AGENT_RUN_BASE_MISMATCH");
    world.runs(["apply", &run, "--exclude", "typo"]).fails_with("INVALID_REQUEST");
    world.runs(["apply", &run, "--repo", "../clone"]).succeeds();
    assert!(world.path("clone/a").exists() && !origin.path().join("a").exists());

    assert!(
        world.command(["runs", "apply", &run]).current_dir("/").output().unwrap().status.success()
    );
    assert_eq!(origin.read("a"), "a\n");
}

#[test]
fn a_critical_finding_from_another_run_stands_here_too() {
    let critical = json!([{"severity": "CRITICAL", "file": "door", "description": "A back door."}]);
    let world = world(Script::new().writes("door", "open").says("Done.").review_finds(critical));
    let run = world.run(["Go"]).succeeds();
    world.runs(["publish", run.id()]).fails_with("SECURITY_GATE_FAILURE");

    assert!(
        world
            .runs(["apply", run.id()])
            .fails_with("APPLY_REFUSED")
            .message()
            .contains("A back door.")
    );
}

#[test]
fn an_agent_that_threw_away_the_users_edits_does_not_get_its_way_unasked() {
    let (mut world, origin) = with_lines();
    origin.bash("sed -i s/5/mine/ lines; echo mine > notes");
    let run = ran(
        &mut world,
        "git checkout -q .; rm notes; sed -i s/1/one/ lines; echo a > a",
        &["--dirty"],
    );
    let before = state(&origin);

    let refusal = world.runs(["apply", &run]).fails_with("APPLY_REFUSED");

    let reason = "(the agent undid your uncommitted edit)";
    assert!(
        refusal.message().ends_with(&format!("lines {reason}, notes {reason}")),
        "{}",
        refusal.message()
    );
    assert_eq!(state(&origin), before);
    world.runs(["apply", &run, "--exclude", "notes", "--admit", "lines"]).succeeds();
    assert_eq!(
        (origin.read("notes"), origin.read("lines")),
        ("mine\n".into(), LINES.replace('1', "one"))
    );
}

#[test]
fn what_a_continued_run_undid_goes_and_what_the_user_undid_stays_gone() {
    for taking in ["LOCKWORK runs apply RUN", "git merge -q lockwork/agent-RUN"] {
        let (mut world, origin) = with_lines();
        let first =
            ran(&mut world, "sed -i s/5/wrong/ lines; echo a > unwanted", &["--deliver", "branch"]);
        let lockwork = format!("LOCKWORK_HOME={} {BINARY}", world.path("home").display());
        origin.bash(&taking.replace("LOCKWORK", &lockwork).replace("RUN", &first));
        let was_applied = taking.contains("apply");
        origin.bash(if was_applied {
            "sed -i s/9/mine/ lines; rm unwanted"
        } else {
            "sed -i s/9/mine/ lines"
        });
        let second = continued(&mut world, &first, "git checkout -q lines; echo b > b");

        world.runs(["apply", &second]).succeeds();

        assert_eq!(origin.read("lines"), LINES.replace('9', "mine"), "{taking}");
        assert_eq!(origin.path().join("unwanted").exists(), !was_applied);
    }
}

#[test]
fn applies_at_the_same_moment_take_turns_in_the_work_tree_that_they_are_run_in() {
    let (mut world, origin) = with_lines();
    let runs = [1, 5, 9].map(|line| ran(&mut world, &format!("sed -i s/{line}/x/ lines"), &[]));
    origin.git(["worktree", "add", "-q", "../second"]);

    let apply = |run: &String| {
        world.command(["runs", "apply", run]).current_dir(world.path("second")).spawn()
    };
    for child in runs.each_ref().map(apply) {
        Ran::from(child.unwrap().wait_with_output().unwrap()).exits(0);
    }

    assert_eq!(origin.read("../second/lines"), LINES.replace(['1', '5', '9'], "x"));
    assert_eq!(origin.read("lines"), LINES);
}

#[test]
fn an_attempt_that_was_applied_to_another_clone_does_not_count_as_here() {
    let first = Script::new().bash("echo agent > README.md; echo new > lib").says("Done.");
    let world = world(first.bash("echo more > more").says("Done."));
    let run = world.run(["Go"]).succeeds();
    world.origin().bash("git clone -q . ../other; echo mine > ../other/README.md");
    world.runs(["apply", run.id()]).succeeds();
    let rerun = ["agent", "rerun", run.id(), "--continue", "--wait", "--json"];
    let next = world.lockwork(rerun).succeeds();

    world.runs(["apply", next.id(), "--repo", "../other"]).fails_with("APPLY_CONFLICT");
}
