//! How many tokens a request may be: what the provider reported for the last one, and one for each
//! byte that is new since.

use std::ops::Range;

use bytes::Bytes;
use lockwork_core::Usage;

use crate::conversation::{PREAMBLE_BYTES, tokens_in};
use crate::meter::PromptSize;

/// Providers scale an image down, and count it by its area.
const MOST_IMAGE_TOKENS: u64 = 16_000;
const LIKELY_ATTACHMENT_TOKENS: u64 = 1600;
/// A request has a few dozen fields, and comparing thousands would take too long.
const MAX_FIELDS_COMPARED: usize = 64;

/// Something whose bytes say nothing about its tokens.
#[derive(Clone)]
pub(super) struct Attachment {
    pub bytes: Range<usize>,
    pub weight: Weight,
}

#[derive(Clone, Copy)]
pub(super) enum Weight {
    Image,
    /// A compressed document may fill the context window.
    Any,
}

#[derive(Clone)]
pub(super) struct Outline {
    pub body: Bytes,
    fields: Vec<Extent>,
    attachments: Vec<Attachment>,
    is_open_ended: bool,
    window: u64,
}

/// Where a field of the request stands.
#[derive(Clone)]
struct Extent {
    key: Range<usize>,
    end: usize,
}

/// A request, and what the provider counted for it.
pub(super) struct Report {
    outline: Outline,
    usage: Usage,
}

impl Report {
    pub fn of(outline: &Outline, usage: Usage) -> Option<Self> {
        (usage.input_tokens > 0).then(|| Self { outline: outline.clone(), usage })
    }
}

impl Outline {
    pub fn new(
        body: Bytes,
        keys: impl Iterator<Item = Range<usize>>,
        attachments: Vec<Attachment>,
        is_open_ended: bool,
        window: u64,
    ) -> Self {
        let keys: Vec<_> = keys.take(MAX_FIELDS_COMPARED).collect();
        let ends = keys.iter().skip(1).map(|key| key.start).chain([body.len()]);
        let fields = keys.iter().cloned().zip(ends).map(|(key, end)| Extent { key, end }).collect();
        Self { body, fields, attachments, is_open_ended, window }
    }

    pub fn size(&self, last: Option<&Report>) -> PromptSize {
        let mut size = self.weigh(std::iter::once(0..self.body.len()));
        if let Some(Report { outline, usage }) = last {
            let new = self.weigh(self.fields.iter().map(|field| self.new_in(field, outline)));
            // Sealed reasoning may come back in fewer bytes than it has tokens.
            let most = usage.input_tokens + usage.output_tokens + new.most;
            if most < size.most {
                let cached = usage.input_tokens;
                size = PromptSize { most, likely: cached + new.likely, cached };
            }
        }
        if self.is_open_ended {
            size.most = size.most.max(self.window);
        }
        size
    }

    /// The part of `field` after what it had in common with the same field of `last`.
    fn new_in(&self, field: &Extent, last: &Self) -> Range<usize> {
        let Extent { key, end } = field;
        let same =
            last.fields.iter().find(|it| last.body[it.key.clone()] == self.body[key.clone()]);
        let before = same.map_or(&[][..], |same| &last.body[same.key.start..same.end]);
        key.start + common_start(before, &self.body[key.start..*end])..*end
    }

    fn weigh(&self, parts: impl Iterator<Item = Range<usize>>) -> PromptSize {
        let (mut bytes, mut most, mut likely) = (0, PREAMBLE_BYTES, 0);
        for part in parts {
            let mut text = part.len();
            for Attachment { bytes, weight } in &self.attachments {
                let overlap = (bytes.start.max(part.start)..bytes.end.min(part.end)).len();
                if overlap > 0 {
                    text = text.saturating_sub(overlap);
                    likely += LIKELY_ATTACHMENT_TOKENS;
                    most += match weight {
                        Weight::Image => MOST_IMAGE_TOKENS,
                        Weight::Any => self.window,
                    };
                }
            }
            bytes += text as u64;
        }
        PromptSize { most: most + bytes, likely: likely + tokens_in(bytes), cached: 0 }
    }
}

fn common_start(a: &[u8], b: &[u8]) -> usize {
    // Whole blocks first, which are compared many bytes at a time.
    const BLOCK: usize = 512;
    let blocks = a.chunks_exact(BLOCK).zip(b.chunks_exact(BLOCK)).take_while(|(a, b)| a == b);
    let start = blocks.count() * BLOCK;
    start + a[start..].iter().zip(&b[start..]).take_while(|(a, b)| a == b).count()
}
