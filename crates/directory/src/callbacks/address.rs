//! Which URLs may be called, and which endpoint covers one.

use lockwork_core::{Code, Error, Result};
use secrecy::SecretString;
use url::{Position, Url};

use super::Endpoint;

const MAX_URL_BYTES: usize = 2048;

/// A URL whose path every server reads alike, so that it cannot leave the prefix that it matched.
/// Its query is a secret, so it cannot be printed, and no error repeats it.
pub struct CallbackUrl(Url);

impl CallbackUrl {
    pub fn parse(typed: &str) -> Result<Self> {
        Self::checked(typed).map_err(|fault| refused(&fault))
    }

    /// Its error completes "the URL …".
    pub(crate) fn checked(typed: &str) -> Result<Self, String> {
        // What was typed is judged, since parsing would quietly repair most of it.
        let typed = typed.trim();
        let before_query = typed.split('?').next().unwrap_or_default();
        let (scheme, rest) = before_query.split_once("://").unwrap_or_default();
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let is_web = ["http", "https"].iter().any(|it| scheme.eq_ignore_ascii_case(it));
        let faults = [
            (!is_web || authority.is_empty(), "does not start with https:// and a host"),
            (typed.contains(|c: char| c.is_control() || c.is_whitespace()), "holds white space"),
            (authority.contains('@'), "holds credentials"),
            (typed.contains('#'), "has a fragment"),
            (rest.contains([';', '\\']), "holds `;` or `\\`"),
            (path.split('/').any(is_dot_segment), "has a dot segment"),
            (!path.split('%').skip(1).all(is_harmless), "has an encoded separator or a bad escape"),
        ];
        if let Some((_, fault)) = faults.iter().find(|(is_found, _)| *is_found) {
            return Err((*fault).to_owned());
        }
        match Url::parse(typed) {
            Ok(url) if url.as_str().len() <= MAX_URL_BYTES => Ok(Self(url)),
            Ok(_) => Err(format!("is over {MAX_URL_BYTES} bytes")),
            Err(why) => Err(format!("cannot be read: {why}")),
        }
    }

    pub fn without_query(&self) -> &str {
        &self.0[..Position::AfterPath]
    }

    pub fn to_secret(&self) -> SecretString {
        self.0.as_str().into()
    }

    pub fn expose_secret(&self) -> &Url {
        &self.0
    }

    pub(super) fn origin(&self) -> &str {
        &self.0[..Position::BeforePath]
    }
}

impl Endpoint {
    /// Where a launch that gives no URL is called.
    pub fn url(&self) -> Result<CallbackUrl> {
        CallbackUrl::parse(&format!("{}{}", self.origin, self.path_prefix))
    }

    pub fn covers(&self, url: &CallbackUrl) -> bool {
        self.covered_length(url).is_some()
    }

    pub(super) fn covered_length(&self, url: &CallbackUrl) -> Option<usize> {
        let prefix = self.path_prefix.trim_end_matches('/');
        let rest = url.0.path().strip_prefix(prefix).filter(|_| url.origin() == self.origin)?;
        (rest.is_empty() || rest.starts_with('/')).then_some(prefix.len())
    }
}

/// In its one spelling.
pub(super) fn origin(typed: &str) -> Result<String> {
    let url = CallbackUrl::parse(typed)?;
    if &url.0[Position::BeforePath..] != "/" {
        let hint = "write it as https://ci.example.com, and give a path as `pathPrefix`";
        return Err(Error::new(Code::InvalidCallbackUrl, "`origin` has a path or a query", hint));
    }
    Ok(url.origin().to_owned())
}

/// Spelled as the path of a parsed URL is.
pub(super) fn path_prefix(origin: &str, typed: &str) -> Result<String> {
    let typed = typed.trim();
    if !typed.starts_with('/') || typed.contains('?') {
        let message = "`pathPrefix` must start with `/`, and have no query";
        return Err(Error::new(Code::InvalidCallbackUrl, message, "write it as /hooks"));
    }
    Ok(CallbackUrl::parse(&format!("{origin}{typed}"))?.0.path().to_owned())
}

fn is_dot_segment(segment: &str) -> bool {
    matches!(segment.to_ascii_lowercase().replace("%2e", ".").as_str(), "." | "..")
}

/// `escape` is what follows a `%`. An encoded `%` is how anything is encoded twice, and some
/// servers read UTF-8's overlong forms, from `%c0` and `%c1`, as ASCII.
fn is_harmless(escape: &str) -> bool {
    let byte = escape.get(..2).and_then(|digits| hex::decode(digits).ok()?.pop());
    byte.is_some_and(|byte| !byte.is_ascii_control() && !b"/\\;?#%\xc0\xc1".contains(&byte))
}

fn refused(fault: &str) -> Error {
    let hint = "write it plainly, as https://ci.example.com/hooks/lockwork";
    Error::new(Code::InvalidCallbackUrl, format!("the callback's URL {fault}"), hint)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_that_servers_could_read_differently_is_refused() {
        let paths = r". .. a/../b %2e%2E .%2e a;b a\b a%2fb a%5Cb a%3bb %252e %c0%ae %00 % %+1 a#b";
        let paths = paths.split(' ').map(|path| format!("https://a.test/{path}"));
        let others = "a.test ftp://a.test https:a.test https:///a.test https://me:pw@a.test \
            https://@a.test https://a.test:65536 https://a.test/.\t. https://a.test?a#";
        let long = format!("https://a.test/{}", "a".repeat(MAX_URL_BYTES));
        for url in paths.chain(others.split(' ').map(str::to_owned)).chain([long]) {
            let error = CallbackUrl::parse(&format!("{url}?hunter2")).err().expect(&url);
            assert_eq!(error.code, Code::InvalidCallbackUrl);
            assert!(!error.message.contains("hunter2"), "{url}");
        }
    }

    #[test]
    fn a_query_is_kept_whatever_it_holds() {
        let url = CallbackUrl::parse(" HTTPS://A.test:443/a%20b/..c?to=%2F..%25;@/../ ").unwrap();
        assert_eq!(url.without_query(), "https://a.test/a%20b/..c");
        assert_eq!(url.expose_secret().query(), Some("to=%2F..%25;@/../"));
    }
}
