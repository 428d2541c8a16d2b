//! `lockwork serve`.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use lockwork_core::{Code, Error, Result};
use lockwork_server::{Options, Server};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::host::Host;
use crate::terminal::style::{BOLD, paint};
use crate::terminal::{self, Format};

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
}

pub async fn run(args: ServeArgs, format: Format) -> Result<()> {
    let host = Host::new()?;
    // Each live run holds a dozen descriptors.
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).ok();
    let listen = |kind| signal(kind).map_err(Error::internal);
    let (mut interrupt, mut terminate) =
        (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);

    let options = Options {
        address: SocketAddr::new(args.bind, args.port),
        public_url: host.variable("LOCKWORK_PUBLIC_URL").map(public_url).transpose()?,
        admin_token: host.variable("LOCKWORK_ADMIN_TOKEN").map(str::to_owned),
    };
    let server =
        Server::bind(host.engine().await?, host.means(host.providers()?)?, options).await?;
    announce(&server, format)?;

    let next_signal = async move || {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };
    server.serve(next_signal, Duration::from_secs(args.drain.into())).await;
    Ok(())
}

fn public_url(text: &str) -> Result<url::Url> {
    let url = url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| {
        let hint = "write it as https://lockwork.example.com";
        Error::new(Code::InvalidConfig, "LOCKWORK_PUBLIC_URL is not an http or https URL", hint)
    })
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
