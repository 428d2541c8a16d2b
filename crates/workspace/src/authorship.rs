//! Who a commit is by.

use std::fmt::{self, Display};
use std::path::Path;

use bstr::ByteSlice;

use crate::{Git, Signer};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Person {
    pub name: String,
    pub email: String,
}

pub struct Authorship {
    pub author: Person,
    /// A forge shows a signature as verified only if the key belongs to this address.
    pub committer: Person,
    pub signer: Option<Signer>,
}

impl Person {
    /// Whom this machine's user writes commits as in `folder`, if they have told git.
    pub async fn author_in(folder: &Path) -> Option<Self> {
        Self::from_git(folder, "GIT_AUTHOR_IDENT").await
    }

    pub async fn committer_in(folder: &Path) -> Option<Self> {
        Self::from_git(folder, "GIT_COMMITTER_IDENT").await
    }

    async fn from_git(folder: &Path, variable: &str) -> Option<Self> {
        // Else git guesses an address from the machine's name.
        let asked = Git::at(folder).args(["-c", "user.useConfigOnly=true", "var", variable]);
        let said = asked.run().await.ok()?;
        let (name, rest) = said.to_str().ok()?.split_once(" <")?;
        Some(Self { name: name.to_owned(), email: rest.split_once('>')?.0.to_owned() })
    }

    pub(crate) fn at(&self, time: gix::date::Time) -> gix::actor::Signature {
        let (name, email) = (self.name.as_str().into(), self.email.as_str().into());
        gix::actor::Signature { name, email, time }
    }
}

impl Display for Person {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} <{}>", self.name, self.email)
    }
}
