//! Who may steer a server's run.

use lockwork_testkit::{Client, Release, Script, Step};
use serde_json::json;

use super::company::{Company, SHOP};

fn steer(client: &Client, run: &str) -> lockwork_testkit::Answer {
    client.post(&format!("workflow-runs/{run}/steer"), json!({"message": "Use tabs"}))
}

#[test]
fn steering_a_delivering_run_takes_the_right_to_deliver_and_is_on_the_record() {
    let release = Release::new();
    let script = Script::new().step(Step::bash("echo a > a").held_until(&release));
    let company = Company::new(script.says("Done.").approves_review());
    let member = company.person("member", "default", "ENGINEER");
    let run = company.admin.launch(SHOP, json!({"deliver": "branch"})).run_id();
    company.world.model().wait_for_request(1);

    steer(&member, &run).is_refused(403, "FORBIDDEN");
    company.grant("users/member");
    let mut command = company.world.command(["runs", "steer", &run, "Use tabs"]);
    command.env("LOCKWORK_URL", &member.url).env("LOCKWORK_TOKEN", member.token.as_ref().unwrap());
    lockwork_testkit::Ran::from(command.output().unwrap()).exits(0);
    release.release();

    let mut events = company.admin.events(&run);
    events.retain(|it| it["type"] == "agent.steered");
    let ([event], [entry]) = (&events[..], &company.audited("run.steer")[..]) else { panic!() };
    assert_eq!((&event["author"], &event["text"]), (&json!("member"), &json!("Use tabs")));
    assert_eq!((&entry["actor"], &entry["target"]), (&event["by"], &json!(run)));
    let told = company.world.model().wait_for_request(2).user_texts().pop().unwrap();
    assert!(told.starts_with("[Lockwork] member adds") && told.ends_with("Use tabs"), "{told}");
}

#[test]
fn nobody_steers_a_run_that_they_could_not_have_launched() {
    let company = Company::new(Script::new().hangs().hangs().hangs());
    company.set("", "agentRunMaxConcurrentPerTeam", 3);
    company.team("guests", "default");
    company.share("guests", json!({"canLaunch": true}));
    let guest = company.person("guest", "guests", "ENGINEER");
    let member = company.person("member", "default", "ENGINEER");
    let robot = company.principal("robot", "default", json!({}));

    let theirs = guest.launch(SHOP, json!({})).run_id();
    steer(&guest, &theirs).data();
    company.share("guests", json!({}));
    steer(&guest, &theirs).is_refused(403, "REPOSITORY_VIEW_ONLY");

    let robots = robot.launch(SHOP, json!({})).run_id();
    steer(&robot, &robots).is_refused(401, "SERVICE_TOKEN_NOT_ALLOWED");

    let reaching = company.admin.launch(SHOP, json!({"allowHosts": ["docs.test"]})).run_id();
    steer(&member, &reaching).is_refused(403, "FORBIDDEN");
    steer(&company.admin, &reaching).data();
}
