//! What GitLab's webhooks say. Their shapes are not the API's.

use serde_json::{Value, json};

use super::{GitLab, PROJECT, shapes};
use crate::On;
use crate::forge::stand_in::call::joined;
use crate::forge::stand_in::ledger::{Actor, Event, Kind, Ledger, State, Thread};
use crate::forge::stand_in::{Face, Notice};

pub fn of(ledger: &Ledger, by: Actor, event: &Event) -> Vec<Notice> {
    let (home, clone) =
        (format!("{}/owner/shop", ledger.site), format!("{}/owner/shop.git", ledger.site));
    let source = json!({
        "user": {"id": by.id(), "username": by.login(), "name": by.login()},
        "project": {
            "id": PROJECT, "name": "shop", "path_with_namespace": "owner/shop", "default_branch": "main",
            "web_url": home, "git_http_url": clone,
        },
        "repository": {"name": "shop", "homepage": home},
    });
    let notice = |event, kind: &str, body| Notice {
        event,
        body: joined(joined(source.clone(), json!({"object_kind": kind})), body),
    };
    let about = |on: &On, more| {
        let (event, kind) = if let On::Pull(_) = on {
            ("Merge Request Hook", "merge_request")
        } else {
            ("Issue Hook", "issue")
        };
        let attributes = joined(attributes(ledger, ledger.thread(*on)), more);
        notice(event, kind, json!({"event_type": kind, "object_attributes": attributes}))
    };
    match event {
        Event::HookAdded => Vec::new(),
        Event::Pushed { branch, before, after } => {
            let push =
                json!({"ref": format!("refs/heads/{branch}"), "before": before, "after": after});
            vec![notice("Push Hook", "push", push)]
        }
        Event::Opened(on) => vec![about(on, json!({"action": "open"}))],
        Event::MarkedReady(on) => vec![about(on, json!({"action": "update"}))],
        Event::HeadMoved { on, before } => {
            vec![about(on, json!({"action": "update", "oldrev": before}))]
        }
        Event::StateChanged(on) => {
            let action = match ledger.thread(*on).state {
                State::Open => "reopen",
                State::Closed => "close",
                State::Merged => "merge",
            };
            vec![about(on, json!({"action": action}))]
        }
        Event::Remarked(on, it) => {
            let thread = ledger.thread(*on);
            let written =
                shapes::notes_of(ledger, thread, it).into_iter().find(|it| it["system"] == false);
            let written = written.map(|note| {
                let mut body = json!({"event_type": "note", "object_attributes": {
                    "id": note["id"], "note": note["body"], "author_id": by.id(), "action": "create",
                    "noteable_type": note["noteable_type"], "noteable_id": thread.id, "system": false,
                }});
                body[if thread.is_a_pull() { "merge_request" } else { "issue" }] = attributes(ledger, thread);
                notice("Note Hook", "note", body)
            });
            let action = match it.kind {
                Kind::Approval => Some("approved"),
                Kind::ChangesRequested => Some("update"),
                Kind::Comment | Kind::OnCode { .. } => None,
            };
            written.into_iter().chain(action.map(|it| about(on, json!({"action": it})))).collect()
        }
        Event::Checked(id) => {
            let it = ledger.check(*id).unwrap();
            let job = json!({
                "sha": it.sha, "ref": shapes::branch_of(ledger, &it.sha), "build_id": it.id, "build_name": it.name,
                "build_status": it.state, "pipeline_id": shapes::pipeline_id(ledger, it),
                // This id is the pipeline's.
                "commit": {"id": shapes::pipeline_id(ledger, it), "sha": it.sha},
            });
            let pipeline = json!({"object_attributes": shapes::pipeline(ledger, &it.sha), "commit": {"id": it.sha}});
            let job = it.is_a_job().then(|| notice("Job Hook", "build", job));
            job.into_iter().chain([notice("Pipeline Hook", "pipeline", pipeline)]).collect()
        }
    }
}

fn attributes(ledger: &Ledger, it: &Thread) -> Value {
    let thread = json!({
        "id": it.id, "iid": it.on.number(), "url": GitLab.web_url(ledger, it.on), "author_id": it.author.id(),
        "title": shapes::title(it), "description": it.body, "state": shapes::state(it),
    });
    let pull = json!({
        "source_branch": it.pull.branch, "target_branch": it.pull.base,
        "draft": it.pull.is_draft, "last_commit": {"id": it.pull.head},
    });
    if it.is_a_pull() { joined(thread, pull) } else { thread }
}
