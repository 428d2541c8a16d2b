use lockwork_testkit::{Script, Step, Tokens, Wire};

use super::*;
use crate::world;

fn figure(admin: &Client, series: &str) -> Option<f64> {
    let answer = admin.get("/metrics");
    assert_eq!(answer.status, 200, "{}", answer.text);
    answer.text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

#[test]
fn runs_and_their_spend_are_counted() {
    let tokens = Tokens { input: 1000, output: 100, cache_read: 0, cache_write: 0 };
    let world = world(Script::new().step(Step::says("Done.").using(tokens)).hangs().says("Done."));
    let (_server, admin, repository) = serving(&world, ["--drain", "0"]);
    one_run_at_a_time(&admin);
    let launch = || admin.launch(&repository, json!({"queue": true})).run_id();

    admin.wait(&launch());
    let (stuck, queued) = (launch(), launch());
    world.model().wait_for_request(2);

    let model = Wire::Messages.model();
    for (series, value) in [
        (r#"lockwork_runs{status="queued"}"#, 1.),
        (r#"lockwork_runs{status="running"}"#, 1.),
        ("lockwork_run_queue_wait_seconds_count", 2.),
        (&format!(r#"lockwork_model_tokens_total{{kind="input",model="{model}"}}"#), 1000.),
        (&format!(r#"lockwork_model_cost_usd_total{{model="{model}"}}"#), 0.003),
    ] {
        assert_eq!(figure(&admin, series), Some(value), "{series}");
    }
    admin.post(&format!("workflow-runs/{stuck}/cancel"), json!({})).data();
    admin.wait(&queued);
    eventually(|| figure(&admin, "lockwork_run_duration_seconds_count") == Some(3.));
    let ended = |labels| figure(&admin, &format!("lockwork_runs_ended_total{{{labels}}}"));
    assert_eq!(ended(r#"code="",status="succeeded""#), Some(2.));
    assert_eq!(ended(r#"code="RUN_CANCELED",status="canceled""#), Some(1.));
    assert!(figure(&admin, "process_resident_memory_bytes") > Some(1e6));
}

#[test]
fn requests_are_counted_by_pattern_and_only_an_admin_sees_them() {
    let world = world(Script::new());
    let server = world.serve();
    let admin = server.admin();
    for name in ["abcd0001", "abcd0002"] {
        admin.get(&format!("workflow-runs/{name}"));
        admin.get(&format!("/{name}"));
        let request = format!("{name} /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n");
        assert_eq!(status_of(&mut sent(&server, &request)), 405);
    }

    for labels in [
        r#"method="GET",route="/api/v1/workflow-runs/{id}",status="404""#,
        r#"method="GET",route="unmatched",status="404""#,
        r#"method="OTHER",route="/healthz",status="405""#,
    ] {
        assert_eq!(figure(&admin, &format!("lockwork_http_requests_total{{{labels}}}")), Some(2.));
    }
    assert!(!admin.get("/metrics").text.contains("abcd000"));
    server.client(None).get("/metrics").is_refused(401, "UNAUTHORIZED");
    engineer(&admin).get("/metrics").is_refused(403, "FORBIDDEN");
}
