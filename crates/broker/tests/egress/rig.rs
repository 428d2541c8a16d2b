use std::sync::{Arc, Mutex};

use lockwork_broker::{Denial, Egress, Entrance, Rules, Upstream};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::net::{TcpListener, TcpStream};

pub const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";

pub struct Broker {
    pub egress: Arc<Egress>,
    denials: Arc<Mutex<Vec<Denial>>>,
}

impl Broker {
    pub fn allowing(hosts: &[&str]) -> Self {
        Self::behind(&[], hosts)
    }

    pub fn behind(env: &[(&str, &str)], hosts: &[&str]) -> Self {
        let operator = hosts.iter().map(|host| host.parse().unwrap()).collect();
        Self::new(env, Rules { operator, ..Rules::default() })
    }

    pub fn new(env: &[(&str, &str)], rules: Rules) -> Self {
        let env = env.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let denials = Arc::<Mutex<Vec<Denial>>>::default();
        let heard = Arc::clone(&denials);
        let on_denial = move |denial| heard.lock().unwrap().push(denial);
        Self { egress: Egress::new(rules, Upstream::from_env(&env), on_denial), denials }
    }

    pub fn connect(&self) -> DuplexStream {
        let ((client, connection), egress) = (tokio::io::duplex(1 << 18), self.egress.clone());
        tokio::spawn(async move { egress.serve(&Entrance::PROXY, connection).await });
        client
    }

    pub async fn sent(&self, request: &str) -> DuplexStream {
        let mut client = self.connect();
        send(&mut client, request).await;
        client
    }

    pub async fn tunnel(&self, authority: &str) -> DuplexStream {
        let mut client = self.sent(&connect(authority)).await;
        assert_eq!(head(&mut client).await, "HTTP/1.1 200 OK\r\n\r\n");
        client
    }

    pub fn reasons(&self) -> Vec<String> {
        self.denials.lock().unwrap().iter().map(|denial| denial.reason.clone()).collect()
    }

    pub fn denied_hosts(&self) -> Vec<String> {
        self.denials.lock().unwrap().iter().map(|denial| denial.host.clone()).collect()
    }
}

pub struct Server {
    listener: TcpListener,
    pub port: u16,
    /// `localhost:port`
    pub name: String,
}

impl Server {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        Self { listener, port, name: format!("localhost:{port}") }
    }

    pub async fn accept(&self) -> TcpStream {
        self.listener.accept().await.unwrap().0
    }
}

pub fn get(authority: &str) -> String {
    format!("GET http://{authority}/ HTTP/1.1\r\nHost: {authority}\r\n\r\n")
}

pub fn connect(authority: &str) -> String {
    format!("CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n\r\n")
}

pub async fn send(stream: &mut (impl AsyncWrite + Unpin), text: &str) {
    stream.write_all(text.as_bytes()).await.unwrap();
    stream.flush().await.unwrap();
}

/// Up to and with the next empty line.
pub async fn head(stream: &mut (impl AsyncRead + Unpin)) -> String {
    let mut bytes = Vec::new();
    while !bytes.ends_with(b"\r\n\r\n") {
        bytes.push(stream.read_u8().await.unwrap());
    }
    String::from_utf8(bytes).unwrap()
}

pub async fn rest(stream: &mut (impl AsyncRead + Unpin)) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).await.unwrap();
    text
}

pub async fn expect_status(stream: &mut (impl AsyncRead + Unpin), status: u16) -> String {
    let head = head(stream).await;
    assert!(head.starts_with(&format!("HTTP/1.1 {status} ")), "{head}");
    head
}
