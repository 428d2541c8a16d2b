//! Which runs a list holds, and the cheapest way to them.

use lockwork_core::{Paging, Reach, RepoId, RequestId, RunStatus, TeamId, UserId};

use crate::db::{Query, Search};

/// Several repositories' runs must be merged into order. To skip more than this, it is cheaper to
/// go through all runs by age.
const MOST_SKIPPED_IN_A_MERGE: u64 = 2000;

/// Which runs to list. The default reaches none.
#[derive(Clone, Debug, Default)]
pub struct RunFilter {
    pub reach: Reach,
    /// A request's id, or a unique prefix of it.
    pub request: Option<String>,
    pub status: Option<RunStatus>,
    pub repository: Option<RepoId>,
    pub team: Option<TeamId>,
    pub user: Option<UserId>,
    /// A key in lower case.
    pub agent: Option<String>,
    /// Only the newest run of each request.
    pub only_latest: bool,
}

/// The condition whose index is searched. The others sift what that finds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Lead {
    Request,
    Reach,
    User,
    Team,
    Repository,
    Status,
    Age,
}

impl RunFilter {
    pub fn everything() -> Self {
        Self { reach: Reach::Everything, ..Self::default() }
    }

    /// Here and below, `request` is the one that the filter's prefix stands for.
    pub(super) fn count(&self, request: Option<RequestId>) -> Query<'_> {
        self.narrow(Query::new("SELECT COUNT(*)"), request, self.lead(0))
    }

    /// Adds the selection of one page's `created_at`. The page must start within `total`.
    pub(super) fn page<'a>(
        &'a self,
        query: Query<'a>,
        request: Option<RequestId>,
        Paging { limit, offset: newer }: Paging,
        total: u64,
    ) -> Query<'a> {
        let limit = limit.min(total - newer);
        let older = total - newer - limit;
        // From the nearer end.
        let (order, offset) = match newer <= older {
            true => (" ORDER BY created_at DESC", newer),
            false => (" ORDER BY created_at", older),
        };
        let runs = self.narrow(query.then("SELECT created_at"), request, self.lead(offset));
        runs.then(order).paged(Paging { limit, offset })
    }

    /// Each index either finds few runs, or holds the columns of all conditions after it here.
    fn lead(&self, skipped: u64) -> Lead {
        match &self.reach {
            _ if self.request.is_some() => Lead::Request,
            _ if self.status.is_some_and(|status| !status.is_final()) => Lead::Status,
            Reach::LaunchedBy(_) => Lead::Reach,
            _ if self.user.is_some() => Lead::User,
            _ if self.team.is_some() => Lead::Team,
            _ if self.repository.is_some() => Lead::Repository,
            Reach::Repositories(_) if skipped <= MOST_SKIPPED_IN_A_MERGE => Lead::Reach,
            Reach::Everything if self.status.is_some() => Lead::Status,
            _ => Lead::Age,
        }
    }

    fn narrow<'a>(&'a self, query: Query<'a>, request: Option<RequestId>, lead: Lead) -> Query<'a> {
        let search = |condition| Search::index_if(condition == lead);
        // The cheapest tests come first.
        (query.then(" FROM runs WHERE 1 = 1"))
            .then(if self.only_latest { " AND is_latest = 1" } else { "" })
            .equal("status", self.status, search(Lead::Status))
            .equal("agent", self.agent.as_deref().map(str::as_bytes), Search::Sift)
            .equal("request_id", request, search(Lead::Request))
            .equal("repo_id", self.repository, search(Lead::Repository))
            .equal("team_id", self.team, search(Lead::Team))
            .equal("launcher", self.user, search(Lead::User))
            .within(&self.reach, search(Lead::Reach))
    }
}
