//! Secrets at rest. The directory holds them only sealed, and apart from what the API returns.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lockwork_core::{Code, Error, Result};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::{SecureRandom, SystemRandom};
use secrecy::{ExposeSecret, SecretString};

use crate::Directory;

#[derive(Clone)]
pub struct SecretKey(LessSafeKey);

impl SecretKey {
    /// The text of a new key.
    pub fn generate() -> Result<SecretString> {
        Ok(hex::encode(random_bytes::<32>()?).into())
    }

    /// `source` names where the text came from.
    pub fn parse(text: &SecretString, source: &str) -> Result<Self> {
        let bytes = hex::decode(lockwork_core::cleaned(text.expose_secret())).ok();
        let key = bytes.and_then(|bytes| UnboundKey::new(&CHACHA20_POLY1305, &bytes).ok());
        key.map(|key| Self(LessSafeKey::new(key))).ok_or_else(|| {
            let hint = "make one with: openssl rand -hex 32";
            Error::new(Code::InvalidConfig, format!("{source} is not 64 hex digits"), hint)
        })
    }

    /// It opens only under the same `owner`, so that no row can be moved to another.
    pub fn seal(&self, owner: &str, secret: &SecretString) -> Result<String> {
        let (nonce, mut bytes) = (random_bytes::<NONCE_LEN>()?, Vec::from(secret.expose_secret()));
        (self.0.seal_in_place_append_tag(
            Nonce::assume_unique_for_key(nonce),
            Aad::from(owner),
            &mut bytes,
        ))
        .map_err(Error::internal)?;
        Ok(BASE64_STANDARD.encode([&nonce[..], &bytes].concat()))
    }

    pub fn open(&self, owner: &str, sealed: &str) -> Result<SecretString> {
        let open = || {
            let mut bytes = BASE64_STANDARD.decode(sealed).ok()?;
            let (nonce, rest) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
            let plain =
                self.0.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(owner), rest);
            Some(str::from_utf8(plain.ok()?).ok()?.into())
        };
        open().ok_or_else(|| {
            Error::new(
                Code::InvalidConfig,
                "a stored secret was sealed with another key",
                "set LOCKWORK_SECRET_KEY as it was, or restore the home's secret.key",
            )
        })
    }
}

impl Directory {
    pub fn has_secret(&self, owner: &str) -> bool {
        self.secrets.get(&owner.to_owned()).is_some()
    }

    pub fn secret(&self, key: &SecretKey, owner: &str) -> Result<Option<SecretString>> {
        self.secrets.get(&owner.to_owned()).map(|sealed| key.open(owner, sealed)).transpose()
    }

    /// Fails if `key` is not the one that the stored secrets were sealed with.
    pub fn check_key(&self, key: &SecretKey) -> Result<()> {
        self.secrets
            .iter()
            .take(1)
            .try_for_each(|(owner, sealed)| key.open(owner, sealed).map(drop))
    }
}

pub(crate) fn random_bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).map_err(Error::internal).map(|()| bytes)
}
