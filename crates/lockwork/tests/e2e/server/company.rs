//! A server with an administrator and one repository, to which tests add people.

use lockwork_testkit::{Client, Script, Server, World};
use serde_json::{Value, json};

use crate::world;

pub const SHOP: &str = "acme/shop";

/// The fields are dropped in their order, so the world sees what the server left.
pub struct Company {
    pub admin: Client,
    pub server: Server,
    pub world: World,
    /// The id of [`SHOP`], which the default team owns.
    pub shop: String,
}

impl Company {
    pub fn new(script: Script) -> Self {
        Self::within(world(script))
    }

    pub fn within(world: World) -> Self {
        Self::served(world.serve(), world)
    }

    pub fn served(server: Server, world: World) -> Self {
        let admin = server.admin();
        Self { shop: admin.register(&world, SHOP), admin, server, world }
    }

    pub fn team(&self, name: &str, organization: &str) -> String {
        let team = json!({"name": name, "organizationId": organization});
        self.admin.post("teams", team).data().id().to_owned()
    }

    pub fn person(&self, name: &str, team: &str, role: &str) -> Client {
        self.admin.post("users", json!({"name": name})).data();
        self.admin.put(&format!("teams/{team}/members/{name}"), json!({"role": role})).data();
        self.signed_in(&format!("tokens?userId={name}"))
    }

    /// `more` adds to one that has every scope, and may launch on the shop.
    pub fn principal(&self, name: &str, team: &str, more: Value) -> Client {
        let scopes = ["runs:agent", "runs:read", "runs:cancel"];
        let mut body = json!({"name": name, "scopes": scopes, "connectionIds": [SHOP]});
        body.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        self.admin.post(&format!("teams/{team}/service-principals"), body).data();
        self.signed_in(&format!("teams/{team}/service-principals/{name}/tokens"))
    }

    fn signed_in(&self, tokens: &str) -> Client {
        self.admin.with_token(self.admin.post(tokens, Value::Null).data().text("/token"))
    }

    /// The same files as the shop, under another name and owner.
    pub fn repository(&self, name: &str, team: &str) -> String {
        let body = json!({"name": name, "url": self.world.origin().path(), "teamId": team});
        self.admin.post("repositories", body).data().id().to_owned()
    }

    pub fn share(&self, team: &str, share: Value) {
        self.admin.put(&format!("repositories/{}/shares/{team}", self.shop), share).data();
    }

    /// `whom` is `users/<name>` or `service-principals/<name>`.
    pub fn grant(&self, whom: &str) {
        self.admin.put(&format!("repositories/{}/grants/{whom}", self.shop), Value::Null).data();
    }

    /// `key` is without its `workspace.`, and `scope` is a query.
    pub fn set(&self, scope: &str, key: &str, value: impl Into<Value>) {
        let body = json!({format!("workspace.{key}"): value.into()});
        self.admin.put(&format!("admin/platform-settings?{scope}"), body).data();
    }

    pub fn patch(&self, path: &str, body: Value) {
        self.admin.call("PATCH", path, body).data();
    }

    pub fn status(&self, run: &str) -> String {
        self.admin.get(&format!("workflow-runs/{run}")).data().text("/status").to_owned()
    }

    pub fn cancel(&self, run: &str) {
        self.admin.post(&format!("workflow-runs/{run}/cancel"), Value::Null).data();
        self.admin.wait(run);
    }

    /// The audit log's entries for `action`, oldest first.
    pub fn audited(&self, action: &str) -> Vec<Value> {
        let log = self.admin.get(&format!("admin/audit-log?action={action}")).data();
        log.as_array().unwrap().iter().rev().cloned().collect()
    }
}

/// A model that answers this many runs at once.
pub fn answering(runs: usize) -> Script {
    (0..runs).fold(Script::new(), |script, _| script.says("Done."))
}

/// One field of each item of a list.
pub fn column(list: &Value, field: &str) -> Vec<String> {
    let items = list.as_array().unwrap().iter();
    items.map(|item| item[field].as_str().unwrap().to_owned()).collect()
}
