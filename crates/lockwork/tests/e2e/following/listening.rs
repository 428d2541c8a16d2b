//! Who starts a round, and when.

use lockwork_testkit::{Fault, On, Release, Stage, Step, Who, on_every_forge};
use serde_json::json;

use super::rig::{By, Rig, opening, serve, then_writing};

on_every_forge!(only_a_person_who_may_push_starts_a_round_or_is_quoted);
on_every_forge!(all_that_arrives_during_a_round_is_the_one_round_after_it);
on_every_forge!(a_burst_is_one_round_even_across_a_restart);
on_every_forge!(rounds_stop_at_the_limit_whether_or_not_they_pushed);
on_every_forge!(a_round_that_fails_says_so_and_its_feedback_is_new_to_the_next);
on_every_forge!(a_switch_that_is_off_stops_rounds_for_good);
on_every_forge!(two_servers_start_one_round_and_give_one_answer);

fn only_a_person_who_may_push_starts_a_round_or_is_quoted(forge: &dyn Stage) {
    let script = opening().writes("b", "b").says("/lockwork fix it again").approves_review();
    let pull = Rig::new(forge, By::Webhook, "", script).open();

    pull.comment(Who::Stranger, "/lockwork fix as a stranger says");
    forge.request_changes(Who::Stranger, pull.number, "A stranger's", &[("a", 1, "A stranger's")]);
    if forge.prefix() != "GITEA" {
        pull.comment(Who::Bot, "/lockwork fix as a robot says");
    }
    pull.comment(Who::Reviewer, "Try this:\n```\n/lockwork fix\n```\n> /lockwork fix");
    pull.comment(Who::Reviewer, "/lockwork merge");
    assert!(pull.answer(1).contains("knows `/lockwork fix`"));
    pull.comment(Who::Reviewer, "\u{feff}Thanks.\r\n\r\n/Lockwork Fix the name\r\n");
    pull.comment(Who::Bot, &pull.answer(2).replace("lockwork ", "other "));
    pull.comment(Who::Reviewer, "/lockwork help");
    pull.answer(3);

    let task = pull.rig.last_task();
    assert!(task.contains("Try this") && task.contains("Fix the name"), "{task}");
    assert!(!task.contains("stranger") && !task.contains("robot"), "{task}");
    assert_eq!(pull.rig.runs().len(), 2);
    let eyed = forge.eyed(On::Pull(pull.number));
    assert!(eyed.len() == 1 && eyed[0].contains("Fix the name"), "{eyed:?}");
    let audit = pull.rig.admin.get("admin/audit-log?action=run.follow_up").data();
    assert_eq!(audit[0]["detail"]["askedBy"], json!(["reviewer"]));
}

fn all_that_arrives_during_a_round_is_the_one_round_after_it(forge: &dyn Stage) {
    let release = Release::new();
    let script = opening().step(Step::writes("b", "b").held_until(&release)).says("Wrote b.");
    let pull =
        Rig::new(forge, By::Webhook, "", then_writing(script.approves_review(), "c", "c")).open();
    pull.rig
        .admin
        .put("admin/platform-settings", json!({"workspace.agentRunMaxConcurrentGlobal": 1}))
        .data();

    pull.comment(Who::Reviewer, "/lockwork fix first");
    pull.rig.world.model().wait_for_request(4);
    pull.comment(Who::Reviewer, "/lockwork fix second");
    pull.comment(Who::Owner, "/lockwork fix third");
    pull.wait_for("comments", 3);
    assert_eq!(pull.rig.runs().len(), 2);
    release.release();
    pull.answer(2);

    let task = pull.rig.last_task();
    let (earlier, new) = task.split_once("# New").expect(&task);
    assert!(
        earlier.contains("fix first") && new.contains("fix second") && new.contains("fix third")
    );
    assert_eq!(pull.rig.runs().len(), 3);
    assert_eq!(pull.rig.clone().git(["rev-list", "--count", &pull.head(), "^main"]).trim(), "3");
}

fn a_burst_is_one_round_even_across_a_restart(forge: &dyn Stage) {
    let mut pull = Rig::new(forge, By::Polling, "", then_writing(opening(), "b", "b")).open();
    let on = On::Pull(pull.number);
    pull.rig.restart(&["--poll", "0.1", "--debounce", "3600"], || {});

    pull.comment(Who::Reviewer, "/lockwork fix first");
    pull.wait_for("comments", 1);
    pull.comment(Who::Reviewer, "/lockwork fix second");
    pull.wait_for("comments", 2);
    assert_eq!(pull.rig.runs().len(), 1);
    pull.rig
        .restart(&["--debounce", "0"], || forge.comment(Who::Reviewer, on, "/lockwork fix third"));
    pull.answer(1);

    let task = pull.rig.last_task();
    assert!(["first", "second", "third"].iter().all(|it| task.contains(it)), "{task}");
    assert_eq!(pull.rig.runs().len(), 2);
}

fn rounds_stop_at_the_limit_whether_or_not_they_pushed(forge: &dyn Stage) {
    let script = then_writing(opening().says("It is right as it is."), "b", "b");
    let pull = Rig::new(forge, By::Webhook, "pull_request: {max_rounds: 1}", script).open();
    // The limit is the base branch's.
    pull.rig.push(&pull.branch, ".lockwork.yml", "pull_request: {max_rounds: 20}");

    pull.comment(Who::Reviewer, "/lockwork fix");
    assert!(pull.answer(1).contains("Nothing was changed.\n\n> It is right as it is."));
    pull.comment(Who::Reviewer, "/lockwork fix");
    assert!(pull.answer(2).contains("round limit of 1"));
    pull.rig.push("main", ".lockwork.yml", "pull_request: {max_rounds: 21}");
    pull.comment(Who::Reviewer, "/lockwork fix");
    assert!(pull.answer(3).contains("max_rounds may be at most 20"));
    assert_eq!(pull.rig.runs().len(), 2);

    pull.rig.push("main", ".lockwork.yml", "pull_request: {max_rounds: 2}");
    pull.comment(Who::Reviewer, "/lockwork fix");
    assert!(pull.answer(4).contains("> Wrote b."));
}

fn a_round_that_fails_says_so_and_its_feedback_is_new_to_the_next(forge: &dyn Stage) {
    let script = opening().fails(Fault::BadKey).bash("echo b > b; head -c 9 /dev/zero > junk");
    let script = script.says("Not for the public.").says("Nor this.").approves_review();
    let pull = Rig::new(forge, By::Webhook, "", script).open();

    forge.request_changes(Who::Reviewer, pull.number, "One thing.", &[("a", 1, "Rename this")]);
    assert!(pull.answer(1).contains("`MODEL_AUTH_FAILED`\n\nNothing was pushed."));
    forge.request_changes(Who::Reviewer, pull.number, "Again.", &[("a", 2, "/lockwork fix")]);
    let refused = pull.answer(2);

    assert_eq!(forge.eyed(On::Pull(pull.number)), ["/lockwork fix"]);
    let task = pull.rig.last_task();
    assert!(task.contains("Rename this") && !task.contains("earlier rounds"), "{task}");
    assert!(refused.contains("junk") && refused.contains("its change is kept"), "{refused}");
    assert!(!refused.contains("Nor this"));
    let round = pull.rig.runs().pop().unwrap();
    let publish = |body| {
        pull.rig
            .admin
            .post(&format!("workflow-runs/{}/publish", round["id"].as_str().unwrap()), body)
    };
    publish(json!({"deliver": "branch"})).is_refused(400, "INVALID_REQUEST");
    publish(json!({"deliver": "draft_pr", "exclude": ["junk"]})).run_id();
    assert!(pull.answer(3).contains("Pushed"));
    assert_eq!(pull.rig.clone().changed_files(&pull.head()), ["b"]);
}

fn a_switch_that_is_off_stops_rounds_for_good(forge: &dyn Stage) {
    let pull = Rig::new(forge, By::Webhook, "", opening()).open();
    let set = |key: &str, value| {
        pull.rig.admin.put("admin/platform-settings", json!({key: value})).data()
    };

    set("github.prFeedbackAutomationsEnabled", json!(false));
    pull.comment(Who::Reviewer, "/lockwork fix");
    pull.wait_for("comments", 1);
    pull.comment(Who::Reviewer, "A later look");
    pull.wait_for("comments", 2);
    set("github.prFeedbackAutomationsEnabled", json!(true));
    pull.comment(Who::Reviewer, "/lockwork help");
    assert!(pull.answer(1).contains("knows"));
    set("workspace.agentRunMaxConcurrentGlobal", json!(0));
    pull.comment(Who::Reviewer, "/lockwork fix");

    assert!(pull.answer(2).contains("`AGENT_RUNS_DISABLED`"));
    assert_eq!(pull.rig.runs().len(), 1);
}

fn two_servers_start_one_round_and_give_one_answer(forge: &dyn Stage) {
    let pull = Rig::new(forge, By::Polling, "", then_writing(opening(), "b", "b")).open();
    let _second = serve(&pull.rig.world, By::Polling);

    pull.comment(Who::Reviewer, "/lockwork fix");
    pull.answer(1);
    pull.comment(Who::Reviewer, "/lockwork help");

    assert!(pull.answer(2).contains("knows"));
    assert_eq!(pull.rig.runs().len(), 2);
}
