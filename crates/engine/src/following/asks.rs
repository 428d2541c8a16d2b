//! Which remarks ask Lockwork for something, and who is listened to.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use lockwork_forge::{Access, Failure, Forge, Remark, RemarkKind, command_in, is_own};

/// An older one was not meant for a server that comes back only now.
const STALE: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ask {
    Fix,
    Update,
    Unknown,
}

/// Those of people, that have not been heard.
pub(super) fn unheard<'a>(
    remarks: &'a [Remark],
    heard: &HashSet<String>,
    now: Timestamp,
) -> impl Iterator<Item = &'a Remark> {
    of_people(remarks).filter(move |it| !heard.contains(&it.id) && it.at > now - STALE)
}

/// Lockwork may write with a person's token, so its own are known by their mark.
pub(super) fn of_people(remarks: &[Remark]) -> impl Iterator<Item = &Remark> {
    remarks.iter().filter(|it| !it.author.is_bot && !is_own(&it.text))
}

/// What `remark` asks for on a pull request, among `all` that it has.
pub(super) fn ask_of(remark: &Remark, all: &[Remark]) -> Option<Ask> {
    let command = command_in(&remark.text);
    let verb = command.as_deref().map(|it| it.split(|c: char| !c.is_alphanumeric()).next());
    let mut later = all.iter().skip_while(|it| it.id != remark.id);
    let stands = remark.kind == RemarkKind::ChangesRequested
        && !later.any(|it| it.author == remark.author && it.kind == RemarkKind::Approval);
    match verb.map(|it| it.unwrap_or_default().to_lowercase()).as_deref() {
        Some("fix") => Some(Ask::Fix),
        _ if stands => Some(Ask::Fix),
        Some("update") => Some(Ask::Update),
        verb => verb.map(|_| Ask::Unknown),
    }
}

/// Who may push, as the forge says during one look.
pub(super) struct Writers<'a> {
    forge: &'a dyn Forge,
    known: HashMap<String, bool>,
}

impl<'a> Writers<'a> {
    pub fn on(forge: &'a dyn Forge) -> Self {
        Self { forge, known: HashMap::new() }
    }

    /// Theirs, and the others.
    pub async fn part<'r>(
        &mut self,
        remarks: Vec<&'r Remark>,
    ) -> Result<(Vec<&'r Remark>, Vec<&'r Remark>), Failure> {
        for login in remarks.iter().map(|it| &it.author.login) {
            if !self.known.contains_key(login) {
                let access = self.forge.access_of(login).await?;
                if access == Access::Unproven {
                    let hint = Access::HOW_TO_PROVE;
                    tracing::warn!(login, hint, "the forge hides whether a commenter may push");
                }
                self.known.insert(login.clone(), access == Access::Write);
            }
        }
        Ok(remarks.into_iter().partition(|it| self.known[&it.author.login]))
    }
}

pub(super) fn ids(remarks: &[&Remark]) -> Vec<String> {
    remarks.iter().map(|it| it.id.clone()).collect()
}

#[cfg(test)]
pub(super) mod tests {
    use lockwork_forge::Author;

    use super::*;

    pub fn remark(login: &str, kind: RemarkKind, text: &str) -> Remark {
        let author = Author { login: login.to_owned(), is_bot: false };
        let id = format!("{login} {kind:?} {text}");
        Remark { id, author, text: text.to_owned(), at: Timestamp::now(), kind }
    }

    #[test]
    fn a_command_is_known_by_its_first_word() {
        for (text, ask) in [
            ("/lockwork fix", Some(Ask::Fix)),
            ("Nearly.\r\n/Lockwork FIX: the name", Some(Ask::Fix)),
            ("/lockwork Update.", Some(Ask::Update)),
            ("/lockwork fixture", Some(Ask::Unknown)),
            ("/lockwork", Some(Ask::Unknown)),
            ("Please fix", None),
        ] {
            assert_eq!(ask_of(&remark("a", RemarkKind::Comment, text), &[]), ask, "{text}");
        }
    }

    #[test]
    fn only_its_own_author_can_take_back_a_request_for_changes() {
        let [early, request, other, own] = [
            remark("a", RemarkKind::Approval, "early"),
            remark("a", RemarkKind::ChangesRequested, ""),
            remark("b", RemarkKind::Approval, ""),
            remark("a", RemarkKind::Approval, ""),
        ];
        let all = [early, request.clone(), other, own];

        assert_eq!(ask_of(&request, &all[..3]), Some(Ask::Fix));
        assert_eq!(ask_of(&request, &all), None);
    }

    #[test]
    fn a_week_old_command_is_not_heard() {
        let remarks = [remark("a", RemarkKind::Comment, "/lockwork fix")];
        let heard_after = |days: i64| {
            let now = Timestamp::now() + SignedDuration::from_hours(days * 24);
            unheard(&remarks, &HashSet::new(), now).count()
        };

        assert_eq!((heard_after(6), heard_after(8)), (1, 0));
    }
}
