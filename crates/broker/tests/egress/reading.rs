//! Read-only hosts, and the credentials that the broker adds.

use std::fs;
use std::sync::Arc;

use lockwork_broker::{Rules, SetUp};
use lockwork_testkit::PrivateCa;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client, server};

use crate::rig::{Broker, OK, Server, expect_status, head, rest, send};

const TOKEN: &str = "a-token-for-the-registry";
const UPLOAD: &str = "it is read-only, and this request is an upload";

/// A registry at `/npm/` of a server, which set-up reached.
struct Rig {
    broker: Broker,
    server: Server,
    ca: PrivateCa,
    _home: TempDir,
}

type Client = client::TlsStream<DuplexStream>;
type Origin = server::TlsStream<TcpStream>;

impl Rig {
    async fn start() -> Self {
        Self::with("https", "~/ca.pem", |_| {}).await
    }

    async fn with(scheme: &str, ca_file: &str, adjust: impl FnOnce(&mut Rules)) -> Self {
        let (server, ca, home) =
            (Server::start().await, PrivateCa::generate(), TempDir::new().unwrap());
        let name = &server.name;
        let npmrc = format!("registry={scheme}://{name}/npm/\n//{name}/npm/:_authToken={TOKEN}");
        fs::write(home.path().join(".npmrc"), npmrc).unwrap();
        fs::write(home.path().join("ca.pem"), ca.pem()).unwrap();
        let mut rules =
            Rules { set_up: SetUp::Reached(vec![name.parse().unwrap()]), ..Rules::default() };
        adjust(&mut rules);
        let env = [("HOME", home.path().to_str().unwrap()), ("PIP_CERT", ca_file)];
        Self { broker: Broker::new(&env, rules), server, ca, _home: home }
    }

    /// It trusts the run's authority alone.
    async fn client(&self) -> Client {
        let bundle = self.broker.egress.files().unwrap().unwrap().ca_bundle;
        let mut roots = RootCertStore::empty();
        roots
            .add(CertificateDer::pem_slice_iter(bundle.as_bytes()).last().unwrap().unwrap())
            .unwrap();
        let config = ClientConfig::builder_with_provider(lockwork_trust::crypto());
        let config =
            config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
        let connector = TlsConnector::from(Arc::new(config.with_no_client_auth()));
        let tunnel = self.broker.tunnel(&self.server.name).await;
        connector.connect("localhost".try_into().unwrap(), tunnel).await.unwrap()
    }

    async fn origin(&self) -> std::io::Result<Origin> {
        self.ca.acceptor("localhost").accept(self.server.accept().await).await
    }

    async fn connect(&self) -> (Client, Origin) {
        let (client, origin) = tokio::join!(self.client(), self.origin());
        (client, origin.unwrap())
    }
}

/// Returns the head that the server saw, in lower case.
async fn exchange((client, origin): &mut (Client, Origin), request: &str, reply: &str) -> String {
    send(client, request).await;
    let seen = head(origin).await.to_lowercase();
    send(origin, reply).await;
    seen
}

fn get(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\n\r\n")
}

fn post(path: &str, body: &str) -> String {
    format!("POST {path} HTTP/1.1\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

#[tokio::test]
async fn a_read_keeps_only_harmless_headers_and_its_connection() {
    let rig = Rig::start().await;
    let mut ends = rig.connect().await;
    for method in ["GET", "HEAD"] {
        let request = format!(
            "{method} /a?b HTTP/1.1\r\nAccept: text/html\r\nAuthorization: mine\r\nCookie: a=b\r\n\
             X-HTTP-Method-Override: PUT\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n"
        );
        let expected = format!(
            "{method} /a?b HTTP/1.1\r\nAccept: text/html\r\nHost: {}\r\n\r\n",
            rig.server.name
        );
        assert_eq!(exchange(&mut ends, &request, OK).await, expected.to_lowercase());
        expect_status(&mut ends.0, 200).await;
    }
    assert_eq!(rig.broker.reasons(), [""; 0]);
}

#[tokio::test]
async fn each_upload_is_one_denial_and_no_byte_of_it_leaves() {
    for request in [
        "PUT /npm/a HTTP/1.1\r\nContent-Length: 4\r\nExpect: 100-continue\r\n\r\n",
        "DELETE /npm/a HTTP/1.1\r\n\r\n",
        "GET /a HTTP/1.1\r\nContent-Length: 4\r\n\r\ncode",
        "GET /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n4\r\ncode\r\n0\r\n\r\n",
        &get("/a.git/info/refs?service=git-receive-pack"),
        &post("/a.git/git-upload-pack", "code"),
    ] {
        let rig = Rig::start().await;
        let (mut client, mut origin) = rig.connect().await;
        send(&mut client, request).await;
        expect_status(&mut client, 403).await;
        drop(client);
        assert!(origin.read_u8().await.is_err(), "{request}");
        assert_eq!(rig.broker.reasons(), [UPLOAD], "{request}");
    }
}

#[tokio::test]
async fn a_git_fetch_passes_only_where_git_answered() {
    let rig = Rig::start().await;
    let mut ends = rig.connect().await;
    let from_git =
        OK.replacen("\r\n", "\r\nContent-Type: application/x-git-upload-pack-advertisement\r\n", 1);
    for (repository, reply) in [("/real.git", &*from_git), ("/form", OK)] {
        exchange(
            &mut ends,
            &get(&format!("{repository}/info/refs?service=git-upload-pack")),
            reply,
        )
        .await;
        expect_status(&mut ends.0, 200).await;
    }

    let seen = exchange(&mut ends, &post("/real.git/git-upload-pack", "0000"), OK).await;
    assert!(seen.contains("content-length: 4"), "{seen}");
    expect_status(&mut ends.0, 200).await;

    let large = "0".repeat((2 << 20) + 1);
    for (path, body) in [
        ("/form/git-upload-pack", ""),
        ("/real.git/git-receive-pack", ""),
        ("/real.git/git-upload-pack?service=git-receive-pack", ""),
        ("/real.git/git-upload-pack", &large),
    ] {
        let (mut client, _origin) = rig.connect().await;
        send(&mut client, &post(path, body)).await;
        expect_status(&mut client, 403).await;
    }
}

#[tokio::test]
async fn the_credential_goes_only_with_reads_of_its_registry_even_on_an_allowed_host() {
    let allow = |rules: &mut Rules| rules.operator = rules.read_only().cloned().collect();
    let rig = Rig::with("https", "~/ca.pem", allow).await;
    let mut ends = rig.connect().await;
    for (request, has_token) in [
        (&*get("/npm/a"), true),
        ("GET /npm/a HTTP/1.1\r\nX-HTTP-Method-Override: DELETE\r\n\r\n", true),
        (&get("/other"), false),
        (&get("/npm/%2e%2e/other"), false),
        (&post("/npm/a", ""), false),
    ] {
        let seen = exchange(&mut ends, request, OK).await;
        assert_eq!(seen.contains(&format!("authorization: bearer {TOKEN}")), has_token, "{seen}");
        assert!(!seen.contains("delete"), "{seen}");
        expect_status(&mut ends.0, 200).await;
    }
}

#[tokio::test]
async fn the_credential_never_comes_back() {
    let rig = Rig::start().await;
    let (front, back) = TOKEN.split_at(10);
    for reply in [
        format!(
            "HTTP/1.1 200 {TOKEN}\r\nSet-Cookie: a-token\r\nX-Echo: {TOKEN}\r\nContent-Length: 0\r\n\r\n"
        ),
        format!("HTTP/1.1 401 No\r\nContent-Length: 10\r\n\r\n{front}"),
        format!(
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\na\r\n{front}\r\ne\r\n{back}\r\n0\r\n\r\n"
        ),
    ] {
        let mut ends = rig.connect().await;
        exchange(&mut ends, "GET /npm/a HTTP/1.1\r\nConnection: close\r\n\r\n", &reply).await;
        let mut told = Vec::new();
        let _cut_short = ends.0.read_to_end(&mut told).await;
        let told = String::from_utf8(told).unwrap();
        assert!(!told.contains("a-token"), "{told}");
    }
}

#[tokio::test]
async fn a_body_arrives_as_it_comes() {
    let rig = Rig::start().await;
    let mut ends = rig.connect().await;
    let half = "0123456789".repeat(1000);
    let reply = format!("HTTP/1.1 200 OK\r\nContent-Length: 20000\r\n\r\n{half}");
    exchange(&mut ends, "GET /npm/a HTTP/1.1\r\nConnection: close\r\n\r\n", &reply).await;
    expect_status(&mut ends.0, 200).await;
    ends.0.read_exact(&mut [0; 9000]).await.unwrap();
    send(&mut ends.1, &half).await;
    assert_eq!(rest(&mut ends.0).await, "0123456789".repeat(1100));
}

#[tokio::test]
async fn a_read_survives_a_server_that_hangs_up() {
    let rig = Rig::start().await;
    let mut ends = rig.connect().await;
    exchange(&mut ends, &get("/a"), "").await;
    ends.1.shutdown().await.unwrap();
    ends.1 = rig.origin().await.unwrap();
    exchange(&mut ends, "", OK).await;
    expect_status(&mut ends.0, 200).await;
}

#[tokio::test]
async fn a_server_that_cannot_be_verified_gets_no_request() {
    let rig = Rig::with("https", "~/absent.pem", |_| {}).await;
    let client = async {
        let mut client = rig.client().await;
        send(&mut client, &get("/npm/a")).await;
        expect_status(&mut client, 502).await
    };
    let (told, ()) = tokio::join!(client, async {
        assert!(rig.origin().await.is_err() && rig.origin().await.is_err());
    });
    for part in [&rig.server.name, "SSL_CERT_FILE", "could not read"] {
        assert!(told.contains(part), "{told}");
    }
}

#[tokio::test]
async fn plain_http_is_read_only_too_and_carries_only_its_own_credential() {
    for (scheme, has_token) in [("http", true), ("https", false)] {
        let rig = Rig::with(scheme, "~/ca.pem", |rules| rules.set_up = SetUp::Running).await;
        let url = format!("http://{}/npm/a", rig.server.name);
        let mut client = rig.broker.sent(&get(&url)).await;
        let mut origin = rig.server.accept().await;
        assert_eq!(head(&mut origin).await.contains(TOKEN), has_token);
        send(&mut origin, OK).await;
        expect_status(&mut client, 200).await;
        send(&mut client, &post(&url, "code")).await;
        expect_status(&mut client, 403).await;
        assert_eq!(rig.broker.egress.reached(), [rig.server.name]);
    }
}
