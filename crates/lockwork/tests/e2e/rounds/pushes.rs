//! People act on the branch while a round runs. The last look at it is before the review, so what
//! they do during the review meets the push itself.

use lockwork_testkit::{Gitea, Ran, Release, Repo, RunView, Script, Step, Who, or_skip};
use serde_json::json;

use super::{opening, outcome};
use crate::following::rig::{By, Pull, Rig};

/// The numbers of requests to the model in the first round.
const ANSWER: usize = 5;
const REVIEW: usize = 6;

/// On a real forge, which decides what a push may do.
fn with_pull(settings: &str, script: Script, test: impl FnOnce(&Pull<'_>)) {
    let Some(gitea) = or_skip(Gitea::start()) else { return };
    test(&Rig::new(&gitea, By::Polling, settings, script).open());
}

fn fixing() -> Script {
    opening().bash("sed -i s/9/nine/ a")
}

fn holding_the_answer(release: &Release) -> Script {
    fixing().step(Step::says("Fixed.").held_until(release)).approves_review()
}

fn holding_the_review(release: &Release) -> Script {
    let verdict = Step::calls("reportReview", json!({"findings": []}));
    fixing().says("Fixed.").review(verdict.held_until(release))
}

/// The round fails at the gate, and so leaves a change to publish.
fn unreviewed_at_first() -> Script {
    let silent = || Step::says("No verdict.");
    fixing().says("Fixed.").review(silent()).review(silent()).approves_review()
}

/// With a `git` that runs a script before it pushes.
fn publish_with(pull: &Pull<'_>, run: &RunView, script: &str) -> Ran {
    let world = &pull.rig.world;
    let git = format!(
        r#"#!/bin/sh
        PATH=${{PATH#*:}}
        case " $* " in *" --dry-run "*) ;; *" push "*) {script};; esac
        exec git "$@""#
    );
    Repo::at(world.path("")).write("bin/git", git).bash("chmod +x bin/git");
    let path = format!("{}:/usr/local/bin:/usr/bin:/bin", world.path("bin").display());
    let command = ["runs", "publish", run.id(), "--deliver", "draft_pr", "--json"];
    world.command(command).env("PATH", path).output().unwrap().into()
}

#[test]
fn a_round_is_verified_and_gated_again_on_top_of_a_persons_push() {
    let release = Release::new();
    with_pull("verify: head -1 a", holding_the_review(&release).approves_review(), |pull| {
        let mut theirs = String::new();

        let run = pull.round_with("fix it", (REVIEW, &release), || {
            theirs = pull.by_hand(&pull.branch, "sed -i s/1/one/ a");
        });

        assert_eq!((outcome(&run), run.text("/result/baseSha")), ("passed", &*theirs));
        assert_eq!(
            (pull.parents(), pull.file("a")),
            (vec![theirs], "one 2 3 4 5 6 7 8 nine".into())
        );
        assert_eq!(run.text("/result/verification/commands/0/output").trim(), "one");
        assert_eq!((run.text("/result/headSha"), pull.requests()), (&*pull.head(), REVIEW + 1));
        assert_eq!(run["result"]["prUrl"], pull.first["result"]["prUrl"]);
        assert_eq!(
            pull.rig.clone().git(["log", "-1", "--format=%s", &pull.head()]),
            "Address the review"
        );
    });
}

#[test]
fn a_conflict_with_a_persons_push_keeps_the_change_which_is_later_added_only_once() {
    let release = Release::new();
    with_pull("", holding_the_answer(&release), |pull| {
        let mut theirs = String::new();
        let run = pull.round_with("fix it", (ANSWER, &release), || {
            theirs = pull.by_hand(&pull.branch, "sed -i s/9/IX/ a");
        });
        assert_eq!((outcome(&run), run.files(), pull.head()), ("BRANCH_MOVED", vec!["a"], theirs));
        pull.publish(&run, &[]).fails_with("BRANCH_MOVED");

        let undone = pull.by_hand(&pull.branch, "seq 9 > a");
        let published = pull.publish(&run, &[]).succeeds();
        assert_eq!((pull.parents(), published.branch()), (vec![undone], &*pull.branch));
        assert!(pull.file("a").ends_with("nine"));

        // The change would apply again, so only the record of its push can hold it back.
        let reverted = pull.by_hand(&pull.branch, "seq 9 > a");
        let again = pull.publish(&run, &[]).succeeds();
        assert_eq!(
            (&again["result"]["headSha"], pull.head()),
            (&published["result"]["headSha"], reverted)
        );
    });
}

#[test]
fn what_a_person_rewinds_away_does_not_come_back() {
    let release = Release::new();
    with_pull("", holding_the_review(&release), |pull| {
        let delivered = pull.head();
        pull.by_hand(&pull.branch, "echo private > mistake");

        let run =
            pull.round_with("fix it", (REVIEW, &release), || pull.set(&pull.branch, &delivered));

        assert_eq!((outcome(&run), pull.parents()), ("passed", vec![delivered]));
        assert_eq!(pull.rig.clone().changed_files(&pull.head()), ["a"]);
    });
}

#[test]
fn a_branch_that_never_rests_ends_the_tries_and_a_lost_reply_is_no_failure() {
    with_pull("", unreviewed_at_first(), |pull| {
        let run = pull.round("fix it");
        let start = pull.by_hand(&pull.branch, "touch b");
        let pushing_first = format!(
            "(unset GIT_OBJECT_DIRECTORY; cd {}
              git -c user.name=Test -c user.email=test@localhost commit -qm More --allow-empty
              git push -q {} HEAD:refs/heads/{})",
            pull.rig.clone().path().display(),
            pull.rig.forge.git_url(Who::Reviewer),
            pull.branch,
        );

        publish_with(pull, &run, &pushing_first).fails_with("BRANCH_MOVED");
        let theirs = pull.head();
        let since = format!("{start}..{theirs}");
        assert_eq!(pull.rig.clone().git(["log", "--format=%s", &since]), "More\nMore\nMore");

        let published = publish_with(pull, &run, "git \"$@\"; exit 1").succeeds();
        assert_eq!(
            (published.text("/result/headSha"), pull.parents()),
            (&*pull.head(), vec![theirs])
        );
    });
}

#[test]
fn a_branch_that_is_deleted_at_the_last_moment_is_not_made_again() {
    with_pull("", unreviewed_at_first(), |pull| {
        let (run, url) = (pull.round("fix it"), pull.rig.forge.git_url(Who::Reviewer));
        let clone = pull.rig.clone();
        let deleting = format!("git -C {} push -q {url} :{}", clone.path().display(), pull.branch);

        let published = publish_with(pull, &run, &deleting).exits(1).json();

        // The forge closes the pull request too, in its own time.
        assert!(["BRANCH_MOVED", "PULL_REQUEST_CLOSED"].contains(&outcome(&published)));
        assert_eq!(clone.git(["ls-remote", &url, &pull.branch]), "");
    });
}

#[test]
fn a_closed_pull_request_gets_no_commit_and_no_model_call_until_it_is_open_again() {
    let release = Release::new();
    let script = holding_the_review(&release).bash("touch b").says("More.").approves_review();
    with_pull("", script.bash("touch c").says("Yet more.").approves_review(), |pull| {
        let (forge, delivered) = (pull.rig.forge, pull.head());

        let run =
            pull.round_with("fix it", (REVIEW, &release), || forge.set_open(pull.number, false));

        assert_eq!((outcome(&run), pull.head()), ("PULL_REQUEST_CLOSED", delivered.clone()));
        pull.go_on().fails_with("PULL_REQUEST_CLOSED");
        assert_eq!(pull.requests(), REVIEW);

        forge.set_open(pull.number, true);
        assert_eq!(
            (pull.go_on().succeeds().files(), pull.parents()),
            (vec!["a", "b"], vec![delivered])
        );
        let continued = pull.head();
        assert_eq!((pull.go_on().succeeds().files(), pull.parents()), (vec!["c"], vec![continued]));
        assert_eq!(forge.pulls().len(), 1);
    });
}
