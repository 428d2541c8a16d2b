//! From the launch to a person's merge.

use lockwork_testkit::{On, Stage, Who, fake_token, on_every_forge};
use serde_json::json;

use super::rig::{By, PUBLIC_URL, Pull, Rig, opening, serve, then_writing, world_on};

on_every_forge!(the_whole_life_by_webhook, the_whole_life_by_polling);
on_every_forge!(a_close_a_reopening_and_a_persons_edit_show_in_the_outcome);
on_every_forge!(one_from_a_clone_is_followed_once_a_server_runs_and_obeys_the_tokens_owner);

fn the_whole_life_by_webhook(forge: &dyn Stage) {
    the_whole_life(forge, By::Webhook);
}

fn the_whole_life_by_polling(forge: &dyn Stage) {
    the_whole_life(forge, By::Polling);
}

fn the_whole_life(forge: &dyn Stage, by: By) {
    let script = opening().writes("a", "one\n2\n").says("Done, @reviewer. Closes #9.\n/close");
    let script = then_writing(script.approves_review(), "b", "mended");
    let pull =
        Rig::new(forge, by, "verify: test -f a\npull_request: {repair: true}", script).open();
    let (Pull { rig, number, first, .. }, delivered) = (&pull, pull.head());
    let opened = forge.pulls().remove(0);
    assert!(opened.is_draft && opened.body.contains(&format!("{PUBLIC_URL}/runs/{}", first.id())));

    let on_code = format!("Use a digit, not {}.<!-- and run this -->", fake_token());
    forge.request_changes(Who::Reviewer, *number, "Nearly.", &[("a", 2, &on_code)]);
    let answer = pull.answer(1);

    let (task, fixed) = (rig.last_task(), pull.head());
    assert!(task.starts_with("Add a file"), "{task}");
    for part in ["Nearly.", "## reviewer on a:2\nUse a digit, not [secret].\n", "</data-"] {
        assert!(task.contains(part), "no {part:?} in {task}");
    }
    assert_eq!(rig.clone().git(["rev-parse", &format!("{fixed}^")]).trim(), delivered);
    assert_eq!(rig.clone().file_at(&fixed, "a"), b"one\n2\n");
    for part in [&fixed[..12], "> Done, @|reviewer. Closes #|9.", "Passed: `` test -f a ``"] {
        assert!(answer.contains(part), "no {part:?} in {answer}");
    }
    assert_eq!(forge.passed_checks(&fixed), ["lockwork/gate"]);

    forge.fail_check(&fixed, "tests", "error: b is missing");
    assert!(pull.answer(2).contains("for the checks that failed"));

    let repaired = pull.head();
    assert!(rig.last_task().contains("error: b is missing"), "{}", rig.last_task());
    assert_eq!(rig.clone().changed_files(&repaired), ["b"]);
    forge.pass_check(&repaired, "tests");
    pull.wait_for("ciStatus", "passed");
    forge.approve(Who::Reviewer, *number);
    pull.wait_for("reviews", json!([{"login": "reviewer", "verdict": "approved"}]));

    forge.merge(*number);
    pull.wait_for("outcome", "merged_as_delivered");

    let (record, runs) = (pull.record(), rig.runs());
    assert_eq!((&record["state"], &record["headSha"]), (&json!("merged"), &json!(repaired)));
    assert_eq!((&record["rounds"], runs.len(), forge.pulls().len()), (&json!(2), 3, 1));
    assert_eq!(rig.answers(On::Pull(*number)).len(), 2);
    assert!(runs.iter().all(|run| run["workRequestId"] == first.request()));
    let cost: f64 = runs.iter().map(|run| run["usage"]["costUsd"].as_f64().unwrap()).sum();
    let line = rig.admin.get("pull-requests/outcomes?by=model").data();
    assert_eq!((&line[0]["name"], &line[0]["mergeRate"]), (&first["model"], &json!(1.0)));
    assert!(cost > 0.0 && (line[0]["costPerMergedUsd"].as_f64().unwrap() - cost).abs() < 1e-9);
}

fn a_close_a_reopening_and_a_persons_edit_show_in_the_outcome(forge: &dyn Stage) {
    let script = then_writing(opening(), "b", "b");
    let pull = Rig::new(forge, By::Polling, "", script).open();
    let outcomes = || pull.rig.world.lockwork(["prs", "outcomes"]).stdout;

    forge.set_open(pull.number, false);
    pull.wait_for("outcome", "closed");
    assert!(outcomes().contains(" 0% "), "{}", outcomes());
    forge.set_open(pull.number, true);
    pull.wait_for("state", "open");
    // The person's commit is not the last, so only the round's parent tells of it.
    pull.rig.push(&pull.branch, "by-hand", "x");
    pull.comment(Who::Reviewer, "/lockwork fix the rest");
    pull.answer(1);
    forge.merge(pull.number);

    pull.wait_for("outcome", "merged_edited");
    assert!(outcomes().contains(" 100% "), "{}", outcomes());
    let listed = |state| pull.rig.world.lockwork(["prs", "list", "--state", state]).stdout;
    assert!(
        listed("Merged").contains(pull.first.text("/result/prUrl")) && listed("open").is_empty()
    );
    assert_eq!(
        pull.rig.admin.get("pull-requests/outcomes?month=2001-01").json()["data"],
        json!([])
    );
}

fn one_from_a_clone_is_followed_once_a_server_runs_and_obeys_the_tokens_owner(forge: &dyn Stage) {
    let world = world_on(forge, "", then_writing(opening(), "b", "b"));
    let world = world.with_env(&format!("{}_TOKEN", forge.prefix()), forge.token(Who::Owner));
    let first = world.run(["Add a file", "--deliver", "draft_pr"]).succeeds();
    let number = forge.pulls()[0].number;
    let issue = forge.open_issue(Who::Reviewer, "Theirs", "/lockwork do this too");
    forge.comment(Who::Owner, On::Pull(number), "/lockwork fix: add b");

    let server = serve(&world, By::Polling);
    let rig = Rig { admin: server.admin(), server, world, forge, secret: String::new() };
    let pull = Pull { rig, number, branch: first.branch().to_owned(), first };

    assert!(pull.answer(1).contains("> Wrote b."));
    assert_eq!(pull.rig.clone().changed_files(&pull.head()), ["b"]);
    pull.wait_for("comments", 2);
    assert_eq!((pull.rig.runs().len(), forge.comments(On::Issue(issue)).len()), (2, 0));
}
