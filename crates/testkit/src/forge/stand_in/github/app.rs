//! A GitHub App, installed on the repository.

use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::{RoundMode, Timestamp, TimestampRound, Unit};
use ring::signature::{KeyPair, RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey};
use serde_json::{Value, json};

use super::{not_found, refusal, shapes};
use crate::Who;
use crate::forge::stand_in::call::{Call, Reply};
use crate::forge::stand_in::ledger::{Actor, Ledger, Token};

const APP: u64 = 4242;
const CLIENT_ID: &str = "Iv1.client-id-for-tests";
const INSTALLATION: u64 = 5151;
const LONGEST_JWT_SECONDS: i64 = 600;

/// In PKCS #1, as GitHub hands one out.
static PRIVATE_KEY: LazyLock<String> = LazyLock::new(|| {
    let made = Command::new("openssl").args(["genrsa", "-traditional", "2048"]).output();
    let made = made.expect("openssl is installed");
    assert!(made.status.success(), "{made:?}");
    String::from_utf8(made.stdout).unwrap()
});

pub struct GitHubApp {
    pub id: String,
    /// It serves in place of the id.
    pub client_id: String,
    /// PEM.
    pub private_key: String,
    /// Under which it acts.
    pub login: String,
}

pub struct Installation {
    token_life: Duration,
    pub suspended: Option<Timestamp>,
}

pub fn install_app(ledger: &mut Ledger, token_life: Duration) -> GitHubApp {
    ledger.installation = Some(Installation { token_life, suspended: None });
    GitHubApp {
        id: APP.to_string(),
        client_id: CLIENT_ID.to_owned(),
        private_key: PRIVATE_KEY.clone(),
        login: Actor::App.login().to_owned(),
    }
}

/// `None` unless the call is one for which the app itself must sign.
pub fn answer(ledger: &mut Ledger, call: &Call) -> Option<Reply> {
    let segments = call.segments();
    let segments = Vec::from_iter(segments.iter().map(String::as_str));
    if !matches!(segments[..], ["app", ..] | ["repos", _, _, "installation"]) {
        return None;
    }
    let (Some(Installation { token_life, suspended }), Some(true)) =
        (&ledger.installation, is_signed(call))
    else {
        return Some(refusal(401, "A JSON web token could not be decoded"));
    };
    let slug = Actor::App.login().trim_end_matches("[bot]");
    let owner = shapes::user(Actor::Person(Who::Owner));
    Some(match (call.method.as_str(), &segments[..]) {
        ("GET", ["app"]) => Reply::json(
            200,
            json!({"id": APP, "client_id": CLIENT_ID, "slug": slug, "name": slug, "owner": owner}),
        ),
        ("GET", ["repos", "owner", "shop", _]) => Reply::json(
            200,
            json!({"id": INSTALLATION, "app_id": APP, "app_slug": slug, "account": owner, "suspended_at": suspended}),
        ),
        ("POST", _) if suspended.is_some() => refusal(403, "This installation has been suspended"),
        ("POST", ["app", "installations", id, "access_tokens"])
            if id.parse() == Ok(INSTALLATION) =>
        {
            let whole = TimestampRound::new().smallest(Unit::Second).mode(RoundMode::Ceil);
            let expires = (Timestamp::now() + *token_life).round(whole).unwrap();
            let token = format!("installation-token-{}", ledger.next_id());
            ledger.tokens.insert(token.clone(), Token { of: Actor::App, may_write: true, expires });
            Reply::json(201, json!({"token": token, "expires_at": expires}))
        }
        ("GET", ["repos", ..]) | ("POST", ["app", "installations", _, "access_tokens"]) => {
            not_found()
        }
        _ => ledger.unserved(call),
    })
}

fn is_signed(call: &Call) -> Option<bool> {
    let (signed, signature) =
        call.header("authorization")?.strip_prefix("Bearer ")?.rsplit_once('.')?;
    let der = String::from_iter(PRIVATE_KEY.lines().filter(|line| !line.starts_with("-----")));
    let key = RsaKeyPair::from_der(&BASE64_STANDARD.decode(der).unwrap()).unwrap();
    UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key.public_key())
        .verify(signed.as_bytes(), &BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?)
        .ok()?;

    let read =
        |part| serde_json::from_slice::<Value>(&BASE64_URL_SAFE_NO_PAD.decode(part).ok()?).ok();
    let (header, claims) = signed.split_once('.')?;
    let (header, claims, now) = (read(header)?, read(claims)?, Timestamp::now().as_second());
    Some(
        header["alg"] == "RS256"
            && [json!(APP), json!(APP.to_string()), json!(CLIENT_ID)].contains(&claims["iss"])
            && claims["iat"].as_i64()? <= now
            && (now + 1..=now + LONGEST_JWT_SECONDS).contains(&claims["exp"].as_i64()?),
    )
}
