//! Notes for Slack.

use lockwork_testkit::{Fault, Stage, Who, fake_token, on_every_forge};
use serde_json::json;

use super::rig::{By, PUBLIC_URL, Rig, opening};
use crate::server::callbacks::receiver::Receiver;

on_every_forge!(a_team_hears_of_a_draft_a_failure_a_limit_and_a_merge_once_each);

fn a_team_hears_of_a_draft_a_failure_a_limit_and_a_merge_once_each(forge: &dyn Stage) {
    let script = opening().fails(Fault::BadKey).fails(Fault::BadKey);
    let rig = Rig::new(forge, By::Webhook, "pull_request: {max_rounds: 0}", script);
    let slack = Receiver::start();
    let url = format!("{}/services/T0/B0/hunter2", slack.origin);
    let add = |more: &[&str]| {
        rig.world.lockwork(
            ["callbacks", "add-slack", "chat", &url, "--json"]
                .into_iter()
                .chain(more.iter().copied()),
        )
    };
    add(&[]).fails_with("INVALID_CALLBACK_URL");
    add(&["--allow-private-network"]).succeeds();
    let note = || {
        let call = slack.next().answer("200 OK");
        assert_eq!(call.line, "POST /services/T0/B0/hunter2 HTTP/1.1");
        call.json()["text"].as_str().unwrap().to_owned()
    };

    let pull = rig.open();
    let (link, id, admin) = (pull.first.text("/result/prUrl"), pull.first.id(), &pull.rig.admin);
    assert_eq!(
        note(),
        format!(
            "Needs a review: <{link}|Add a file> in shop (<{PUBLIC_URL}/runs/{id}|run {}>)",
            &id[..8]
        )
    );
    admin.launch("shop", json!({"prompt": "Tell <!channel> & <https://a.test|b>"})).run_id();
    assert!(
        note().starts_with("Failed with MODEL_AUTH_FAILED: Tell &lt;!channel&gt; &amp; &lt;https")
    );
    admin.launch("shop", json!({"prompt": format!("Use {}", fake_token())})).run_id();
    assert!(!note().contains("ghp_"));
    pull.comment(Who::Reviewer, "/lockwork fix");
    assert!(note().starts_with("Needs a person, since no more rounds start"));
    pull.answer(1);
    forge.merge(pull.number);
    assert_eq!(note(), format!("Merged: <{link}|Add a file> (#{})", pull.number));

    pull.wait_for("state", "merged");
    let endpoint = "teams/default/callback-endpoints/chat";
    let deliveries = admin.get(&format!("{endpoint}/deliveries"));
    assert_eq!(deliveries.json()["meta"]["total"], 5);
    let log = std::fs::read_to_string(pull.rig.world.path("server.log")).unwrap();
    let shown = [deliveries.text, admin.get(endpoint).text, admin.get("admin/audit-log").text, log];
    assert!(!shown.concat().contains("hunter2"));
    admin
        .launch("shop", json!({"callback": {"endpointId": "chat"}}))
        .is_refused(400, "CALLBACK_ENDPOINT_NOT_FOUND");
    admin.post(&format!("{endpoint}/rotate-secret"), json!({})).is_refused(400, "INVALID_REQUEST");
}
