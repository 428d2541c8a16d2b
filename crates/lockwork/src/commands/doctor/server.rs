//! With a server, runs need only it and a token.

use lockwork_core::Result;
use serde_json::Value;

use super::check::Check;
use crate::api::{Call, Connection};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub async fn checks(server: Result<Connection>, is_offline: bool) -> Vec<Check> {
    let server = match server {
        Ok(server) if is_offline => {
            return vec![Check::warning(
                "server",
                format!("{} was not asked", server.url()),
                "leave --offline out",
            )];
        }
        Ok(server) => server,
        Err(error) => return vec![Check::failed("server", error)],
    };
    let text = |answer: &Value, field: &str| answer[field].as_str().unwrap_or_default().to_owned();
    let health = match server.ask::<Value>(&Call::health()).await.map(|it| text(&it, "version")) {
        Ok(version) if version == VERSION => Check::ok("server", server.url().as_str()),
        Ok(version) => Check::warning(
            "server",
            format!("{} has version {version}, and this is {VERSION}", server.url()),
            "install the same version",
        ),
        Err(error) => return vec![Check::failed("server", error)],
    };
    let token = match server.ask::<Value>(&Call::get(&["me"])).await {
        Ok(me) => {
            let role = me["role"].as_str().unwrap_or("service principal");
            Check::ok("token", format!("{} ({role})", text(&me, "name")))
        }
        Err(error) => Check::failed("token", error),
    };
    vec![health, token]
}
