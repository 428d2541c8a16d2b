//! One suite for both databases. Without PostgreSQL its half is skipped, except in CI.

mod child;
mod faults;
mod fixture;
mod following;
mod kept;
mod ledger;
mod outbox;
mod postgres;
mod runs;
mod sharing;
mod tenants;

use std::process::ExitCode;
use std::sync::Arc;

use futures::future::LocalBoxFuture;
use libtest_mimic::{Arguments, Trial};

use crate::fixture::Place;
use crate::postgres::Server;

type Test = (&'static str, fn(Place) -> LocalBoxFuture<'static, ()>);

macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        &[$((stringify!($test), |place| Box::pin(async move { $test(&place).await }))),*]
    };
}
use tests;

const ON_BOTH: &[&[Test]] = &[
    runs::TESTS,
    ledger::TESTS,
    kept::TESTS,
    outbox::TESTS,
    following::TESTS,
    sharing::TESTS,
    tenants::TESTS,
    faults::TESTS,
];

fn main() -> ExitCode {
    if child::play_role() {
        return ExitCode::SUCCESS;
    }
    let server = Arc::new(Server::default());
    let skip_postgres = !postgres::is_installed() && std::env::var_os("CI").is_none();

    let mut trials = Vec::new();
    for &(name, test) in ON_BOTH.concat().iter().chain(faults::ON_SQLITE) {
        trials.push(trial(format!("sqlite::{name}"), move || block_on(test(Place::sqlite()))));
    }
    for &(name, test) in ON_BOTH.concat().iter().chain(faults::ON_POSTGRES) {
        let server = server.clone();
        let run = move || block_on(test(Place::Postgres(server.new_database())));
        trials.push(trial(format!("postgres::{name}"), run).with_ignored_flag(skip_postgres));
    }
    trials.push(
        trial("sqlite::a_full_disk_is_named".into(), faults::a_full_disk_is_named)
            .with_ignored_flag(!faults::can_mount()),
    );
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn trial(name: String, test: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, move || {
        test();
        Ok(())
    })
}

fn block_on(work: impl Future<Output = ()>) {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work);
}
