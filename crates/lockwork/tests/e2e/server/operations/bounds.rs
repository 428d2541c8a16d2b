use std::io::Read;

use lockwork_testkit::{Release, Script, Step};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::*;
use crate::world;

#[test]
fn bodies_heads_and_pages_have_limits() {
    let world = world(Script::new());
    let server = world.serve();
    let admin = server.admin();
    let create = |bytes| {
        let mut body = br#"{"name": "a"}"#.to_vec();
        body.resize(bytes, b' ');
        server.admin().send("POST", "users", &body)
    };

    create((1 << 20) + 1).is_refused(413, "PAYLOAD_TOO_LARGE");
    assert_eq!(create(1 << 20).status, 201);
    let long = head(&admin, "GET", "me") + "Padding: " + &"x".repeat(65 << 10) + "\r\n\r\n";
    assert_eq!(status_of(&mut sent(&server, &long)), 431);
    for (query, limit) in [("", 50), ("limit=1", 1), ("limit=100", 100)] {
        assert_eq!(admin.get(&format!("users?{query}")).json()["meta"]["limit"], limit);
    }
    for query in ["limit=0", "limit=101", "limit=x", "offset=-1"] {
        admin.get(&format!("workflow-runs?{query}")).is_refused(400, "INVALID_REQUEST");
    }
}

#[test]
fn a_request_that_does_not_arrive_in_time_is_dropped_but_a_stream_is_not() {
    let release = Release::new();
    let world = world(Script::new().step(Step::says("Done.").held_until(&release)));
    let (server, admin, repository) = serving(&world, ["--drain", "0", "--request-timeout", "2"]);
    let mut stream = stream_of(&server, &admin, &admin.launch(&repository, json!({})).run_id());

    let stalled =
        ["", "GET /healthz HT", &(head(&admin, "POST", "users") + "Content-Length: 9\r\n\r\n{")]
            .map(|text| sent(&server, text));

    let answers = stalled.map(|connection| std::io::read_to_string(connection).unwrap());
    assert_eq!(answers[..2], ["", ""]);
    assert!(
        answers[2].contains("INVALID_REQUEST") && answers[2].contains("over 2 s"),
        "{answers:?}"
    );
    release.release();
    assert!(reaches(&mut stream, "run.ended"));
}

#[test]
fn a_connection_beyond_the_limit_waits_until_another_closes() {
    let world = world(Script::new());
    let server = world.serve_with(["--max-connections", "2"]);
    let request = head(&server.admin(), "GET", "me") + "\r\n";
    let [mut first, mut second, mut third] = [(); 3].map(|()| sent(&server, &request));

    for _ in 0..20 {
        assert!(reaches(&mut first, "200 OK"));
        first.get_mut().write_all(request.as_bytes()).unwrap();
    }
    third.get_ref().set_nonblocking(true).unwrap();
    assert_eq!(third.read(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    third.get_ref().set_nonblocking(false).unwrap();
    assert_eq!(status_of(&mut second), 200);
    drop(second);
    assert_eq!(status_of(&mut third), 200);
}

#[test]
fn a_caller_can_hold_a_thousand_streams_but_no_more_than_the_limit() {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    let release = Release::new();
    let world = world(Script::new().step(Step::says("Done.").held_until(&release)));
    let (server, admin, repository) = serving(&world, ["--drain", "0", "--max-streams", "1000"]);
    let run = admin.launch(&repository, json!({})).run_id();
    admin.post("users", json!({"name": "ann", "role": "ADMIN"})).data();
    let other = admin.with_token(admin.post("tokens?userId=ann", json!({})).data().text("/token"));

    let mut streams = Vec::from_iter((0..1000).map(|_| stream_of(&server, &admin, &run)));

    assert!(streams.iter_mut().all(|stream| status_of(stream) == 200));
    admin.get(&format!("workflow-runs/{run}/events")).is_refused(429, "TOO_MANY_STREAMS");
    assert_eq!(status_of(&mut stream_of(&server, &other, &run)), 200);
    streams.pop();
    eventually(|| status_of(&mut stream_of(&server, &admin, &run)) == 200);
    release.release();
    assert!(streams.iter_mut().all(|stream| reaches(stream, "run.ended")));
}

#[test]
fn thirty_wrong_tokens_bar_guessing_but_not_a_real_token() {
    let world = world(Script::new()).with_env("LOCKWORK_ADMIN_TOKEN", "short");
    let server = world.serve();
    let (guessable, wrong) = (server.client(Some("short")), server.client(Some("wrong")));
    let real = engineer(&guessable);

    (0..30).for_each(|_| wrong.get("me").is_refused(401, "TOKEN_INVALID"));

    wrong.get("me").is_refused(429, "TOO_MANY_SIGN_INS");
    guessable.get("me").is_refused(429, "TOO_MANY_SIGN_INS");
    assert_eq!(real.get("me").data()["name"], "eve");
}

#[test]
fn on_loopback_a_foreign_host_or_origin_is_refused_unless_it_is_the_public_url() {
    let (world, public) = (world(Script::new()), "https://lockwork.example");
    let admits = |server: &Server, headers: &str| match status_of(&mut sent(
        server,
        &format!("GET /healthz HTTP/1.1\r\n{headers}\r\n\r\n"),
    )) {
        403 => false,
        200 => true,
        other => panic!("{other} for {headers}"),
    };
    let plain = world.serve();
    let proxied = world.serve_as(&mut command_with(&world, &[("LOCKWORK_PUBLIC_URL", public)]));

    for (headers, expected) in [
        ("Host: localhost:9", [true, true]),
        ("Host: [::1]:9\r\nOrigin: http://[::1]:9", [true, true]),
        ("Host: other.example", [false, false]),
        ("Host: localhost.other.example", [false, false]),
        ("Accept: */*", [false, false]),
        ("Host: localhost\r\nOrigin: https://other.example", [false, false]),
        ("Host: localhost:9\r\nOrigin: http://localhost:10", [false, false]),
        ("Host: localhost\r\nOrigin: null", [false, false]),
        ("Host: lockwork.example", [false, true]),
        ("Host: localhost\r\nOrigin: https://lockwork.example", [false, true]),
    ] {
        assert_eq!([admits(&plain, headers), admits(&proxied, headers)], expected, "{headers}");
    }
    assert!(
        refusal_of(&world, &[("LOCKWORK_PUBLIC_URL", "lockwork.example")]).contains("not an http")
    );
}
