//! A real `npm ci` through the broker, in set-up and by the agent, beside a direct one.

mod project;

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use lockwork_testkit::{Script, ScriptedModel, Wire};

use self::project::{COUNT, INSTALL, PACKAGE, Project};
use super::generate::Size;
use super::log::{Log, duration_of, output_of};
use super::report::{Figure, Report, Row, Target};
use super::sitting::Sitting;
use super::subject::Subject;
use crate::process::Succeed;

const NOTE: &str = "`npm ci` needs the network, and uses the registry in this machine's npm \
    settings. Its lock file is made first, and one untimed install warms any cache on the way. Each \
    install has an empty npm cache, no `node_modules` and no audit, and must leave as many files as \
    that one. The three sides take turns to go first. Set-up has the registry in `--allow-host`, so \
    the broker tunnels wherever it is, unless it has a login to add. The agent has only learned it \
    from set-up, so the broker ends TLS. Both times are those of the run's events.";

/// Gives the time of one install, and the count of the files that it left.
type Side<'a> = &'a dyn Fn() -> Result<(Duration, String)>;

pub fn time(binary: &Path, work: &Path, runs: u32, report: &mut Report) -> Result<()> {
    let project = Project::new(&work.join("npm"))?;
    let (_, files) = project.install()?;
    let registry = project.registry()?;
    let sitting = Sitting::new(binary, &Subject::generated(Size::Small, work)?, work)?;
    // Even npm's default is named, since on this network it may lead to a private mirror.
    let sitting = sitting.online().with_variable("npm_config_registry", &registry);
    sitting.commit(&[
        ("package.json", PACKAGE),
        ("package-lock.json", &project.lock_file),
        (".gitignore", "node_modules/\n"),
    ])?;
    sitting.set_up_with(&[INSTALL])?;

    let allowing = sitting.with_options(&["--allow-host", &registry]);
    let sides: [Side; 3] =
        [&|| project.install(), &|| in_set_up(&allowing), &|| by_the_agent(&sitting)];
    let mut times = sides.map(|_| Vec::new());
    for first in 0..runs as usize {
        for side in (first..).take(sides.len()).map(|turn| turn % sides.len()) {
            let (time, installed) = sides[side]()?;
            ensure!(installed == files, "npm installed {installed} files, not {files}");
            times[side].push(time);
        }
    }

    let [direct, tunnelled, read] = times.map(|times| Figure::mean(&times));
    for (how, figure) in [("in set-up, tunnelled", tunnelled), ("by the agent, read-only", read)] {
        report.add(Row {
            what: format!("`npm ci` of {} packages {how}, mean of {runs}", project.packages()?),
            figure,
            peer: Some(("direct", direct)),
            target: Some(Target::Within(1.2)),
        });
    }
    report.note(NOTE);
    Ok(())
}

fn in_set_up(sitting: &Sitting) -> Result<(Duration, String)> {
    let log = first_run(sitting, &[COUNT])?;
    let (&[install], &[count]) = (&log.events("setup.ended")[..], &log.events("tool.result")[..])
    else {
        bail!("the run did not have one set-up and one step");
    };
    Ok((duration_of(install)?, output_of(count)?.into()))
}

fn by_the_agent(sitting: &Sitting) -> Result<(Duration, String)> {
    let log = first_run(sitting, &["rm -r node_modules && sync", INSTALL, COUNT])?;
    let &[_, install, count] = &log.events("tool.result")[..] else {
        bail!("the run did not have three steps");
    };
    Ok((duration_of(install)?, output_of(count)?.into()))
}

/// With an empty home, so that set-up runs. The agent's commands must all succeed.
fn first_run(sitting: &Sitting, commands: &[&str]) -> Result<Log> {
    sitting.empty_home()?;
    let script = commands.iter().fold(Script::new(), |script, &command| script.bash(command));
    let model = ScriptedModel::start(script.says("Done."));
    sitting.run("Run the commands", &model, Wire::Messages).succeed()?;

    let log = Log::of_latest_run(sitting)?;
    let (denied, steps) = (log.events("network.denied"), log.events("tool.result"));
    ensure!(denied.is_empty(), "the broker denied npm: {denied:?}");
    steps.into_iter().try_for_each(|step| output_of(step).map(drop))?;
    Ok(log)
}
