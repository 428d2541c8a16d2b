//! Someone else's agent program, run in the sandbox under our grant, scanners, meter and log.

mod claude_code;
mod codex;
mod driver;
mod line;
mod pi;
mod talk;

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, future};
use lockwork_core::{Code, Error, Result, RunId, RuntimeName, inert_line};
use lockwork_guest::{Exit, Guest, HOME, Listener, Process, Spawn};
use lockwork_model::{Halt, Proxy, ProxyRules};
use tokio::io::AsyncWriteExt;
use tokio::task::JoinSet;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};
use tokio_util::sync::CancellationToken;

use self::claude_code::ClaudeCode;
use self::codex::Codex;
use self::driver::{Brief, Driver, Flow, Launch};
use self::pi::Pi;
use self::talk::{Talk, misbehaved};
use crate::caps::Watch;
use crate::prompt::{Sources, SystemPrompt};
use crate::runtime::{Ending, Setting, Turn};
use crate::tools::{Tools, readable};

/// On the sandbox's loopback, beside the egress broker's.
const PROXY_PORT: u16 = 31281;
/// For it to write its history out, once it has answered.
const EXIT_TIME: Duration = Duration::from_secs(2);
const LAST_WORDS_BYTES: usize = 1000;

pub struct Harness {
    name: RuntimeName,
    driver: Box<dyn Driver>,
    argv: Vec<String>,
    brief: Brief,
    proxy: Arc<Proxy>,
    talk: Talk,
}

type Lines = FramedRead<Process, AnyDelimiterCodec>;

impl Harness {
    pub(crate) async fn start(
        name: RuntimeName,
        argv: Vec<String>,
        setting: Setting,
    ) -> Result<Self> {
        let Setting { model, guest, grant, briefing, caps, events, extras, may_reach_network } =
            setting;
        let driver: Box<dyn Driver> = match name {
            RuntimeName::ClaudeCode => Box::new(ClaudeCode::default()),
            RuntimeName::Codex => Box::new(Codex::default()),
            RuntimeName::Pi => Box::new(Pi::default()),
            RuntimeName::Native => {
                return Err(Error::internal(format!("{name} has no driver")));
            }
        };
        let system = SystemPrompt::gather(&guest, &grant, &briefing, Sources::All).await?;
        let proxy = Proxy::new(model, ProxyRules { may_reach_network, max_steps: caps.max_steps })?;
        let (model, info) = (proxy.model(), proxy.model().info());
        let lacking = grant.tools().iter().filter(|it| !driver.has_its_own(**it, &grant));
        let brief = Brief {
            system: system.fitting(info.context_window),
            model: model.name().clone(),
            info,
            wire: model.wire(),
            offered: lacking
                .map(|it| it.spec())
                .chain(extras.mcp.specs().iter().cloned())
                .collect(),
            grant: grant.clone(),
            proxy_url: format!("http://127.0.0.1:{PROXY_PORT}"),
            token: proxy.token().to_owned(),
            folder: format!("{HOME}/.{name}-{}", RunId::random().short()),
        };
        let tools = Tools { guest, grant, events, mcp: extras.mcp };
        let talk =
            Talk::new(tools, extras.steering, Watch::new(caps), proxy.steps(), info.context_window);
        Ok(Self { name, driver, argv, brief, proxy, talk })
    }

    pub(crate) async fn turn(
        &mut self,
        guest: Guest,
        prompt: &str,
        interrupt: &CancellationToken,
    ) -> Turn {
        self.talk.tools.guest = guest.clone();
        let (proxy, mut connections) = (self.proxy.clone(), JoinSet::new());
        let work = async {
            let listener = guest.listen(PROXY_PORT).await?;
            tokio::select! {
                ended = self.run_program(&guest, prompt) => ended,
                ended = serve(listener, &proxy, &mut connections) => ended,
            }
        };
        // Dropping the work kills the program, so it cannot try a refused call again.
        let ending = tokio::select! {
            biased;
            () = interrupt.cancelled() => Ok(Ending::Interrupted),
            halt = proxy.halted() => match halt {
                Halt::OutOfSteps => Ok(Ending::OutOfSteps),
                Halt::Failed(error) => Err(error),
            },
            ended = work => ended.map(|()| Ending::Answered).map_err(|error| {
                // The proxy knows the cause, which the program only retells.
                proxy.last_failure().filter(|_| error.code == Code::RuntimeFailed).unwrap_or(error)
            }),
        };
        // Waited for, so that none starts a call after the last is settled.
        connections.shutdown().await;
        let settled = proxy.settle().await;
        Turn::new(&self.talk.take_answer(), ending.and_then(|ending| settled.map(|()| ending)))
    }

    async fn run_program(&mut self, guest: &Guest, prompt: &str) -> Result<()> {
        let Launch { args, env, files } = self.driver.launch(&self.brief);
        let paths =
            Vec::from_iter(files.iter().map(|(name, _)| format!("{}/{name}", self.brief.folder)));
        let writes = paths.iter().zip(files).map(|(path, (_, text))| guest.write_file(path, text));
        future::try_join_all(writes).await?;
        let process = guest.spawn(Spawn { argv: [self.argv.clone(), args].concat(), env }).await?;
        let codec =
            AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), line::MAX_BYTES);
        let mut lines = FramedRead::new(process, codec);

        let steers = self.talk.steers().await;
        let prompt = [vec![prompt.to_owned()], steers].concat().join("\n\n");
        self.driver.open(&prompt, &self.brief, &mut self.talk);
        if !self.converse(&mut lines).await? {
            return Err(self.died(lines.into_inner()).await);
        }
        let exit = async {
            lines.get_mut().shutdown().await.ok();
            while let Some(Ok(_)) = lines.next().await {}
        };
        tokio::time::timeout(EXIT_TIME, exit).await.ok();
        Ok(())
    }

    /// False if its output ended before it had answered.
    async fn converse(&mut self, lines: &mut Lines) -> Result<bool> {
        let Self { driver, brief, talk, .. } = self;
        let steering = talk.steering();
        loop {
            for message in std::mem::take(&mut talk.outbox) {
                // One that no longer reads will say why, or end.
                lines.get_mut().write_all(format!("{message}\n").as_bytes()).await.ok();
            }
            lines.get_mut().flush().await.ok();
            let line = tokio::select! {
                biased;
                text = steering.next(), if driver.takes_steers() && talk.has_a_step_left() => {
                    driver.steer(&text, talk);
                    continue;
                }
                line = lines.next() => line,
            };
            let Some(Ok(line)) = line else { return Ok(false) };
            if line::is_too_intricate(&line) {
                return Err(misbehaved("sent a line with too many values"));
            }
            let Ok(message) = serde_json::from_slice(&line) else {
                if !line.trim_ascii().is_empty() {
                    talk.unknown("a line that is not JSON");
                }
                continue;
            };
            if driver.hear(message, brief, talk).await? == Flow::Answered {
                match talk.steers().await {
                    steers if steers.is_empty() => return Ok(true),
                    steers => driver.prompt(&steers.join("\n\n"), talk),
                }
            }
            talk.check_pace()?;
        }
    }

    async fn died(&self, process: Process) -> Error {
        let (name, hint) =
            (self.name, "check that it starts outside Lockwork, or use another runtime");
        let output = match tokio::time::timeout(EXIT_TIME, process.ending()).await {
            Ok(Ok(output)) => output,
            Ok(Err(error)) => return error.into(),
            Err(_) => {
                let message = format!("{name} closed its output, or sent a line of over 32 MiB");
                return Error::new(Code::RuntimeFailed, message, hint);
            }
        };
        let how = match output.exit {
            Exit::Code(code) => format!("ended with status {code}"),
            Exit::Signal(signal) => format!("was killed by signal {signal}"),
            Exit::TimedOut => "timed out".to_owned(),
        };
        let said = [output.head.as_slice(), output.tail.as_slice()].concat();
        let said = readable(&said[said.len().saturating_sub(LAST_WORDS_BYTES)..]);
        let said = Vec::from_iter(said.split_whitespace()).join(" ");
        let message = format!("{name} {how} before it had answered: {}", inert_line(&said));
        Error::new(Code::RuntimeFailed, message.trim_end_matches([':', ' ']), hint)
    }
}

/// It never returns. If the sandbox goes, the program's end tells why.
async fn serve(
    mut listener: Listener,
    proxy: &Arc<Proxy>,
    connections: &mut JoinSet<()>,
) -> Result<()> {
    while let Some(connection) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        connections.spawn(proxy.clone().serve(connection));
    }
    future::pending().await
}
