//! Reading the pull requests that runs opened, and how they ended.

use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use lockwork_core::{Page, Paging, Result, Run, Usd};
use lockwork_directory::Caller;
use lockwork_store::{MergeOutcome, PullFilter, PullGrouping, PullRequest, PullState, Tally};
use serde::Serialize;
use utoipa::ToSchema;

use crate::Engine;
use crate::reports::first_day_of;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct OutcomeLine {
    /// An id, an agent's key or a model's name.
    pub id: String,
    pub name: String,
    pub open: u64,
    pub merged_as_delivered: u64,
    pub merged_edited: u64,
    pub closed: u64,
    /// From 0 to 1, of those that have ended. `null` until one has.
    pub merge_rate: Option<f64>,
    /// What the merged and the closed ones cost, over the number merged.
    pub cost_per_merged_usd: Option<Usd>,
}

impl Engine {
    /// Newest first.
    pub async fn pull_requests(
        &self,
        caller: &Caller,
        repository: Option<&str>,
        state: Option<PullState>,
        paging: Paging,
    ) -> Result<Page<PullRequest>> {
        let reach = caller.reach_to_read()?;
        let repository = repository.map(|typed| caller.repository_id(typed)).transpose()?;
        self.store.pull_requests(PullFilter { reach, repository, state }, paging).await
    }

    /// Of those opened in `month`, or else of all.
    pub async fn merge_outcomes(
        &self,
        caller: &Caller,
        month: Option<&str>,
        by: PullGrouping,
    ) -> Result<Vec<OutcomeLine>> {
        caller.person()?;
        let mut opened = Timestamp::UNIX_EPOCH..Timestamp::MAX;
        if let Some(first) = month.map(first_day_of).transpose()? {
            let at = |day: jiff::civil::Date| {
                day.to_zoned_datetime(TimeZone::UTC).map_or(Timestamp::MAX, |it| it.timestamp())
            };
            opened = at(first)..at(first.saturating_add(1.month()));
        }
        let tallies = self.store.tally_pull_requests(opened, caller.reach(), by).await?;
        let directory = self.directory().await?;
        let line = |tallies: &[Tally]| {
            let id = tallies[0].group.clone();
            let count =
                |outcome| tallies.iter().find(|it| it.outcome == outcome).map_or(0, |it| it.count);
            let [merged_as_delivered, merged_edited, closed] =
                [MergeOutcome::MergedAsDelivered, MergeOutcome::MergedEdited, MergeOutcome::Closed]
                    .map(|it| count(Some(it)));
            let merged = merged_as_delivered + merged_edited;
            let ended = tallies.iter().filter(|it| it.outcome.is_some());
            let cost = ended.fold(Usd::ZERO, |sum, it| sum + it.cost);
            OutcomeLine {
                name: directory.name_of(&id).unwrap_or(&id).to_owned(),
                id,
                open: count(None),
                merged_as_delivered,
                merged_edited,
                closed,
                merge_rate: (merged + closed > 0).then(|| merged as f64 / (merged + closed) as f64),
                cost_per_merged_usd: cost.nanos().checked_div(merged).map(Usd::from_nanos),
            }
        };
        Ok(tallies.chunk_by(|one, next| one.group == next.group).map(line).collect())
    }

    /// Of `run`, and of the runs whose work it took up.
    pub(crate) async fn cost_so_far(&self, run: &Run) -> Result<Usd> {
        let ancestors = self.ancestors(run).await?;
        Ok(ancestors.iter().fold(run.usage.cost_usd, |sum, it| sum + it.usage.cost_usd))
    }
}
