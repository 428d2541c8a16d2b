//! The repository's own checks, and what goes back to the agent.

use lockwork_testkit::{Fault, Purpose, Script, World};
use serde_json::json;

use crate::{configured, doing, world};

/// What Lockwork told the agent between its turns.
fn feedback(world: &World) -> Vec<String> {
    let told = world.model().requests_for(Purpose::Agent).pop().unwrap().user_texts();
    told.into_iter().filter(|text| text.starts_with("[Lockwork]")).collect()
}

#[test]
fn checks_run_on_exactly_the_captured_change_and_add_nothing_to_it() {
    let settings = "env: {GREETING: hi}\nverify: [ls -A . ~ /tmp, 'echo $GREETING | tee made']";
    let world = configured(settings, doing("echo $GREETING > a; touch a.out ~/b /tmp/c"));

    let run = world.deliver().succeeds();

    let listing = ".:\n.git\n.gitignore\n.lockwork.yml\nREADME.md\na\n\n/lockwork/home:\n\n/tmp:";
    assert_eq!(
        run["result"]["verification"],
        json!({"passed": true, "commands": [
            {"command": "ls -A . ~ /tmp", "exitCode": 0, "output": listing},
            {"command": "echo $GREETING | tee made", "exitCode": 0, "output": "hi"},
        ]})
    );
    assert_eq!(world.origin().changed_files(run.branch()), ["a"]);
    assert_eq!(world.origin().file_at(run.branch(), "a"), b"hi\n");
}

#[test]
fn a_failure_goes_back_to_the_agent_in_the_same_conversation_and_files() {
    let script = Script::new().bash("echo wrong > a; echo kept > b.out").says("First.");
    let script = script.bash("cat b.out; echo right > a").says("Second.").approves_review();
    let world = configured("verify: 'cat a; grep -q right a'", script);

    let run = world.deliver().succeeds();

    assert!(feedback(&world)[0].contains("<output>\nwrong\n</output>"));
    assert_eq!(world.tool_results()[1].text, "kept\n[exit status 0]");
    assert_eq!(
        (run.text("/result/text"), &run["result"]["verification"]["passed"]),
        ("Second.", &json!(true))
    );
    assert_eq!(world.origin().file_at(run.branch(), "a"), b"right\n");
}

#[test]
fn rounds_are_bounded_and_a_failure_only_informs() {
    let script =
        (0..4).fold(Script::new(), |script, n| script.bash(format!("echo {n} > a")).says("Done."));
    let world = configured("verify: |\n  exit 3\n  true", script.approves_review());

    let run = world.deliver().succeeds();

    assert_eq!(feedback(&world).len(), 3);
    assert_eq!(run["result"]["verification"]["commands"][0]["exitCode"], 3);
    assert_eq!(world.origin().file_at(run.branch(), "a"), b"3\n");
}

#[test]
fn finished_work_stands_when_the_extra_turn_changes_nothing_or_cannot_be_had() {
    let first = || Script::new().writes("a", "a").says("Done.").approves_review();
    for (script, steps) in [
        (first().says("It failed before."), "9"),
        (first().fails(Fault::EmptyQuota), "9"),
        (first(), "2"),
    ] {
        let world = configured("verify: exit 1", script);

        let ran = world.run(["Go", "--deliver", "branch", "--max-steps", steps]);

        assert_eq!(ran.stderr.matches("verify exit 1: failed").count(), 1);
        let run = ran.succeeds();
        assert_eq!(
            (run.text("/result/gate"), &run["result"]["stoppedReason"]),
            ("passed", &json!(null))
        );
    }
}

#[test]
fn a_required_check_holds_back_delivery_and_neither_the_agent_nor_a_publication_gets_round_it() {
    let script =
        Script::new().bash("touch bad good; echo > .lockwork.yml").says("Done.").says("No.");
    let world =
        configured("verify: {run: test ! -e bad, required: true}", script.approves_review());

    let run = world.deliver().fails_with("VERIFICATION_FAILED");
    world
        .runs(["publish", run.id(), "--exclude", ".lockwork.yml"])
        .fails_with("VERIFICATION_FAILED");
    assert_eq!(world.origin().branches(), ["main"]);

    let mended =
        world.runs(["publish", run.id(), "--exclude", ".lockwork.yml", "--exclude", "bad"]);
    assert_eq!(mended.succeeds().files(), ["good"]);
}

#[test]
fn a_refusal_by_the_push_policy_goes_back_so_that_a_stray_can_be_removed() {
    let script =
        Script::new().bash("echo a > a; printf '\\0' > a.o").says("Done.\nCommit subject: Add a");
    let world = world(script.bash("rm a.o").says("Done, and tidied.").approves_review());

    let run = world.deliver().succeeds();

    assert!(feedback(&world)[0].contains("a.o: a binary file"));
    assert_eq!(
        (&run["result"]["findings"], &run["result"]["refusedPaths"]),
        (&json!([]), &json!([]))
    );
    assert_eq!(
        world.origin().git(["show", "--name-only", "--format=%s", run.branch()]),
        "Add a\n\na"
    );
}

#[test]
fn a_refusal_goes_back_at_most_twice_and_a_critical_finding_never() {
    let stubborn =
        (0..4).fold(Script::new(), |script, n| script.bash(format!("ln -s a {n}")).says("Done."));
    let mut world = world(stubborn);
    assert_eq!(world.deliver().fails_with("AGENT_RUN_PUSH_POLICY").files(), ["0", "1", "2"]);

    let critical = json!([{"severity": "CRITICAL", "file": "a", "description": "A back door."}]);
    world.script(Script::new().writes("a", "a").says("Done.").review_finds(critical));
    world.deliver().fails_with("SECURITY_GATE_FAILURE");
    assert_eq!(feedback(&world), [""; 0]);
}

#[test]
fn check_names_a_mistakes_place_and_the_nearest_key_as_a_run_does() {
    let world =
        configured("\u{feff}env: {A: b}\r\nnetwork:\r\n  alow: [a.example]\r\n", Script::new());

    for ran in [world.lockwork(["check", "--json"]), world.run(["Go"])] {
        let mistake = ran.fails_with("INVALID_CONFIG");
        assert!(mistake.message().starts_with(".lockwork.yml:3:3: "), "{}", mistake.message());
        assert_eq!(mistake["error"]["hint"], "the nearest valid key is `allow`");
    }
    assert!(world.model().requests().is_empty());
    world.origin().write(".lockwork.yml", "verify: make\n");
    assert_eq!(world.lockwork(["check", "--json"]).succeeds()["exists"], true);
}

#[test]
fn an_extra_turn_that_is_cut_short_or_undoes_everything_loses_nothing_and_passes_nothing() {
    let first =
        || Script::new().bash("echo work >> README.md").says("Done.").bash("git checkout -q .");
    for (script, code) in [
        (first().fails(Fault::EmptyQuota), "MODEL_QUOTA_EXCEEDED"),
        (first().says("Fine now."), "VERIFICATION_FAILED"),
    ] {
        let world = configured("verify: {run: 'false | cat', required: true}", script);

        let run = world.deliver().fails_with(code);

        let earlier =
            world.lockwork(["runs", "diff", run.id(), "--side", "before-last-turn"]).exits(0);
        assert!(earlier.stdout.ends_with("+work\n"));
        assert_eq!(run["needsUser"], true);
    }
}

#[test]
fn a_check_that_passes_the_disk_limit_has_failed_and_the_run_goes_on() {
    let world = configured(
        "verify: head -c 40M /dev/zero > big; sleep 600",
        doing("echo a > a").says("Not me."),
    );
    let world = world.with_env("LOCKWORK_SANDBOX_DISK", "16M");

    let run = world.deliver().succeeds();

    assert!(run.text("/result/verification/commands/0/output").contains("disk limit"));
}

#[test]
fn settings_that_are_a_link_are_not_read() {
    let world = world(Script::new());
    world
        .origin()
        .bash("echo 'private: x' > ../outside; ln -s ../outside .lockwork.yml")
        .commit("Add");
    assert!(world.run(["Go"]).fails_with("INVALID_CONFIG").message().contains("a link"));
}
