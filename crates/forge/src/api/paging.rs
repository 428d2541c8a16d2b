//! Lists that come in pages.

use reqwest::header::{HeaderMap, LINK};
use url::Url;

use super::{Api, Keep, number};
use crate::Failure;

const MAX_PAGES: usize = 50;
/// The most that GitHub and GitLab give. Gitea gives as many of them as its site allows.
const PAGE_SIZE: usize = 100;

/// A list, or an object around one.
pub(crate) trait Page: Keep {
    type Item: Send;
    fn count(&self) -> usize;
    fn into_items(self) -> Vec<Self::Item>;
}

impl<T: Keep> Page for Vec<T> {
    type Item = T;

    fn into_items(self) -> Vec<T> {
        self
    }

    fn count(&self) -> usize {
        self.len()
    }
}

impl Api {
    pub async fn all<P: Page>(&self) -> Result<Vec<P::Item>, Failure> {
        match self.pages::<P>().await? {
            (items, None) => Ok(items),
            (_, Some(_)) => {
                Err(Failure::Unsupported(format!("the forge's list has over {MAX_PAGES} pages")))
            }
        }
    }

    /// For a list that has what matters most at its start.
    pub async fn first_pages<P: Page>(&self) -> Result<Vec<P::Item>, Failure> {
        Ok(self.pages::<P>().await?.0)
    }

    /// With the first page that was left unread.
    async fn pages<P: Page>(&self) -> Result<(Vec<P::Item>, Option<Url>), Failure> {
        let first = self.clone().asking(self.session.page_size_name, &PAGE_SIZE.to_string());
        let (mut items, mut unread) = (Vec::new(), Some(first.url.clone()));
        for page in 1..=MAX_PAGES {
            let Some(url) = unread.take() else { break };
            let (api, before) = (Self { url, session: self.session.clone() }, items.len());
            let next = |got: &P, headers: &HeaderMap| match number(headers, "x-total-count") {
                // Gitea counts every list, but links the pages of only some.
                Some(total) => Ok((got.count() > 0 && ((before + got.count()) as u64) < total)
                    .then(|| first.clone().asking("page", &(page + 1).to_string()).url)),
                None => next_link(&api.url, headers),
            };
            // A full page may gain a successor, and still count as unchanged.
            let got: P;
            (got, unread) = api.get_if_changed(next, |got| got.count() < PAGE_SIZE).await?;
            items.extend(got.into_items());
        }
        Ok((items, unread))
    }
}

fn next_link(url: &Url, headers: &HeaderMap) -> Result<Option<Url>, Failure> {
    let values = headers.get_all(LINK).iter().filter_map(|it| it.to_str().ok());
    let mut links = values.flat_map(|it| it.split('<')).filter_map(|it| it.split_once('>'));
    let Some((link, _)) = links.find(|(_, rest)| rest.replace('"', "").contains("rel=next")) else {
        return Ok(None);
    };
    let is_here = |it: &Url| it.origin() == url.origin() && it.authority() == url.authority();
    url.join(link).ok().filter(is_here).map(Some).ok_or_else(|| {
        let why = "the forge's next page is on another site; name the site as it names itself";
        Failure::Unsupported(why.to_owned())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_page_is_followed_only_on_the_same_site() {
        let next = |link: &str| {
            let headers = HeaderMap::from_iter([(LINK, link.parse().unwrap())]);
            let found = next_link(&"https://a.test/x?page=2".parse().unwrap(), &headers);
            found.ok().map(|it| it.map(String::from))
        };

        let both = r#"<https://a.test/x?page=1>; rel="prev", <https://a.test/y?a=1,2>; rel="next""#;
        assert_eq!(next(both), Some(Some("https://a.test/y?a=1,2".into())));
        assert_eq!(next(r#"<https://b.test/x>; rel="first""#), Some(None));
        for site in ["https://b.test", "http://a.test", "https://a.test:8443", "https://u@a.test"] {
            assert_eq!(next(&format!("<{site}/x>; rel=next")), None, "{site}");
        }
    }
}
