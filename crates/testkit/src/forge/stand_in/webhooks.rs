//! Webhooks. They go out in order, and nobody waits for them.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use serde_json::Value;

/// After as long, both forges give up.
const PATIENCE: Duration = Duration::from_secs(10);

/// What a webhook will say.
pub struct Notice {
    pub event: &'static str,
    pub body: Value,
}

#[derive(Clone, Debug)]
pub struct Webhook {
    /// Their names are in lower case.
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

pub struct Outbox {
    /// Each is a URL and a secret.
    pub subscribers: Vec<(String, String)>,
    pub sent: Vec<Webhook>,
    queue: mpsc::Sender<(String, Webhook)>,
}

impl Notice {
    /// As an API description has it.
    pub fn name(&self) -> String {
        let action = self.body["action"].as_str().map(|it| format!("-{it}")).unwrap_or_default();
        format!("{}{action}", self.event).replace('_', "-")
    }
}

impl Webhook {
    /// Gives the answer's status, if there is an answer.
    pub fn send_to(&self, url: &str) -> Option<u16> {
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent = ureq::Agent::from(agent.timeout_global(Some(PATIENCE)).build());
        let request = agent.post(url).content_type("application/json");
        let request =
            self.headers.iter().fold(request, |it, (name, value)| it.header(*name, value));
        Some(request.send(&self.body).ok()?.status().as_u16())
    }
}

impl Outbox {
    pub fn new() -> Self {
        let (queue, queued) = mpsc::channel::<(String, Webhook)>();
        thread::spawn(move || {
            for (url, webhook) in queued {
                webhook.send_to(&url);
            }
        });
        Self { subscribers: Vec::new(), sent: Vec::new(), queue }
    }

    pub fn send(&mut self, url: String, webhook: Webhook) {
        self.sent.push(webhook.clone());
        self.queue.send((url, webhook)).unwrap();
    }
}
