//! Who is asking.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use lockwork_core::{Actor, Code, Error, RepoId, Result, UserId};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{Directory, Principal, Role, User, tokens};

/// Someone who has proved who they are, with the directory as it stood then.
#[derive(Clone)]
pub struct Caller {
    pub(crate) directory: Arc<Directory>,
    pub(crate) identity: Identity,
    /// By the access gate.
    pub(crate) hidden: Arc<BTreeSet<RepoId>>,
    pub(crate) has_the_home: bool,
}

#[derive(Clone, Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Identity {
    User(User),
    ServicePrincipal(Principal),
}

impl Directory {
    pub fn authenticate(self: Arc<Self>, token: &str) -> Result<Caller> {
        let found = self.tokens.get(&tokens::hash(token)).filter(|it| it.revoked_at.is_none());
        let found = found.ok_or_else(invalid_token)?;
        if !found.is_live(Timestamp::now()) {
            return Err(Error::new(Code::TokenExpired, "the token has expired", "get a new one"));
        }
        let holder = found.holder;
        self.acting_for(holder)
    }

    /// For a run that checks its launcher's rights again.
    pub fn acting_for(self: Arc<Self>, actor: Actor) -> Result<Caller> {
        let identity = match actor {
            Actor::User(id) => {
                self.users.get(&id).filter(|it| it.is_active).cloned().map(Identity::User)
            }
            Actor::ServicePrincipal(id) => match self.principals.get(&id) {
                Some(principal) if principal.disabled => return Err(principal.is_disabled()),
                found => found.cloned().map(Identity::ServicePrincipal),
            },
        };
        Ok(Caller {
            identity: identity.ok_or_else(invalid_token)?,
            directory: self,
            hidden: Arc::default(),
            has_the_home: false,
        })
    }

    /// Whoever can open the home's files, and so could do anything.
    pub fn operator(self: Arc<Self>) -> Caller {
        let first = self.users.get(&UserId::FIRST).cloned().unwrap_or_else(User::first);
        let identity = Identity::User(User { role: Role::Admin, ..first });
        Caller { directory: self, identity, hidden: Arc::default(), has_the_home: true }
    }
}

impl Caller {
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    pub fn actor(&self) -> Actor {
        match &self.identity {
            Identity::User(user) => Actor::User(user.id),
            Identity::ServicePrincipal(principal) => Actor::ServicePrincipal(principal.id),
        }
    }

    pub fn is_admin(&self) -> bool {
        matches!(&self.identity, Identity::User(user) if user.role == Role::Admin)
    }

    /// Whether they are at this machine, rather than at the other end of a connection.
    pub fn is_operator(&self) -> bool {
        self.has_the_home
    }

    /// Fails for a service principal.
    pub fn person(&self) -> Result<&User> {
        match &self.identity {
            Identity::User(user) => Ok(user),
            Identity::ServicePrincipal(_) => Err(Error::new(
                Code::ServiceTokenNotAllowed,
                "a service principal cannot do that",
                "use a person's token",
            )),
        }
    }

    /// The same caller, with the rights that they have in `directory`.
    pub fn renewed(&self, directory: Arc<Directory>) -> Result<Self> {
        if self.has_the_home {
            Ok(directory.operator())
        } else {
            Ok(Self { hidden: self.hidden.clone(), ..directory.acting_for(self.actor())? })
        }
    }
}

fn invalid_token() -> Error {
    let message = "the token is unknown or revoked, or its user is deactivated";
    Error::new(Code::TokenInvalid, message, "check LOCKWORK_TOKEN, or ask for a new token")
}
