//! A repository on a forge, and where that forge's API is.

use std::fmt::{self, Display};

use url::Url;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    GitHub,
    Gitea,
    GitLab,
}

impl Kind {
    /// GitLab is last: its paths have any depth, so it would claim a site beneath its own.
    pub const ALL: [Self; 3] = [Self::GitHub, Self::Gitea, Self::GitLab];

    /// Its variables start so.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::GitHub => "GITHUB",
            Self::Gitea => "GITEA",
            Self::GitLab => "GITLAB",
        }
    }

    pub fn how_to_set_a_token(self) -> String {
        let or_gh = if self == Self::GitHub { ", or run `gh auth login`" } else { "" };
        format!("set {}_TOKEN{or_gh}", self.prefix())
    }

    /// Where its maker's own tools and CI name the site that they set its token's variable for.
    pub fn makers_variables(self) -> &'static [&'static str] {
        match self {
            Self::GitHub => &["GITHUB_SERVER_URL"],
            Self::Gitea => &[],
            Self::GitLab => &["GITLAB_HOST", "CI_SERVER_URL"],
        }
    }

    pub fn usual_site(self) -> Option<&'static str> {
        match self {
            Self::GitHub => Some("https://github.com"),
            Self::Gitea => None,
            Self::GitLab => Some("https://gitlab.com"),
        }
    }
}

/// A repository on a known forge.
#[derive(Clone, Debug)]
pub struct Place {
    pub(crate) kind: Kind,
    site: Url,
    /// On GitLab, with its subgroups.
    pub(crate) owner: String,
    pub(crate) name: String,
}

/// Its web address, in lower case: the same for every spelling of its URL.
impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = format!("{}/{}", self.owner, self.name).to_lowercase();
        write!(f, "{}/{path}", self.site.as_str().trim_end_matches('/'))
    }
}

impl Place {
    pub fn site(&self) -> &Url {
        &self.site
    }

    pub fn how_to_set_a_token(&self) -> String {
        self.kind.how_to_set_a_token()
    }

    /// Over HTTP the whole origin must be the site's, since git will be given the site's token.
    pub(crate) fn on(kind: Kind, site: Url, remote: &str) -> Option<Self> {
        let remote = match remote.contains("://") {
            true => Url::parse(remote).ok()?,
            false => Url::parse(&format!("ssh://{}", remote.replacen(':', "/", 1))).ok()?,
        };
        let path = match remote.scheme() {
            "ssh" if remote.host_str()?.eq_ignore_ascii_case(site.host_str()?) => remote.path(),
            _ if remote.origin() == site.origin() => {
                remote.path().strip_prefix(site.path().trim_end_matches('/'))?
            }
            _ => return None,
        };
        let path = path.strip_prefix('/')?.trim_matches('/');
        let (owner, name) = path.strip_suffix(".git").unwrap_or(path).rsplit_once('/')?;
        let (owner, name) = (owner.to_owned(), name.to_owned());
        let is_a_repository = (kind == Kind::GitLab || !owner.contains('/'))
            // On GitLab a dash starts one of a project's pages.
            && path.split('/').all(|part| !matches!(part, "" | "-"));
        is_a_repository.then_some(Self { kind, site, owner, name })
    }

    pub(crate) fn api_root(&self) -> Url {
        let (mut root, host) = (self.site.clone(), self.site.host_str().unwrap_or_default());
        let has_its_own_host = self.kind == Kind::GitHub
            && (host == "github.com" || host.ends_with(".ghe.com"))
            && root.set_host(Some(&format!("api.{host}"))).is_ok();
        let version = match self.kind {
            Kind::GitHub => "v3",
            Kind::Gitea => "v1",
            Kind::GitLab => "v4",
        };
        if !has_its_own_host {
            root.set_path(&format!("{}/api/{version}", self.site.path().trim_end_matches('/')));
        }
        root
    }
}
