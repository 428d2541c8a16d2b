//! GitLab: who may call, and its users.

mod notices;
mod project;
mod quick_actions;
mod shapes;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::call::{Body, Call, Reply, token_in};
use super::ledger::{Actor, Event, Habits, Ledger, Token};
use super::{Face, Notice, Webhook};
use crate::forge::contract::{GITLAB, Maker};
use crate::{On, Who};

const PROJECT: u64 = 77;
const LIMIT_A_MINUTE: u64 = 2000;

pub struct GitLab;

impl Face for GitLab {
    fn maker(&self) -> &'static Maker {
        &GITLAB
    }

    fn root(&self) -> &'static str {
        "/api/v4"
    }

    fn habits(&self) -> Habits {
        Habits {
            numbers_pulls_apart: true,
            pull_refs: "merge-requests",
            closing_words: "clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)|implement(?:s|ed|ing)?",
            // GitLab's `ThrottledTouch`. So a list by `updated_after` can miss a note for good.
            quiet_after_update: SignedDuration::from_mins(1),
        }
    }

    fn web_url(&self, ledger: &Ledger, on: On) -> String {
        let kind = if let On::Pull(_) = on { "merge_requests" } else { "issues" };
        format!("{}/owner/shop/-/{kind}/{}", ledger.site, on.number())
    }

    fn answer(&self, ledger: &mut Ledger, call: &Call) -> Reply {
        let Some(token) = ledger.token(token_in(&call.headers).as_deref()) else {
            return refusal(401, "401 Unauthorized");
        };
        if let Some(reset) = ledger.limit() {
            return Reply { body: Body::Text("Retry later\n".to_owned()), ..Reply::empty(429) }
                .with("retry-after", reset.duration_since(Timestamp::now()).as_secs().max(0))
                .with("ratelimit-remaining", 0)
                .with("ratelimit-reset", reset.as_second());
        }
        let used = ledger.spend(token.of, 1);
        route(ledger, call, token)
            .unless_known_to(call)
            .with("ratelimit-limit", LIMIT_A_MINUTE)
            .with("ratelimit-remaining", LIMIT_A_MINUTE - used % LIMIT_A_MINUTE)
            .with("ratelimit-reset", Timestamp::now().as_second() + 60)
    }

    fn notices(&self, ledger: &Ledger, by: Actor, event: &Event) -> Vec<Notice> {
        notices::of(ledger, by, event)
    }

    /// The secret itself is sent.
    fn sign(&self, notice: &Notice, secret: &str, delivery: u64) -> Webhook {
        let headers = vec![
            ("user-agent", "GitLab/18.0.0".to_owned()),
            ("x-gitlab-event", notice.event.to_owned()),
            ("x-gitlab-event-uuid", format!("00000000-0000-4000-8000-{delivery:012}")),
            ("x-gitlab-token", secret.to_owned()),
        ];
        Webhook { headers, body: notice.body.to_string() }
    }
}

fn route(ledger: &mut Ledger, call: &Call, token: Token) -> Reply {
    let segments = call.segments();
    match (call.method.as_str(), &Vec::from_iter(segments.iter().map(String::as_str))[..]) {
        ("GET", ["user"]) => Reply::json(200, shapes::whole_user(ledger, token.of)),
        ("GET", ["users"]) => {
            let is_asked = |it: &Actor| {
                call.asks("username").is_none_or(|name| Actor::named(name) == Some(*it))
            };
            paged(ledger, call, people().filter(is_asked).map(|it| shapes::user(ledger, it)))
        }
        ("GET", ["users", id]) => match person(id) {
            Some(user) => Reply::json(200, shapes::whole_user(ledger, user)),
            None => refusal(404, "404 User Not Found"),
        },
        (method, ["projects", id, beneath @ ..]) => {
            let is_ours = id.eq_ignore_ascii_case("owner/shop") || id.parse() == Ok(PROJECT);
            let reply = if !is_ours {
                Some(refusal(404, "404 Project Not Found"))
            } else if method == "GET" {
                project::read(ledger, call, token.of, beneath)
            } else if token.may_write {
                project::write(ledger, call, token.of, beneath)
            } else {
                let why = "The request needs more than the token's scopes allow.";
                Some(Reply::json(
                    403,
                    json!({"error": "insufficient_scope", "error_description": why}),
                ))
            };
            reply.unwrap_or_else(|| refusal(404, "404 Not found"))
        }
        _ => ledger.unserved(call),
    }
}

fn people() -> impl Iterator<Item = Actor> {
    Who::ALL.into_iter().map(Actor::Person)
}

fn person(id: &str) -> Option<Actor> {
    people().find(|it| id.parse() == Ok(it.id()))
}

fn paged(ledger: &Ledger, call: &Call, all: impl IntoIterator<Item = Value>) -> Reply {
    let page = call.page(ledger, 20, all);
    let next =
        if page.number < page.last() { (page.number + 1).to_string() } else { String::new() };
    Reply::json(200, page.items.clone().into())
        .with("link", call.links(&format!("{}/api/v4{}", ledger.site, call.path), &page))
        .with("x-page", page.number)
        .with("x-per-page", page.size)
        .with("x-next-page", next)
        .with("x-total", page.total)
        .with("x-total-pages", page.last())
}

fn refusal(status: u16, message: impl Into<Value>) -> Reply {
    Reply::json(status, json!({"message": message.into()}))
}
