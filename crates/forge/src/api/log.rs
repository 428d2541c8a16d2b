//! The end of a job's log, however long that is.

use std::collections::VecDeque;
use std::time::Duration;

use reqwest::header::LOCATION;
use reqwest::{Method, RequestBuilder};
use url::Url;

use super::Api;
use crate::Failure;

pub(crate) const MAX_LOG_BYTES: usize = 2 << 20;
const PATIENCE: Duration = Duration::from_mins(5);

impl Api {
    pub async fn end_of_log(&self) -> Result<String, Failure> {
        let patiently = |request: RequestBuilder| request.timeout(PATIENCE);
        let mut response = self.send(Method::GET, &patiently).await?;
        if response.status().is_redirection() {
            let location = response.headers().get(LOCATION).and_then(|it| it.to_str().ok());
            let stored = location.and_then(|it| storage(&self.url, it)).ok_or_else(|| {
                Failure::Unsupported("the forge keeps the log at no HTTPS address".to_owned())
            })?;
            // With no token: the address is signed.
            let request = patiently(self.session.client.get(stored));
            response = request.send().await.map_err(Failure::unreached)?;
        }
        if !response.status().is_success() {
            return Err(Failure::of(response.status(), "its storage gave no log".to_owned()));
        }
        let (mut end, mut is_cut) = (VecDeque::new(), false);
        while let Some(chunk) = response.chunk().await.map_err(Failure::unreached)? {
            end.extend(&chunk[..]);
            let excess = end.len().saturating_sub(MAX_LOG_BYTES);
            end.drain(..excess);
            is_cut |= excess > 0;
        }
        let text = String::from_utf8_lossy(end.make_contiguous());
        // Half a line may hold half a secret, which no scan would know.
        let whole_lines = text.split_once('\n').filter(|_| is_cut).map_or(&*text, |it| it.1);
        Ok(whole_lines.trim_start_matches('\u{feff}').to_owned())
    }
}

fn storage(api: &Url, location: &str) -> Option<Url> {
    api.join(location).ok().filter(|it| it.scheme() == "https" || it.scheme() == api.scheme())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_site_may_keep_its_logs_at_a_plain_address() {
        let is_followed = |api: &str, to| storage(&api.parse().unwrap(), to).is_some();

        assert!(is_followed("https://a.test", "https://b.test/log"));
        assert!(is_followed("http://a.test", "http://b.test/log"));
        assert!(!is_followed("https://a.test", "http://b.test/log"));
        assert!(!is_followed("http://a.test", "file:///log"));
    }
}
