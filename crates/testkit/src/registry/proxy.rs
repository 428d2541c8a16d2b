use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};

/// A company's proxy: it wants a password, and opens tunnels to one server.
pub struct HostProxy {
    /// With the password.
    pub url: String,
    tunnels: Arc<AtomicUsize>,
}

impl HostProxy {
    pub const PASSWORD: &str = "proxy-password";

    pub fn leading_to(server: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://me:{}@{}", Self::PASSWORD, listener.local_addr().unwrap());
        let proxy = Self { url, tunnels: Arc::default() };
        let (server, tunnels) = (server.to_owned(), Arc::clone(&proxy.tunnels));
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (server, tunnels) = (server.clone(), Arc::clone(&tunnels));
                thread::spawn(move || tunnel(&client, &server, &tunnels));
            }
        });
        proxy
    }

    pub fn tunnels(&self) -> usize {
        self.tunnels.load(Ordering::SeqCst)
    }
}

fn tunnel(mut client: &TcpStream, server: &str, tunnels: &AtomicUsize) -> io::Result<()> {
    let lines = BufReader::new(client).lines().map_while(Result::ok);
    let head = String::from_iter(lines.take_while(|line| !line.is_empty()));
    let login = BASE64_STANDARD.encode(format!("me:{}", HostProxy::PASSWORD));
    if !head.starts_with(&format!("CONNECT {server} ")) || !head.contains(&login) {
        return client.write_all(b"HTTP/1.1 407 No\r\n\r\n");
    }
    let server = TcpStream::connect(server)?;
    tunnels.fetch_add(1, Ordering::SeqCst);
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    let pour = |mut from: &TcpStream, mut to: &TcpStream| {
        let _ = io::copy(&mut from, &mut to);
        to.shutdown(Shutdown::Write)
    };
    thread::scope(|scope| {
        scope.spawn(|| pour(client, &server));
        pour(&server, client)
    })
}
