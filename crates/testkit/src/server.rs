//! `lockwork serve` in a world, and clients of it.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{RunView, World};

/// On drop it is stopped, and its runs are canceled. Drop it before its world.
pub struct Server {
    child: Child,
    pub url: String,
    /// What it printed as the first administrator's token.
    pub first_token: Option<String>,
}

/// Someone's connection to a server.
#[derive(Clone)]
pub struct Client {
    agent: ureq::Agent,
    pub url: String,
    pub token: Option<String>,
    headers: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub text: String,
}

impl World {
    /// Its log goes to `server.log` in the world.
    pub fn serve(&self) -> Server {
        self.serve_with(["--drain", "0"])
    }

    pub fn serve_with<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Server {
        let log = std::fs::File::options().create(true).append(true).open(self.path("server.log"));
        self.serve_as(self.serve_command(args).stderr(Stdio::from(log.unwrap())))
    }

    pub fn serve_command<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Command {
        let mut args = Vec::from_iter(["serve", "--json"].into_iter().chain(args));
        if !args.contains(&"--port") {
            args.extend(["--port", "0"]);
        }
        // A test may register a repository on a forge that is not its own.
        if !args.contains(&"--poll") {
            args.extend(["--poll", "0"]);
        }
        self.command(args)
    }

    /// `command` is from [`serve_command`](Self::serve_command).
    pub fn serve_as(&self, command: &mut Command) -> Server {
        Server::start(command, &self.path("server.log"))
    }
}

impl Server {
    /// `command` is `lockwork serve --json`. If it does not start, `log` is shown.
    pub fn start(command: &mut Command, log: &Path) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let said: Value = serde_json::from_str(&line)
            .unwrap_or_else(|_| panic!("{}", std::fs::read_to_string(log).unwrap()));
        let text = |key: &str| said[key].as_str().map(str::to_owned);
        Self { child, url: text("url").unwrap(), first_token: text("token") }
    }

    /// The first administrator, on a server that was the first in its home.
    pub fn admin(&self) -> Client {
        self.client(Some(self.first_token.as_deref().expect("a first token")))
    }

    pub fn client(&self, token: Option<&str>) -> Client {
        Client::at(&self.url, token)
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn wait(&mut self) -> ExitStatus {
        self.child.wait().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            self.signal(Signal::TERM);
            self.wait();
        }
    }
}

impl Client {
    pub(crate) fn at(url: &str, token: Option<&str>) -> Self {
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build();
        let (url, token) = (url.to_owned(), token.map(str::to_owned));
        Self { agent: agent.into(), url, token, headers: Vec::new() }
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { token: Some(token.to_owned()), ..self.clone() }
    }

    pub fn with_header(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((name.to_owned(), value.to_owned()));
        client
    }

    /// A `path` that does not start with `/` is beneath `/api/v1`. A `null` body is none.
    pub fn call(&self, method: &str, path: &str, body: Value) -> Answer {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.send(method, path, body.as_bytes())
    }

    pub fn send(&self, method: &str, path: &str, body: &[u8]) -> Answer {
        let mut response = self.exchange(method, path, body);
        let text = response.body_mut().with_config().lossy_utf8(true).read_to_string().unwrap();
        Answer { status: response.status().as_u16(), text }
    }

    /// Returns once the answer has begun.
    pub fn open_stream(&self, path: &str) -> impl std::io::Read + use<> {
        let response = self.exchange("GET", path, b"");
        assert_eq!(response.status(), 200);
        response.into_body().into_reader()
    }

    fn exchange(&self, method: &str, path: &str, body: &[u8]) -> ureq::http::Response<ureq::Body> {
        let base = if path.starts_with('/') { "" } else { "/api/v1/" };
        let mut request =
            ureq::http::Request::builder().method(method).uri(format!("{}{base}{path}", self.url));
        let bearer =
            self.token.iter().map(|token| ("authorization".to_owned(), format!("Bearer {token}")));
        for (name, value) in bearer.chain(self.headers.clone()) {
            request = request.header(name, value);
        }
        self.agent.run(request.body(body).unwrap()).unwrap()
    }

    pub fn get(&self, path: &str) -> Answer {
        self.call("GET", path, Value::Null)
    }

    pub fn post(&self, path: &str, body: Value) -> Answer {
        self.call("POST", path, body)
    }

    pub fn put(&self, path: &str, body: Value) -> Answer {
        self.call("PUT", path, body)
    }

    /// Registers the world's repository under `name`, and gives its id.
    pub fn register(&self, world: &World, name: &str) -> String {
        let body = json!({"name": name, "url": world.origin().path()});
        self.post("repositories", body).data().id().to_owned()
    }

    /// Launches the implementer. `more` adds to the body, or replaces parts of it.
    pub fn launch(&self, repository: &str, more: Value) -> Answer {
        let mut body =
            json!({"agent": "implementer", "prompt": "Do the task", "repoId": repository});
        body.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        self.post("agent-runs", body)
    }

    /// A run's whole log, once it has ended.
    pub fn events(&self, run: &str) -> Vec<Value> {
        let stream = self.get(&format!("workflow-runs/{run}/events"));
        assert_eq!(stream.status, 200, "{}", stream.text);
        let events = stream.text.lines().filter_map(|line| line.strip_prefix("data: "));
        events.map(|event| serde_json::from_str(event).unwrap()).collect()
    }

    /// The run, once it has ended.
    pub fn wait(&self, run: &str) -> RunView {
        self.events(run);
        self.get(&format!("workflow-runs/{run}")).data()
    }
}

impl Answer {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).expect(&self.text)
    }

    /// It must be a success.
    #[track_caller]
    pub fn data(&self) -> RunView {
        assert!((200..300).contains(&self.status), "{self:?}");
        RunView(self.json()["data"].take())
    }

    /// Of the run that it started.
    #[track_caller]
    pub fn run_id(&self) -> String {
        assert_eq!(self.status, 201, "{}", self.text);
        self.data().text("/runId").to_owned()
    }

    #[track_caller]
    pub fn is_refused(&self, status: u16, code: &str) {
        let json = self.json();
        assert_eq!((self.status, &json["error"]["code"]), (status, &json!(code)), "{}", self.text);
        assert_ne!(json["error"]["hint"].as_str().unwrap_or_default(), "");
    }
}
