//! A run's way out: the egress broker, behind a loopback port of each of its sandboxes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use lockwork_broker::{Denial, Egress, HostRule, Mode, PORT, Rules, Upstream};
use lockwork_core::{Error, Events, Result, RunEvent, RunSpec};
use lockwork_guest::Guest;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::repo_config::{FILE_NAME, RepoConfig};

/// Each once, in the order that they were first denied.
pub(crate) type DeniedHosts = Arc<Mutex<Vec<String>>>;

pub(crate) enum Phase {
    /// On the base branch, before any agent: it may reach any public host.
    SetUp,
    /// On a tree that an agent may have touched. `learned` are the hosts that set-up reached.
    Agent { learned: Vec<String> },
}

pub(crate) struct Network {
    egress: Egress,
    /// For the agent.
    pub description: String,
}

impl Network {
    pub fn new(
        phase: Phase,
        spec: &RunSpec,
        config: &RepoConfig,
        upstream: Upstream,
        events: Events,
        denied: DeniedHosts,
    ) -> Result<Self> {
        let is_set_up = matches!(phase, Phase::SetUp);
        let (mode, learned) = match phase {
            Phase::SetUp if config.network_mode == Mode::None => (Mode::None, Vec::new()),
            Phase::SetUp => (Mode::Open, Vec::new()),
            Phase::Agent { learned } => (config.network_mode, learned),
        };
        let rules = Rules {
            mode,
            operator: parse(&spec.allow_hosts)?,
            repository: config.allowed_hosts.clone(),
            learned: parse(&learned)?,
        };
        let description = describe(&rules);
        let is_opened =
            mode == Mode::Open || (mode == Mode::Restricted && !rules.repository.is_empty());
        // The user may not have read a cloned repository's settings.
        if is_opened && !is_set_up {
            events.emit(RunEvent::Notice {
                text: format!("{FILE_NAME} opens the network. {description}"),
            });
        }
        let on_denial = move |Denial { host, reason }| {
            let mut hosts = denied.lock().unwrap_or_else(PoisonError::into_inner);
            if !hosts.contains(&host) {
                hosts.push(host.clone());
            }
            events.emit(RunEvent::Denied { host, reason });
        };
        Ok(Self { egress: Egress::new(rules, upstream, on_denial), description })
    }

    /// The hosts that were reached so far, sorted and spelled as rules.
    pub fn reached(&self) -> Vec<String> {
        self.egress.reached()
    }

    /// For the environment of every command.
    pub fn variables(&self) -> BTreeMap<String, String> {
        lockwork_broker::variables()
    }

    /// Every connection ends when the handle is dropped.
    pub async fn attach(&self, guest: &Guest) -> Result<AbortOnDropHandle<()>> {
        let (mut listener, egress) = (guest.listen(PORT).await?, self.egress.clone());
        Ok(AbortOnDropHandle::new(tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Some(connection) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                let egress = egress.clone();
                connections.spawn(async move { egress.serve(connection).await });
            }
        })))
    }
}

fn parse(hosts: &[String]) -> Result<Vec<HostRule>> {
    hosts.iter().map(|host| host.parse().map_err(Error::internal)).collect()
}

fn describe(rules: &Rules) -> String {
    let named = rules.operator.iter().chain(&rules.repository).map(ToString::to_string);
    let public = (rules.mode == Mode::Open).then(|| "any public host".to_owned());
    let hosts = Vec::from_iter(public.into_iter().chain(named));
    if rules.mode == Mode::None || hosts.is_empty() {
        return "The sandbox has no network, so nothing can be installed or fetched.".to_owned();
    }
    format!("Through the proxy in HTTPS_PROXY, commands can reach only: {}.", hosts.join(", "))
}
