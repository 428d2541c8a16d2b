//! Callbacks. Every one that is sent goes to a server that its test has started.

mod endpoints;
mod receiver;
mod sending;

use lockwork_testkit::{Client, RunView};
use serde_json::{Value, json};

const ENDPOINTS: &str = "teams/default/callback-endpoints";

/// An endpoint of the default team that may be private. `more` adds to the body.
fn register(admin: &Client, name: &str, origin: &str, more: Value) -> RunView {
    let mut body = json!({"name": name, "origin": origin, "allowPrivateNetwork": true});
    body.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap());
    admin.post(ENDPOINTS, body).data()
}

fn change(client: &Client, name: &str, body: Value) -> lockwork_testkit::Answer {
    client.call("PATCH", &format!("{ENDPOINTS}/{name}"), body)
}

/// A program of the default team that may launch on `repository`, and its id.
fn principal(admin: &Client, repository: &str) -> (Client, String) {
    let path = "teams/default/service-principals";
    let body = json!({"name": "bot", "scopes": ["runs:agent"], "connectionIds": [repository]});
    let id = admin.post(path, body).data().id().to_owned();
    let token = admin.post(&format!("{path}/bot/tokens"), json!({})).data();
    (admin.with_token(token.text("/token")), id)
}
