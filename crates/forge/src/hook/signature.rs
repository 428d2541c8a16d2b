//! Whether a webhook comes from someone who knows its secret. Each comparison takes constant time.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::header::HeaderMap;
use ring::hmac;
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

use super::{Hook, json_in};

impl Hook {
    /// In the way of whichever forge sent it. Its age is not judged: a replay only causes a look.
    pub fn is_signed(headers: &HeaderMap, body: &[u8], secret: &SecretString) -> bool {
        let secret = secret.expose_secret();
        let text = |name| headers.get(name)?.to_str().ok();
        let by_github = text("x-hub-signature-256").and_then(|it| it.strip_prefix("sha256="));
        let in_hex = by_github.or(text("x-gitea-signature")).or(text("x-forgejo-signature"));
        // Of a form, GitHub signs the whole, and Gitea the JSON within.
        let is_right = |it: Vec<u8>| {
            let is_of = |text| signs(secret.as_bytes(), &[text], [it.clone()]);
            is_of(body) || is_of(&json_in(body))
        };
        let gitlab_token = headers.get("x-gitlab-token");
        !secret.is_empty()
            && (in_hex.and_then(|it| hex::decode(it).ok()).is_some_and(is_right)
                || gitlab_token.is_some_and(|it| it.as_bytes().ct_eq(secret.as_bytes()).into())
                || is_signed_as_standard(headers, body, secret) == Some(true))
    }
}

/// GitLab's signing tokens follow Standard Webhooks.
fn is_signed_as_standard(headers: &HeaderMap, body: &[u8], secret: &str) -> Option<bool> {
    let key = BASE64_STANDARD.decode(secret.strip_prefix("whsec_")?).ok()?;
    let text = |name| headers.get(name)?.to_str().ok();
    let start = format!("{}.{}.", text("webhook-id")?, text("webhook-timestamp")?);
    let offered = text("webhook-signature")?.split(' ');
    let offered = offered.filter_map(|it| BASE64_STANDARD.decode(it.strip_prefix("v1,")?).ok());
    Some(!key.is_empty() && signs(&key, &[start.as_bytes(), body], offered))
}

fn signs(key: &[u8], parts: &[&[u8]], offered: impl IntoIterator<Item = Vec<u8>>) -> bool {
    let mut context = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, key));
    parts.iter().for_each(|part| context.update(part));
    let right = context.sign();
    offered.into_iter().any(|it| right.as_ref().ct_eq(&it).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_signed(headers: &[(&str, &str)], body: &str, secret: &str) -> bool {
        let headers = headers.iter().map(|(name, it)| (name.parse().unwrap(), it.parse().unwrap()));
        Hook::is_signed(&headers.collect(), body.as_bytes(), &secret.into())
    }

    #[test]
    fn the_published_test_vectors_hold_for_their_own_body_and_secret_alone() {
        let hex = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
        let (by_github, secret) = (format!("sha256={hex}"), "It's a Secret to Everybody");
        let standard = [
            ("webhook-id", "msg_p5jXN8AQM9LWM0D4loKWxJek"),
            ("webhook-timestamp", "1614265330"),
            ("webhook-signature", "v1,AAAA v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="),
        ];
        let signing_token = format!("whsec_{}", "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw");
        for (headers, body, secret) in [
            (&[("x-hub-signature-256", by_github.as_str())][..], "Hello, World!", secret),
            (&[("x-gitea-signature", hex)], "Hello, World!", secret),
            (&[("x-gitea-signature", hex)], "payload=Hello%2C+World%21", secret),
            (&standard, r#"{"test": 2432232314}"#, &signing_token),
        ] {
            assert!(is_signed(headers, body, secret), "{headers:?}");
            assert!(!is_signed(headers, &format!("{body} "), secret));
            assert!(!is_signed(headers, body, "whsec_AAAA"));
            assert!(!is_signed(&[], body, secret));
        }
    }

    #[test]
    fn a_secret_token_must_be_the_whole_secret() {
        assert!(is_signed(&[("x-gitlab-token", "secret")], "", "secret"));
        assert!(!is_signed(&[("x-gitlab-token", "sec")], "", "secret"));
        assert!(!is_signed(&[("x-gitlab-token", "")], "", ""));
    }
}
