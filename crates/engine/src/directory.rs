//! The directory, kept in step with the store, and the ways to become a caller.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lockwork_core::{Actor, Error, Result, RunSpec};
use lockwork_directory::{
    Address, Caller, Directory, Editor, NewRepository, Repository, RepositoryChange, SecretKey,
};
use lockwork_store::News;
use lockwork_workspace::{Login, Origin};
use secrecy::ExposeSecret;

use crate::Engine;
use crate::destination::with_only_token;
use crate::warrant::was_asked_on_forge;

/// The latest revision that this process has seen.
#[derive(Default)]
pub(crate) struct Known(Mutex<(u64, Arc<Directory>)>);

impl Known {
    fn lock(&self) -> MutexGuard<'_, (u64, Arc<Directory>)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn revision(&self) -> u64 {
        self.lock().0
    }

    fn absorb(&self, news: News) -> Result<Arc<Directory>> {
        let mut known = self.lock();
        if let Some(&(latest, _)) = news.last().filter(|(latest, _)| *latest > known.0) {
            let mut directory = Directory::clone(&known.1);
            news.iter().try_for_each(|(_, record)| directory.load(record))?;
            *known = (latest, directory.into());
        }
        Ok(known.1.clone())
    }
}

impl Engine {
    pub async fn authenticate(&self, token: &str) -> Result<Caller> {
        Ok(self.gated(self.directory().await?.authenticate(token)?).await)
    }

    /// Only for the command line of someone who can open the home.
    pub async fn operator(&self) -> Result<Caller> {
        Ok(self.directory().await?.operator())
    }

    /// Makes `change`, with the rights that the caller has at that moment, and logs it.
    pub async fn edit<T: Send + 'static>(
        &self,
        caller: &Caller,
        change: impl FnOnce(&Caller, &mut Editor) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (known, caller) = (self.known.clone(), caller.clone());
        let edit = move |news| {
            let caller = caller.renewed(known.absorb(news)?)?;
            let mut editor = Editor::new(&caller);
            let answer = change(&caller, &mut editor)?;
            editor.finish().map(|(records, entries)| (records, entries, answer))
        };
        let answer = self.store.edit_records(self.known.revision(), edit).await;
        // A limit may have been raised.
        self.admission.wake();
        self.inbox.wake();
        answer
    }

    pub async fn create_repository(
        &self,
        caller: &Caller,
        new: NewRepository,
    ) -> Result<Repository> {
        let key = self.secret_key().await?;
        self.edit(caller, move |caller, editor| caller.create_repository(editor, new, &key, locate))
            .await
    }

    pub async fn change_repository(
        &self,
        caller: &Caller,
        typed: String,
        change: RepositoryChange,
    ) -> Result<Repository> {
        let key = self.secret_key().await?;
        self.edit(caller, move |caller, editor| {
            caller.change_repository(editor, &typed, change, &key, locate)
        })
        .await
    }

    /// Fails unless it is the one that sealed the stored secrets.
    pub async fn secret_key(&self) -> Result<SecretKey> {
        let key = self.home.secret_key()?;
        self.directory().await?.check_key(&key).map(|()| key)
    }

    pub(crate) async fn directory(&self) -> Result<Arc<Directory>> {
        self.known.absorb(self.store.records_since(self.known.revision()).await?)
    }

    /// With its credential: the stored one of a registered repository, or else `typed`.
    pub(crate) fn origin_of(
        &self,
        directory: &Directory,
        spec: &RunSpec,
        typed: Option<Login>,
    ) -> Result<Origin> {
        let Some(repository) = spec.tenancy.repo_id.and_then(|id| directory.repository(id)) else {
            return Ok(Origin::from_parts(spec.repo.clone(), typed));
        };
        match was_asked_on_forge(spec) {
            true => self.registered_origin(directory, repository),
            false => self.origin_for(directory, repository, spec.tenancy.launched_by),
        }
    }

    /// With the token that they have saved for it, if any.
    pub(crate) fn origin_for(
        &self,
        directory: &Directory,
        repository: &Repository,
        actor: Actor,
    ) -> Result<Origin> {
        if let Actor::User(user) = actor
            && let Some(token) =
                directory.personal_token(user, repository, || self.home.secret_key())?
        {
            return Ok(with_only_token(repository.url.clone(), token));
        }
        self.registered_origin(directory, repository)
    }

    pub(crate) fn registered_origin(
        &self,
        directory: &Directory,
        repository: &Repository,
    ) -> Result<Origin> {
        let mut login = None;
        if repository.has_credential
            && let Some(stored) =
                directory.secret(&self.home.secret_key()?, &repository.id.to_string())?
        {
            let (user, password): (String, Option<String>) =
                serde_json::from_str(stored.expose_secret())
                    .map_err(|_| Error::internal("a credential is damaged"))?;
            login = Some(Login { user: user.into(), password: password.map(Into::into) });
        }
        let make = if repository.is_vouched_for { Origin::from_parts } else { Origin::with_only };
        Ok(make(repository.url.clone(), login))
    }
}

fn locate(typed: &str) -> Result<Address> {
    let (url, login) = Origin::parse(typed, "/".as_ref())?.into_parts()?;
    let credential = login.map(|Login { user, password }| {
        serde_json::json!([
            user.expose_secret(),
            password.as_ref().map(ExposeSecret::expose_secret)
        ])
        .to_string()
        .into()
    });
    Ok(Address { url, credential })
}
