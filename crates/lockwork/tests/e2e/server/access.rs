//! Who reaches what, beyond the status of each route.

use lockwork_testkit::{Script, fake_token};
use serde_json::{Value, json};

use super::company::{Company, SHOP, answering, column};

#[test]
fn what_a_caller_cannot_reach_is_in_no_list_no_total_and_no_error() {
    let company = Company::new(answering(2));
    company.admin.post("organizations", json!({"name": "rival"})).data();
    company.team("theirs", "rival");
    let (them, theirs) =
        (company.person("them", "theirs", "LEAD"), company.repository(SHOP, "theirs"));
    let own = them.wait(&them.launch(SHOP, json!({})).run_id());
    let other = company.admin.wait(&company.admin.launch(&company.shop, json!({})).run_id());

    for (list, field, only) in [
        ("workflow-runs", "id", own.id()),
        ("work-requests", "id", own.request()),
        ("repositories", "id", &theirs),
        ("organizations", "name", "rival"),
        ("teams", "name", "theirs"),
        ("users", "name", "them"),
        ("usage?by=person", "name", "them"),
    ] {
        let page = them.get(list).json();
        assert_eq!(
            (column(&page["data"], field), &page["meta"]["total"]),
            (vec![only.to_owned()], &json!(1)),
            "{list}"
        );
    }
    assert_eq!(
        them.get(&format!("workflow-runs?workRequestId={}", other.request())).data().0,
        json!([])
    );
    let absent = "f".repeat(32);
    for (route, hidden) in [
        ("workflow-runs", other.id()),
        ("work-requests", other.request()),
        ("repositories", &company.shop),
    ] {
        let answer = |id: &str| them.get(&format!("{route}/{id}")).text.replace(id, "ID");
        assert_eq!(answer(hidden), answer(&absent));
    }
    them.get(&format!("workflow-runs/{absent}")).is_refused(404, "AGENT_RUN_NOT_FOUND");
    company.admin.launch(SHOP, json!({})).is_refused(400, "AMBIGUOUS_ID");
}

#[test]
fn a_share_reaches_only_members_of_the_repositorys_organization() {
    let company = Company::new(answering(1));
    company.admin.post("organizations", json!({"name": "partner"})).data();
    company.team("theirs", "partner");
    let them = company.person("them", "theirs", "ENGINEER");
    company.share("theirs", json!({}));
    them.launch(SHOP, json!({})).is_refused(404, "CONNECTION_NOT_FOUND");

    company.admin.put("organizations/default/members/them", Value::Null).data();
    them.launch(SHOP, json!({})).is_refused(403, "REPOSITORY_VIEW_ONLY");

    company.share("theirs", json!({"canLaunch": true}));
    company.grant("users/them");
    them.launch(SHOP, json!({"deliver": "branch"})).is_refused(403, "FORBIDDEN");
    let run = them.wait(&them.launch(SHOP, json!({})).run_id());
    assert_eq!(run["teamId"], company.admin.get("teams/default").data()["id"]);
    them.post(&format!("workflow-runs/{}/publish", run.id()), Value::Null)
        .is_refused(403, "FORBIDDEN");
}

#[test]
fn a_token_is_stored_hashed_and_ends_with_its_time_its_revocation_or_its_user() {
    let company = Company::new(Script::new());
    let person = company.person("ann", "default", "ENGINEER");
    let issue = || person.post("tokens", json!({"name": "laptop", "expiresInDays": 1})).data();
    let (revoked, expired) = (issue(), issue());
    let database = company.world.path("home/store/lockwork.db");
    for file in [database.clone(), database.with_extension("db-wal")] {
        let stored = String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned();
        assert!(!stored.contains(revoked.text("/token")));
    }
    assert!(!person.get("tokens").text.contains(revoked.text("/token")));

    person.call("DELETE", &format!("tokens/{}", revoked.id()), Value::Null).data();
    let age = "UPDATE records SET body = json_set(body, '$.expiresAt', '2001-01-01T00:00:00Z'),
        revision = (SELECT MAX(revision) + 1 FROM records) WHERE body ->> 'id' = ?1";
    rusqlite::Connection::open(database).unwrap().execute(age, [expired.id()]).unwrap();

    person.with_token(revoked.text("/token")).get("me").is_refused(401, "TOKEN_INVALID");
    person.with_token(expired.text("/token")).get("me").is_refused(401, "TOKEN_EXPIRED");
    company.server.client(None).get("me").is_refused(401, "UNAUTHORIZED");
    company.patch("users/ann", json!({"isActive": false}));
    person.get("me").is_refused(401, "TOKEN_INVALID");
    company
        .admin
        .call("PATCH", "users/admin", json!({"role": "LEAD"}))
        .is_refused(400, "INVALID_REQUEST");
}

#[test]
fn a_stream_ends_when_its_reader_loses_access() {
    let company = Company::new(Script::new().hangs());
    let person = company.person("ann", "default", "ENGINEER");
    let run = person.launch(SHOP, json!({})).run_id();
    company.world.model().wait_for_request(1);
    let stream = person.open_stream(&format!("workflow-runs/{run}/events"));

    company.admin.call("DELETE", "teams/default/members/ann", Value::Null).data();
    company.cancel(&run);

    assert!(!std::io::read_to_string(stream).unwrap().contains("run.ended"));
}

#[test]
fn a_service_principal_reaches_only_its_own_runs_within_its_scopes_list_and_limits() {
    let company = Company::new(Script::new().hangs().says("Done."));
    let other = company.repository("acme/other", "default");
    let bot = company.principal("bot", "default", json!({"maxInFlight": 1, "maxRunsPerDay": 2}));
    let path = "teams/default/service-principals/bot";

    bot.launch(&other, json!({})).is_refused(404, "CONNECTION_NOT_FOUND");
    let first = bot.launch(SHOP, json!({})).run_id();
    company.world.model().wait_for_request(1);
    bot.launch(SHOP, json!({"queue": true})).is_refused(429, "SERVICE_IN_FLIGHT_LIMIT_REACHED");
    let run = bot.get(&format!("workflow-runs/{first}")).data();
    assert_eq!(
        run["launchedBy"],
        json!({"kind": "service_principal", "id": bot.get("me").data().id()})
    );
    bot.get(&format!("workflow-runs/{first}/events")).is_refused(401, "SERVICE_TOKEN_NOT_ALLOWED");
    bot.post(&format!("workflow-runs/{first}/cancel"), Value::Null).data();
    assert_eq!(company.admin.wait(&first)["status"], "canceled");
    company.admin.wait(&bot.launch(SHOP, json!({})).run_id());
    bot.launch(SHOP, json!({})).is_refused(429, "SERVICE_DAILY_LIMIT_REACHED");

    company.patch(path, json!({"scopes": ["runs:cancel"]}));
    bot.get(&format!("workflow-runs/{first}")).is_refused(403, "INSUFFICIENT_SCOPE");
    assert_eq!(
        bot.post(&format!("workflow-runs/{first}/cancel"), Value::Null).data()["result"],
        json!(null)
    );
    company.patch(path, json!({"disabled": true}));
    bot.get("me").is_refused(403, "SERVICE_PRINCIPAL_DISABLED");

    let token =
        |days: Value| company.admin.post(&format!("{path}/tokens"), json!({"expiresInDays": days}));
    for days in [json!(null), json!(0), json!(366)] {
        token(days).is_refused(400, "INVALID_REQUEST");
    }
    token(json!(365)).data();
    token(json!(1)).is_refused(409, "SERVICE_TOKEN_LIMIT_REACHED");
}

#[test]
fn a_service_principal_launches_only_where_its_team_may() {
    let company = Company::new(Script::new());
    company.team("guests", "default");
    let lead = company.person("lead", "guests", "LEAD");
    let wanted = json!({"name": "bot", "scopes": ["runs:agent"], "connectionIds": [SHOP]});
    lead.post("teams/guests/service-principals", wanted).is_refused(404, "CONNECTION_NOT_FOUND");

    let bot = company.principal("bot", "guests", json!({}));

    bot.launch(SHOP, json!({})).is_refused(403, "SERVICE_CONNECTION_NOT_ALLOWED");
}

#[test]
fn a_lead_registers_only_https_urls_on_allowed_hosts() {
    let company = Company::new(Script::new());
    let lead = company.person("lead", "default", "LEAD");
    let register = |url: &str| {
        lead.post("repositories", json!({"name": format!("n{}", url.len()), "url": url}))
    };
    let own = "https://git.example.test:8443/acme/a.git";
    for url in [
        company.world.origin().path().to_str().unwrap(),
        "/no/such/folder",
        "file:///etc",
        "git@github.com:acme/a.git",
        "http://github.com/acme/a",
        "https://github.com.example.test/a",
        "https://github.com@example.test/a",
        own,
    ] {
        register(url).is_refused(422, "REPO_HOST_NOT_ALLOWED");
    }
    let hosts = |hosts: Value| {
        company
            .admin
            .put("admin/platform-settings", json!({"github.repositoryHosts": hosts}))
            .data()
    };
    hosts(json!(["git.example.test:8443"]));
    let token = fake_token();
    let registered = register(&own.replace("//", &format!("//me:{token}@"))).data();
    assert_eq!((registered.text("/url"), &registered["hasCredential"]), (own, &json!(true)));
    assert!(!company.admin.get("admin/audit-log").text.contains(&token));

    hosts(json!([]));
    lead.launch(registered.id(), json!({})).is_refused(422, "REPO_HOST_NOT_ALLOWED");
    lead.post("repositories", json!({"name": "ACME/Shop", "url": own}))
        .is_refused(409, "ALREADY_EXISTS");
}

#[test]
fn only_an_admins_word_opens_a_private_address() {
    let listener = std::net::TcpListener::bind("127.0.0.2:0").unwrap();
    let host = listener.local_addr().unwrap().to_string();
    drop(listener);
    let fetch = |script: Script, _| script.bash(format!("curl -s {host}")).says("Done.");
    let company = Company::new((0..4).fold(Script::new(), fetch));
    let (admin, member) = (&company.admin, &company.person("ann", "default", "ENGINEER"));

    for (first, second, denials) in [(admin, member, [0, 1]), (member, admin, [1, 1])] {
        let run = first.wait(&first.launch(SHOP, json!({"allowHosts": [host]})).run_id());
        let again = second.wait(
            &second.post(&format!("agent-runs/{}/rerun", run.request()), Value::Null).run_id(),
        );
        assert_eq!(
            [run, again].map(|run| run["result"]["deniedHosts"].as_array().unwrap().len()),
            denials
        );
    }
}

#[test]
fn a_registered_path_has_the_settings_of_its_branch_and_not_of_its_checkout() {
    let company = Company::new(crate::doing("echo $FROM > a"));
    company.world.origin().write(".lockwork.yml", "env: {FROM: branch}").commit("Configure");
    company.world.origin().write(".lockwork.yml", "env: {FROM: checkout}");

    let run = company.admin.wait(&company.admin.launch(SHOP, json!({})).run_id());

    assert!(run.diff().ends_with("+branch\n"), "{}", run.diff());
}

#[test]
fn a_critical_finding_stands_only_in_its_own_organization() {
    let critical = json!([{"severity": "CRITICAL", "file": "a", "description": "Ours alone."}]);
    let write = |script: Script, _| script.writes("a", "a").says("Done.");
    let company =
        Company::new((0..3).fold(Script::new(), write).review_finds(critical).approves_review());
    company.admin.post("organizations", json!({"name": "rival"})).data();
    let theirs = company.repository("rival/shop", &company.team("theirs", "rival"));

    let gates = [&company.shop, &theirs, &company.shop].map(|repository| {
        let run = company.admin.launch(repository, json!({"deliver": "branch"})).run_id();
        company.admin.wait(&run).text("/result/gate").to_owned()
    });

    assert_eq!(gates, ["refused", "passed", "refused"]);
}

#[test]
fn the_audit_log_says_who_launched_admitted_and_changed_what() {
    let company = Company::new(crate::doing("printf '\\0' > a.bin"));
    let lead = company.person("lead", "default", "LEAD");
    company.grant("users/lead");
    let run = lead.wait(&lead.launch(SHOP, json!({})).run_id());
    let admitted =
        lead.post(&format!("workflow-runs/{}/publish", run.id()), json!({"admit": ["a.bin"]}));
    assert_eq!(
        company.world.origin().changed_files(lead.wait(&admitted.run_id()).branch()),
        ["a.bin"]
    );
    company.set("", "agentRunMaxSteps", 9);

    let [launch, admit, change] =
        ["run.launch", "run.admit", "settings.change"].map(|it| company.audited(it).remove(0));

    assert_eq!(
        (&launch["actor"]["id"], &launch["target"]),
        (&lead.get("me").data()["id"], &run["id"])
    );
    assert_eq!(admit["detail"]["publishes"]["admit"], json!(["a.bin"]));
    assert_eq!(change["detail"], json!({"workspace.agentRunMaxSteps": 9}));
}
