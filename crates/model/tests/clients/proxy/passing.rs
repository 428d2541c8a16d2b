use std::net::Ipv4Addr;

use http_body_util::{BodyExt, Full};
use hyper::Request;
use lockwork_model::{Proxy, Settings};
use lockwork_testkit::{Release, Script, ScriptedModel, Step, Wire};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::{CLOSED, OPEN, Stand, always_done, read};
use crate::rig::{metered, raw_stream};

#[tokio::test]
async fn the_token_is_swapped_for_the_key_on_a_connection_that_is_kept() {
    for wire in Wire::ALL {
        let stand = Stand::new(wire, always_done());
        let mut connection = stand.connect().await;
        for _ in 0..2 {
            connection.ready().await.unwrap();
            let mut request = stand.request(stand.body(json!({})));
            for name in ["session-id", "cookie", "openai-project", "accept-encoding"] {
                request.headers_mut().insert(name, "given".parse().unwrap());
            }
            assert_eq!(read(connection.send_request(request).await.unwrap()).await.0, 200);
        }
        let sent = stand.server.wait_for_request(2);
        let key = sent.header("x-api-key").or(sent.header("authorization")).unwrap();
        assert!(key.ends_with(ScriptedModel::KEY));
        let given = sent.headers.iter().filter(|(_, value)| *value == "given");
        assert_eq!(Vec::from_iter(given.map(|(name, _)| name.as_str())), ["session-id"]);
        assert!(!format!("{:?}", sent.headers).contains(stand.proxy.token()));
    }
}

#[tokio::test]
async fn only_the_runs_token_endpoint_and_model_pass() {
    let stand = Stand::new(Wire::Messages, always_done());
    let other_run = Stand::new(Wire::Messages, always_done());
    let token = stand.proxy.token();
    for (method, path, token, status) in [
        ("POST", "/v1/messages", other_run.proxy.token(), 401),
        ("POST", "/v1/messages", &token[..token.len() - 1], 401),
        ("POST", "/v1/messages", "", 401),
        ("GET", "/v1/messages", token, 404),
        ("POST", "/v1/messages/batches", token, 404),
        ("POST", "/v1/messages/../files", token, 404),
        ("POST", "/v1/responses", token, 404),
    ] {
        let request = Request::builder().method(method).uri(path).header("x-api-key", token);
        let request = request.body(stand.body(json!({})).into()).unwrap();
        assert_eq!(stand.send(request).await.status(), status, "{method} {path}");
    }
    let (status, text) = stand.call_with(stand.body(json!({"model": "claude-fable-5"}))).await;
    assert_eq!(status, 400);
    assert!(text.contains("only `claude-sonnet-5-6`, not `claude-fable-5`"), "{text}");
    assert!(stand.server.requests().is_empty() && stand.books.asks().is_empty());

    let request = Request::post("/v1/messages").header("Authorization", format!("bearer {token}"));
    let request = request.body(stand.body(json!({})).into()).unwrap();
    assert_eq!(stand.send(request).await.status(), 200);
}

#[tokio::test]
async fn tokens_are_counted_without_the_provider() {
    let stand = Stand::new(Wire::Messages, always_done());
    let mut request = stand.request(stand.body(json!({"system": "x".repeat(3000)})));
    *request.uri_mut() = "/v1/messages/count_tokens?beta=true".parse().unwrap();
    assert_eq!(read(stand.send(request).await).await, (200, r#"{"input_tokens":1035}"#.into()));
    assert!(stand.server.requests().is_empty());
}

#[tokio::test]
async fn only_betas_that_are_known_to_be_harmless_pass() {
    let asked = "interleaved-thinking-2025-05-14, web-fetch-2025-09-10,files-api-2025-04-14,\
                 fast-mode-2026-02-01,something-new-2027-01-01";
    for (rules, passed) in [
        (CLOSED, "interleaved-thinking-2025-05-14"),
        (OPEN, "interleaved-thinking-2025-05-14,web-fetch-2025-09-10"),
    ] {
        let stand = Stand::under(rules, Wire::Messages, always_done());
        let mut request = stand.request(stand.body(json!({})));
        request.headers_mut().insert("anthropic-beta", asked.parse().unwrap());
        read(stand.send(request).await).await;
        assert_eq!(stand.server.wait_for_request(1).header("anthropic-beta"), Some(passed));
    }
}

#[tokio::test]
async fn the_operators_betas_add_to_the_programs() {
    let mut settings = Settings::default();
    settings.provider_mut("anthropic").add_header("anthropic-beta", "theirs").unwrap();
    let stand = Stand::with_settings(settings, CLOSED, Wire::Messages, always_done());
    let mut request = stand.request(stand.body(json!({})));
    request.headers_mut().insert("anthropic-beta", "effort-2025-11-24".parse().unwrap());
    read(stand.send(request).await).await;
    let sent = stand.server.wait_for_request(1).headers;
    assert_eq!(Vec::from_iter(sent.get_all("anthropic-beta")), ["effort-2025-11-24", "theirs"]);
}

#[tokio::test]
async fn a_key_that_is_split_between_two_chunks_is_masked() {
    let key = ScriptedModel::KEY;
    let provider = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let url = format!("http://{}", provider.local_addr().unwrap());
    let mut stand = Stand::new(Wire::Messages, Script::new());
    let env = stand.server.env(stand.wire).into_iter().chain([("ANTHROPIC_BASE_URL".into(), url)]);
    stand.proxy = Proxy::new(metered(env, Settings::default(), &stand.books), CLOSED).unwrap();

    let (mut response, mut connection) = tokio::join!(stand.start(), async {
        let (mut connection, _) = provider.accept().await.unwrap();
        let mut request = Vec::new();
        while !request.ends_with(b"}") {
            connection.read_buf(&mut request).await.unwrap();
        }
        let start = format!("HTTP/1.1 200 OK\r\n\r\n: one\n: {}", &key[..20]);
        connection.write_all(start.as_bytes()).await.unwrap();
        connection
    });
    assert_eq!(response.frame().await.unwrap().unwrap().into_data().unwrap(), ": one\n");
    connection.write_all(format!("{}\n", &key[20..]).as_bytes()).await.unwrap();
    drop(connection);
    assert_eq!(read(response).await.1, ": ***\n");
}

#[tokio::test]
async fn request_and_reply_pass_byte_for_byte() {
    let stream = ": hello\r\n\r\nevent: new\r\ndata:{\"type\":\"new\" , \"é\":1.50}\r\n\r\n\
                  data: {\"type\":\"message_stop\"}\n\n: bye";
    let request = r#" { "max_tokens" : 50, "new": {"a": [1e3, "\u00e9"]}, "stream":true,
        "model":"claude-sonnet-5-6", "messages":[{"role":"user","content":"a\/b"}] } "#;
    let stand = Stand::new(Wire::Messages, Script::new().step(raw_stream(stream)));
    assert_eq!(stand.call_with(request).await, (200, stream.to_owned()));
    assert_eq!(stand.server.wait_for_request(1).body, request);
}

#[tokio::test]
async fn the_start_of_a_stream_arrives_before_its_end_is_made() {
    for wire in Wire::ALL {
        let release = Release::new();
        let stand =
            Stand::new(wire, Script::new().step(Step::says("startfinal").held_until(&release)));
        let mut response = stand.start().await;
        let mut text = String::new();
        while !text.contains(r#""start""#) {
            let frame = response.frame().await.unwrap().unwrap();
            text += str::from_utf8(frame.data_ref().unwrap()).unwrap();
        }
        release.release();
        assert!(read(response).await.1.contains(r#""final""#));
    }
}

#[tokio::test]
async fn heads_and_bodies_are_bounded() {
    let stand = Stand::new(Wire::Chat, always_done());
    let mut request = stand.request(stand.body(json!({})));
    request.headers_mut().insert("x-long", "x".repeat(400_000).parse().unwrap());
    let refused = stand.connect().await.send_request(request).await;
    assert!(refused.is_err() || refused.unwrap().status() == 431);

    let (mut near, far) = tokio::io::duplex(1024);
    let (token, length) = (stand.proxy.token(), (32 << 20) + 1);
    let head = format!(
        "POST /v1/chat/completions HTTP/1.1\r\nx-api-key: {token}\r\ncontent-length: {length}\r\n\r\n"
    );
    near.write_all(head.as_bytes()).await.unwrap();
    stand.proxy.clone().serve(far).await;
    let mut answer = String::new();
    near.read_to_string(&mut answer).await.unwrap();
    assert!(answer.starts_with("HTTP/1.1 413") && answer.contains("32 MiB"), "{answer}");

    for (body, reason) in [
        (stand.body(json!({"many": vec![0; 500_000]})), "over 500000 values"),
        ("[".repeat(100_000), "recursion limit"),
    ] {
        let (status, text) = stand.call_with(body).await;
        assert!(status == 400 && text.contains(reason), "{text}");
    }
    assert!(stand.server.requests().is_empty());
}

#[tokio::test]
async fn a_ninth_call_waits_for_one_of_eight_to_end() {
    let release = Release::new();
    let script = Script::new().step(Step::says("The first.").held_until(&release));
    let stand = Stand::new(Wire::Chat, script.otherwise(|_| Step::hangs()));
    let _eight = futures::future::join_all((0..8).map(|_| stand.start())).await;
    let (ninth, ()) = tokio::join!(stand.start(), async {
        // A whole exchange on a later connection, by when the ninth has been read.
        stand.send(Request::new(Full::default())).await;
        assert_eq!(stand.books.asks().len(), 8);
        release.release();
    });
    assert_eq!((ninth.status().as_u16(), stand.books.open()), (200, 8));
}
