//! Rounds that a failed check starts.

use lockwork_testkit::{Stage, Who, on_every_forge};

use super::rig::{By, Rig, opening, then_writing};

const ON: &str = "pull_request: {repair: true}";

on_every_forge!(a_check_that_the_base_fails_too_starts_none);
on_every_forge!(two_are_tried_and_then_two_more_for_each_head_that_a_person_has_seen);
on_every_forge!(none_starts_unless_the_base_branch_turns_them_on);

fn a_check_that_the_base_fails_too_starts_none(forge: &dyn Stage) {
    let pull = Rig::new(forge, By::Webhook, ON, then_writing(opening(), "b", "b")).open();
    let (base, head) = (pull.rig.tip("main"), pull.head());
    forge.fail_check(&base, "lint", "It always has");
    forge.pass_check(&base, "tests");
    // Its checks have yet to run.
    pull.rig.push("main", "newer", "x");

    forge.fail_check(&head, "lint", "It always has");
    assert!(pull.answer(1).contains("the base fails the same: `` lint ``"));
    forge.fail_check(&head, "tests", "error: ours");
    pull.answer(2);

    let task = pull.rig.last_task();
    assert!(task.contains("## tests") && !task.contains("lint"), "{task}");
    assert_eq!(pull.rig.runs().len(), 2);
}

fn two_are_tried_and_then_two_more_for_each_head_that_a_person_has_seen(forge: &dyn Stage) {
    let script = (1..=5).fold(opening(), |script, it| then_writing(script, "b", &it.to_string()));
    let pull =
        Rig::new(forge, By::Webhook, "pull_request: {repair: true, max_rounds: 9}", script).open();
    let mut answers = 0;
    let mut is_repaired = |check: &str| {
        forge.fail_check(&pull.head(), check, "error");
        answers += 1;
        let answer = pull.answer(answers);
        assert_ne!(answer.contains("Pushed"), answer.contains("needs a person"), "{answer}");
        answer.contains("Pushed")
    };

    assert_eq!(["a", "a"].map(&mut is_repaired), [true, true]);
    pull.comment(Who::Stranger, "I have seen it");
    assert!(!is_repaired("a"));
    // It has said so for this head, and the next answer is to something else.
    forge.fail_check(&pull.head(), "b", "error");
    pull.rig.wait_until("it sees both", || pull.record()["checks"][1].is_object());
    pull.rig.push(&pull.branch, "by-hand", "x");
    assert_eq!(["a", "a", "a"].map(&mut is_repaired), [true, true, false]);
    pull.comment(Who::Reviewer, "I have seen it");
    pull.wait_for("comments", 8);
    assert!(is_repaired("b"));
}

fn none_starts_unless_the_base_branch_turns_them_on(forge: &dyn Stage) {
    let pull = Rig::new(forge, By::Webhook, "", opening()).open();

    forge.fail_check(&pull.rig.push(&pull.branch, ".lockwork.yml", ON), "tests", "error");
    pull.wait_for("ciStatus", "failed");
    pull.comment(Who::Reviewer, "/lockwork help");
    pull.answer(1);
    pull.comment(Who::Reviewer, "/lockwork help");

    assert!(pull.answer(2).contains("knows"));
    assert_eq!(pull.rig.runs().len(), 1);
}
