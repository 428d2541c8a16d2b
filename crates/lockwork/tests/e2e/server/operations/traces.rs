use std::io::Read;
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use bstr::ByteSlice;
use lockwork_testkit::Script;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;

use super::*;
use crate::{configured, doing, world};

/// Its URL, and the head and body of each request to it.
fn collector() -> (String, Receiver<(String, Vec<u8>)>) {
    let (listener, (sender, received)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let mut stream = BufReader::new(stream.unwrap());
            let head: Vec<_> =
                (&mut stream).lines().map(Result::unwrap).take_while(|it| !it.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: "));
            let mut body = vec![0; length.unwrap().parse().unwrap()];
            stream.read_exact(&mut body).unwrap();
            sender.send((head.join("\n"), body)).unwrap();
            let answer = b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\nconnection: close\r\n\r\n";
            stream.get_mut().write_all(answer).unwrap();
        }
    });
    (url, received)
}

fn spans_in(received: Receiver<(String, Vec<u8>)>, path: &str) -> Vec<Span> {
    let decoded = received.try_iter().flat_map(|(head, body)| {
        assert!(head.starts_with(&format!("POST {path} ")), "{head}");
        assert!(!body.contains_str("private-"));
        ExportTraceServiceRequest::decode(&*body).unwrap().resource_spans
    });
    decoded.flat_map(|it| it.scope_spans).flat_map(|it| it.spans).collect()
}

/// The name of each phase of the one run, in the order of their ends, and whether it failed.
fn phases_of(spans: &[Span]) -> Vec<(&str, bool)> {
    let run = spans.iter().find(|span| span.name == "run").unwrap();
    let phases = spans.iter().filter(|span| span.parent_span_id == run.span_id).inspect(|span| {
        let (start, end) = (span.start_time_unix_nano, span.end_time_unix_nano);
        assert!(
            [run.start_time_unix_nano, start, end, run.end_time_unix_nano].is_sorted(),
            "{span:?}"
        );
    });
    phases.map(|span| (&*span.name, span.status.as_ref().is_some_and(|it| it.code == 2))).collect()
}

#[test]
fn a_run_is_traced_beneath_the_callers_own_span() {
    let (url, received) = collector();
    let world =
        configured("setup: echo private-a\nverify: echo private-b", doing("echo private-c > a"))
            .with_env("OTEL_EXPORTER_OTLP_ENDPOINT", url);
    let (server, admin, repository) = serving(&world, []);
    let parent = format!("00-{}-{}-01", "ab".repeat(16), "cd".repeat(8));

    let launch = json!({"prompt": "private-prompt", "deliver": "branch"});
    admin.wait(&admin.with_header("traceparent", &parent).launch(&repository, launch).run_id());
    admin.with_header("traceparent", "private-nonsense").get("me?private-query").data();
    drop(server);

    let spans = spans_in(received, "/v1/traces");
    let named = |name| spans.iter().find(|span| span.name == name).unwrap();
    let (request, run) = (named("POST /api/v1/agent-runs"), named("run"));
    assert_eq!((&*request.trace_id, &*request.parent_span_id), (&[0xab; 16][..], &[0xcd; 8][..]));
    assert_eq!((&run.trace_id, &run.parent_span_id), (&request.trace_id, &request.span_id));
    assert!(named("GET /api/v1/me").parent_span_id.is_empty());
    let model = "model call";
    let all =
        ["queue", "fetch", "set-up", model, "tool", model, "verification", model, "gate", "push"];
    let phases = phases_of(&spans);
    assert_eq!(phases, all.map(|name| (name, false)));
    assert!(log_of(&world).contains(&"ab".repeat(16)));
}

#[test]
fn a_refusal_shows_as_a_failed_gate_at_the_endpoint_for_traces() {
    let (url, received) = collector();
    let world = world(doing("mkdir -p .github/workflows; echo a > .github/workflows/a.yml"))
        .with_env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", format!("{url}/own"));
    let (server, admin, repository) = serving(&world, []);

    admin.wait(&admin.launch(&repository, json!({"deliver": "branch"})).run_id());
    drop(server);

    assert_eq!(phases_of(&spans_in(received, "/own")).last(), Some(&("gate", true)));
}

#[test]
fn the_usual_variables_name_the_service_add_headers_and_turn_it_off() {
    let (url, received) = collector();
    let world = world(Script::new())
        .with_env("OTEL_EXPORTER_OTLP_ENDPOINT", url)
        .with_env("OTEL_EXPORTER_OTLP_HEADERS", "x-key=for-the-collector")
        .with_env("OTEL_SERVICE_NAME", "our-agents");
    let sent_with = |variables: &[(&str, &str)]| {
        let server = world.serve_as(&mut command_with(&world, variables));
        server.client(None).get("/healthz").data();
        drop(server);
        received.try_recv().ok()
    };

    let (head, body) = sent_with(&[]).unwrap();

    assert!(head.contains("x-key: for-the-collector") && body.contains_str("our-agents"));
    assert_eq!(sent_with(&[("OTEL_SDK_DISABLED", "true")]), None);
    assert_eq!(sent_with(&[("OTEL_TRACES_SAMPLER", "always_off")]), None);
}

#[test]
fn a_wrong_setting_stops_the_start_and_a_broken_collector_stops_nothing() {
    let broken = TcpListener::bind("127.0.0.1:0").unwrap();
    let (name, url) =
        ("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", broken.local_addr().unwrap()));
    std::thread::spawn(move || broken.incoming().for_each(drop));
    let world = world(Script::new()).with_env(name, url);

    assert!(refusal_of(&world, &[(name, "localhost:4318")]).starts_with(name));
    assert!(
        refusal_of(&world, &[("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")]).contains("http/protobuf")
    );
    world.serve().admin().get("me").data();
    assert!(!log_lines(&log_of(&world), "the trace collector cannot be reached").is_empty());
}
