//! The repository that a run starts from and delivers to.

use std::ffi::OsStr;
use std::fmt::{self, Display};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bstr::ByteSlice;
use gix::ObjectId;
use gix::url::Scheme;
use lockwork_core::{Code, Context, Error, Result};
use secrecy::{ExposeSecret, SecretString};

use crate::git::{Git, GitFailure};
use crate::work_tree::WorkTree;

/// For a question whose answer only refines an outcome.
const PATIENCE: Duration = Duration::from_secs(10);
/// Two silent minutes end a transfer over HTTP.
const STALLED: [&str; 2] = ["http.lowSpeedLimit=1", "http.lowSpeedTime=120"];
const CHECK_THE_URL: &str =
    "check the URL, and that `git ls-remote` can read it without asking for a password";
const NAME_A_REPOSITORY: &str =
    "run Lockwork inside a git repository, or name one with --repo <path or git URL>";

#[derive(Clone, Debug)]
pub enum Origin {
    Local(PathBuf),
    /// The URL holds no credential.
    Remote {
        url: String,
        login: Option<Login>,
        /// Whether git may also use the credentials and settings of this machine's user.
        acts_as_user: bool,
    },
}

/// Credentials that were typed into a URL. They reach git through its environment alone.
#[derive(Clone, Debug)]
pub struct Login {
    pub user: SecretString,
    pub password: Option<SecretString>,
}

const USER_VARIABLE: &str = "LOCKWORK_GIT_USER";
const PASSWORD_VARIABLE: &str = "LOCKWORK_GIT_PASSWORD";

impl Login {
    /// How it is handed to a child process.
    pub fn variables(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let password = self.password.as_ref().map_or("", ExposeSecret::expose_secret);
        [(USER_VARIABLE, self.user.expose_secret()), (PASSWORD_VARIABLE, password)].into_iter()
    }

    pub fn from_variables(get: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let password = get(PASSWORD_VARIABLE).filter(|password| !password.is_empty());
        Some(Self { user: get(USER_VARIABLE)?.into(), password: password.map(Into::into) })
    }
}

/// The commit that a run starts from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Base {
    /// `None` for a detached `HEAD`.
    pub branch: Option<String>,
    pub commit: ObjectId,
}

/// Where a branch of an origin stands.
pub(crate) struct Tip {
    pub base: Base,
    /// Shared by all the work trees of a local repository.
    pub git_dir: Option<PathBuf>,
}

impl Origin {
    /// A relative path is taken from `directory`.
    pub fn parse(text: &str, directory: &Path) -> Result<Self> {
        let local = |path: &Path| match directory.join(path).canonicalize() {
            Ok(path) if path.is_dir() => Ok(Self::Local(path)),
            _ => Err(not_a_repository(format!("`{}` is not a folder", path.display()))),
        };
        if directory.join(text).exists() {
            return local(Path::new(text));
        }
        // The text is not repeated: a mistyped URL may still hold a token.
        let mut url = gix::url::parse(text.trim())
            .map_err(|_| not_a_repository("--repo is neither a folder nor a git URL".to_owned()))?;
        let login = match url.scheme {
            Scheme::File => return local(Path::new(OsStr::from_bytes(&url.path))),
            Scheme::Http | Scheme::Https => {
                let password = url.set_password(None).map(SecretString::from);
                url.set_user(None).map(|user| Login { user: user.into(), password })
            }
            Scheme::Ssh | Scheme::Git => {
                url.set_password(None);
                None
            }
            _ => {
                let scheme = url.scheme.as_str();
                return Err(not_a_repository(format!("`{scheme}` URLs are not supported")));
            }
        };
        Ok(Self::Remote { url: url.to_bstring().to_string(), login, acts_as_user: true })
    }

    /// The text that may be stored, and the credential that may not.
    pub fn into_parts(self) -> Result<(String, Option<Login>)> {
        match self {
            Self::Remote { url, login, .. } => Ok((url, login)),
            Self::Local(path) => match path.into_os_string().into_string() {
                Ok(path) => Ok((path, None)),
                Err(path) => Err(Error::new(
                    Code::InvalidRequest,
                    format!("the path `{}` is not UTF-8", path.display()),
                    "rename the folder, or work in a clone elsewhere",
                )),
            },
        }
    }

    pub fn from_parts(text: String, login: Option<Login>) -> Self {
        if text.starts_with('/') {
            Self::Local(text.into())
        } else {
            Self::Remote { url: text, login, acts_as_user: true }
        }
    }

    /// For a URL that someone else chose, who must not read or push as this machine's user.
    pub fn with_only(url: String, login: Option<Login>) -> Self {
        Self::Remote { url, login, acts_as_user: false }
    }

    /// What must never show in a log. A user name without a password may well be a token.
    pub fn secrets(&self) -> Vec<String> {
        let Self::Remote { login: Some(login), .. } = self else { return Vec::new() };
        vec![login.password.as_ref().unwrap_or(&login.user).expose_secret().to_owned()]
    }

    /// A local origin's top folder, and what is checked out there. A URL is not asked yet.
    pub async fn locate(self) -> Result<(Self, Option<Base>)> {
        let Self::Local(path) = &self else { return Ok((self, None)) };
        let asked = ["rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--show-cdup"];
        let said = match Git::at(path).args(asked).run().await {
            Ok(said) => said.to_str_lossy().into_owned(),
            Err(GitFailure::Failed(said)) if said.contains("not a git repository") => {
                let path = path.display();
                return Err(not_a_repository(format!("`{path}` is not in a git repository")));
            }
            Err(GitFailure::Failed(said)) if said.contains("'HEAD'") => return Err(self.empty()),
            Err(failure) => return Err(self.unreadable(failure)),
        };
        let mut lines = said.lines();
        let commit = lines.next().and_then(|hex| hex.parse().ok()).ok_or_else(|| self.empty())?;
        let branch = lines.next().and_then(|name| name.strip_prefix("refs/heads/"));
        let levels_up = lines.next().map_or(0, |up| up.matches("../").count());
        let top = path.ancestors().nth(levels_up).unwrap_or(path);
        Ok((Self::Local(top.to_owned()), Some(Base { branch: branch.map(str::to_owned), commit })))
    }

    /// A local repository's remote `origin`.
    pub async fn cloned_from(&self) -> Option<Self> {
        let Self::Local(path) = self else { return None };
        let url = Git::at(path).args(["remote", "get-url", "origin"]).run().await.ok()?;
        Self::parse(url.to_str().ok()?.trim(), path).ok()
    }

    /// The user's files, unless this is a URL or a bare repository.
    pub fn work_tree(&self) -> Option<WorkTree> {
        let Self::Local(path) = self else { return None };
        path.join(".git").exists().then(|| WorkTree(path.clone()))
    }

    /// A base that is known already.
    pub(crate) async fn at(&self, base: Base) -> Result<Tip> {
        let Self::Local(path) = self else { return Ok(Tip { base, git_dir: None }) };
        let said = Git::at(path).args(["rev-parse", "--git-common-dir"]).run().await;
        let said = said.map_err(|failure| self.unreadable(failure))?;
        Ok(Tip { base, git_dir: Some(path_from(path, &said)) })
    }

    /// Catches a mistyped branch early, where asking costs next to nothing.
    pub async fn check_local_branch(&self, branch: &str) -> Result<()> {
        match self {
            Self::Local(_) => self.tip(Some(branch)).await.map(drop),
            Self::Remote { .. } => Ok(()),
        }
    }

    /// Whether `branch` can be seen to stand at `commit`.
    pub async fn has_branch_at(&self, branch: &str, commit: &str) -> bool {
        let tip = tokio::time::timeout(PATIENCE, self.tip(Some(branch))).await;
        matches!(tip, Ok(Ok(tip)) if tip.base.commit == commit)
    }

    /// Fails where the origin cannot be asked.
    pub async fn has_branch(&self, branch: &str) -> Result<bool> {
        match self.tip(Some(branch)).await {
            Err(error) if error.code == Code::InvalidBaseBranch => Ok(false),
            tip => tip.map(|_| true),
        }
    }

    /// Over HTTP, a server tells a credential that may not push before anything is sent.
    pub async fn check_push(&self) -> Result<()> {
        let Self::Remote { url, .. } = self else { return Ok(()) };
        if web_site(url).is_none() {
            return Ok(());
        }
        let empty = tempfile::tempdir().context(Code::WorkspaceFailed, "make a folder")?;
        let ask = async {
            Git::at(empty.path()).args(["init", "--quiet", "--bare", "--template="]).run().await?;
            let push = self.transport(empty.path()).bare().args(["push", "--dry-run", "--"]);
            push.args([url, ":refs/heads/lockwork/no-such-branch"]).run().await
        };
        let Err(failure) = ask.await else { return Ok(()) };
        let said = match &failure {
            GitFailure::Failed(said) => said.as_str(),
            GitFailure::NotStarted(_) => "",
        };
        // The server had let us in by then.
        if said.contains("hash algorithm") {
            return Ok(());
        }
        let refusals = ["error: 401", "error: 403", "Authentication failed", "not found"];
        let (code, hint) = match refusals.iter().any(|it| said.contains(it)) {
            true => (Code::RepoAccessDenied, "use a token that may push to the repository"),
            false => (Code::RepoUnreachable, CHECK_THE_URL),
        };
        Err(failure.into_error(code, &format!("push to {self}"), hint))
    }

    /// Where `branch` stands now; without one, the origin's `HEAD`.
    pub(crate) async fn tip(&self, branch: Option<&str>) -> Result<Tip> {
        let name = ref_name(branch);
        let missing = || branch.map_or_else(|| self.empty(), |branch| self.no_branch(branch));
        let (branch, hex, git_dir) = match self {
            Self::Local(path) => {
                let asked =
                    Git::at(path).args(["rev-parse", "--git-common-dir", "--verify", "-q", &name]);
                let said = asked.run().await.map_err(|failure| match failure {
                    GitFailure::Failed(said) if said.is_empty() => missing(),
                    failure => self.unreadable(failure),
                })?;
                let (git_dir, hex) = said.trim_end().rsplit_once_str("\n").ok_or_else(missing)?;
                let git_dir = path_from(path, git_dir);
                (branch.map(str::to_owned), hex.to_str_lossy().into_owned(), Some(git_dir))
            }
            Self::Remote { url, .. } => {
                let asked = self.transport(Path::new("/")).args([
                    "ls-remote",
                    "--symref",
                    "--",
                    url,
                    &name,
                ]);
                let said = asked.run().await.map_err(|failure| self.unreadable(failure))?;
                let said = said.to_str_lossy();
                let values =
                    || said.lines().filter_map(|l| l.strip_suffix(&name)?.strip_suffix('\t'));
                let default = values().find_map(|value| value.strip_prefix("ref: refs/heads/"));
                let hex = values().find(|value| !value.starts_with("ref: ")).ok_or_else(missing)?;
                (branch.or(default).map(str::to_owned), hex.to_owned(), None)
            }
        };
        // A server chose the default branch's name, and it becomes a path.
        branch.as_deref().map(check_branch_name).transpose()?;
        let commit = ObjectId::from_hex(hex.as_bytes()).map_err(|_| missing())?;
        Ok(Tip { base: Base { branch, commit }, git_dir })
    }

    /// A git command in `repository` that may talk to this origin.
    pub fn transport(&self, repository: &Path) -> Git {
        let git = Git::at(repository).dying_with_us();
        let Self::Remote { url, login, acts_as_user } = self else { return git };
        let git = if *acts_as_user { git } else { git.without_the_user() };
        let Some(site) = web_site(url) else { return git };
        let git = git.with_its_helpers().args(STALLED.into_iter().flat_map(|it| ["-c", it]));
        let Some(login) = login else { return git };
        let helper = format!("credential.{site}.helper");
        let git = login.variables().fold(git, |git, (name, value)| git.env(name, value));
        // This clears the user's own helpers, which would answer first and store the password.
        let git =
            if login.password.is_some() { git.args(["-c", &format!("{helper}=")]) } else { git };
        let answer = r#"!f() { printf 'username=%s\npassword=%s\n' "$LOCKWORK_GIT_USER" "$LOCKWORK_GIT_PASSWORD"; }; f"#;
        git.args(["-c", &format!("{helper}={answer}")])
    }

    pub(crate) fn address(&self) -> &OsStr {
        match self {
            Self::Local(path) => path.as_os_str(),
            Self::Remote { url, .. } => url.as_ref(),
        }
    }

    pub(crate) fn unreadable(&self, failure: GitFailure) -> Error {
        let (code, hint) = match self {
            Self::Local(_) => (
                Code::GitFailed,
                "check that `git log` works there; if it has moved, name it with --repo",
            ),
            Self::Remote { .. } => (Code::RepoUnreachable, CHECK_THE_URL),
        };
        failure.into_error(code, &format!("read {self}"), hint)
    }

    fn empty(&self) -> Error {
        Error::new(
            Code::RepoEmpty,
            format!("{self} has no commit to start from"),
            "make a first commit: git add -A && git commit --allow-empty -m 'Start'",
        )
    }

    fn no_branch(&self, branch: &str) -> Error {
        let hint = match self {
            Self::Local(_) => "give --base one of its branches",
            Self::Remote { .. } => "give --base one of its branches, or push that one first",
        };
        Error::new(Code::InvalidBaseBranch, format!("{self} has no branch `{branch}`"), hint)
    }
}

impl Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address().display().fmt(f)
    }
}

pub fn check_branch_name(branch: &str) -> Result<()> {
    let full_name = ref_name(Some(branch));
    if branch.starts_with('-')
        || gix::validate::reference::branch_name(full_name.as_str().into()).is_err()
    {
        let message = format!("`{branch}` is not a valid branch name");
        return Err(Error::new(
            Code::InvalidBaseBranch,
            message,
            "give --base a name such as main",
        ));
    }
    Ok(())
}

/// `https://host:port`, if it is safe in a key of git's configuration, which ends at any `=`.
fn web_site(url: &str) -> Option<&str> {
    let rest = url.strip_prefix("https://").or_else(|| url.strip_prefix("http://"))?;
    let host = rest.split('/').next()?;
    let is_plain = host.chars().all(|it| it.is_alphanumeric() || "-._:[]".contains(it));
    is_plain.then(|| &url[..url.len() - rest.len() + host.len()])
}

/// A path that git printed when run in `folder`.
pub(crate) fn path_from(folder: &Path, line: &[u8]) -> PathBuf {
    folder.join(OsStr::from_bytes(line.strip_suffix(b"\n").unwrap_or(line))).components().collect()
}

fn ref_name(branch: Option<&str>) -> String {
    branch.map_or_else(|| "HEAD".to_owned(), |branch| format!("refs/heads/{branch}"))
}

fn not_a_repository(message: String) -> Error {
    Error::new(Code::NotAGitRepo, message, NAME_A_REPOSITORY)
}
