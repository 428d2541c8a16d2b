//! What is sent, and when.

use std::fs;
use std::time::{Duration, Instant};

use lockwork_testkit::{Client, HostProxy, Registry, Script, World};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::receiver::Receiver;
use super::{ENDPOINTS, change, register};
use crate::server::cli::Shell;
use crate::server::company::{Company, SHOP, answering};
use crate::world;

fn launch(client: &Client, endpoint: &str) -> String {
    let more = json!({"queue": true, "callback": {"endpointId": endpoint}});
    client.launch(SHOP, more).run_id()
}

/// Registers the endpoint `ci`, and gives its receiver and its secret.
fn prepare(admin: &Client) -> (Receiver, String) {
    let receiver = Receiver::start();
    let secret = register(admin, "ci", &receiver.origin, json!({})).text("/secret").to_owned();
    (receiver, secret)
}

fn deliveries(admin: &Client) -> Value {
    admin.get(&format!("{ENDPOINTS}/ci/deliveries")).data().0
}

/// The newest delivery, once this attempt at it has ended. No event tells of that.
fn after_attempt(admin: &Client, number: u64) -> Value {
    let deadline = Instant::now() + Duration::from_secs(45);
    loop {
        let it = deliveries(admin)[0].clone();
        if it["attempts"] == number && (it["lastError"].is_string() || it["status"] != "pending") {
            return it;
        }
        assert!(Instant::now() < deadline, "{it}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn let_pass(world: &World, minutes: i64) {
    let db = rusqlite::Connection::open(world.path("home/store/lockwork.db")).unwrap();
    let sql = "UPDATE deliveries SET created_at = created_at - ?1,
        next_attempt_at = next_attempt_at - ?1, give_up_at = give_up_at - ?1";
    db.execute(sql, [minutes * 60_000_000]).unwrap();
}

#[test]
fn a_programs_run_is_told_signed_and_its_secrets_are_kept_nowhere_in_the_clear() {
    let world = world(answering(1)).with_env("LOCKWORK_PUBLIC_URL", "https://lockwork.test");
    let company = Company::within(world);
    let (admin, world) = (company.admin.clone(), &company.world);
    let (receiver, secret) = prepare(&admin);
    let bot = company.principal("bot", "default", json!({}));
    let bot_id = &bot.get("me").data()["id"];
    let url = format!("{}/hooks/a", receiver.origin);

    let callback = json!({"url": format!("{url}?key=hunter2%2F"), "context": {"job": 7}});
    let run = admin.wait(&bot.launch(SHOP, json!({"callback": callback})).run_id());

    let call = receiver.next().answer("200 OK");
    assert_eq!(call.line, "POST /hooks/a?key=hunter2%2F HTTP/1.1");
    assert!(call.is_signed_with(&secret));
    let (id, started_at) = (&call.headers["webhook-id"], &call.json()["run"]["startedAt"]);
    let expected = json!({
        "id": id, "type": "run.completed", "createdAt": run["endedAt"], "context": {"job": 7},
        "launchedBy": {"kind": "service_principal", "id": bot_id},
        "run": {
            "workRequestId": run.request(), "workflowRunId": run.id(), "temporalWorkflowId": null,
            "status": "succeeded", "startedAt": started_at.as_str().unwrap(),
            "endedAt": run["endedAt"], "costUsd": run["usage"]["costUsd"],
            "dashboardUrl": format!("https://lockwork.test/runs/{}", run.id()),
        },
    });
    assert_eq!(call.json(), expected);
    let delivery = after_attempt(&admin, 1);
    let expected = json!({
        "id": id, "endpointId": delivery["endpointId"], "runId": run.id(), "url": url,
        "event": "run.completed", "status": "delivered", "attempts": 1, "createdAt": run["endedAt"],
        "lastAttemptAt": delivery["lastAttemptAt"], "nextAttemptAt": null,
        "lastStatusCode": 200, "lastError": null,
    });
    assert_eq!(delivery, expected);
    let files = fs::read_dir(world.path("home/store")).unwrap().map(|it| it.unwrap().path());
    for file in files.chain([world.path("server.log")]).filter(|it| it.is_file()) {
        let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
        assert!(!text.contains("hunter2") && !text.contains(&secret[6..]), "{file:?}");
    }
}

#[test]
fn a_rerun_and_an_endpoint_that_wants_other_events_are_not_called() {
    let company = Company::new(answering(3));
    let admin = company.admin.clone();
    let (_receiver, _) = prepare(&admin);
    let first = admin.wait(&launch(&admin, "ci"));

    admin.wait(&admin.post(&format!("agent-runs/{}/rerun", first.request()), json!({})).run_id());
    change(&admin, "ci", json!({"events": ["run.waiting_for_human"]})).data();
    admin.wait(&launch(&admin, "ci"));

    let all = deliveries(&admin);
    assert_eq!((&all[0]["runId"], &all[1]), (&first["id"], &Value::Null));
}

#[test]
fn a_failure_is_retried_with_the_same_bytes_until_it_is_dead_and_can_then_be_resent() {
    let company = Company::new(answering(1));
    let (admin, elsewhere) = (company.admin.clone(), Receiver::start());
    let (receiver, old) = prepare(&admin);
    launch(&admin, "ci");

    let first = receiver.next().answer(&format!("307 Go\r\nLocation: {}", elsewhere.origin));
    assert_eq!(after_attempt(&admin, 1)["lastError"], "it answered 307");
    let redeliver = format!("{ENDPOINTS}/ci/deliveries/{}/redeliver", first.headers["webhook-id"]);
    admin.post(&redeliver, Value::Null).is_refused(409, "RUN_CONFLICT");
    let new = admin.post(&format!("{ENDPOINTS}/ci/rotate-secret"), Value::Null).data();
    let_pass(&company.world, 24 * 60);
    let second = receiver.next().answer("500 No");
    assert!(second.is_signed_with(&old) && second.is_signed_with(new.text("/secret")));
    assert_eq!(after_attempt(&admin, 2)["status"], "dead");

    assert_eq!(admin.post(&redeliver, Value::Null).data()["status"], "pending");
    let third = receiver.next().answer("204 Fine");
    assert_eq!(after_attempt(&admin, 3)["status"], "delivered");
    assert!(second.body == first.body && third.body == first.body && elsewhere.is_idle());
    let log = admin.get("admin/audit-log?action=callback.redeliver").data();
    assert_eq!(log[0]["detail"], json!({"deliveryId": third.headers["webhook-id"]}));
}

#[test]
fn each_attempt_obeys_the_endpoint_as_it_is_then() {
    let company = Company::new(answering(1));
    let admin = company.admin.clone();
    let (receiver, _) = prepare(&admin);
    admin.launch(SHOP, json!({"callback": {"url": receiver.origin}})).run_id();
    receiver.next().answer("503 Later");
    let id = after_attempt(&admin, 1)["id"].as_str().unwrap().to_owned();

    change(&admin, "ci", json!({"disabled": true})).data();
    let_pass(&company.world, 1);
    assert_eq!(after_attempt(&admin, 2)["lastError"], "the endpoint is disabled or removed");
    change(&admin, "ci", json!({"disabled": false, "pathPrefix": "/narrow"})).data();
    admin.post(&format!("{ENDPOINTS}/ci/deliveries/{id}/redeliver"), Value::Null).data();

    assert_eq!(after_attempt(&admin, 3)["lastError"], "the endpoint no longer covers the URL");
    assert!(receiver.is_idle());
}

#[test]
fn a_server_sends_what_a_command_in_its_home_has_redelivered() {
    let company = Company::new(answering(1));
    let (shell, receiver) = (Shell { world: &company.world, client: None }, Receiver::start());
    let add = format!("callbacks add ci {} --allow-private-network yes", receiver.origin);
    let secret = shell.types(&add).exits(0).stdout;
    launch(&company.admin, "ci");
    let id = receiver.next().answer("500 No").headers["webhook-id"].clone();
    let_pass(&company.world, 24 * 60);
    receiver.next().answer("404 No");
    after_attempt(&company.admin, 2);

    let listed = shell.types("callbacks deliveries ci").exits(0).stdout;
    shell.types(&format!("callbacks redeliver ci {id}")).exits(0);

    assert!([&id, "dead", "it answered 404"].iter().all(|it| listed.contains(it)), "{listed}");
    assert!(receiver.next().is_signed_with(secret.trim()));
}

#[test]
fn a_silent_receiver_gets_ten_seconds_and_delays_no_other() {
    let company = Company::new(answering(2));
    let (admin, other) = (company.admin.clone(), Receiver::start());
    let (silent, _) = prepare(&admin);
    register(&admin, "other", &other.origin, json!({}));
    launch(&admin, "ci");
    let _held = silent.next();

    launch(&admin, "other");
    other.next().answer("200 OK");

    assert_eq!(deliveries(&admin)[0]["lastError"], Value::Null);
    assert_eq!(after_attempt(&admin, 1)["lastError"], "it did not answer within 10 seconds");
}

#[test]
fn a_killed_servers_run_is_told_once_by_the_servers_that_remain() {
    let mut company = Company::new(Script::new().hangs());
    let (receiver, _) = prepare(&company.admin);
    let others = [company.world.serve(), company.world.serve()];
    let run = launch(&company.admin, "ci");
    company.world.model().wait_for_request(1);

    company.server.signal(Signal::KILL);
    company.server.wait();

    let told = receiver.next().answer("200 OK").json();
    assert_eq!(
        (&told["run"]["workflowRunId"], &told["run"]["status"]),
        (&json!(run), &json!("failed"))
    );
    drop(others);
    assert!(receiver.is_idle());
}

#[test]
fn a_run_that_a_command_closed_is_told_by_the_next_server() {
    let mut company = Company::new(Script::new().hangs());
    let (receiver, _) = prepare(&company.admin);
    let run = launch(&company.admin, "ci");
    company.world.model().wait_for_request(1);
    company.server.signal(Signal::KILL);
    company.server.wait();

    assert_eq!(company.world.runs(["show", &run]).json()["status"], "failed");
    let _next = company.world.serve();

    assert_eq!(receiver.next().json()["run"]["workflowRunId"], run);
}

#[test]
fn a_draining_server_tells_of_its_last_run_and_waits_for_the_answer() {
    let mut company = Company::new(Script::new().hangs());
    let admin = company.admin.clone();
    let (receiver, _) = prepare(&admin);
    launch(&admin, "ci");
    company.world.model().wait_for_request(1);

    company.server.signal(Signal::TERM);

    assert_eq!(receiver.next().answer("200 OK").json()["run"]["status"], "canceled");
    assert!(company.server.wait().success());
    let next = company.world.serve();
    assert_eq!(deliveries(&next.client(admin.token.as_deref()))[0]["status"], "delivered");
}

#[test]
fn https_goes_through_the_hosts_proxy_and_takes_a_certificate_that_the_host_trusts() {
    let site = Registry::start("localhost");
    let proxy = HostProxy::leading_to(&site.host);
    let world =
        world(answering(1)).with_env("HTTPS_PROXY", &proxy.url).with_env("NO_PROXY", "127.0.0.1");
    let server = world.serve();
    let admin = server.admin();
    admin.register(&world, SHOP);
    register(&admin, "ci", &format!("https://{}", site.host), json!({"pathPrefix": "/page"}));
    launch(&admin, "ci");
    let refused = after_attempt(&admin, 1)["lastError"].to_string();
    assert!(refused.contains("SSL_CERT_FILE") && site.seen().is_empty(), "{refused}");

    drop(server);
    let ca = world.path("ca.pem");
    fs::write(&ca, site.ca_pem()).unwrap();
    let_pass(&world, 1);
    let world = world.with_env("SSL_CERT_FILE", ca);
    let server = world.serve();

    assert_eq!(after_attempt(&server.client(admin.token.as_deref()), 2)["status"], "delivered");
    assert_eq!((site.seen()[0].method.as_str(), proxy.tunnels()), ("POST", 2));
}
