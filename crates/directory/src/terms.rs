//! The limits that a run works under, by whose it is.

mod allowed;

use std::time::Duration;

use lockwork_core::{
    Account, Actor, Asked, Budget, Code, Error, Limits, MonthlyCap, Payer, Result, Tenancy, Usd,
};
use serde::Serialize;
use utoipa::ToSchema;

use crate::settings::{SECONDS, STEPS};
use crate::{Caller, Directory, Settings, SettingsScope, names};

const NANOS_PER_CENT: u64 = 10_000_000;

pub struct Terms {
    pub settings: Settings,
    pub caps: Vec<MonthlyCap>,
    /// The host's own, with their credentials.
    pub may_use_registries: bool,
    /// Without a server, the ceilings on steps and time and the list of images do not bind.
    has_ceilings: bool,
}

/// What a launch form needs to know.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LaunchLimits {
    enabled: bool,
    max_steps: Ceiling,
    max_wall_clock_seconds: Ceiling,
    max_concurrent_global: u32,
    max_concurrent_per_team: u32,
}

#[derive(Serialize, ToSchema)]
struct Ceiling {
    ceiling: u32,
    min: u32,
    max: u32,
}

impl Directory {
    pub fn terms(&self, tenancy: &Tenancy) -> Terms {
        let person = match tenancy.launched_by {
            Actor::User(id) => Some(Payer::User(id)),
            Actor::ServicePrincipal(_) => None,
        };
        let payers = [Payer::Organization(tenancy.organization_id), Payer::Team(tenancy.team_id)];
        let settings = self.settings_at(SettingsScope::Team(tenancy.team_id));
        let is_vouched_for = |id| self.repository(id).is_some_and(|it| it.is_vouched_for);
        Terms {
            may_use_registries: settings.share_registries
                || tenancy.repo_id.is_none_or(is_vouched_for),
            settings,
            caps: payers.into_iter().chain(person).filter_map(|payer| self.cap_on(payer)).collect(),
            has_ceilings: tenancy.repo_id.is_some(),
        }
    }

    fn cap_on(&self, payer: Payer) -> Option<MonthlyCap> {
        let (name, cents) = match payer {
            Payer::Organization(id) => {
                self.organizations.get(&id).map(|it| (&it.name, it.monthly_budget_usd_cents))
            }
            Payer::Team(id) => {
                self.teams.get(&id).map(|it| (&it.name, it.monthly_budget_usd_cents))
            }
            Payer::User(id) => {
                self.users.get(&id).map(|it| (&it.name, it.monthly_budget_usd_cents))
            }
        }?;
        let limit_usd = Usd::from_nanos(NANOS_PER_CENT).times(cents?);
        Some(MonthlyCap { payer, name: name.clone(), limit_usd })
    }

    /// For a line in a report of usage.
    pub fn name_of(&self, id: &str) -> Option<&str> {
        let team = || self.teams.get(&id.parse().ok()?).map(|it| &it.name);
        let user = || self.users.get(&id.parse().ok()?).map(|it| &it.name);
        let principal = || self.principals.get(&id.parse().ok()?).map(|it| &it.name);
        let repository = || self.repositories.get(&id.parse().ok()?).map(|it| &it.name);
        let organization = || self.organizations.get(&id.parse().ok()?).map(|it| &it.name);
        team()
            .or_else(user)
            .or_else(principal)
            .or_else(repository)
            .or_else(organization)
            .map(String::as_str)
    }
}

impl Settings {
    pub fn is_enabled(&self) -> bool {
        self.max_concurrent_global > 0 && self.max_concurrent_per_team > 0
    }

    pub fn check_enabled(&self) -> Result<()> {
        if self.is_enabled() {
            return Ok(());
        }
        let (whose, key) = match self.max_concurrent_global {
            0 => ("on this platform", "Global"),
            _ => ("for this team", "PerTeam"),
        };
        let hint = format!("ask an ADMIN to raise workspace.agentRunMaxConcurrent{key} from 0");
        Err(Error::new(Code::AgentRunsDisabled, format!("runs are switched off {whose}"), hint))
    }
}

impl Terms {
    pub fn check_enabled(&self) -> Result<()> {
        self.settings.check_enabled()
    }

    /// `limits` with the caps that were asked for, or else the ceilings.
    pub fn grant(&self, asked: &Asked, limits: Limits) -> Result<Limits> {
        let Settings { max_steps, max_wall_clock_seconds: max_seconds, .. } = self.settings;
        let granted = |field, asked: Option<u32>, ceiling: u32, default: u32| match asked {
            Some(0) => Err(names::invalid(field, "must be at least 1")),
            Some(cap) if self.has_ceilings && cap > ceiling => Err(Error::new(
                Code::CapExceedsCeiling,
                format!("`{field}` is {cap}, and the ceiling is {ceiling}"),
                "lower it, or ask an ADMIN to raise the ceiling",
            )),
            _ => Ok(asked.unwrap_or(if self.has_ceilings { ceiling } else { default })),
        };
        let defaults = Limits::default();
        Ok(Limits {
            max_steps: granted("maxSteps", asked.max_steps, max_steps, defaults.max_steps)?,
            max_wall_clock_seconds: granted(
                "maxWallClockSeconds",
                asked.max_wall_clock_seconds,
                max_seconds,
                defaults.max_wall_clock_seconds,
            )?,
            ..limits
        })
    }

    /// A ceiling may drop while a run waits.
    pub fn clamp(&self, mut limits: Limits) -> Limits {
        if self.has_ceilings {
            limits.max_steps = limits.max_steps.min(self.settings.max_steps);
            limits.max_wall_clock_seconds =
                limits.max_wall_clock_seconds.min(self.settings.max_wall_clock_seconds);
        }
        limits
    }

    pub fn budget(&self, limits: &Limits, account: Account) -> Budget {
        let [input_tokens, output_tokens] =
            self.settings.tokens_of(limits.budget_tier).map(u64::from);
        match account {
            Account::Agent => Budget { input_tokens, output_tokens, cost: limits.max_cost_usd },
            Account::Review => Budget::REVIEW,
        }
    }

    /// So that no fetch, set-up or verification can hold a slot for ever.
    pub fn check_age(&self, limits: &Limits, age: Duration) -> Result<()> {
        let most = u64::from(limits.max_wall_clock_seconds)
            + u64::from(self.settings.max_overhead_seconds);
        if !self.has_ceilings || age.as_secs() < most {
            return Ok(());
        }
        let hint = "see in its log what took so long, or ask an ADMIN to raise workspace.agentRunMaxOverheadSeconds";
        Err(Error::new(Code::RunTimedOut, format!("the whole run took over {most} s"), hint))
    }
}

impl Caller {
    /// Without a repository, the platform's own.
    pub fn launch_limits(&self, repository: Option<&str>) -> Result<LaunchLimits> {
        self.person()?;
        let team = repository.map(|typed| self.active_repository(typed)).transpose()?;
        let it = self
            .directory
            .settings_at(team.map_or(SettingsScope::Global, |it| SettingsScope::Team(it.team_id)));
        let ceiling = |ceiling, bounds: std::ops::RangeInclusive<u32>| Ceiling {
            ceiling,
            min: *bounds.start(),
            max: *bounds.end(),
        };
        Ok(LaunchLimits {
            enabled: if team.is_some() { it.is_enabled() } else { it.max_concurrent_global > 0 },
            max_steps: ceiling(it.max_steps, STEPS),
            max_wall_clock_seconds: ceiling(it.max_wall_clock_seconds, SECONDS),
            max_concurrent_global: it.max_concurrent_global,
            max_concurrent_per_team: it.max_concurrent_per_team,
        })
    }

    /// Those on the caller, and on the organizations and teams that they are in.
    pub fn monthly_caps(&self) -> Result<Vec<MonthlyCap>> {
        let own = self.person()?.id;
        let organizations = self.organizations()?.map(|it| Payer::Organization(it.id));
        let teams =
            self.teams()?.filter(|it| self.role_in(it).is_some()).map(|it| Payer::Team(it.id));
        let users = self.directory.users.values().filter(|it| self.is_admin() || it.id == own);
        let payers = organizations.chain(teams).chain(users.map(|it| Payer::User(it.id)));
        Ok(payers.filter_map(|payer| self.directory.cap_on(payer)).collect())
    }
}
