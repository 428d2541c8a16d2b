//! Personal credentials and grants end with what they rested on, and do not return with it.

use lockwork_core::{Actor, RepoId};

use crate::{Directory, Grant, PersonalCredential, Repository};

impl Directory {
    pub(crate) fn drop_what_lapsed(&mut self, before: &Self) {
        let credentials =
            self.credentials.iter().filter(|(_, it)| !self.keeps_credential(before, it));
        for key in Vec::from_iter(credentials.map(|(key, _)| key.clone())) {
            self.remove_credential(key);
        }
        let grants = self.grants.iter().filter(|(_, it)| !self.keeps_grant(before, it));
        for key in Vec::from_iter(grants.map(|(key, _)| key.clone())) {
            self.grants.remove(key);
        }
    }

    fn keeps_credential(&self, before: &Self, it: &PersonalCredential) -> bool {
        self.unmoved(before, it.repo_id)
            .is_some_and(|[_, now]| self.reaches(Actor::User(it.user_id), now))
    }

    fn keeps_grant(&self, before: &Self, it: &Grant) -> bool {
        let Some([then, now]) = self.unmoved(before, it.repo_id) else { return false };
        let lender = |it: &Repository| (!it.is_vouched_for).then_some(it.registered_by);
        let links = |directory: &Self| match it.holder {
            Actor::User(id) => directory.users.get(&id).map_or(0, |user| user.links_at(now)),
            Actor::ServicePrincipal(_) => 0,
        };
        // Else someone whom the forge refuses could unlink their account, and deliver again.
        let has_unlinked = links(self) < links(before);
        lender(then) == lender(now) && self.reaches(it.holder, now) && !has_unlinked
    }

    /// As it was and as it is, unless its URL has changed.
    fn unmoved<'a>(&'a self, before: &'a Self, id: RepoId) -> Option<[&'a Repository; 2]> {
        Some([before.repository(id)?, self.repository(id)?])
            .filter(|[then, now]| then.url == now.url)
    }
}
