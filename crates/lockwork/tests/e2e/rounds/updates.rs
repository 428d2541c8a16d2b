//! `/lockwork update`, which merges the newer base.

use lockwork_testkit::{Purpose, Script, StandIn, fake_token};
use rustix::process::Signal;

use super::{opening, outcome};
use crate::following::rig::{By, Pull, Rig};

const CONFLICTING: &str = "echo theirs > a";

fn with_pull(settings: &str, script: Script, test: impl FnOnce(&mut Pull<'_>)) {
    test(&mut Rig::new(&StandIn::github(), By::Polling, settings, script).open());
}

#[test]
fn whatever_the_base_brings_is_merged_without_a_model_and_only_once() {
    with_pull("verify: ls", opening(), |pull| {
        let delivered = pull.head();
        assert_eq!(
            (outcome(&pull.round("update")), pull.head()),
            ("no_changes", delivered.clone())
        );
        let base = pull.by_hand(
            "main",
            "mkdir -p many .github/workflows; touch many/{1..2000} .github/workflows/notes.txt
             printf '\\0' > binary; ln -s binary link; git mv README.md READ.md",
        );

        let run = pull.round("update");

        assert_eq!((outcome(&run), pull.parents()), ("passed", vec![delivered, base.clone()]));
        let (clone, head) = (pull.rig.clone(), pull.head());
        assert_eq!(clone.git(["diff", "--name-only", &base, &head]), "a");
        assert_eq!(clone.git(["log", "-1", "--format=%s", &head]), "Merge branch 'main'");
        let verified = run.text("/result/verification/commands/0/output").trim();
        assert_eq!((verified, run.diff()), ("READ.md\na\nbinary\nlink\nmany", ""));
        assert_eq!(pull.rig.forge.passed_checks(&head), ["lockwork/gate"]);

        assert_eq!(pull.publish(&run, &[]).succeeds().text("/result/headSha"), head);
        pull.rig.world.runs(["apply", run.id()]).fails_with("APPLY_REFUSED");
        assert_eq!((outcome(&pull.round("update")), pull.head()), ("no_changes", head));
        assert_eq!(pull.requests(), 3);
    });
}

#[test]
fn a_clean_merge_that_fails_verification_goes_to_the_agent() {
    let script = opening().bash("git mv a b").says("Moved it.").approves_review();
    with_pull("verify: test ! -f strict -o ! -f a", script, |pull| {
        let parents = vec![pull.head(), pull.by_hand("main", "touch strict")];

        let run = pull.round("update");

        assert_eq!(
            (outcome(&run), run.files(), pull.parents()),
            ("passed", vec!["a", "b"], parents)
        );
        assert_eq!(run["result"]["verification"]["passed"], true);
        assert!(pull.rig.last_task().contains("verification failed"));
    });
}

#[test]
fn conflicts_go_to_the_agent_until_none_is_left_and_its_whole_resolution_is_judged() {
    let script = opening()
        .bash(format!("cat a; echo both > a; echo {} > slipped", fake_token()))
        .says("Resolved.")
        .bash("rm README.md")
        .says("That too.")
        .bash("echo harmless > slipped")
        .says("Removed the token.");
    with_pull("", script.approves_review(), |pull| {
        let head = pull.by_hand(&pull.branch, "echo more >> README.md");
        let base = pull.by_hand("main", &format!("{CONFLICTING}; rm README.md; echo quiet > c"));

        let run = pull.round("update");

        assert_eq!((outcome(&run), pull.parents()), ("passed", vec![head, base]));
        assert_eq!((run.files(), &*pull.file("a")), (vec!["README.md", "a", "slipped"], "both"));
        let told = pull.rig.world.model().requests_for(Purpose::Agent).pop().unwrap().user_texts();
        assert!(told[0].contains("README.md (the base branch deleted"), "{told:?}");
        assert!(told[1].contains("left in: README.md.") && told[2].contains("slipped"), "{told:?}");
        assert!(pull.rig.world.tool_results()[0].text.contains("9\n=======\ntheirs\n"));
        let review = pull.last_review();
        assert!(review.contains("+harmless") && !review.contains("quiet"), "{review}");
    });
}

#[test]
fn taking_a_side_is_judged_too_and_leaving_the_file_out_is_no_way_round() {
    let taking = "git checkout HEAD^1 -- binary .gitlab-ci.yml";
    let script = opening().bash(taking).says("Took ours.").says("It is needed.");
    with_pull("", script, |pull| {
        let edit = |word| format!("printf '{word}\\0' > binary; echo {word} > .gitlab-ci.yml");
        let head = pull.by_hand(&pull.branch, &edit("ours"));
        pull.by_hand("main", &edit("theirs"));

        let run = pull.round("update");

        assert_eq!(outcome(&run), "AGENT_RUN_PUSH_POLICY");
        let refused = serde_json::json!([
            {"path": ".gitlab-ci.yml", "admissible": false},
            {"path": "binary", "admissible": true},
        ]);
        assert_eq!(run["result"]["refusedPaths"], refused);
        pull.publish(&run, &["--admit", "binary", "--exclude", ".gitlab-ci.yml"])
            .fails_with("MERGE_UNRESOLVED");
        assert_eq!(pull.head(), head);
    });
}

#[test]
fn a_conflict_that_is_left_fails_and_a_resolution_outlives_a_crash_and_a_persons_push() {
    let script = opening().says("I cannot.").says("No.").bash("echo both > a").hangs();
    with_pull("", script.approves_review(), |pull| {
        let (delivered, base) = (pull.head(), pull.by_hand("main", CONFLICTING));
        assert_eq!((outcome(&pull.round("update")), pull.head()), ("MERGE_UNRESOLVED", delivered));

        let id = pull.start("update");
        pull.rig.world.model().wait_for_request(7);
        pull.rig.server.signal(Signal::KILL);
        pull.rig.restart(&[], || {});
        let run = pull.rig.admin.wait(&id);
        assert_eq!((outcome(&run), run.files()), ("RUN_OWNER_LOST", vec!["a"]));
        let diff = pull.rig.world.lockwork(["runs", "diff", &id]).exits(0).stdout;
        assert!(diff.contains("->>>>>>> base-branch\n+both\n"), "{diff}");

        let theirs = pull.by_hand(&pull.branch, "touch b");
        std::fs::remove_dir_all(pull.rig.world.path("home/mirrors")).unwrap();
        pull.publish(&run, &[]).succeeds();
        assert_eq!(
            (pull.parents(), &*pull.file("a"), &*pull.file("b")),
            (vec![theirs, base], "both", "")
        );
    });
}
