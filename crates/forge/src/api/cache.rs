//! Conditional requests. GitHub does not count one that finds no change against its hourly limit.

use std::any::TypeId;
use std::sync::{Arc, Mutex};

use hashlink::LruCache;
use reqwest::header::{ETAG, HeaderMap, HeaderValue, IF_NONE_MATCH};
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::{Api, locked, parsed, read};
use crate::Failure;

const MAX_BYTES: usize = 2 << 20;

/// An answer is kept as its type writes it: a few fields, of the tens of kilobytes that came.
pub(crate) trait Keep: Serialize + DeserializeOwned + Send + 'static {}

impl<T: Serialize + DeserializeOwned + Send + 'static> Keep for T {}

type Key = (String, TypeId);

struct Entry {
    tag: HeaderValue,
    json: Box<[u8]>,
    next: Option<Url>,
}

/// With the bytes that it takes up. What was used longest ago goes first.
pub(super) struct Cache(Mutex<(LruCache<Key, Arc<Entry>>, usize)>);

impl Cache {
    pub fn new() -> Self {
        Self(Mutex::new((LruCache::new_unbounded(), 0)))
    }

    fn get(&self, key: &Key) -> Option<Arc<Entry>> {
        locked(&self.0).0.get(key).cloned()
    }

    fn set(&self, key: Key, entry: Option<Entry>) {
        let size = |key: &Key, it: &Entry| {
            size_of::<(Key, Entry)>() + key.0.len() + it.tag.len() + it.json.len()
        };
        let (entries, bytes) = &mut *locked(&self.0);
        *bytes -= entries.remove(&key).map_or(0, |old| size(&key, &old));
        // One huge answer must not push out all the others.
        if let Some(entry) = entry.filter(|it| size(&key, it) <= MAX_BYTES / 4) {
            *bytes += size(&key, &entry);
            entries.insert(key, Arc::new(entry));
        }
        while *bytes > MAX_BYTES
            && let Some((key, oldest)) = entries.remove_lru()
        {
            *bytes -= size(&key, &oldest);
        }
    }
}

impl Api {
    /// Gives the next page's address too. An answer without one is kept only if it `is_whole`.
    pub(super) async fn get_if_changed<T: Keep>(
        &self,
        next: impl FnOnce(&T, &HeaderMap) -> Result<Option<Url>, Failure>,
        is_whole: impl FnOnce(&T) -> bool,
    ) -> Result<(T, Option<Url>), Failure> {
        let key = (self.url.to_string(), TypeId::of::<T>());
        let kept = self.session.cache.get(&key);
        let if_changed = |request: RequestBuilder| match &kept {
            Some(kept) => request.header(IF_NONE_MATCH, &kept.tag),
            None => request,
        };
        let response = self.send(Method::GET, &if_changed).await?;
        if let Some(kept) = kept.filter(|_| response.status() == StatusCode::NOT_MODIFIED) {
            return Ok((parsed(&kept.json)?, kept.next.clone()));
        }
        let headers = response.headers().clone();
        let value = read(response).await?;
        let next = next(&value, &headers)?;
        let tag = headers.get(ETAG).filter(|_| next.is_some() || is_whole(&value));
        let entry = tag.and_then(|tag| {
            // A clone would keep the connection's whole buffer alive.
            let tag = HeaderValue::from_bytes(tag.as_bytes()).ok()?;
            Some(Entry { tag, json: serde_json::to_vec(&value).ok()?.into(), next: next.clone() })
        });
        self.session.cache.set(key, entry);
        Ok((value, next))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_used_longest_ago_makes_room() {
        let (cache, key) = (Cache::new(), |n: u8| (n.to_string(), TypeId::of::<()>()));
        let keep = |n, bytes| {
            let (tag, json) = (HeaderValue::from_static("t"), vec![0; bytes].into());
            cache.set(key(n), Some(Entry { tag, json, next: None }));
        };

        [0, 1, 2, 3, 3, 3].into_iter().for_each(|n| keep(n, MAX_BYTES / 5));
        cache.get(&key(0));
        keep(4, MAX_BYTES / 5);
        keep(5, MAX_BYTES / 2);

        assert_eq!(Vec::from_iter((0..6).filter(|&n| cache.get(&key(n)).is_some())), [0, 2, 3, 4]);
    }
}
