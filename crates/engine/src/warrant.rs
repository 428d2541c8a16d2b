//! What a run may do. It is checked at the launch, and again when the run starts.

use std::sync::Arc;

use lockwork_core::{Code, Deliver, Error, MonthlyCap, Payer, Result, RunSpec, Usd};
use lockwork_directory::{Caller, Directory, ResolvedAgent, Terms};
use lockwork_model::{how_to_price, require_price};
use lockwork_workspace::{Login, Origin};

use crate::destination::{Destination, with_any_token};
use crate::network::Outlet;
use crate::programs::check_wire;
use crate::{Engine, Means, OnHost};

pub(crate) struct Warrant {
    pub origin: Origin,
    /// For a draft pull request.
    pub destination: Option<Destination>,
    pub terms: Terms,
    pub outlet: Outlet,
    /// A publication has none.
    pub agent: Option<ResolvedAgent>,
    /// For an agent whose runtime has a program.
    pub on_host: Option<OnHost>,
}

impl Engine {
    pub(crate) async fn warrant(
        &self,
        spec: &RunSpec,
        login: Option<Login>,
        means: &Means,
    ) -> Result<Warrant> {
        let directory = self.directory().await?;
        if let Some(id) = spec.tenancy.repo_id {
            let launcher = launcher_of(directory.clone(), spec)?;
            let (repository, _) = launcher.may_launch(&id.to_string(), spec.deliver)?;
            // Whoever asked on the forge was checked there.
            if spec.asked_by.is_none() {
                self.check_permission(&launcher, repository, spec.deliver).await?;
            }
        }
        let terms = directory.terms(&spec.tenancy);
        terms.check_enabled()?;
        let sandbox = terms.sandbox(spec.sandbox.as_deref())?;
        let (mut agent, mut on_host) = (None, None);
        if spec.publishes.is_none() {
            let pinned = directory.pinned_agent(
                &spec.agent,
                &spec.agent_pin,
                spec.tenancy.organization_id,
            )?;
            terms.check_runtime(spec.runtime)?;
            terms.check_model(&spec.model)?;
            let provider = means.models.connect(&spec.model)?;
            check_wire(spec.runtime, &spec.model, provider.wire())?;
            require_price(&spec.model, &*provider, spec.limits.max_cost_usd)?;
            agent = Some(pinned);
            on_host = means.programs.find(spec.runtime, Some(spec.repo.as_ref()));
        }
        // An image may have what this machine lacks.
        if let Some(Err(error)) = on_host.as_ref().map(OnHost::ready)
            && means.sandboxes.is_on_host(sandbox.map(str::parse).transpose()?).await
        {
            return Err(error);
        }
        let reviewer =
            (spec.deliver != Deliver::None).then(|| means.reviewer_for(spec)).transpose()?;
        reviewer.iter().try_for_each(|model| terms.check_model(model)).map_err(|error| {
            let hint =
                "ask an ADMIN to add it to workspace.allowedModels, or to change review.model";
            Error::new(error.code, format!("for the gate's review, {}", error.message), hint)
        })?;
        for model in agent.iter().map(|_| &spec.model).chain(&reviewer) {
            let is_priced = means.models.connect(model)?.info().price.is_some();
            if let Some(cap) = terms.caps.first().filter(|_| !is_priced) {
                let message =
                    format!("the model catalog has no price for {model}, so {cap} cannot be kept");
                return Err(Error::new(Code::ModelUnpriced, message, how_to_price(model)));
            }
        }
        for cap in &terms.caps {
            check_cap(cap, self.store.spent_by(cap.payer).await?)?;
        }
        let outlet = match terms.may_use_registries {
            true => {
                Outlet { upstream: means.upstream.clone(), registries: means.registries.clone() }
            }
            false => {
                Outlet { upstream: means.upstream.without_registries(), registries: Vec::new() }
            }
        };
        let (mut origin, mut destination) = (self.origin_of(&directory, spec, login)?, None);
        if spec.deliver == Deliver::DraftPr {
            let found = destination.insert(Destination::of(spec, &origin, &self.forges).await?);
            if let Origin::Remote { .. } = origin {
                // The token is enough to fetch with, too.
                origin = found.remote.clone();
            }
        } else if spec.tenancy.repo_id.is_none() {
            origin = with_any_token(origin, &self.forges).await;
        }
        Ok(Warrant { origin, destination, terms, outlet, agent, on_host })
    }
}

/// Perhaps by someone else than its launcher, in whose name it therefore does nothing.
pub(crate) fn was_asked_on_forge(spec: &RunSpec) -> bool {
    spec.follows.is_some() || spec.asked_by.is_some()
}

fn launcher_of(directory: Arc<Directory>, spec: &RunSpec) -> Result<Caller> {
    directory.acting_for(spec.tenancy.launched_by).map_err(|error| match error.code {
        Code::TokenInvalid => {
            Error::new(Code::Forbidden, "its launcher is deactivated", "run it again as yourself")
        }
        _ => error,
    })
}

fn check_cap(cap: &MonthlyCap, spent: Usd) -> Result<()> {
    let code = match cap.payer {
        _ if spent < cap.limit_usd => return Ok(()),
        Payer::Organization(_) => Code::OrgBudgetExceeded,
        Payer::Team(_) => Code::TeamBudgetExceeded,
        Payer::User(_) => Code::UserBudgetExceeded,
    };
    Err(Error::new(code, format!("{cap} is used up"), MonthlyCap::ADVICE))
}
