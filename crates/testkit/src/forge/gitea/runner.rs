//! Just enough of a runner for Gitea's Actions to hold a job's log.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Gitea, success, text};
use crate::forge::wait_until;
use crate::{Client, Who};

impl Gitea {
    /// Takes the next job that `runs-on: any`, which must be one of `sha`, and fails it.
    pub fn fail_job(&self, sha: &str, log: &str) {
        let call = |client: &Client, name: &str, body: Value| {
            let path = format!("/api/actions/runner.v1.RunnerService/{name}");
            success(client.call("POST", &path, body))
        };
        let invitation =
            self.act(Who::Owner, "POST", "actions/runners/registration-token", Value::Null);
        let client = Client::at(&self.url, None).with_header("Content-Type", "application/json");
        let wish = json!({"name": "runner", "token": invitation["token"], "labels": ["any"]});
        let runner = &call(&client, "Register", wish)["runner"];
        let client = client.with_header("x-runner-uuid", &text(&runner["uuid"]));
        let client = client.with_header("x-runner-token", &text(&runner["token"]));

        let mut task = Value::Null;
        wait_until("Gitea has a job", || {
            task = call(&client, "FetchTask", json!({}))["task"].take();
            !task.is_null()
        });
        assert_eq!(task["context"]["sha"], sha);
        let rows = [json!({"time": Timestamp::now(), "content": log})];
        call(&client, "UpdateLog", json!({"taskId": task["id"], "rows": rows, "noMore": true}));
        call(
            &client,
            "UpdateTask",
            json!({"state": {"id": task["id"], "result": "RESULT_FAILURE"}}),
        );
    }
}
