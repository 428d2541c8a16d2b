//! The values that must never show. Keys that a command prints join them as they come.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use percent_encoding::percent_decode_str;

#[derive(Clone, Default)]
pub(crate) struct Secrets(Arc<Mutex<Vec<String>>>);

impl Secrets {
    pub fn add(&self, secret: &str) {
        let mut all = self.lock();
        all.push(secret.to_owned());
        // Longest first, so that masking one never leaves part of another.
        all.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        all.dedup();
    }

    /// Reads the text, not a parsed URL: a malformed one holds a password all the same.
    pub fn add_password_in(&self, url: &str) {
        let after_scheme = url.split_once("://").map_or(url, |(_, rest)| rest);
        let login = after_scheme.rsplit_once('@').and_then(|(login, _)| login.split_once(':'));
        if let Some((_, password)) = login.filter(|(_, password)| !password.is_empty()) {
            self.add(password);
            self.add(&percent_decode_str(password).decode_utf8_lossy());
        }
    }

    /// A server may repeat the token without its scheme.
    pub fn add_header(&self, value: &str) {
        self.add(value);
        if let Some((scheme, token)) = value.split_once(' ')
            && ["basic", "bearer", "token"].contains(&scheme.to_lowercase().as_str())
        {
            self.add(token.trim());
        }
    }

    pub fn all(&self) -> Vec<String> {
        self.lock().clone()
    }

    /// Replaces each secret of at least `shortest` bytes.
    pub fn mask(&self, text: &mut String, shortest: usize) {
        for secret in self.lock().iter().filter(|secret| secret.len() >= shortest) {
            if text.contains(secret) {
                *text = text.replace(secret, "***");
            }
        }
    }

    /// The same for bytes that are passed on, which stay as they are unless they hold a secret.
    pub fn masked(&self, bytes: Bytes, shortest: usize) -> Bytes {
        let text = String::from_utf8_lossy(&bytes);
        if !self.lock().iter().any(|secret| secret.len() >= shortest && text.contains(secret)) {
            return bytes;
        }
        let mut text = text.into_owned();
        self.mask(&mut text, shortest);
        text.into()
    }

    fn lock(&self) -> MutexGuard<'_, Vec<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
