//! LiteLLM's proxy on loopback, with one model and nothing that would call home.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Child;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use lockwork_testkit::{ScriptedModel, Wire, which};
use serde_json::json;

use crate::process::command;

const START_TIME: Duration = Duration::from_secs(120);
/// Without these it fetches its tables as it starts.
const LOCAL_TABLES: [&str; 5] = [
    "LITELLM_LOCAL_MODEL_COST_MAP",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS",
    "LITELLM_LOCAL_BLOG_POSTS",
    "LITELLM_LOCAL_POLICY_TEMPLATES",
];

pub struct LiteLlm {
    pub address: SocketAddr,
    process: Child,
}

impl LiteLlm {
    pub const KEY: &str = "sk-bench";

    pub fn start(model: &ScriptedModel, id: &str, work: &Path) -> Result<Self> {
        let program = which("litellm")
            .context("the proxy's peer is missing: pip install 'litellm[proxy]', on the PATH")?;
        let upstream = json!({
            "model": Wire::Messages.model(),
            "api_base": format!("http://{}", model.address()),
            "api_key": ScriptedModel::KEY,
        });
        let settings = json!({
            "model_list": [{"model_name": id, "litellm_params": upstream}],
            "general_settings": {"master_key": Self::KEY},
            "litellm_settings": {"telemetry": false},
        });
        let (config, log) = (work.join("litellm.yaml"), work.join("litellm.log"));
        fs::write(&config, settings.to_string())?;
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let output = File::create(&log)?;
        let mut litellm = command(program);
        litellm.env_clear().envs(LOCAL_TABLES.map(|name| (name, "True")));
        // In any other mode it looks for a dotenv file.
        litellm.env("LITELLM_MODE", "PRODUCTION").env("LITELLM_LOG", "ERROR").env("HOME", work);
        litellm.args(["--host", "127.0.0.1", "--port", &address.port().to_string()]);
        litellm.args(["--telemetry", "False", "--config"]).arg(config).current_dir(work);
        let process = litellm.stdout(output.try_clone()?).stderr(output).spawn()?;

        let (mut peer, started) = (Self { address, process }, Instant::now());
        while TcpStream::connect(address).is_err() {
            let is_starting = peer.process.try_wait()?.is_none() && started.elapsed() < START_TIME;
            ensure!(is_starting, "LiteLLM did not start: see {}", log.display());
            sleep(Duration::from_millis(100));
        }
        Ok(peer)
    }
}

impl Drop for LiteLlm {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
