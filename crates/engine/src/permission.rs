//! What a repository's forge says that a launcher may do: the access gate, and who may deliver.

use std::time::Duration;

use lockwork_core::{Code, Deliver, Error, Result};
use lockwork_directory::{
    Caller, GateMode, NewPrincipal, Principal, PrincipalChange, Repository, how_to_link,
};
use lockwork_forge::Access;
use lockwork_scan::Masker;
use url::Url;

use crate::Engine;
use crate::destination::Destination;
use crate::log::masked;

/// Someone is waiting, so no rate limit is waited out.
pub(crate) const PATIENCE: Duration = Duration::from_secs(15);

/// Where someone stands with a repository's forge.
pub(crate) enum Standing {
    UnknownForge,
    Unlinked(Url),
    /// With why.
    Unanswered(String),
    Has(Access),
}

impl Standing {
    fn require_write(&self, repository: &Repository) -> Result<()> {
        let name = &repository.name;
        let (message, hint) = match self {
            Self::Has(Access::Write) => return Ok(()),
            Self::Has(Access::Unproven) => (
                format!("the forge does not show Lockwork's token whether you may push to {name}"),
                format!("ask an owner there to {}", Access::HOW_TO_PROVE),
            ),
            Self::Has(Access::Read | Access::None) => (
                format!("your linked account may not push to {name}"),
                "ask for write access on the forge".to_owned(),
            ),
            Self::Unlinked(site) => {
                (format!("launching on {name} takes a linked account"), how_to_link(site))
            }
            Self::Unanswered(why) => (
                format!("the forge did not say whether you may push to {name}: {why}"),
                "try again, or ask an ADMIN to check the repository's token".to_owned(),
            ),
            Self::UnknownForge => (
                format!("{name} is on no known forge, so the access gate cannot ask about you"),
                "ask the operator to name its forge, or an ADMIN to set repoAccess.mode".to_owned(),
            ),
        };
        Err(Error::new(Code::RepoAccessDenied, message, hint))
    }
}

impl Engine {
    pub(crate) async fn check_permission(
        &self,
        launcher: &Caller,
        repository: &Repository,
        deliver: Deliver,
    ) -> Result<()> {
        let (gate, delivers) = (launcher.gate_at(repository), deliver != Deliver::None);
        if launcher.is_admin() || (gate == GateMode::Off && !delivers) {
            return Ok(());
        }
        let standing = self.standing(launcher, repository).await;
        self.sights.note(launcher, repository, &standing);
        match (gate, standing.require_write(repository)) {
            (GateMode::Enforce, refusal) => refusal?,
            (GateMode::Advisory, Err(Error { message: cause, .. })) => {
                let (user, repository) = (launcher.actor().id(), &repository.name);
                tracing::warn!(user, repository, cause, "the access gate would refuse this launch");
            }
            (GateMode::Advisory | GateMode::Off, _) => {}
        }
        match &standing {
            _ if !delivers => Ok(()),
            Standing::UnknownForge => launcher.require_grant(repository, None),
            Standing::Unlinked(site) => launcher.require_grant(repository, Some(site)),
            Standing::Has(_) | Standing::Unanswered(_) => standing.require_write(repository),
        }
    }

    /// It is asked now, with the credential that the caller's run would use.
    pub(crate) async fn standing(&self, caller: &Caller, repository: &Repository) -> Standing {
        let Ok(place) = self.forges.locate(&repository.url) else { return Standing::UnknownForge };
        let Some(login) = caller.person().ok().and_then(|it| it.login_on(place.site())) else {
            return Standing::Unlinked(place.site().clone());
        };
        let connect = async {
            let origin = self.origin_for(&*self.directory().await?, repository, caller.actor())?;
            Destination::at(origin, &self.forges).await
        };
        let ask = async {
            let Destination { forge, secrets, .. } = connect.await.map_err(|it| it.message)?;
            forge
                .access_of(login)
                .await
                .map_err(|it| masked(&Masker::new(secrets), &it.to_string()))
        };
        match tokio::time::timeout(PATIENCE, ask).await {
            Ok(answer) => answer.map_or_else(Standing::Unanswered, Standing::Has),
            Err(_) => Standing::Unanswered(format!("no answer in {} s", PATIENCE.as_secs())),
        }
    }

    pub async fn create_principal(
        &self,
        caller: &Caller,
        team: String,
        new: NewPrincipal,
    ) -> Result<Principal> {
        self.check_additions(caller, new.connection_ids.as_deref(), None).await?;
        self.edit(caller, move |it, editor| it.create_principal(editor, &team, new)).await
    }

    pub async fn change_principal(
        &self,
        caller: &Caller,
        team: String,
        typed: String,
        change: PrincipalChange,
    ) -> Result<Principal> {
        let before = Some(caller.principal(&team, &typed)?);
        self.check_additions(caller, change.connection_ids.as_deref(), before).await?;
        self.edit(caller, move |it, editor| it.change_principal(editor, &team, &typed, change))
            .await
    }

    /// Else a LEAD could pass the access gate in a service principal's name.
    async fn check_additions(
        &self,
        caller: &Caller,
        listed: Option<&[String]>,
        before: Option<&Principal>,
    ) -> Result<()> {
        let mut checked = before.map(|it| it.connection_ids.clone()).unwrap_or_default();
        for typed in listed.unwrap_or_default() {
            // The edit says what is wrong with the others.
            if let Ok((repository, _)) = caller.may_launch(typed, Deliver::None)
                && checked.insert(repository.id)
            {
                self.check_permission(caller, repository, Deliver::None).await?;
            }
        }
        Ok(())
    }
}
