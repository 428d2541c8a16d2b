//! One attempt at one call.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use lockwork_core::{Error, Usage};

use crate::http::HttpProvider;
use crate::{Conversation, ModelInfo, Reply, Wire};

#[async_trait]
pub trait Provider: Send + Sync {
    /// Makes at most one paid attempt. Dropping the future abandons the call.
    async fn complete(&self, call: &Call<'_>) -> Result<Reply, Failure>;

    /// The one source of the model's limits and price.
    fn info(&self) -> ModelInfo {
        ModelInfo::unlisted(self.wire())
    }

    fn wire(&self) -> Wire {
        Wire::Chat
    }

    /// The client that can carry a program's own requests. No other crate has one, or can use one.
    #[doc(hidden)]
    fn over_http(self: Arc<Self>) -> Option<Arc<HttpProvider>> {
        None
    }
}

/// A call whose worst case is reserved. Only the meter can make one.
pub struct Call<'a> {
    pub conversation: &'a Conversation,
    pub output_limit: u64,
    progress: Mutex<Progress>,
}

/// What has arrived of a reply. It outlives the attempt, so that a cut one can be charged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Progress {
    pub usage: Usage,
    pub output_bytes: u64,
    /// Those that the provider made itself, which it bills by the piece.
    pub web_searches: u64,
}

impl<'a> Call<'a> {
    pub(crate) fn new(conversation: &'a Conversation, output_limit: u64) -> Self {
        Self { conversation, output_limit, progress: Mutex::default() }
    }

    pub(crate) fn report(&self, progress: Progress) {
        *self.progress.lock().unwrap_or_else(PoisonError::into_inner) = progress;
    }

    pub(crate) fn progress(&self) -> Progress {
        *self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Why an attempt gave no reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The request does not fit the context window.
    Overflow {
        window: Option<u64>,
        /// The server counted the output limit too, so a lower one may fit.
        counts_output: bool,
    },
    /// Another attempt may succeed. `error` is for when none does.
    Passing {
        trouble: Trouble,
        /// How long the provider asked us to wait.
        wait: Option<Duration>,
        error: Error,
    },
    Fatal(Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// A rate limit or an overload.
    Busy,
    /// The provider failed, or could not be reached.
    Down,
    /// The request was sent, and its reply never ended.
    Cut,
}
