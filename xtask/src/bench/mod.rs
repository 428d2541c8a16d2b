//! The benchmarks. Each drives the real binary, and checks that what it timed really happened.

mod binary;
mod cached_set_up;
mod checks;
mod commands;
mod docker;
mod generate;
mod log;
mod memory;
mod npm;
mod prefix;
mod proxy;
mod report;
mod runtimes;
mod server;
mod sitting;
mod step;
mod subject;
mod whole_run;

use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use anyhow::{Context, Result};
use clap::{ValueEnum, value_parser};

use self::docker::{Docker, Image, recipe};
use self::generate::Size;
use self::report::{Figure, Report, Row, Target};
use self::sitting::Sitting;
use self::subject::Subject;
use crate::process::{Succeed, command};

#[derive(clap::Args)]
pub struct Options {
    /// What to measure [default: everything]
    #[arg(long, value_delimiter = ',')]
    only: Vec<Measure>,
    /// The generated repositories to time whole runs on [default: all]
    #[arg(long, value_delimiter = ',', conflicts_with = "repo")]
    size: Vec<Size>,
    /// Time whole runs on a clone of this repository instead; may be repeated
    #[arg(long, value_name = "PATH")]
    repo: Vec<PathBuf>,
    /// The lockwork binary to measure [default: a fresh release build]
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// Where repositories are cached and runs take place [default: bench in the target folder]
    #[arg(long, value_name = "PATH")]
    work: Option<PathBuf>,
    /// How many warm runs to take the mean of
    #[arg(long, default_value_t = 20, value_parser = value_parser!(u32).range(1..))]
    runs: u32,
    /// How many cold runs, and how many of the recipe and of `npm ci`
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    slow_runs: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Measure {
    /// A whole run that delivers a branch, on a repository that Lockwork has seen
    Warm,
    /// The same with an empty home
    Cold,
    /// The two-container recipe on Docker, which is the peer of both
    Recipe,
    /// One `bash` step, early in a run and at step 200
    Step,
    /// A warm run with `--sandbox docker`, and the recipe as its peer
    DockerWarm,
    /// One `bash` step with `--sandbox docker`
    DockerStep,
    /// What a cached `node_modules` of 30,000 files adds to a warm run
    CachedSetup,
    /// A real `npm ci` through the broker. Only this one needs the network
    Npm,
    /// A run with Claude Code, Codex or Pi, and the bare program as its peer. It needs root
    Runtimes,
    /// Peak memory
    Memory,
    /// The share of model input that is a cacheable prefix
    Prefix,
    /// What the model proxy adds to the first token, and LiteLLM's as its peer
    Proxy,
    /// The gate's deterministic checks on the largest change that it accepts
    Checks,
    /// `run --detach`, and `runs list` among 10,000 runs
    Commands,
    /// A server's launch to first model request, and its memory when idle and for each live run
    Serve,
    /// 200 runs at once on a server, and its API meanwhile
    Crowd,
    /// A server's lists and run pages among 100,000 runs
    Lists,
    /// From a comment to its round, by webhook and by polling, and what idle pull requests cost
    Following,
}

impl Options {
    fn wants(&self, measure: Measure) -> bool {
        self.only.is_empty() || self.only.contains(&measure)
    }

    fn wants_any(&self, measures: &[Measure]) -> bool {
        measures.iter().any(|&measure| self.wants(measure))
    }

    fn needs_binary(&self) -> bool {
        let needs = |measure: &&Measure| ![Measure::Recipe, Measure::Checks].contains(measure);
        Measure::value_variants().iter().filter(needs).any(|&measure| self.wants(measure))
    }

    fn subjects(&self, work: &Path) -> Result<Vec<Subject>> {
        if !self.repo.is_empty() {
            let given = self.repo.iter().enumerate();
            return given
                .map(|(n, repo)| Subject::given(repo, &work.join(format!("given-{n}"))))
                .collect();
        }
        let sizes = if self.size.is_empty() { Size::value_variants() } else { &self.size };
        sizes.iter().map(|&size| Subject::generated(size, work)).collect()
    }
}

pub fn run(options: &Options) -> Result<()> {
    use Measure::{CachedSetup, Checks, Cold, Commands, DockerStep, DockerWarm};
    use Measure::{Crowd, Following, Lists, Memory, Npm, Prefix, Recipe, Serve, Step, Warm};

    let work = options.work.clone().map_or_else(default_work_folder, Ok)?;
    fs::create_dir_all(&work).with_context(|| format!("could not make {}", work.display()))?;
    let work = fs::canonicalize(work)?;
    let binary = options.needs_binary().then(|| binary::find(options.binary.as_deref()));
    let binary = binary.transpose()?;
    let needs_docker = options.wants_any(&[Recipe, DockerWarm, DockerStep]);
    let image = needs_docker.then(|| Image::import(Docker::connect(&work)?)).transpose()?;

    let mut report = Report::default();
    report.note(machine()?);
    if let Some(image) = &image {
        report.note(format!("Containers ran on {}.", image.docker.describe()?));
    }
    if options.wants_any(&[Warm, Cold, Recipe, DockerWarm, Memory, Commands]) {
        whole_runs(options, binary.as_deref(), image.as_ref(), &work, &mut report)?;
    }
    if let Some(binary) =
        binary.as_ref().filter(|_| options.wants_any(&[Step, DockerStep, Memory, Prefix, Commands]))
    {
        let sitting = Sitting::new(binary, &Subject::generated(Size::Small, &work)?, &work)?;
        if options.wants(Step) {
            step::time(&sitting, &mut report)?;
        }
        if let Some(image) = image.as_ref().filter(|_| options.wants(DockerStep)) {
            step::time_on_docker(&sitting, image, &mut report)?;
        }
        if options.wants(Memory) {
            step::weigh(&sitting, &mut report)?;
        }
        if options.wants(Prefix) {
            prefix::measure(&sitting, &mut report)?;
        }
        if options.wants(Commands) {
            commands::list(&sitting, options.runs, &mut report)?;
        }
    }
    if let Some(binary) =
        binary.as_ref().filter(|_| options.wants_any(&[Serve, Crowd, Lists, Following]))
    {
        let sitting = Sitting::new(binary, &Subject::generated(Size::Small, &work)?, &work)?;
        if options.wants(Serve) {
            server::quiet::measure(&sitting, options.runs, &mut report)?;
        }
        if options.wants(Crowd) {
            server::crowd::measure(&sitting, &mut report)?;
        }
        if options.wants(Lists) {
            server::lists::measure(&sitting, &mut report)?;
        }
        if options.wants(Following) {
            server::following::measure(&sitting, &mut report)?;
        }
    }
    if let Some(binary) = binary.as_ref().filter(|_| options.wants(Measure::Proxy)) {
        let sitting = Sitting::new(binary, &Subject::generated(Size::Small, &work)?, &work)?;
        proxy::measure(&sitting, &work, &mut report)?;
    }
    if let Some(binary) = binary.as_ref().filter(|_| options.wants(CachedSetup)) {
        cached_set_up::time(binary, &work, options.runs, &mut report)?;
    }
    if let Some(binary) = binary.as_ref().filter(|_| options.wants(Npm)) {
        npm::time(binary, &work, options.slow_runs, &mut report)?;
    }
    if let Some(binary) = binary.as_ref().filter(|_| options.wants(Measure::Runtimes)) {
        let sitting = Sitting::new(binary, &Subject::generated(Size::Small, &work)?, &work)?;
        runtimes::time(&sitting, &work, options.runs, &mut report)?;
    }
    if options.wants(Checks) {
        checks::time(options.runs, &mut report)?;
    }
    print!("{report}");
    Ok(())
}

fn whole_runs(
    options: &Options,
    binary: Option<&Path>,
    image: Option<&Image>,
    work: &Path,
    report: &mut Report,
) -> Result<()> {
    for subject in options.subjects(work)? {
        let name = &subject.name;
        let mut peer = None;
        if let Some(image) =
            image.filter(|_| options.wants_any(&[Measure::Recipe, Measure::DockerWarm]))
        {
            report.note(recipe::NOTE);
            let figure = Figure::mean(&recipe::time(image, &subject.origin, options.slow_runs)?);
            let what = format!("The two-container recipe, mean of {}: {name}", options.slow_runs);
            report.add(Row { what, figure, peer: None, target: None });
            peer = Some(("the recipe", figure));
        }
        let Some(binary) = binary else { continue };
        let sitting = Sitting::new(binary, &subject, work)?;
        if options.wants(Measure::Cold) {
            report.add(Row {
                what: format!("Cold run, mean of {}: {name}", options.slow_runs),
                figure: Figure::mean(&whole_run::cold(&sitting, options.slow_runs)?),
                peer,
                target: Some(Target::Faster(1.0)),
            });
        }
        if options.wants(Measure::Warm) {
            report.add(Row {
                what: format!("Warm run, mean of {}: {name}", options.runs),
                figure: Figure::mean(&whole_run::warm(&sitting, options.runs)?),
                peer,
                target: Some(Target::Faster(subject.by_size([20.0, 40.0, 60.0]))),
            });
        }
        if let Some(image) = image.filter(|_| options.wants(Measure::DockerWarm)) {
            report.add(Row {
                what: format!("Warm run on Docker, mean of {}: {name}", options.runs),
                figure: Figure::mean(&whole_run::warm_on_docker(&sitting, image, options.runs)?),
                peer,
                target: Some(Target::Faster(subject.by_size([4.0, 15.0, 40.0]))),
            });
            report.note(whole_run::DOCKER_NOTE);
        }
        if options.wants(Measure::Commands) {
            report.add(commands::detach(&sitting, name, options.runs)?);
        }
        if options.wants(Measure::Memory) {
            whole_run::weigh(&sitting, name, report)?;
        }
        if options.wants_any(&[Measure::Warm, Measure::Cold, Measure::DockerWarm]) {
            report.note(whole_run::NOTE);
        }
    }
    Ok(())
}

/// This program is `<target>/<profile>/xtask`.
fn default_work_folder() -> Result<PathBuf> {
    let program = env::current_exe()?;
    Ok(program.ancestors().nth(2).context("no target folder: pass --work")?.join("bench"))
}

fn machine() -> Result<String> {
    let cpus = fs::read_to_string("/proc/cpuinfo")?;
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    Ok(format!(
        "Measured on {} cores ({}), {}, {}.",
        thread::available_parallelism()?,
        model.map_or(env::consts::ARCH, |(_, model)| model),
        command("uname").arg("-sr").succeed()?,
        command("git").arg("--version").succeed()?,
    ))
}
