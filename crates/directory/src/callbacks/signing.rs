//! An endpoint's secrets, and signatures as Standard Webhooks specifies them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::{SignedDuration, Timestamp};
use lockwork_core::{DeliveryId, EndpointId, Error, Result};
use ring::hmac;
use secrecy::ExposeSecret;
use serde::Serialize;
use utoipa::ToSchema;

use super::Endpoint;
use crate::secrets::random_bytes;
use crate::{Directory, SecretKey};

const PREFIX: &str = "whsec_";
const RANDOM_BYTES: usize = 32;
/// For a receiver to change over.
const OVERLAP: SignedDuration = SignedDuration::from_hours(24);

#[derive(Serialize, ToSchema)]
pub struct EndpointWithSecret {
    #[serde(flatten)]
    pub endpoint: Endpoint,
    /// Shown only this once.
    pub secret: String,
}

impl Directory {
    /// The value of `webhook-signature` for an attempt that is made `at` that time.
    pub fn signatures(
        &self,
        key: &SecretKey,
        endpoint: &Endpoint,
        (id, at, body): (DeliveryId, Timestamp, &[u8]),
    ) -> Result<String> {
        let is_changing = endpoint.previous_secret_expires_at.is_some_and(|end| at < end);
        let signature = |owner: &String| {
            let secret = self.secret(key, owner)?.ok_or_else(damaged)?;
            sign(secret.expose_secret(), &id.to_string(), at, body)
        };
        let signers = &owners(endpoint.id)[..if is_changing { 2 } else { 1 }];
        Ok(signers.iter().map(signature).collect::<Result<Vec<_>>>()?.join(" "))
    }

    /// Stores the endpoint too. The secret that it had becomes the previous one.
    pub(super) fn give_new_secret(
        &mut self,
        mut it: Endpoint,
        key: &SecretKey,
    ) -> Result<EndpointWithSecret> {
        let [current, previous] = owners(it.id);
        if let Some(old) = self.secret(key, &current)? {
            self.secrets.put(previous.clone(), key.seal(&previous, &old)?);
            it.previous_secret_expires_at = Some(Timestamp::now() + OVERLAP);
        }
        let secret = format!("{PREFIX}{}", BASE64_STANDARD.encode(random_bytes::<RANDOM_BYTES>()?));
        self.secrets.put(current.clone(), key.seal(&current, &secret.as_str().into())?);
        Ok(EndpointWithSecret { endpoint: self.callback_endpoints.put(it.id, it), secret })
    }

    pub(super) fn forget_secrets_of(&mut self, endpoint: EndpointId) {
        owners(endpoint).into_iter().for_each(|owner| self.secrets.remove(owner));
    }
}

/// Of the current secret, and of the previous one.
fn owners(endpoint: EndpointId) -> [String; 2] {
    [endpoint.to_string(), format!("{endpoint} previous")]
}

fn sign(secret: &str, id: &str, at: Timestamp, body: &[u8]) -> Result<String> {
    let key = secret.strip_prefix(PREFIX).and_then(|key| BASE64_STANDARD.decode(key).ok());
    let key = hmac::Key::new(hmac::HMAC_SHA256, &key.ok_or_else(damaged)?);
    let content = [format!("{id}.{}.", at.as_second()).as_bytes(), body].concat();
    Ok(format!("v1,{}", BASE64_STANDARD.encode(hmac::sign(&key, &content))))
}

fn damaged() -> Error {
    Error::internal("a callback endpoint's secret is damaged")
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::Editor;

    #[test]
    fn the_test_vector_of_standard_webhooks_holds() {
        let secret = format!("{PREFIX}MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw");
        let at = Timestamp::from_second(1_614_265_330).unwrap();
        let signed = sign(&secret, "msg_p5jXN8AQM9LWM0D4loKWxJek", at, br#"{"test": 2432232314}"#);
        assert_eq!(signed.unwrap(), "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
    }

    #[test]
    fn the_previous_secret_signs_for_24_hours() {
        let key = SecretKey::parse(&SecretKey::generate().unwrap(), "the key").unwrap();
        let caller = Arc::new(Directory::default()).operator();
        let new = serde_json::from_str(r#"{"name": "ci", "origin": "https://a.test"}"#).unwrap();
        let made =
            caller.create_endpoint(&mut Editor::new(&caller), "default", new, &key, |_| Ok(()));
        let mut directory = Directory::default();
        let old = directory.give_new_secret(made.unwrap().endpoint, &key).unwrap();
        let new = directory.give_new_secret(old.endpoint, &key).unwrap();

        let id = DeliveryId::random();
        for (minutes, secrets) in [(1439, &[&new.secret, &old.secret][..]), (1440, &[&new.secret])]
        {
            let at = Timestamp::now() + SignedDuration::from_mins(minutes);
            let expected = secrets.iter().map(|it| sign(it, &id.to_string(), at, b"{}").unwrap());
            let signed = directory.signatures(&key, &new.endpoint, (id, at, b"{}")).unwrap();
            assert_eq!(signed, Vec::from_iter(expected).join(" "));
        }
    }
}
