//! What GitHub's webhooks say.

use serde_json::json;

use super::shapes;
use crate::On;
use crate::forge::stand_in::Notice;
use crate::forge::stand_in::call::joined;
use crate::forge::stand_in::ledger::{Actor, Event, Kind, Ledger, NO_COMMIT, State};

pub fn of(ledger: &Ledger, by: Actor, event: &Event) -> Notice {
    let about = |on: &On, action: &str| match (on, ledger.thread(*on)) {
        (On::Issue(_), it) => {
            ("issues", json!({"action": action, "issue": shapes::issue(ledger, it)}))
        }
        (On::Pull(number), it) => (
            "pull_request",
            json!({"action": action, "number": number, "pull_request": shapes::pull(ledger, it)}),
        ),
    };
    let (event, body) = match event {
        Event::HookAdded => ("ping", json!({"zen": "Hello.", "hook_id": 1})),
        Event::Pushed { branch, before, after } => (
            "push",
            json!({
                "ref": format!("refs/heads/{branch}"), "before": before, "after": after,
                "created": before == NO_COMMIT, "deleted": after == NO_COMMIT, "pusher": {"name": by.login()},
            }),
        ),
        Event::Opened(on) => about(on, "opened"),
        Event::MarkedReady(on) => about(on, "ready_for_review"),
        Event::StateChanged(on) if ledger.thread(*on).state == State::Open => about(on, "reopened"),
        Event::StateChanged(on) => about(on, "closed"),
        Event::HeadMoved { on, before } => {
            let (event, body) = about(on, "synchronize");
            (event, joined(body, json!({"before": before, "after": ledger.thread(*on).pull.head})))
        }
        Event::Remarked(on, it) => {
            let thread = ledger.thread(*on);
            let (mut remark, pull) =
                (shapes::remark(thread, it), || shapes::short_pull(ledger, thread));
            match it.kind {
                Kind::Comment => {
                    let issue = shapes::issue(ledger, thread);
                    (
                        "issue_comment",
                        json!({"action": "created", "comment": remark, "issue": issue}),
                    )
                }
                Kind::OnCode { .. } => (
                    "pull_request_review_comment",
                    json!({"action": "created", "comment": remark, "pull_request": pull()}),
                ),
                Kind::Approval | Kind::ChangesRequested => {
                    // Unlike in the API.
                    remark["state"] = remark["state"].as_str().unwrap().to_lowercase().into();
                    (
                        "pull_request_review",
                        json!({"action": "submitted", "review": remark, "pull_request": pull()}),
                    )
                }
            }
        }
        Event::Checked(id) => match ledger.check(*id).unwrap() {
            it if it.is_a_job() => (
                "check_run",
                json!({"action": "completed", "check_run": shapes::check_run(ledger, it)}),
            ),
            it => {
                let by =
                    json!({"name": "Test", "email": "test@localhost", "date": shapes::time(it.at)});
                let commit = json!({"sha": it.sha, "commit": {"author": by, "committer": by}});
                let commit = json!({"sha": it.sha, "name": "owner/shop", "commit": commit});
                ("status", joined(shapes::status(it), commit))
            }
        },
    };
    let source = json!({"repository": shapes::repository(ledger), "sender": shapes::user(by)});
    Notice { event, body: joined(body, source) }
}
