//! What was spent, and who did what.

use jiff::civil::Date;
use lockwork_core::{AuditEntry, Code, Error, MonthlyCap, Page, Paging, Result, Usage, Usd};
use lockwork_directory::{Administer, Caller, Permitted};
use lockwork_store::{AuditFilter, Grouping, this_month};
use serde::Serialize;
use utoipa::ToSchema;

use crate::Engine;

/// A cap draws a notice from here on.
pub(crate) const NOTICE_PERCENT: u64 = 80;

#[derive(Serialize, ToSchema)]
pub struct UsageLine {
    /// An id, or a model's name. It is empty for repositories that are not registered.
    pub id: String,
    pub name: String,
    pub usage: Usage,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct CapStanding {
    #[serde(flatten)]
    pub cap: MonthlyCap,
    pub spent_usd: Usd,
    /// At least 80% of it is used.
    pub is_near: bool,
}

impl Engine {
    /// Of the runs that the caller can reach, the costliest first. `month` is such as `2031-04`.
    pub async fn usage(
        &self,
        caller: &Caller,
        month: Option<&str>,
        by: Grouping,
    ) -> Result<Vec<UsageLine>> {
        caller.person()?;
        let month = month.map(first_day_of).transpose()?;
        let month = month.map_or_else(this_month, |day| day.strftime("%Y-%m").to_string());
        let (directory, sums) =
            (self.directory().await?, self.store.usage(month, caller.reach(), by).await?);
        let line = |(id, usage): (String, Usage)| UsageLine {
            name: directory.name_of(&id).unwrap_or(&id).to_owned(),
            id,
            usage,
        };
        Ok(sums.into_iter().map(line).collect())
    }

    pub async fn monthly_caps(&self, caller: &Caller) -> Result<Vec<CapStanding>> {
        let mut standings = Vec::new();
        for cap in caller.monthly_caps()? {
            standings.push(self.cap_standing(cap).await?);
        }
        Ok(standings)
    }

    pub(crate) async fn cap_standing(&self, cap: MonthlyCap) -> Result<CapStanding> {
        let spent_usd = self.store.spent_by(cap.payer).await?;
        let is_near = spent_usd.times(100) >= cap.limit_usd.times(NOTICE_PERCENT);
        Ok(CapStanding { cap, spent_usd, is_near })
    }

    pub async fn audit_log(
        &self,
        _: Permitted<Administer, ()>,
        filter: AuditFilter,
        paging: Paging,
    ) -> Result<Page<AuditEntry>> {
        self.store.audit_log(filter, paging).await
    }
}

pub(crate) fn first_day_of(typed: &str) -> Result<Date> {
    let first = format!("{}-01", typed.trim()).parse::<Date>();
    first.map_err(|_| {
        Error::new(Code::InvalidRequest, "`month` is not a month", "write it as 2031-04")
    })
}
