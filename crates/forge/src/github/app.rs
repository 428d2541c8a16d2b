//! Acting as a GitHub App, whose key buys a token for one repository and one hour.

use std::pin::Pin;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use jiff::Timestamp;
use lockwork_core::{Code, Error};
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls_pki_types::PrivateKeyDer;
use rustls_pki_types::pem::PemObject;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::api::Api;
use crate::{Failure, Place};

/// More than the gate's review and a push take.
const LEAST_LIFE: Duration = Duration::from_mins(30);
/// GitHub takes a proof for up to ten minutes, by a clock that may differ from ours.
const PROOF_SECONDS: (i64, i64) = (-60, 480);

pub(crate) struct App {
    /// Its id, or its client id.
    id: Value,
    key: RsaKeyPair,
}

impl App {
    /// No error repeats a setting: the key may have been put in the wrong one.
    pub fn from_settings(
        id: Option<&str>,
        key: Option<&str>,
        file: Option<&str>,
    ) -> Result<Option<Self>, Error> {
        let invalid = |message: &str| {
            let hint = "set GITHUB_APP_ID, and either GITHUB_APP_PRIVATE_KEY to the text of the app's .pem file or GITHUB_APP_PRIVATE_KEY_FILE to its path";
            Error::new(Code::InvalidConfig, message, hint)
        };
        let (id, pem) = match (id, key, file) {
            (None, None, None) => return Ok(None),
            (None, ..) => return Err(invalid("the GitHub App has a key but no id")),
            (Some(id), Some(key), None) => (id, key.to_owned()),
            (Some(id), None, Some(file)) => {
                let unread = |why| invalid(&format!("the GitHub App's key cannot be read: {why}"));
                (id, std::fs::read_to_string(file).map_err(unread)?)
            }
            (Some(_), ..) => return Err(invalid("the GitHub App needs exactly one key")),
        };
        let key = rsa_key(&pem)
            .ok_or_else(|| invalid("the GitHub App's key is not an unencrypted RSA key in PEM"))?;
        Ok(Some(Self { id: id.parse::<u64>().map_or_else(|_| id.into(), Value::from), key }))
    }

    /// A JSON Web Token.
    pub fn proof(&self) -> Result<SecretString, Failure> {
        let (now, (from, to)) = (Timestamp::now().as_second(), PROOF_SECONDS);
        let header = json!({"alg": "RS256", "typ": "JWT"});
        let claims = json!({"iss": self.id, "iat": now + from, "exp": now + to});
        let text = [header, claims].map(|it| BASE64.encode(it.to_string())).join(".");
        let mut signature = vec![0; self.key.public().modulus_len()];
        self.key
            .sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), text.as_bytes(), &mut signature)
            .map_err(|_| Failure::Passing("the GitHub App's key could not sign".to_owned()))?;
        Ok(format!("{text}.{}", BASE64.encode(signature)).into())
    }
}

fn rsa_key(pem: &str) -> Option<RsaKeyPair> {
    // Many places that hold variables take only one line.
    let pem = pem.replace("\\r", "").replace("\\n", "\n");
    let lines = pem.trim_matches(['\u{feff}', '"', '\'']).lines().map(str::trim);
    match PrivateKeyDer::from_pem_slice(Vec::from_iter(lines).join("\n").as_bytes()).ok()? {
        PrivateKeyDer::Pkcs1(key) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok(),
        PrivateKeyDer::Pkcs8(key) => RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).ok(),
        _ => None,
    }
}

/// The app, on one repository.
pub(crate) struct Installation {
    /// Its calls are made as the app itself.
    root: Api,
    place: Box<Place>,
    /// With its end. The lock is held while one is bought, so that callers share it.
    token: Mutex<Option<(SecretString, Timestamp)>>,
}

#[derive(Deserialize, Serialize)]
struct Installed {
    id: u64,
    app_slug: String,
    suspended_at: Option<Timestamp>,
}

#[derive(Deserialize)]
struct Grant {
    token: String,
    expires_at: Timestamp,
}

/// Boxed, since a call that needs a token makes calls to get one.
type Token<'a> = Pin<Box<dyn Future<Output = Result<SecretString, Failure>> + Send + 'a>>;

impl Installation {
    pub fn new(root: Api, place: &Place) -> Self {
        Self { root, place: Box::new(place.clone()), token: Mutex::default() }
    }

    pub async fn login(&self) -> Result<String, Failure> {
        Ok(format!("{}[bot]", self.find().await?.app_slug))
    }

    pub fn token(&self) -> Token<'_> {
        Box::pin(async {
            let mut kept = self.token.lock().await;
            let lasting = kept.as_ref().filter(|(_, end)| *end > Timestamp::now() + LEAST_LIFE);
            if let Some((token, _)) = lasting {
                return Ok(token.clone());
            }
            let id = self.find().await?.id.to_string();
            let tokens = self.root.beneath(&["app", "installations", &id, "access_tokens"]);
            let granted = tokens.post(json!({"repositories": [self.place.name]})).await;
            let Grant { token, expires_at } = granted.map_err(retired)?;
            Ok(kept.insert((token.into(), expires_at)).0.clone())
        })
    }

    /// For one that was revoked before its end.
    pub async fn forget_token(&self) {
        self.token.lock().await.take();
    }

    /// Each time anew: an app that is installed again gets another id.
    async fn find(&self) -> Result<Installed, Failure> {
        let Place { owner, name, .. } = &*self.place;
        let found = self.root.beneath(&["repos", owner, name, "installation"]);
        match found.get().await.map_err(retired)? {
            Installed { suspended_at: Some(_), .. } => {
                Err(Failure::NotInstalled("it is suspended".to_owned()))
            }
            installed => Ok(installed),
        }
    }
}

fn retired(failure: Failure) -> Failure {
    match failure {
        Failure::Refused(status, said) if matches!(status.as_u16(), 403 | 404 | 422) => {
            Failure::NotInstalled(said)
        }
        other => other,
    }
}
