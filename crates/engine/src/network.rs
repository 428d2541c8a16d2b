//! A run's way out: the egress broker, behind a loopback port of each of its sandboxes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use lockwork_broker::{
    CA_BUNDLE, Denial, Egress, Entrance, HostRule, Mode, Rules, SetUp, Upstream,
};
use lockwork_core::{Error, Events, Result, RunEvent, RunSpec};
use lockwork_guest::{FailureKind, Guest, GuestError, HOME, Listener};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::repo_config::{FILE_NAME, RepoConfig};

/// Each once, in the order that they were first denied.
pub(crate) type DeniedHosts = Arc<Mutex<Vec<String>>>;

/// As much of the host's own way to the network as a run may use.
pub(crate) struct Outlet {
    pub upstream: Upstream,
    pub registries: Vec<HostRule>,
}

pub(crate) enum Phase {
    /// On the base branch, before any agent: it may reach any public host.
    SetUp,
    /// On a tree that an agent may have touched. `learned` are the hosts that set-up reached.
    Agent { learned: Vec<String> },
}

pub(crate) struct Network {
    egress: Arc<Egress>,
    /// For the agent.
    pub description: String,
}

impl Network {
    pub fn new(
        phase: Phase,
        spec: &RunSpec,
        config: &RepoConfig,
        outlet: &Outlet,
        events: Events,
        denied: DeniedHosts,
    ) -> Result<Self> {
        let rules = Rules {
            mode: config.network_mode,
            operator: parse(&spec.allow_hosts)?,
            repository: [config.allowed_hosts.clone(), parse(&spec.allow_public_hosts)?].concat(),
            registries: outlet.registries.clone(),
            set_up: match phase {
                Phase::SetUp => SetUp::Running,
                Phase::Agent { learned } => SetUp::Reached(parse(&learned)?),
            },
        };
        let (description, upstream) = (describe(&rules), outlet.upstream.clone());
        let is_opened = rules.mode == Mode::Open || !config.allowed_hosts.is_empty();
        let has_followed_set_up = rules.read_only().next().is_some();
        let notice = |text| events.emit(RunEvent::Notice { text });
        if !rules.is_closed() {
            let problems = upstream.problems().iter().filter(|_| !has_followed_set_up);
            problems.for_each(|problem| notice(format!("{problem}.")));
            // The user may not have read a cloned repository's settings.
            if is_opened && rules.set_up != SetUp::Running {
                notice(format!("{FILE_NAME} opens the network. {description}"));
            }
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
        self.egress.variables()
    }

    /// Every connection ends when the handle is dropped.
    pub async fn attach(&self, guest: &Guest) -> Result<AbortOnDropHandle<()>> {
        self.write_files(guest).await?;
        let mut entrances = JoinSet::new();
        let mut open = |entrance, listener| {
            entrances.spawn(serve(Arc::clone(&self.egress), entrance, listener));
        };
        open(Entrance::PROXY, guest.listen(Entrance::PROXY.port()).await?);
        for entrance in self.egress.loopback_entrances() {
            match guest.listen(entrance.port()).await {
                Ok(listener) => open(entrance, listener),
                // A port below 1024 takes a privilege. The proxy still leads to it.
                Err(GuestError::Failed(_)) => {}
                Err(GuestError::Gone(error)) => return Err(error),
            }
        }
        Ok(AbortOnDropHandle::new(tokio::spawn(async { drop(entrances.join_all().await) })))
    }

    async fn write_files(&self, guest: &Guest) -> Result<()> {
        let Some(files) = self.egress.files().map_err(Error::internal)? else { return Ok(()) };
        guest.write_file(CA_BUNDLE, files.ca_bundle).await?;
        for (path, text) in files.in_home {
            let path = format!("{HOME}/{path}");
            // Set-up may have added to it, and its home is this one.
            if let Err(GuestError::Failed(failure)) = guest.read_file(&path, 0).await
                && failure.kind == FailureKind::NotFound
            {
                guest.write_file(&path, text.as_str()).await?;
            }
        }
        Ok(())
    }
}

async fn serve(egress: Arc<Egress>, entrance: Entrance, mut listener: Listener) {
    let mut connections = JoinSet::new();
    while let Some(connection) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        let (egress, entrance) = (Arc::clone(&egress), entrance.clone());
        connections.spawn(async move { egress.serve(&entrance, connection).await });
    }
}

fn parse(hosts: &[String]) -> Result<Vec<HostRule>> {
    hosts.iter().map(|host| host.parse().map_err(Error::internal)).collect()
}

fn describe(rules: &Rules) -> String {
    if rules.is_closed() {
        return "The sandbox has no network, so nothing can be installed or fetched.".to_owned();
    }
    let public = (rules.mode == Mode::Open).then(|| "any public host".to_owned());
    let allowed = rules.allowed().map(ToString::to_string);
    // In the mode `open` that depends on the address, which is not looked up yet.
    let mark = if rules.mode == Mode::Open { "read-only if private" } else { "read-only" };
    let read_only = Vec::from_iter(rules.read_only().map(|host| format!("{host} ({mark})")));
    let meaning = match read_only.is_empty() {
        true => "",
        false => {
            " A read-only host serves installs, downloads and git fetches, and takes no upload."
        }
    };
    let hosts = Vec::from_iter(public.into_iter().chain(allowed).chain(read_only)).join(", ");
    format!("Through the proxy in HTTPS_PROXY, commands can reach only: {hosts}.{meaning}")
}
