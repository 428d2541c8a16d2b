//! Keeping a registry's credential out of the reply to a request that carried it.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bstr::ByteSlice;
use http_body_util::BodyExt;
use hyper::Response;
use hyper::body::{Body, Bytes, Frame};
use hyper::ext::ReasonPhrase;
use hyper::header::{SET_COOKIE, WWW_AUTHENTICATE};

use crate::registry::Credential;
use crate::reply::{self, Reply, ReplyBody};

/// A shorter password may well be a word, which packages hold by chance.
const MIN_SOUGHT_BYTES: usize = 16;

pub fn screen(reply: Reply, credential: &Credential) -> Reply {
    let (mut head, body) = reply.into_parts();
    head.extensions.remove::<ReasonPhrase>();
    let sought = Sought(credential.clone());
    let echoes = head.headers.iter().filter(|(_, value)| sought.is_in(value.as_bytes()));
    let echoes = Vec::from_iter(echoes.map(|(name, _)| name.clone()));
    // A cookie is a credential too, and a challenge would only make the sandbox look for one.
    for name in echoes.into_iter().chain([SET_COOKIE, WWW_AUTHENTICATE]) {
        head.headers.remove(name);
    }
    if head.status.is_client_error() || head.status.is_server_error() {
        let text =
            "The registry was sent the user's credential, so Lockwork withholds this page.\n";
        return reply::with_text(head, text);
    }
    Response::from_parts(head, Screened { body: Some(body), sought, held: Vec::new() }.boxed())
}

struct Sought(Credential);

impl Sought {
    fn spellings(&self) -> impl Iterator<Item = &[u8]> {
        self.0.spellings().map(str::as_bytes).filter(|it| it.len() >= MIN_SOUGHT_BYTES)
    }

    fn is_in(&self, bytes: &[u8]) -> bool {
        self.spellings().any(|spelling| bytes.contains_str(spelling))
    }

    /// How many bytes at the end of a piece could be the start of a spelling.
    fn overlap(&self) -> usize {
        self.spellings().map(|spelling| spelling.len() - 1).max().unwrap_or(0)
    }
}

/// Fails before the first byte of the credential. Some registries serve a ready-made settings file.
struct Screened {
    /// `None` once it has ended.
    body: Option<ReplyBody>,
    sought: Sought,
    held: Vec<u8>,
}

impl Body for Screened {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let this = self.get_mut();
        while let Some(body) = &mut this.body {
            let kept = match ready!(Pin::new(body).poll_frame(cx)).transpose()? {
                Some(frame) => {
                    // Trailers are dropped.
                    this.held.extend_from_slice(&frame.into_data().unwrap_or_default());
                    this.sought.overlap()
                }
                None => {
                    this.body = None;
                    0
                }
            };
            if this.sought.is_in(&this.held) {
                this.body = None;
                return Poll::Ready(Some(Err(io::Error::other("the reply holds a credential"))));
            }
            if this.held.len() > kept {
                let tail = this.held.split_off(this.held.len() - kept);
                let clean = std::mem::replace(&mut this.held, tail);
                return Poll::Ready(Some(Ok(Frame::data(clean.into()))));
            }
        }
        Poll::Ready(None)
    }
}
