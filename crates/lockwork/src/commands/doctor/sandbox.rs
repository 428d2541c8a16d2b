use lockwork_core::{Result, shell_quoted};
use lockwork_sandbox::{BackendName, Backends, HostView, Limits, Trial, trial};

use super::{Check, DoctorArgs};
use crate::config::{Config, size_text};
use crate::host::{self, Host};

const NAME: &str = "sandbox";
const CHOOSE_IMAGE: &str = "choose an image that has bash and git, with --image";
const WATCHDOG_ONLY: &str = "watchdog: no cgroup is delegated, so it can overshoot briefly";

pub async fn checks(host: &Host, config: &Config, args: &DoctorArgs) -> Vec<Check> {
    started(host, config, args).await.unwrap_or_else(|error| vec![Check::failed(NAME, error)])
}

async fn started(host: &Host, config: &Config, args: &DoctorArgs) -> Result<Vec<Check>> {
    let (view, limits) = (host.sandbox_view(config)?, host.sandbox_limits(config)?);
    let path = search_path(host, config, view.unshown_path());
    let backends = Backends::new(host::sandbox(view), host.environment(), host.home_path());
    let trial = trial(&*backends.get(args.sandbox), limits, args.image.clone()).await?;
    let (kind, how_to_get_git, path) = match trial.backend {
        BackendName::Namespaces => (
            "Linux namespaces",
            "add the folder that git is installed in to sandbox.show",
            Some(path),
        ),
        BackendName::Docker => ("a Docker container", CHOOSE_IMAGE, None),
        BackendName::Podman => ("a Podman container", CHOOSE_IMAGE, None),
    };
    let start = format!("{kind}; one started in {:.0?}", trial.start_time);
    let mut checks = vec![match trial.has_git {
        true => Check::ok(NAME, start),
        false => {
            Check::warning(NAME, format!("{start}, but git does not run in it"), how_to_get_git)
        }
    }];
    checks.extend(enforcement(limits, trial));
    checks.extend(path);
    Ok(checks)
}

fn enforcement(limits: Limits, trial: Trial) -> [Check; 3] {
    let memory = match trial.has_cgroup {
        true => "hard: a cgroup",
        false => WATCHDOG_ONLY,
    };
    // In a container, only its cgroup can cap them.
    let processes = match trial.has_cgroup || trial.backend == BackendName::Namespaces {
        true => "watchdog, with a hard limit just above",
        false => WATCHDOG_ONLY,
    };
    let disk = limits.disk_bytes.map_or("half of the disk".to_owned(), size_text);
    [
        Check::ok("memory", format!("{} a run; {memory}", size_text(limits.memory_bytes))),
        Check::ok("processes", format!("{} a run; {processes}", limits.processes)),
        Check::ok("files", format!("{disk} a run; watchdog")),
    ]
}

fn search_path(host: &Host, config: &Config, unshown: &[String]) -> Check {
    const NAME: &str = "PATH";
    let Some(first) = unshown.first() else {
        return Check::ok(NAME, "every folder on it shows in the sandbox");
    };
    let with_first =
        |shown: &[String]| shell_quoted(&[shown, std::slice::from_ref(first)].concat().join(":"));
    let command = match HostView::folders_in_variable(host.environment()) {
        Some(shown) => format!("export {}={}", HostView::SHOW_VARIABLE, with_first(&shown)),
        None => format!("lockwork config set sandbox.show {}", with_first(config.shown_folders())),
    };
    Check::warning(
        NAME,
        format!("not shown in the sandbox: {}", unshown.join(", ")),
        format!("if agents need one, and it holds no secret: {command}"),
    )
}
