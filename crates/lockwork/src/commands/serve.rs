//! `lockwork serve`.

mod log;

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use clap::value_parser;
use lockwork_core::{Error, Result};
use lockwork_engine::{Means, Pace};
use lockwork_sandbox::trial;
use lockwork_server::{Bounds, Options, Server, Traces};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use self::log::Log;
use crate::host::Host;
use crate::terminal::style::{BOLD, paint};
use crate::terminal::{self, Format};

/// A container's image may have to be pulled first, which is no fault.
const TRIAL_TIME: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct ServeArgs {
    /// The port; 0 takes a free one
    #[arg(long, value_name = "N", default_value_t = 8080)]
    port: u16,
    /// The address to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1")]
    bind: IpAddr,
    /// How many seconds running runs get to finish after SIGTERM, before they are canceled
    #[arg(long, value_name = "S", default_value_t = 600)]
    drain: u32,
    /// How many seconds a request's head may take to arrive, and as many its body
    #[arg(long, value_name = "S", default_value_t = 30, value_parser = value_parser!(u32).range(1..))]
    request_timeout: u32,
    /// How many connections may be open; further ones wait
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = value_parser!(u32).range(1..))]
    max_connections: u32,
    /// How many event streams one caller may have open
    #[arg(long, value_name = "N", default_value_t = 2_000, value_parser = value_parser!(u32).range(1..))]
    max_streams: u32,
    /// How many seconds lie between two polls of a repository's forge; 0 leaves all to webhooks
    #[arg(long, value_name = "S", default_value = "15", value_parser = seconds)]
    poll: Duration,
    /// How many seconds of silence end a burst of comments, and start its round
    #[arg(long, value_name = "S", default_value = "5", value_parser = seconds)]
    debounce: Duration,
}

pub async fn run(args: ServeArgs, format: Format) -> Result<()> {
    let host = Host::new()?;
    let _log = Log::start(host.variable("LOCKWORK_LOG"))?;
    // Each live run holds a dozen descriptors.
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).ok();
    #[cfg(target_env = "gnu")]
    crate::allocator::keep_returning_free_memory();
    let listen = |kind| signal(kind).map_err(Error::internal);
    let (mut interrupt, mut terminate) =
        (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);

    let options = Options {
        address: SocketAddr::new(args.bind, args.port),
        public_url: host.public_url()?,
        admin_token: host.variable("LOCKWORK_ADMIN_TOKEN").map(str::to_owned),
        bounds: Bounds {
            request_time: Duration::from_secs(args.request_timeout.into()),
            // Clients must leave descriptors for the runs and the store.
            connections: u64::from(args.max_connections).min(most.unwrap_or(u64::MAX) / 2) as usize,
            streams_per_caller: args.max_streams as usize,
        },
        pace: Pace { poll: Some(args.poll).filter(|it| !it.is_zero()), debounce: args.debounce },
        traces: Traces::configured_by(|name| host.variable(name))?,
    };
    let means = host.means(host.providers()?)?;
    let warnings = warn_if_no_run_can_work(&means);
    let server = Server::bind(host.engine().await?, means, options).await?;
    tracing::info!(address = %server.address(), version = env!("CARGO_PKG_VERSION"), "listening");
    announce(&server, format)?;

    let next_signal = async move || {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };
    tokio::join!(server.serve(next_signal, Duration::from_secs(args.drain.into())), warnings);
    Ok(())
}

/// Only a warning, since the server is of use without runs, and an agent may name its own model.
fn warn_if_no_run_can_work(means: &Means) -> impl Future<Output = ()> + use<> {
    let model = means.models.default_model().and_then(|name| means.models.connect(&name)).map(drop);
    let (backend, limits) = (means.sandboxes.get(None), means.sandbox_limits);
    let warn = |what, Error { code, message, hint }| {
        tracing::warn!(%code, cause = message, hint, "{what}");
    };
    async move {
        if let Err(error) = model {
            warn("no model is configured", error);
        }
        if let Ok(Err(error)) =
            tokio::time::timeout(TRIAL_TIME, trial(&*backend, limits, None)).await
        {
            warn("no sandbox can start", error);
        }
    }
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.trim().parse().ok().filter(|it| (0.0..=3600.0).contains(it));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| "give seconds, from 0 to 3600".to_owned())
}

fn announce(server: &Server, format: Format) -> Result<()> {
    let url = format!("http://{}", server.address());
    if format == Format::Json {
        return terminal::print_json_line(
            &serde_json::json!({"url": url, "token": server.first_token}),
        );
    }
    let sign_in = server.first_token.iter().flat_map(|token| {
        let command = format!("  export LOCKWORK_URL={url} LOCKWORK_TOKEN={token}");
        [
            String::new(),
            "The administrator's sign-in, which is shown only this once:".to_owned(),
            paint(BOLD, &command),
        ]
    });
    terminal::print_lines([format!("Lockwork is listening on {url}")].into_iter().chain(sign_in))
}
