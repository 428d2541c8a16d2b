//! Who may register what, and which endpoint a launch gets.

use lockwork_testkit::Script;
use serde_json::{Value, json};

use super::receiver::Receiver;
use super::{ENDPOINTS, change, register};
use crate::server::company::{Company, SHOP};

#[test]
fn a_lead_manages_endpoints_and_each_change_is_logged_without_the_secret() {
    let company = Company::new(Script::new());
    let admin = company.admin.clone();
    let (lead, engineer) =
        (company.person("lee", "default", "LEAD"), company.person("eve", "default", "ENGINEER"));
    let body = json!({"name": "ci", "origin": " HTTPS://CI.test:443/ "});

    engineer.post(ENDPOINTS, body.clone()).is_refused(403, "FORBIDDEN");
    let made = lead.post(ENDPOINTS, body.clone()).data();

    let shown = json!({
        "id": made.id(), "teamId": made["teamId"], "name": "ci", "origin": "https://ci.test",
        "pathPrefix": "/", "events": ["run.completed", "run.waiting_for_human"],
        "allowPrivateNetwork": false, "disabled": false, "isSlack": false, "previousSecretExpiresAt": null,
    });
    assert_eq!(lead.get(ENDPOINTS).data().0, json!([shown]));
    lead.post(ENDPOINTS, body).is_refused(409, "ALREADY_EXISTS");
    change(&lead, "ci", json!({"events": []})).is_refused(400, "INVALID_REQUEST");
    for (field, typed) in [
        ("origin", "http://ci.test"),
        ("origin", "https://ci.test/hooks"),
        ("origin", "https://me:pw@ci.test"),
        ("origin", "https://ci.test:0"),
        ("pathPrefix", "hooks"),
        ("pathPrefix", "/hooks/../admin"),
    ] {
        change(&lead, "ci", json!({field: typed})).is_refused(400, "INVALID_CALLBACK_URL");
    }
    change(&lead, "ci", json!({"pathPrefix": "/hooks"})).data();
    lead.post(&format!("{ENDPOINTS}/ci/rotate-secret"), Value::Null).data();
    lead.call("DELETE", &format!("{ENDPOINTS}/ci"), Value::Null).data();
    lead.get(&format!("{ENDPOINTS}/ci")).is_refused(404, "NOT_FOUND");
    let log = admin.get(&format!("admin/audit-log?target={}", made.id()));
    let actions =
        ["remove", "rotate", "change", "create"].map(|it| json!(format!("callback.{it}")));
    assert!(log.data().as_array().unwrap().iter().map(|it| &it["action"]).eq(&actions), "{log:?}");
    assert!(!log.text.contains("whsec_"), "{log:?}");
}

#[test]
fn an_admins_word_for_a_private_network_holds_for_one_origin() {
    let company = Company::new(Script::new());
    let (admin, receiver) = (company.admin.clone(), Receiver::start());
    let lead = company.person("lee", "default", "LEAD");
    let (private, elsewhere) = (receiver.origin.replace("http", "https"), "https://ci.test");

    let body = |flag| json!({"name": "ci", "origin": private, "allowPrivateNetwork": flag});
    admin.post(ENDPOINTS, body(false)).is_refused(400, "INVALID_CALLBACK_URL");
    lead.post(ENDPOINTS, body(true)).is_refused(403, "FORBIDDEN");
    admin.post(ENDPOINTS, body(true)).data();

    change(&lead, "ci", body(true)).data();
    for origin in [elsewhere, &receiver.origin] {
        change(&lead, "ci", json!({"origin": origin})).is_refused(403, "FORBIDDEN");
    }
    change(&lead, "ci", json!({"origin": elsewhere, "allowPrivateNetwork": false})).data();
    change(&lead, "ci", json!({"allowPrivateNetwork": true})).is_refused(403, "FORBIDDEN");
}

#[test]
fn a_launch_gets_the_longest_prefix_among_the_endpoints_of_the_callers_teams() {
    let company = Company::new(Script::new().says("Done."));
    let (admin, receiver) = (company.admin.clone(), Receiver::start());
    let origin = &receiver.origin;
    let endpoint = |name, prefix| register(&admin, name, origin, json!({"pathPrefix": prefix}));
    let [_, deep, _, _] = [("wide", "/a"), ("deep", "/a/b/"), ("one", "/twin"), ("two", "/twin/")]
        .map(|(name, prefix)| endpoint(name, prefix));
    register(&admin, "off", origin, json!({"pathPrefix": "/off", "disabled": true}));
    company.team("other", "default");
    let theirs = json!({"name": "theirs", "origin": origin, "allowPrivateNetwork": true});
    let theirs = admin.post("teams/other/callback-endpoints", theirs).data();
    let (engineer, at) =
        (company.person("eve", "default", "ENGINEER"), |path| format!("{origin}{path}"));

    for caller in [&engineer, &company.principal("bot", "default", json!({}))] {
        for (callback, code) in [
            (json!({}), "INVALID_REQUEST"),
            (json!({"endpointId": "wide", "url": at("/a")}), "INVALID_REQUEST"),
            (json!({"endpointId": "wide", "context": "x".repeat(1023)}), "INVALID_REQUEST"),
            (json!({"endpointId": theirs.id()}), "CALLBACK_ENDPOINT_NOT_FOUND"),
            (json!({"endpointId": "off"}), "CALLBACK_ENDPOINT_NOT_FOUND"),
            (json!({"url": at("/off")}), "CALLBACK_URL_NOT_REGISTERED"),
            (json!({"url": at("/ab")}), "CALLBACK_URL_NOT_REGISTERED"),
            (json!({"url": at("/a").replace("http", "https")}), "CALLBACK_URL_NOT_REGISTERED"),
            (json!({"url": at("/twin/x")}), "CALLBACK_URL_AMBIGUOUS"),
            (json!({"url": at("/a/%2e%2e/admin")}), "INVALID_CALLBACK_URL"),
        ] {
            caller.launch(SHOP, json!({"callback": callback})).is_refused(400, code);
        }
    }

    assert_eq!(admin.get("workflow-runs").json()["meta"]["total"], 0);
    let callback = json!({"url": at("/a/b"), "context": "x".repeat(1022)});
    engineer.launch(SHOP, json!({"callback": callback})).run_id();
    assert!(receiver.next().is_signed_with(deep.text("/secret")));
}
