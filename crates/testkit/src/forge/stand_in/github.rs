//! GitHub Enterprise Server: who may call, and how often.

mod app;
mod notices;
mod repository;
mod shapes;

use axum::http::Uri;
use jiff::{SignedDuration, Timestamp};
use ring::hmac;
use serde_json::json;

pub use self::app::{GitHubApp, Installation, install_app};
use super::call::{Call, Reply, joined, token_in};
use super::ledger::{Actor, Event, Habits, Ledger, Token};
use super::{Face, Notice, Webhook};
use crate::On;
use crate::forge::contract::{GITHUB, Maker};

pub const REPOSITORY: &str = "/repos/owner/shop";
pub const REPOSITORY_BY_ID: &str = "/repositories/77";
const HOURLY_LIMIT: u64 = 5000;

pub struct GitHub;

impl Face for GitHub {
    fn maker(&self) -> &'static Maker {
        &GITHUB
    }

    fn root(&self) -> &'static str {
        "/api/v3"
    }

    fn habits(&self) -> Habits {
        Habits {
            numbers_pulls_apart: false,
            pull_refs: "pull",
            closing_words: "close[sd]?|fix(?:e[sd])?|resolve[sd]?",
            quiet_after_update: SignedDuration::MIN,
        }
    }

    fn web_url(&self, ledger: &Ledger, on: On) -> String {
        let kind = if let On::Pull(_) = on { "pull" } else { "issues" };
        format!("{}/owner/shop/{kind}/{}", ledger.site, on.number())
    }

    fn answer(&self, ledger: &mut Ledger, call: &Call) -> Reply {
        if call.header("user-agent").is_none() {
            return refusal(403, "A request needs a User-Agent header");
        }
        if let Some(reply) = app::answer(ledger, call) {
            return reply;
        }
        let Some(token) = ledger.token(token_in(&call.headers).as_deref()) else {
            return refusal(401, "Bad credentials");
        };
        let reset = ledger.limit();
        let is_used_up = reset.is_some() || ledger.spend(token.of, 0) >= HOURLY_LIMIT;
        let reply = match is_used_up {
            true => refusal(403, "API rate limit exceeded"),
            false => route(ledger, call, token).unless_known_to(call),
        };
        let used = ledger.spend(token.of, (reply.status != 304 && !is_used_up).into());
        let used = if is_used_up { HOURLY_LIMIT } else { used };
        let reset = reset.unwrap_or(Timestamp::now() + SignedDuration::from_hours(1));
        reply
            .with("x-ratelimit-limit", HOURLY_LIMIT)
            .with("x-ratelimit-remaining", HOURLY_LIMIT - used)
            .with("x-ratelimit-used", used)
            .with("x-ratelimit-reset", reset.as_second())
            .with("x-ratelimit-resource", "core")
    }

    fn notices(&self, ledger: &Ledger, by: Actor, event: &Event) -> Vec<Notice> {
        vec![notices::of(ledger, by, event)]
    }

    fn sign(&self, notice: &Notice, secret: &str, delivery: u64) -> Webhook {
        let (key, body) =
            (hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), notice.body.to_string());
        let headers = vec![
            ("user-agent", "GitHub-Hookshot/0000000".to_owned()),
            ("x-github-event", notice.event.to_owned()),
            ("x-github-delivery", format!("00000000-0000-4000-8000-{delivery:012}")),
            (
                "x-hub-signature-256",
                format!("sha256={}", hex::encode(hmac::sign(&key, body.as_bytes()))),
            ),
        ];
        Webhook { headers, body }
    }
}

fn route(ledger: &mut Ledger, call: &Call, token: Token) -> Reply {
    let segments = call.segments();
    match (call.method.as_str(), &Vec::from_iter(segments.iter().map(String::as_str))[..]) {
        ("GET", ["user"]) if token.of == Actor::App => not_accessible(token),
        ("GET", ["user"]) => {
            Reply::json(200, joined(shapes::user(token.of), json!({"user_view_type": "private"})))
        }
        ("GET", ["users", login]) => match Actor::named(login) {
            Some(user) => Reply::json(200, shapes::user(user)),
            None => not_found(),
        },
        (method, ["repos", owner, name, beneath @ ..]) => {
            let is_ours = format!("{owner}/{name}").eq_ignore_ascii_case("owner/shop");
            if !is_ours {
                not_found()
            } else if ledger.withheld.is_some_and(|it| beneath.contains(&it)) {
                not_accessible(token)
            } else if method == "GET" {
                repository::read(ledger, call, token, beneath).unwrap_or_else(not_found)
            } else if token.may_write {
                repository::write(ledger, call, token, beneath).unwrap_or_else(not_found)
            } else {
                not_accessible(token)
            }
        }
        _ => ledger.unserved(call),
    }
}

/// As Actions writes one: a byte-order mark, and a time before each line.
pub fn stored_log(ledger: &Ledger, uri: &Uri) -> Option<String> {
    let id =
        uri.path().strip_prefix("/logs/").filter(|_| uri.query() == Some("signature=valid"))?;
    let job = ledger.check(id.parse().ok()?)?;
    let lines = ["##[group]Run make", "##[endgroup]"].into_iter().chain(job.log()?.lines());
    let end = (!job.has_passed()).then_some("##[error]Process completed with exit code 1.");
    let lines = lines.chain(end).chain(["Cleaning up orphan processes"]);
    Some(format!(
        "\u{feff}{}",
        String::from_iter(lines.map(|line| format!("{:.7} {line}\n", job.at)))
    ))
}

fn refusal(status: u16, message: &str) -> Reply {
    Reply::json(
        status,
        json!({"message": message, "documentation_url": "https://docs.github.com/rest"}),
    )
}

fn not_found() -> Reply {
    refusal(404, "Not Found")
}

fn not_accessible(token: Token) -> Reply {
    let by = if token.of == Actor::App { "integration" } else { "personal access token" };
    refusal(403, &format!("Resource not accessible by {by}"))
}
