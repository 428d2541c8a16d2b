//! A team's own server, which answers when and how its test says.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::hmac;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::Value;

pub struct Receiver {
    listener: TcpListener,
    pub origin: String,
}

pub struct Call {
    stream: TcpStream,
    /// The request's first line.
    pub line: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Receiver {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        Self { origin: format!("http://{}", listener.local_addr().unwrap()), listener }
    }

    #[track_caller]
    pub fn next(&self) -> Call {
        assert!(self.is_called_within(45), "no callback came");
        let stream = self.listener.accept().unwrap().0;
        let mut reader = BufReader::new(&stream);
        let mut head = (&mut reader).lines().map(Result::unwrap).take_while(|it| !it.is_empty());
        let line = head.next().unwrap();
        let headers = BTreeMap::from_iter(head.map(|header| {
            let (name, value) = header.split_once(": ").unwrap();
            (name.to_lowercase(), value.to_owned())
        }));
        let mut body = String::new();
        reader.take(headers["content-length"].parse().unwrap()).read_to_string(&mut body).unwrap();
        Call { stream, line, headers, body }
    }

    /// Nothing has come that `next` has not given.
    pub fn is_idle(&self) -> bool {
        !self.is_called_within(0)
    }

    fn is_called_within(&self, seconds: i64) -> bool {
        let patience = Timespec { tv_sec: seconds, tv_nsec: 0 };
        poll(&mut [PollFd::new(&self.listener, PollFlags::IN)], Some(&patience)) == Ok(1)
    }
}

impl Call {
    /// `head` is a status, and any headers. The body never ends while the call is held.
    pub fn answer(self, head: &str) -> Self {
        write!(&self.stream, "HTTP/1.1 {head}\r\n\r\n").unwrap();
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    pub fn is_signed_with(&self, secret: &str) -> bool {
        let [id, time, signatures] =
            ["id", "timestamp", "signature"].map(|it| &self.headers[&format!("webhook-{it}")]);
        let key = BASE64_STANDARD.decode(secret.strip_prefix("whsec_").unwrap()).unwrap();
        let content = format!("{id}.{time}.{}", self.body);
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), content.as_bytes());
        let is_fresh = (jiff::Timestamp::now().as_second() - time.parse::<i64>().unwrap()) < 300;
        is_fresh
            && signatures.split(' ').any(|it| it == format!("v1,{}", BASE64_STANDARD.encode(tag)))
    }
}
