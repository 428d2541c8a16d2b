//! The proxy, with a program's side of the connection played by the test.

mod failures;
mod metering;
mod passing;
mod rules;

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use lockwork_model::{Proxy, ProxyRules, Settings};
use lockwork_testkit::{Script, ScriptedModel, Wire};
use serde_json::{Value, json};

use crate::rig::{Books, metered};

const CLOSED: ProxyRules = ProxyRules { may_reach_network: false, max_steps: 100 };
const OPEN: ProxyRules = ProxyRules { may_reach_network: true, ..CLOSED };

struct Stand {
    wire: Wire,
    server: Arc<ScriptedModel>,
    proxy: Arc<Proxy>,
    books: Arc<Books>,
}

type Connection = SendRequest<Full<Bytes>>;

impl Stand {
    fn new(wire: Wire, script: Script) -> Self {
        Self::under(CLOSED, wire, script)
    }

    fn under(rules: ProxyRules, wire: Wire, script: Script) -> Self {
        Self::with_settings(Settings::default(), rules, wire, script)
    }

    fn with_settings(settings: Settings, rules: ProxyRules, wire: Wire, script: Script) -> Self {
        let server = Arc::new(ScriptedModel::start(script.accepting_any_history()));
        let books = Arc::new(Books::default());
        let proxy = Proxy::new(metered(server.env(wire), settings, &books), rules).unwrap();
        Self { wire, server, proxy, books }
    }

    async fn connect(&self) -> Connection {
        let (near, far) = tokio::io::duplex(64 << 10);
        tokio::spawn(self.proxy.clone().serve(far));
        let (sender, connection) = handshake(TokioIo::new(near)).await.unwrap();
        tokio::spawn(connection);
        sender
    }

    fn path(&self) -> &'static str {
        match self.wire {
            Wire::Messages => "/v1/messages?beta=true",
            Wire::Responses => "/v1/responses",
            Wire::Chat => "/v1/chat/completions",
        }
    }

    /// A streamed request, with `fields` over the usual ones.
    fn body(&self, fields: Value) -> String {
        let history = if self.wire == Wire::Responses { "input" } else { "messages" };
        let mut body = json!({
            "model": self.proxy.model().name().id,
            "stream": true,
            history: [{"role": "user", "content": "Fix it."}],
        });
        for (key, value) in fields.as_object().unwrap() {
            body[key] = value.clone();
        }
        body.to_string()
    }

    fn request(&self, body: impl Into<Bytes>) -> Request<Full<Bytes>> {
        let (header, scheme) = match self.wire {
            Wire::Messages => ("x-api-key", ""),
            Wire::Responses | Wire::Chat => ("authorization", "Bearer "),
        };
        let request =
            Request::post(self.path()).header(header, scheme.to_owned() + self.proxy.token());
        request.body(Full::new(body.into())).unwrap()
    }

    async fn send(&self, request: Request<Full<Bytes>>) -> Response<Incoming> {
        self.connect().await.send_request(request).await.unwrap()
    }

    async fn start(&self) -> Response<Incoming> {
        self.send(self.request(self.body(json!({})))).await
    }

    /// Starts a call, and at `moment` takes its connection from the proxy.
    async fn hang_up(&self, moment: impl Future<Output = ()>) {
        let (near, far) = tokio::io::duplex(64 << 10);
        let (mut sender, connection) = handshake(TokioIo::new(near)).await.unwrap();
        tokio::spawn(connection);
        let _response = sender.send_request(self.request(self.body(json!({}))));
        tokio::select! {
            () = self.proxy.clone().serve(far) => panic!("the connection closed"),
            () = moment => {}
        }
    }

    async fn call(&self) -> (u16, String) {
        read(self.start().await).await
    }

    async fn call_with(&self, body: impl Into<Bytes>) -> (u16, String) {
        read(self.send(self.request(body)).await).await
    }

    /// What the provider was last sent.
    fn sent(&self) -> Value {
        self.server.requests().last().unwrap().json()
    }

    fn steps(&self) -> u32 {
        *self.proxy.steps().borrow()
    }
}

async fn read(response: Response<Incoming>) -> (u16, String) {
    let status = response.status().as_u16();
    let body = response.into_body().collect().await.unwrap().to_bytes();
    (status, String::from_utf8(body.into()).unwrap())
}

fn always_done() -> Script {
    Script::new().otherwise(|_| lockwork_testkit::Step::says("Done."))
}
