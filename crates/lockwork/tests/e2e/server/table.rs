//! Every route, for every kind of caller.

use std::collections::BTreeSet;

use lockwork_testkit::{Client, Script};
use serde_json::{Value, json};

use super::callbacks::receiver::Receiver;
use super::callbacks::register;
use super::company::{Company, SHOP};
use crate::mcp::rogue::Rogue;

/// The columns of the table. The default team owns the shop, and `member` launched its one run.
const CALLERS: [&str; 11] = [
    "nobody",    // has no token
    "outsider",  // leads a team of another organization
    "stranger",  // leads another team of this one
    "viewer",    // leads a team that the shop is shared with
    "guest",     // the same, with the right to launch
    "member",    // an ENGINEER of the owning team
    "lead",      // its LEAD
    "org admin", // in no team that has the shop
    "admin",
    "principal", // the owning team's, with every scope
    "scopeless", // the same, with none
];

#[rustfmt::skip]
mod rules {
    pub type Statuses = [u16; super::CALLERS.len()];
    /// Stands for any success.
    pub const OK: u16 = 0;
    //                                   nob  out  str  view guest mem lead  org  adm  prin none
    pub const OPEN: Statuses =          [ OK,  OK,  OK,  OK,  OK,  OK,  OK,  OK,  OK,  OK,  OK];
    pub const UNSIGNED: Statuses =      [403, 403, 403, 403, 403, 403, 403, 403, 403, 403, 403];
    pub const SIGNED_IN: Statuses =     [401,  OK,  OK,  OK,  OK,  OK,  OK,  OK,  OK,  OK,  OK];
    pub const PEOPLE: Statuses =        [401,  OK,  OK,  OK,  OK,  OK,  OK,  OK,  OK, 401, 401];
    pub const ADMIN: Statuses =         [401, 403, 403, 403, 403, 403, 403, 403,  OK, 401, 401];
    pub const IN_ORG: Statuses =        [401, 404,  OK,  OK,  OK,  OK,  OK,  OK,  OK, 401, 401];
    pub const ADMIN_IN_ORG: Statuses =  [401, 404, 403, 403, 403, 403, 403, 403,  OK, 401, 401];
    pub const ORG_ADMIN: Statuses =     [401, 404, 403, 403, 403, 403, 403,  OK,  OK, 401, 401];
    pub const TEAM_LEAD: Statuses =     [401, 404, 403, 403, 403, 403,  OK,  OK,  OK, 401, 401];
    pub const REDELIVER: Statuses =     [401, 404, 403, 403, 403, 403, 409, 409, 409, 401, 401];
    pub const VIEW_REPO: Statuses =     [401, 404, 404,  OK,  OK,  OK,  OK,  OK,  OK, 401, 401];
    pub const MANAGE_REPO: Statuses =   [401, 404, 404, 403, 403, 403,  OK,  OK,  OK, 401, 401];
    pub const LEND_REPO: Statuses =     [401, 404, 404, 403, 403, 403, 403, 403,  OK, 401, 401];
    pub const NO_CREDENTIAL: Statuses = [401, 404, 404, 403, 422, 422, 422, 422, 422, 401, 401];
    pub const NONE_SAVED: Statuses =    [401, 404, 403, 403, 403, 403, 403, 403, 404, 401, 401];
    pub const LAUNCH: Statuses =        [401, 404, 404, 403,  OK,  OK,  OK,  OK,  OK,  OK, 403];
    pub const DELIVER: Statuses =       [401, 404, 404, 403, 403,  OK,  OK,  OK,  OK,  OK, 403];
    pub const RERUN: Statuses =         [401, 404, 404, 403,  OK,  OK,  OK,  OK,  OK, 401, 401];
    pub const RETRY: Statuses =         [401, 404, 404, 409, 409, 409, 409, 409, 409, 401, 401];
    pub const LIST_RUNS: Statuses =     [401,  OK,  OK,  OK,  OK,  OK,  OK,  OK,  OK,  OK, 403];
    pub const VIEW_REQUEST: Statuses =  [401, 404, 404,  OK,  OK,  OK,  OK,  OK,  OK, 404, 403];
    pub const VIEW_RUN: Statuses =      [401, 404, 404,  OK,  OK,  OK,  OK,  OK,  OK, 404, 404];
    pub const CONTROL_RUN: Statuses =   [401, 404, 404, 403, 403,  OK,  OK,  OK,  OK, 404, 404];
    pub const STEER_ENDED: Statuses =   [401, 404, 404, 403, 403, 409, 409, 409, 409, 404, 404];
    pub const ADMIT: Statuses =         [401, 404, 404, 403, 403, 403,  OK,  OK,  OK, 404, 404];
}
use rules::*;

/// A route as the document has it, then a query if any. Then what stands for its `{…}`, in order,
/// and its body. See [`Stage::fill`] for each `$`.
#[rustfmt::skip]
const ROWS: &[(&str, &str, &str, Statuses)] = &[
    ("GET /healthz", "", "", OPEN),
    ("GET openapi.json", "", "", OPEN),
    ("GET me", "", "", SIGNED_IN),

    ("POST agent-runs", "", r#"{"agent": "implementer", "prompt": "Go", "repoId": "$shop"}"#, LAUNCH),
    ("POST agent-runs", "", r#"{"agent": "implementer", "prompt": "Go", "repoId": "$shop", "deliver": "branch"}"#, DELIVER),
    ("POST agent-runs/{id}/rerun", "$request", "", RERUN),
    ("GET agent-runs/agents", "", "", PEOPLE),
    ("GET agent-runs/agents?repoId=$shop", "", "", VIEW_REPO),
    ("GET agent-runs/limits", "", "", PEOPLE),
    ("GET agent-runs/limits?repoId=$shop", "", "", VIEW_REPO),
    ("GET work-requests", "", "", LIST_RUNS),
    ("GET work-requests/{id}", "$request", "", VIEW_REQUEST),
    ("POST work-requests/{id}/retry", "$request", "", RETRY),
    ("GET workflow-runs", "", "", LIST_RUNS),
    ("GET workflow-runs/{id}", "$run", "", VIEW_RUN),
    ("GET workflow-runs/{id}/events", "$run", "", VIEW_RUN),
    ("GET workflow-runs/{id}/diff", "$run", "", VIEW_RUN),
    ("GET workflow-runs/{id}/kept-work", "$run", "", VIEW_RUN),
    ("POST workflow-runs/{id}/applied", "$run", "", CONTROL_RUN),
    ("POST workflow-runs/{id}/cancel", "$run", "", CONTROL_RUN),
    ("POST workflow-runs/{id}/steer", "$run", r#"{"message": "Go on"}"#, STEER_ENDED),
    ("POST workflow-runs/{id}/dismiss", "$run", "", CONTROL_RUN),
    ("POST workflow-runs/{id}/publish", "$run", "", CONTROL_RUN),
    ("POST workflow-runs/{id}/publish", "$run", r#"{"admit": ["a"]}"#, ADMIT),

    ("GET pull-requests", "", "", LIST_RUNS),
    ("GET pull-requests/outcomes", "", "", PEOPLE),
    ("POST webhooks/forge", "", "{}", UNSIGNED),
    ("POST repositories/{id}/webhook", "$shop", "", MANAGE_REPO),
    ("POST teams/{teamId}/slack-webhooks", "default", r#"{"name": "$new", "url": "https://a.test/b", "allowPrivateNetwork": false}"#, TEAM_LEAD),

    ("GET repositories", "", "", PEOPLE),
    ("POST repositories", "", r#"{"name": "$new", "url": "https://github.com/acme/x"}"#, TEAM_LEAD),
    ("GET repositories/{id}", "$shop", "", VIEW_REPO),
    ("PATCH repositories/{id}", "$shop", r#"{"image": null}"#, MANAGE_REPO),
    ("PUT repositories/{id}/shares/{teamId}", "$shop spare", "", MANAGE_REPO),
    ("DELETE repositories/{id}/shares/{teamId}", "$shop spare", "", MANAGE_REPO),

    ("GET repositories/{id}/grants", "$shop", "", MANAGE_REPO),
    ("PUT repositories/{id}/grants/users/{userId}", "$shop member", "", LEND_REPO),
    ("DELETE repositories/{id}/grants/users/{userId}", "$shop $grantee", "", MANAGE_REPO),
    ("PUT repositories/{id}/grants/service-principals/{principalId}", "$shop spare", "", LEND_REPO),
    ("DELETE repositories/{id}/grants/service-principals/{principalId}", "$shop $principal", "", MANAGE_REPO),
    ("PUT repositories/{id}/credential", "$shop", r#"{"token": "t"}"#, NO_CREDENTIAL),
    ("DELETE repositories/{id}/credential?userId=$user", "$shop", "", NONE_SAVED),
    ("GET credentials", "", "", PEOPLE),
    ("GET credentials?userId=$user", "", "", ADMIN_IN_ORG),
    ("GET forge-accounts", "", "", PEOPLE),
    ("GET forge-accounts?userId=$user", "", "", ADMIN_IN_ORG),
    ("PUT forge-accounts", "", r#"{"site": "github.com", "login": "$new"}"#, ADMIN),
    ("DELETE forge-accounts?site=github.com&userId=admin", "", "", ADMIN_IN_ORG),

    ("GET organizations", "", "", PEOPLE),
    ("POST organizations", "", r#"{"name": "$new"}"#, ADMIN),
    ("GET organizations/{id}", "default", "", IN_ORG),
    ("PATCH organizations/{id}", "default", r#"{"monthlyBudgetUsdCents": null}"#, ADMIN_IN_ORG),
    ("PUT organizations/{id}/members/{userId}", "default $user", "", ORG_ADMIN),
    ("DELETE organizations/{id}/members/{userId}", "default $user", "", ORG_ADMIN),
    ("GET teams", "", "", PEOPLE),
    ("POST teams", "", r#"{"name": "$new"}"#, ORG_ADMIN),
    ("GET teams/{teamId}", "default", "", IN_ORG),
    ("PATCH teams/{teamId}", "default", r#"{"name": "default"}"#, TEAM_LEAD),
    ("PATCH teams/{teamId}", "default", r#"{"monthlyBudgetUsdCents": null}"#, ORG_ADMIN),
    ("GET teams/{teamId}/members", "default", "", IN_ORG),
    ("PUT teams/{teamId}/members/{userId}", "default $user", r#"{"role": "LEAD"}"#, TEAM_LEAD),
    ("PUT teams/{teamId}/members/{userId}", "default $user", r#"{"role": "ADMIN"}"#, ORG_ADMIN),
    ("DELETE teams/{teamId}/members/{userId}", "default $user", "", TEAM_LEAD),
    ("GET users", "", "", PEOPLE),
    ("POST users", "", r#"{"name": "$new"}"#, ADMIN),
    ("GET users/{id}", "$user", "", IN_ORG),
    ("PATCH users/{id}", "$user", r#"{"role": "LEAD"}"#, ADMIN_IN_ORG),
    ("GET tokens", "", "", PEOPLE),
    ("GET tokens?userId=$user", "", "", ADMIN_IN_ORG),
    ("POST tokens", "", "", PEOPLE),
    ("POST tokens?userId=$user", "", "", ADMIN_IN_ORG),
    ("DELETE tokens/{id}?userId=spare", "$personal", "", ADMIN_IN_ORG),

    ("GET teams/{teamId}/service-principals", "default", "", TEAM_LEAD),
    ("POST teams/{teamId}/service-principals", "default", r#"{"name": "$new", "scopes": []}"#, TEAM_LEAD),
    ("GET teams/{teamId}/service-principals/{id}", "default spare", "", TEAM_LEAD),
    ("PATCH teams/{teamId}/service-principals/{id}", "default spare", "", TEAM_LEAD),
    ("GET teams/{teamId}/service-principals/{id}/tokens", "default spare", "", TEAM_LEAD),
    ("POST teams/{teamId}/service-principals/{id}/tokens", "default $principal", "", TEAM_LEAD),
    ("DELETE teams/{teamId}/service-principals/{id}/tokens/{tokenId}", "default spare $service", "", TEAM_LEAD),

    ("GET teams/{teamId}/callback-endpoints", "default", "", TEAM_LEAD),
    ("POST teams/{teamId}/callback-endpoints", "default", r#"{"name": "$new", "origin": "https://a.test"}"#, TEAM_LEAD),
    ("POST teams/{teamId}/callback-endpoints", "default", r#"{"name": "$new", "origin": "https://a.test", "allowPrivateNetwork": true}"#, ADMIN_IN_ORG),
    ("GET teams/{teamId}/callback-endpoints/{id}", "default spare", "", TEAM_LEAD),
    ("PATCH teams/{teamId}/callback-endpoints/{id}", "default spare", "", TEAM_LEAD),
    ("DELETE teams/{teamId}/callback-endpoints/{id}", "default $endpoint", "", TEAM_LEAD),
    ("POST teams/{teamId}/callback-endpoints/{id}/rotate-secret", "default spare", "", TEAM_LEAD),
    ("GET teams/{teamId}/callback-endpoints/{id}/deliveries", "default spare", "", TEAM_LEAD),
    ("POST teams/{teamId}/callback-endpoints/{id}/deliveries/{deliveryId}/redeliver", "default spare $delivery", "", REDELIVER),

    ("GET teams/{teamId}/mcp-connections", "default", "", TEAM_LEAD),
    ("POST teams/{teamId}/mcp-connections", "default", r#"{"name": "$new", "url": "https://a.test/mcp"}"#, TEAM_LEAD),
    ("POST teams/{teamId}/mcp-connections", "default", r#"{"name": "$new", "url": "https://a.test/mcp", "allowPrivateNetwork": true}"#, ADMIN_IN_ORG),
    ("GET teams/{teamId}/mcp-connections/{id}", "default spare", "", TEAM_LEAD),
    ("PATCH teams/{teamId}/mcp-connections/{id}", "default spare", "", TEAM_LEAD),
    ("DELETE teams/{teamId}/mcp-connections/{id}", "default $mcp", "", TEAM_LEAD),
    ("GET teams/{teamId}/mcp-connections/{id}/tools", "default spare", "", TEAM_LEAD),

    ("GET admin/agents", "", "", ADMIN),
    ("POST admin/agents", "", r#"{"key": "$new", "systemPrompt": "Be brief."}"#, ADMIN),
    ("GET admin/agents/{key}", "implementer", "", ADMIN),
    ("PATCH admin/agents/{key}", "implementer", r#"{"isActive": true}"#, ADMIN),
    ("GET admin/skills", "", "", ADMIN),
    ("POST admin/skills", "", r#"{"name": "style", "text": "Be brief."}"#, ADMIN),
    ("GET admin/skills/{name}", "style", "", ADMIN),
    ("GET admin/platform-settings", "", "", ADMIN),
    ("PUT admin/platform-settings", "", "", ADMIN),
    ("GET admin/audit-log", "", "", ADMIN),
    ("GET /metrics", "", "", ADMIN),
    ("GET usage", "", "", PEOPLE),
    ("GET usage/caps", "", "", PEOPLE),
];

struct Stage {
    callers: [Client; CALLERS.len()],
    /// What stands for the same `$` in every call.
    fixed: Vec<(&'static str, String)>,
    company: Company,
}

impl Stage {
    fn new() -> Self {
        let company = Company::new(Script::new().bash("echo a > a").says("Done."));
        let admin = company.admin.clone();
        admin.post("organizations", json!({"name": "other"})).data();
        let lead_of = |team: &str, organization| {
            company.team(team, organization);
            company.person(team, team, "LEAD")
        };
        let callers = [
            company.server.client(None),
            lead_of("outsider", "other"),
            lead_of("stranger", "default"),
            lead_of("viewer", "default"),
            lead_of("guest", "default"),
            company.person("member", "default", "ENGINEER"),
            company.person("lead", "default", "LEAD"),
            lead_of("manager", "default"),
            admin.clone(),
            company.principal("full", "default", json!({"maxInFlight": 100})),
            company.principal("empty", "default", json!({"scopes": []})),
        ];
        admin.put("organizations/default/members/manager", json!({"role": "ORG_ADMIN"})).data();
        company.share("viewer", json!({}));
        company.share("guest", json!({"canLaunch": true}));
        company.set("", "agentRunMaxConcurrentGlobal", 100);
        company.set("", "agentRunMaxConcurrentPerTeam", 100);
        lead_of("spare", "default");
        company.principal("spare", "default", json!({}));
        for whom in [
            "users/guest",
            "users/member",
            "users/lead",
            "users/manager",
            "service-principals/full",
        ] {
            company.grant(whom);
        }
        admin.put("admin/platform-settings", json!({"github.userCredentialsEnabled": true})).data();

        let receiver = Receiver::start();
        register(&admin, "spare", &receiver.origin, json!({}));
        let tools =
            json!({"name": "spare", "url": Rogue::start().url("mcp"), "allowPrivateNetwork": true});
        admin.post("teams/default/mcp-connections", tools).data();

        let calling = json!({"callback": {"endpointId": "spare"}});
        let run = admin.wait(&callers[5].launch(SHOP, calling).run_id());
        let first = |path: &str| admin.get(path).data().text("/0/id").to_owned();
        let fixed = vec![
            ("$shop", company.shop.clone()),
            ("$run", run.id().to_owned()),
            ("$request", run.request().to_owned()),
            ("$delivery", receiver.next().answer("200 OK").headers["webhook-id"].clone()),
            ("$personal", first("tokens?userId=spare")),
            ("$service", first("teams/default/service-principals/spare/tokens")),
        ];
        Self { callers, fixed, company }
    }

    /// `$new` is a new name. `$user`, `$principal`, `$grantee`, `$endpoint` and `$mcp` are
    /// made for this call.
    fn fill(&self, text: &str) -> String {
        let name = format!("n{:x}", fastrand::u64(..));
        if text.contains("$user") {
            self.company.person(&name, "spare", "ENGINEER");
        }
        if text.contains("$principal") {
            self.company.principal(&name, "default", json!({}));
            self.company.grant(&format!("service-principals/{name}"));
        }
        if text.contains("$grantee") {
            self.company.person(&name, "default", "ENGINEER");
            self.company.grant(&format!("users/{name}"));
        }
        if text.contains("$endpoint") {
            register(&self.company.admin, &name, "https://a.test", json!({}));
        }
        if text.contains("$mcp") {
            let connection = json!({"name": name, "url": "https://a.test/mcp"});
            self.company.admin.post("teams/default/mcp-connections", connection).data();
        }
        let fresh = ["$new", "$user", "$principal", "$grantee", "$endpoint", "$mcp"]
            .map(|mark| (mark, name.clone()));
        self.fixed
            .iter()
            .chain(&fresh)
            .fold(text.to_owned(), |text, (mark, value)| text.replace(mark, value))
    }
}

/// The method, and the whole path without its query.
fn route_of(row: &str) -> String {
    let (method, path) = row.split('?').next().unwrap().split_once(' ').unwrap();
    format!("{method} {}{path}", if path.starts_with('/') { "" } else { "/api/v1/" })
}

#[test]
fn every_route_answers_every_kind_of_caller_as_its_row_says() {
    let stage = Stage::new();
    let document = stage.callers[0].get("openapi.json").json();
    let documented = document["paths"].as_object().unwrap().iter().flat_map(|(path, item)| {
        item.as_object()
            .unwrap()
            .keys()
            .map(move |method| format!("{} {path}", method.to_uppercase()))
    });
    let (documented, listed) =
        (BTreeSet::from_iter(documented), ROWS.iter().map(|row| route_of(row.0)).collect());
    let unmatched = Vec::from_iter(documented.symmetric_difference(&listed));
    assert!(unmatched.is_empty(), "each route needs a row, and each row a route: {unmatched:?}");

    let mut wrong = Vec::new();
    for (route, arguments, body, statuses) in ROWS {
        let (method, template) = route.split_once(' ').unwrap();
        let path = arguments.split_whitespace().fold(template.to_owned(), |path, argument| {
            let (before, rest) = path.split_once('{').unwrap();
            format!("{before}{argument}{}", rest.split_once('}').unwrap().1)
        });
        for ((name, client), expected) in CALLERS.iter().zip(&stage.callers).zip(statuses) {
            let body = serde_json::from_str(&stage.fill(body)).unwrap_or(Value::Null);
            let answer = client.call(method, &stage.fill(&path), body);
            let status = if (200..300).contains(&answer.status) { OK } else { answer.status };
            if status != *expected {
                wrong.push(format!("{route} as {name}: {} {:.200}", answer.status, answer.text));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
