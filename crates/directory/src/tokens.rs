//! Bearer tokens. Only their hashes are kept.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use lockwork_core::{Actor, Code, Error, Result, TokenId, UserId};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use crate::access::Permit;
use crate::names;
use crate::secrets::random_bytes;
use crate::{Caller, Directory, Editor};

const PREFIX: &str = "lwk_";
const RANDOM_BYTES: usize = 32;
const PRESET_NAME: &str = "LOCKWORK_ADMIN_TOKEN";
const PERSONAL_DAYS: u32 = 90;
const MAX_PERSONAL_DAYS: u32 = 3650;
const MAX_PERSONAL_TOKENS: usize = 100;
/// Of one holder. Older ones are forgotten.
const MAX_DEAD_TOKENS: usize = 20;
const MAX_SERVICE_DAYS: u32 = 365;
/// Enough to replace one without a gap.
const MAX_SERVICE_TOKENS: usize = 2;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Token {
    pub id: TokenId,
    pub holder: Actor,
    pub name: String,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    pub revoked_at: Option<Timestamp>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewToken {
    pub name: Option<String>,
    /// 90 unless given. `null` is never, which only a person's token may be.
    #[serde(default, with = "serde_with::rust::double_option")]
    pub expires_in_days: Option<Option<u32>>,
}

#[derive(Serialize, ToSchema)]
pub struct IssuedToken {
    #[serde(flatten)]
    pub record: Token,
    /// Shown only this once.
    pub token: String,
}

impl Token {
    fn new(holder: Actor, name: String, days: Option<u32>) -> Self {
        let created_at = Timestamp::now();
        let expires_at =
            days.map(|days| created_at + SignedDuration::from_hours(24 * i64::from(days)));
        Self { id: TokenId::random(), holder, name, created_at, expires_at, revoked_at: None }
    }

    pub(crate) fn is_live(&self, now: Timestamp) -> bool {
        self.revoked_at.is_none() && self.expires_at.is_none_or(|end| now < end)
    }
}

pub(crate) fn hash(token: &str) -> String {
    hex::encode(Sha256::digest(token.trim()))
}

impl Directory {
    pub(crate) fn tokens_of(&self, holder: Actor) -> impl Iterator<Item = &Token> {
        self.tokens.values().filter(move |token| token.holder == holder)
    }
}

impl Caller {
    /// Without a user, the caller's own.
    pub fn tokens(&self, user: Option<&str>) -> Result<impl Iterator<Item = &Token>> {
        self.personal(user).map(|(_, holder)| self.directory.tokens_of(holder))
    }

    pub fn create_token(
        &self,
        editor: &mut Editor,
        user: Option<&str>,
        new: NewToken,
    ) -> Result<IssuedToken> {
        let (permit, holder) = self.personal(user)?;
        self.issue(editor, permit, holder, new)
    }

    pub fn revoke_token(&self, editor: &mut Editor, user: Option<&str>, id: &str) -> Result<Token> {
        let (permit, holder) = self.personal(user)?;
        self.revoke(editor, permit, holder, id)
    }

    /// What a server does as it starts. `preset` is the first administrator's token for as long as
    /// it is given. Without one they get a token if nobody ever had any, and that is returned.
    pub fn prepare_sign_in(
        &self,
        editor: &mut Editor,
        preset: Option<&str>,
    ) -> Result<Option<String>> {
        let (first, preset) = (Actor::User(UserId::FIRST), preset.map(hash));
        let tokens = &self.directory.tokens;
        let is_stale = |(hash, it): &(&String, &Token)| {
            it.name == PRESET_NAME && it.holder == first && preset.as_ref() != Some(hash)
        };
        for (hash, token) in tokens.iter().filter(is_stale) {
            editor
                .change(self.as_admin()?, "token.revoke", token.id, token)
                .tokens
                .remove(hash.clone());
        }
        match &preset {
            // One that was revoked stays so.
            Some(hash) if tokens.get(hash).is_none() => {
                let it = Token::new(first, PRESET_NAME.to_owned(), None);
                editor
                    .change(self.as_admin()?, "token.create", it.id, &it)
                    .tokens
                    .put(hash.clone(), it);
            }
            None if tokens.iter().all(|row| is_stale(&row)) => {
                let new =
                    NewToken { name: Some("first sign-in".to_owned()), ..NewToken::default() };
                return Ok(Some(self.issue(editor, self.as_admin()?, first, new)?.token));
            }
            _ => {}
        }
        Ok(None)
    }

    fn personal(&self, user: Option<&str>) -> Result<(Permit, Actor)> {
        self.as_themselves_or_admin(user).map(|(permit, user)| (permit, Actor::User(user.id)))
    }

    pub(crate) fn issue(
        &self,
        editor: &mut Editor,
        permit: Permit,
        holder: Actor,
        new: NewToken,
    ) -> Result<IssuedToken> {
        let days = new.expires_in_days.unwrap_or(Some(PERSONAL_DAYS));
        let (days, most_days, most, code) = match holder {
            Actor::User(_) => (days, MAX_PERSONAL_DAYS, MAX_PERSONAL_TOKENS, Code::InvalidRequest),
            Actor::ServicePrincipal(_) => (
                days.or(Some(0)),
                MAX_SERVICE_DAYS,
                MAX_SERVICE_TOKENS,
                Code::ServiceTokenLimitReached,
            ),
        };
        let days =
            days.map(|days| names::within("expiresInDays", days, 1..=most_days)).transpose()?;
        let it =
            Token::new(holder, names::line("name", new.name.as_deref().unwrap_or("token"))?, days);
        if self.directory.tokens_of(holder).filter(|old| old.is_live(it.created_at)).count() >= most
        {
            return Err(Error::new(
                code,
                format!("there are {most} live tokens already"),
                "revoke one first",
            ));
        }
        let token =
            format!("{PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(random_bytes::<RANDOM_BYTES>()?));
        let is_dead = |(_, old): &(_, &Token)| old.holder == holder && !old.is_live(it.created_at);
        let mut dead = Vec::from_iter(self.directory.tokens.iter().filter(is_dead));
        // A preset one is remembered, so that it stays revoked.
        dead.retain(|(_, old)| old.name != PRESET_NAME || holder != Actor::User(UserId::FIRST));
        dead.sort_by_key(|(_, old)| std::cmp::Reverse(old.created_at));
        let tokens = &mut editor.change(permit, "token.create", it.id, &it).tokens;
        dead.into_iter().skip(MAX_DEAD_TOKENS).for_each(|(hash, _)| tokens.remove(hash.clone()));
        let record = tokens.put(hash(&token), it);
        Ok(IssuedToken { record, token })
    }

    pub(crate) fn revoke(
        &self,
        editor: &mut Editor,
        permit: Permit,
        holder: Actor,
        id: &str,
    ) -> Result<Token> {
        let is_meant =
            |(_, it): &(_, &Token)| it.holder == holder && id.trim().parse() == Ok(it.id);
        let found = self.directory.tokens.iter().find(is_meant);
        let (hash, it) = found.ok_or_else(|| names::missing(Code::NotFound, "token", id))?;
        let it = Token { revoked_at: it.revoked_at.or(Some(Timestamp::now())), ..it.clone() };
        Ok(editor.change(permit, "token.revoke", it.id, &it).tokens.put(hash.clone(), it))
    }
}
