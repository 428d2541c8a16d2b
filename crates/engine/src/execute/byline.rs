//! Who a run's commit is by, whom it credits, and whose key signs it.

use std::path::Path;

use lockwork_core::{Deliver, Result};
use lockwork_directory::Attribution;
use lockwork_gate::CommitMessage;
use lockwork_workspace::{Authorship, Origin, Person, Signer};

use super::Execution;
use crate::warrant::was_asked_on_forge;

pub(super) struct Byline {
    pub authorship: Authorship,
    co_author: Option<Person>,
    signs_off: bool,
}

impl Byline {
    pub fn added_to(&self, mut message: CommitMessage) -> CommitMessage {
        if let Some(person) = &self.co_author {
            message = message.naming("Co-authored-by", person);
        }
        match self.signs_off {
            true => message.naming("Signed-off-by", &self.authorship.author),
            false => message,
        }
    }
}

impl Execution<'_> {
    /// `None` for a run that makes no commit.
    pub(super) async fn signer(&self) -> Result<Option<Signer>> {
        match self.own_git_folder() {
            _ if self.run.spec.deliver == Deliver::None => Ok(None),
            Some(folder) => Signer::of_user(folder).await,
            None => Ok(self.means.signer.clone()),
        }
    }

    /// A key that cannot sign shows here, before anything is spent.
    pub(super) async fn byline(&self, signer: Option<Signer>, sign_off: bool) -> Result<Byline> {
        let (settings, own_git) = (&self.terms.settings, self.own_git_folder());
        let platform =
            Person { name: settings.author_name.clone(), email: settings.author_email.clone() };
        let attribution = match (self.run.spec.deliver, own_git) {
            (Deliver::None, _) => Attribution::None,
            // A sign-off counts only if it is the author's.
            (_, Some(_)) if sign_off => Attribution::Author,
            _ => settings.launcher_attribution,
        };
        let (author, co_author) = match attribution {
            Attribution::None => (None, None),
            Attribution::Author => (self.launcher().await?, None),
            Attribution::CoAuthorTrailer => (None, self.launcher().await?),
        };
        let committer = match own_git.filter(|_| signer.is_some()) {
            Some(folder) => Person::committer_in(folder).await,
            None => None,
        };
        let [author, committer] = [author, committer].map(|it| it.unwrap_or(platform.clone()));
        let signs_off = sign_off && self.run.spec.deliver != Deliver::None;
        if signs_off && author.email.ends_with("@localhost") {
            let setting = if own_git.is_some() { "git's user.email" } else { "git.authorEmail" };
            self.notice(format!("a DCO check may refuse the sign-off of {author}: set {setting}"));
        }
        if let Some(signer) = &signer {
            signer.try_out(&committer).await?;
        }
        Ok(Byline { authorship: Authorship { author, committer, signer }, co_author, signs_off })
    }

    async fn launcher(&self) -> Result<Option<Person>> {
        let spec = &self.run.spec;
        Ok(match self.own_git_folder() {
            Some(folder) => Person::author_in(folder).await,
            None if was_asked_on_forge(spec) => None,
            None => {
                let credit = self.engine.directory().await?.credit_for(&spec.tenancy);
                credit.map(|(name, email)| Person { name, email })
            }
        })
    }

    /// Where to read the git settings of this machine's user, if the run is their own.
    fn own_git_folder(&self) -> Option<&Path> {
        let spec = &self.run.spec;
        let folder = match &self.origin {
            Origin::Local(path) => path,
            Origin::Remote { .. } => Path::new("/"),
        };
        (spec.tenancy.repo_id.is_none() && !was_asked_on_forge(spec)).then_some(folder)
    }
}
