use std::sync::Arc;

use rustls::{ClientConfig, ClientConnection, RootCertStore, ServerConfig};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::rig::{Broker, OK, Server, connect, expect_status, head, rest, send};

fn tls_for_localhost() -> (ClientConfig, ServerConfig) {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(made.cert.der().clone()).unwrap();
    let crypto = lockwork_trust::crypto();
    let client = ClientConfig::builder_with_provider(Arc::clone(&crypto));
    let server = ServerConfig::builder_with_provider(crypto);
    let client = client.with_safe_default_protocol_versions().unwrap();
    let server = server.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    (
        client.with_root_certificates(roots).with_no_client_auth(),
        server.with_single_cert(vec![made.cert.der().clone()], made.signing_key.into()).unwrap(),
    )
}

/// In many small records. An address as `name` leaves the name out.
pub fn hello(name: &'static str) -> Vec<u8> {
    let (mut config, mut bytes) = (tls_for_localhost().0, Vec::new());
    config.max_fragment_size = Some(32);
    let mut client = ClientConnection::new(config.into(), name.try_into().unwrap()).unwrap();
    while client.wants_write() {
        client.write_tls(&mut bytes).unwrap();
    }
    bytes
}

#[tokio::test]
async fn tls_passes_untouched_both_ways() {
    let (server, (client_config, server_config)) = (Server::start().await, tls_for_localhost());
    let tunnel = Broker::allowing(&[&server.name]).tunnel(&server.name).await;
    let upload = "0123456789".repeat(200_000);
    let client = async {
        let connector = TlsConnector::from(Arc::new(client_config));
        let mut stream = connector.connect("localhost".try_into().unwrap(), tunnel).await.unwrap();
        send(&mut stream, &upload).await;
        stream.shutdown().await.unwrap();
        rest(&mut stream).await
    };
    let echo = async {
        let acceptor = TlsAcceptor::from(Arc::new(server_config));
        let mut stream = acceptor.accept(server.accept().await).await.unwrap();
        let received = rest(&mut stream).await;
        send(&mut stream, &received).await;
        stream.shutdown().await.unwrap();
    };
    assert!(tokio::join!(client, echo).0 == upload);
}

#[tokio::test]
async fn a_hello_reaches_the_server_only_if_it_names_the_host() {
    let server = Server::start().await;
    let (address, other) =
        (format!("127.0.0.1:{}", server.port), format!("a.test:{}", server.port));
    for (asked, named, denied) in [
        (&server.name, "LocalHost", None),
        (&address, "127.0.0.1", None),
        (&server.name, "a.test", Some(&other)),
        (&address, "a.test", Some(&other)),
        (&server.name, "127.0.0.1", Some(&server.name)),
    ] {
        let (broker, hello) = (Broker::allowing(&[asked]), hello(named));
        let mut client = broker.tunnel(asked).await;
        client.write_all(&hello).await.unwrap();
        client.shutdown().await.unwrap();
        let mut received = Vec::new();
        server.accept().await.read_to_end(&mut received).await.unwrap();
        assert_eq!(received, if denied.is_some() { Vec::new() } else { hello }, "{named}");
        assert_eq!(broker.denied_hosts(), Vec::from_iter(denied.cloned()));
    }
}

#[tokio::test]
async fn what_is_neither_tls_nor_http_goes_nowhere() {
    let server = Server::start().await;
    for bytes in ["\x16\x03\x01\0\x04junk", "SSH-2.0-client\r\n"] {
        let mut client = Broker::allowing(&[&server.name]).tunnel(&server.name).await;
        send(&mut client, bytes).await;
        client.shutdown().await.unwrap();
        assert_eq!(rest(&mut server.accept().await).await, "");
    }
}

#[tokio::test]
async fn plain_requests_in_a_tunnel_are_checked_too() {
    let server = Server::start().await;
    let broker = Broker::allowing(&[&server.name]);
    let mut client = broker.tunnel(&server.name).await;
    let request = format!("GET /a HTTP/1.1\r\nHost: {}\r\n\r\n", server.name);
    send(&mut client, &request).await;
    let mut origin = server.accept().await;
    assert_eq!(head(&mut origin).await, request);
    send(&mut origin, OK).await;
    expect_status(&mut client, 200).await;

    send(&mut client, "GET /a HTTP/1.1\r\nHost: a.test:80\r\n\r\n").await;
    expect_status(&mut client, 403).await;
    assert_eq!(broker.denied_hosts(), ["a.test"]);
}

#[tokio::test]
async fn a_tunnel_to_an_unlisted_host_is_denied() {
    let (server, broker) = (Server::start().await, Broker::allowing(&["localhost"]));
    expect_status(&mut broker.sent(&connect(&server.name)).await, 403).await;
    assert_eq!(broker.denied_hosts(), [server.name]);
}
