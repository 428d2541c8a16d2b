//! Callbacks. Every one that is sent goes to a server that its test has started.

mod endpoints;
pub mod receiver;
mod sending;

use lockwork_testkit::{Answer, Client, RunView};
use serde_json::{Value, json};

const ENDPOINTS: &str = "teams/default/callback-endpoints";

/// An endpoint of the default team that may be private. `more` adds to the body.
pub fn register(admin: &Client, name: &str, origin: &str, more: Value) -> RunView {
    let mut body = json!({"name": name, "origin": origin, "allowPrivateNetwork": true});
    body.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap());
    admin.post(ENDPOINTS, body).data()
}

fn change(client: &Client, name: &str, body: Value) -> Answer {
    client.call("PATCH", &format!("{ENDPOINTS}/{name}"), body)
}
