//! What every backend must do. A new one joins by adding itself to `suites`.
//!
//! Under root, each case runs a second time as an ordinary user, whose Podman is rootless.

mod commands;
mod confinement;
mod containers;
mod daemon;
mod engine;
mod files;
mod lifetime;
mod limits;
mod namespaces;
mod ordinary_user;
mod side_work;
mod spawning;
mod toolchains;
mod world;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use futures::future::LocalBoxFuture;
use libtest_mimic::{Arguments, Completion, Failed, Trial};
use lockwork_sandbox::BackendName;
use lockwork_testkit::Product;

use crate::ordinary_user::{ORDINARY_USER, OrdinaryUser};
use crate::world::World;

/// Turns a hang into a failure.
const CASE_TIME: Duration = Duration::from_secs(180);

#[derive(Clone, Copy)]
pub struct Case {
    name: &'static str,
    /// The programs that it uses, beyond bash and the core utilities.
    needs: &'static [&'static str],
    run: fn(World) -> LocalBoxFuture<'static, ()>,
}

/// Lists a module's cases, each with the programs that it needs.
#[macro_export]
macro_rules! cases {
    ($($case:ident $(: $($program:literal)+)?,)*) => {
        pub const CASES: &[$crate::Case] = &[$($crate::Case {
            name: concat!(module_path!(), "::", stringify!($case)),
            needs: &[$($($program),+)?],
            run: |world| Box::pin($case(world)),
        }),*];
    };
}

fn main() -> ExitCode {
    lockwork_sandbox::run_hidden_mode();
    engine::run_if_asked();

    let user = Arc::new(OrdinaryUser::default());
    let mut trials = Vec::new();
    for Suite { backend, for_anyone, for_this_user } in suites() {
        let product = daemon::product_of(backend);
        for case in for_anyone.iter().chain(&for_this_user).copied() {
            trials.push(case.trial(case.name_on(backend), product, move || case.run_on(backend)));
        }
        if !rustix::process::geteuid().is_root() {
            continue;
        }
        let (suffix, product) = match backend {
            BackendName::Podman => ("rootless", Some(Product::RootlessPodman(ORDINARY_USER))),
            BackendName::Namespaces | BackendName::Docker => ("as_user", product),
        };
        trials.extend(for_anyone.iter().map(|case| {
            let (name, user) = (case.name_on(backend), user.clone());
            case.trial(format!("{name}::{suffix}"), product, move || user.run(&name, product))
        }));
    }
    let conclusion = libtest_mimic::run(&Arguments::from_args(), trials);
    daemon::stop();
    conclusion.exit_code()
}

struct Suite {
    backend: BackendName,
    for_anyone: Vec<Case>,
    for_this_user: Vec<Case>,
}

fn suites() -> [Suite; 3] {
    let portable = [
        commands::CASES,
        confinement::CASES,
        files::CASES,
        lifetime::CASES,
        limits::CASES,
        side_work::CASES,
        spawning::CASES,
    ]
    .concat();
    let unreadable = limits::unreadable::CASES;
    let in_containers = |backend| Suite {
        backend,
        for_anyone: [&portable, containers::CASES].concat(),
        for_this_user: [containers::as_root::CASES, unreadable].concat(),
    };
    [
        Suite {
            backend: BackendName::Namespaces,
            for_anyone: [&portable, namespaces::CASES, toolchains::CASES, unreadable].concat(),
            // These toolchains are the developer's own, which another user may not read.
            for_this_user: toolchains::installed::CASES.into(),
        },
        in_containers(BackendName::Docker),
        in_containers(BackendName::Podman),
    ]
}

impl Case {
    fn name_on(self, backend: BackendName) -> String {
        self.name.replacen(module_path!(), &backend.to_string(), 1)
    }

    fn trial(
        self,
        name: String,
        product: Option<Product>,
        run: impl FnOnce() -> Result<(), Failed> + Send + 'static,
    ) -> Trial {
        Trial::ignorable_test(name, move || match self.obstacle(product) {
            None => run().map(|()| Completion::Completed),
            Some(obstacle) if std::env::var_os("CI").is_some() => Err(obstacle.into()),
            Some(obstacle) => Ok(Completion::ignored_with(obstacle)),
        })
    }

    fn obstacle(self, product: Option<Product>) -> Option<String> {
        match self.needs.iter().find(|it| !is_installed(it)) {
            Some(program) => Some(format!("{program} is not installed")),
            None => daemon::host(product?).err(),
        }
    }

    fn run_on(self, backend: BackendName) -> Result<(), Failed> {
        let case =
            async { tokio::time::timeout(CASE_TIME, (self.run)(World::new(Some(backend)))).await };
        Ok(runtime().block_on(case)?)
    }
}

/// A full path is a program that must be exactly there.
fn is_installed(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| folder.join(Path::new(program)).is_file())
}

/// By this name, even a user who may not enter the build folder can run it.
fn this_program() -> PathBuf {
    format!("/proc/{}/exe", std::process::id()).into()
}

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}
