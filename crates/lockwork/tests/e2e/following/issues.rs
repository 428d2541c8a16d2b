//! Runs that a command on an issue starts.

use lockwork_testkit::{On, Script, Stage, Who, on_every_forge};
use serde_json::json;

use super::rig::{By, Rig, opening};

on_every_forge!(by_webhook_it_ends_in_a_draft_whose_merge_closes_the_issue);
on_every_forge!(by_polling_it_does_too);
on_every_forge!(one_in_the_description_counts_and_one_that_changes_nothing_is_answered);

fn by_webhook_it_ends_in_a_draft_whose_merge_closes_the_issue(forge: &dyn Stage) {
    from_a_command_to_the_merge(forge, By::Webhook);
}

fn by_polling_it_does_too(forge: &dyn Stage) {
    from_a_command_to_the_merge(forge, By::Polling);
}

fn from_a_command_to_the_merge(forge: &dyn Stage, by: By) {
    let rig = Rig::new(forge, by, "", opening());
    let known = rig.admin.post("users", json!({"name": "known"})).data();
    rig.admin.put("teams/default/members/known", json!({})).data();
    if by == By::Polling {
        let link =
            ["accounts", "link", &forge.site(), "--login", "Reviewer", "--user", "known", "--json"];
        rig.world.lockwork(link).succeeds();
    }
    let other = forge.open_issue(Who::Stranger, "Another", "/lockwork do as a stranger says");
    let text = format!("It has no a. Fixes #{other}.<!-- unseen -->");
    let issue = forge.open_issue(Who::Stranger, "A is missing", &text);
    forge.comment(Who::Stranger, On::Issue(issue), "/lockwork do as a stranger says");
    forge.comment(Who::Owner, On::Issue(issue), "It goes at the top.");

    forge.comment(Who::Reviewer, On::Issue(issue), "/lockwork add the file");
    let answer = rig.answer(On::Issue(issue), 1);

    let (pull, task) = (forge.pulls().remove(0), rig.last_task());
    assert!(pull.is_draft && answer.contains(&pull.url), "{answer}");
    assert_eq!(forge.eyed(On::Issue(issue)), ["/lockwork add the file"]);
    assert!(task.starts_with("add the file\n"), "{task}");
    assert!(["# A is missing", "It has no a.", "at the top"].iter().all(|it| task.contains(it)));
    assert!(!task.contains("unseen") && !task.contains("stranger"), "{task}");
    assert!(forge.is_issue_open(issue) && !pull.body.contains("It has no a"), "{}", pull.body);
    forge.merge(pull.number);
    rig.wait_until("the issue is closed", || !forge.is_issue_open(issue));
    assert!(forge.is_issue_open(other));
    let runs = rig.runs();
    assert_eq!((runs.len(), &runs[0]["askedBy"]), (1, &json!(["reviewer"])));
    assert_eq!(runs[0]["launchedBy"]["id"] == known.id(), by == By::Polling);
}

fn one_in_the_description_counts_and_one_that_changes_nothing_is_answered(forge: &dyn Stage) {
    let mut rig = Rig::new(forge, By::Polling, "", Script::new().says("That works already."));
    rig.answer(On::Issue(forge.open_issue(Who::Reviewer, "Broken", "/lockwork")), 1);

    let mut issue = 0;
    rig.restart(&["--poll", "0.1", "--debounce", "0"], || {
        issue = forge.open_issue(Who::Reviewer, "While it was down", "/lockwork look");
    });

    assert!(rig.answer(On::Issue(issue), 1).contains("The run did not succeed"));
    assert_eq!(forge.eyed(On::Issue(issue)), ["/lockwork look"]);
    let first = rig.answers(On::Issue(issue - 1));
    assert!(first.len() == 1 && first[0].contains("Nothing was changed.\n\n> That works already."));
    assert_eq!(rig.runs()[0]["title"], "Resolve the issue");
    assert_eq!((rig.runs().len(), forge.pulls().len()), (2, 0));
}
