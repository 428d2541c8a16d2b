//! Webhooks. One only says where to look: all that it claims is read again from the forge.

use reqwest::header::HeaderMap;
use secrecy::SecretString;

use crate::Thread;

pub struct Hook {
    /// Its web address, for [`Accounts::locate`](crate::Accounts::locate).
    pub repository: String,
    /// Empty for an event that does not concern Lockwork, such as a ping.
    pub about: Vec<About>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum About {
    Thread(Thread),
    /// Its checks.
    Commit(String),
}

impl Hook {
    /// `None` if it is no forge's, or names no repository.
    pub fn read(_headers: &HeaderMap, _body: &[u8]) -> Option<Self> {
        None
    }

    /// In the way of whichever forge sent it.
    pub fn is_signed(_headers: &HeaderMap, _body: &[u8], _secret: &SecretString) -> bool {
        false
    }
}
