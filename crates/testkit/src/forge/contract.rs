//! Holds a stand-in and its callers to the maker's published API description.

mod description;
mod makers;
mod schema;

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::{env, io};

use regex::RegexSet;
use serde_json::Value;

use self::description::Description;
pub use self::makers::{GITHUB, GITLAB, Maker};
use crate::or_skip;
use crate::program::say_skipped;

/// Without a description at hand it does nothing.
pub struct Contract {
    maker: &'static Maker,
    description: Option<&'static Description>,
    /// Checked afterwards, so that no reply waits for that.
    unchecked: Mutex<Vec<Message>>,
}

#[derive(PartialEq)]
pub struct Request {
    pub method: String,
    /// Beneath the API's root.
    pub path: String,
    pub query: Vec<(String, String)>,
    pub body: Value,
}

#[derive(PartialEq)]
enum Message {
    Exchange { request: Request, status: u16, reply: Option<Value> },
    Webhook { name: String, body: Value },
}

impl Contract {
    pub fn of(maker: &'static Maker) -> Self {
        let variable = format!("{}_API_DESCRIPTION", maker.prefix);
        let read = || {
            env::var_os(&variable)
                .filter(|it| !it.is_empty())
                .map(|it| Description::read(it.as_ref()))
        };
        let description = maker.description.get_or_init(read).as_ref();
        if description.is_none() {
            let why =
                format!("only its check against the API description, as {variable} is not set");
            if maker.is_needed_in_ci {
                or_skip::<()>(Err(io::Error::other(why)));
            } else {
                say_skipped(why);
            }
        }
        Self { maker, description, unchecked: Mutex::default() }
    }

    /// First fills in the fields that the reply must have and lacks.
    pub fn exchange(&self, request: Request, status: u16, mut reply: Option<&mut Value>) {
        let Some(description) = self.description else { return };
        let schema = description.operation(&request).and_then(|it| description.reply(it, status));
        if let (Some(schema), Some(reply)) = (schema, &mut reply) {
            description.fill(schema, reply);
        }
        self.keep(Message::Exchange { request, status, reply: reply.cloned() });
    }

    /// As for a reply.
    pub fn webhook(&self, name: &str, body: &mut Value) {
        let Some(description) = self.description else { return };
        if let Some(schema) = description.webhook(name) {
            description.fill(schema, body);
        }
        self.keep(Message::Webhook { name: name.to_owned(), body: body.clone() });
    }

    fn keep(&self, message: Message) {
        let mut unchecked = self.unchecked.lock().unwrap();
        if !unchecked.contains(&message) {
            unchecked.push(message);
        }
    }

    pub fn take_violations(&self) -> BTreeSet<String> {
        let Some(description) = self.description else { return BTreeSet::new() };
        let exceptions = RegexSet::new(self.maker.exceptions).unwrap();
        let messages = std::mem::take(&mut *self.unchecked.lock().unwrap());
        let found = messages.iter().flat_map(|message| match message {
            Message::Exchange { request, status, reply } => {
                let mut faults =
                    self.faults_in_exchange(description, request, *status, reply.as_ref());
                faults
                    .iter_mut()
                    .for_each(|it| *it = format!("{} {}: {it}", request.method, request.path));
                faults
            }
            Message::Webhook { name, body } => match description.webhook(name) {
                Some(schema) => description.faults(&format!("webhook {name}"), schema, body),
                None => vec![format!("webhook {name} is not described")],
            },
        });
        found.filter(|it| !exceptions.is_match(it)).collect()
    }

    fn faults_in_exchange(
        &self,
        description: &Description,
        request: &Request,
        status: u16,
        reply: Option<&Value>,
    ) -> Vec<String> {
        let Some(operation) = description.operation(request) else {
            return vec!["it is not described".to_owned()];
        };
        let mut faults = description.faults_in_request(operation, request);
        match (description.reply(operation, status), reply) {
            _ if operation.has_no(status) => {
                faults.push(format!("status {status} is not described"))
            }
            (Some(schema), Some(Value::Array(items)))
                if self.maker.gives_a_list_as_its_item && schema["type"] != "array" =>
            {
                faults.extend(items.iter().flat_map(|it| description.faults("reply", schema, it)));
            }
            (Some(schema), reply) => {
                faults.extend(description.faults("reply", schema, reply.unwrap_or_default()))
            }
            (None, _) => {}
        }
        faults
    }
}
