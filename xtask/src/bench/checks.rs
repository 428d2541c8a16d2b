//! The gate's deterministic checks, on the largest change that it accepts.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use lockwork_core::RepoPath;
use lockwork_gate::{Inspection, Policy};
use lockwork_workspace::{Change, Diff, FileEdit, Kind, ObjectId, Version};

use super::report::{Figure, Report, Row, Target};

const NOTE: &str = "The checks are timed in this process, from a captured change to the text for \
    the reviewer: comparing lines, path rules, the secret scan of every file whole, the lock \
    file's summary and the code scan. The change edits 499 source files of 10 KB, and 200 \
    packages of a 20 MB lock file; the reviewer's text is just under 300,000 characters. It holds \
    no image, and decoding one is not timed.";

const LIMIT: Duration = Duration::from_millis(50);
const LOCK_FILE_BYTES: usize = 19_990_000;
const UPDATED_PACKAGES: usize = 200;

/// A lock file as its package manager writes it. `record` has a place for each `$` word.
struct LockFormat {
    name: &'static str,
    head: &'static str,
    record: &'static str,
    tail: &'static str,
}

const FORMATS: [LockFormat; 2] = [
    LockFormat {
        name: "package-lock.json",
        head: "{\n  \"lockfileVersion\": 3,\n  \"packages\": {\n",
        record: r#"    "node_modules/$name": {
      "version": "$version",
      "resolved": "https://packages.example/$name/-/$name-$version.tgz",
      "integrity": "sha512-$digest==",
      "dev": true,
      "license": "MIT",
      "dependencies": {
        "$name-core": "^2.1.0",
        "$name-util": "^1.0.3"
      },
      "engines": {
        "node": ">=18"
      }
    },
"#,
        tail: "    \"\": {}\n  }\n}\n",
    },
    LockFormat {
        name: "pnpm-lock.yaml",
        head: "lockfileVersion: '9.0'\n\npackages:\n\n",
        record: "  $name@$version:\n    resolution: {integrity: sha512-$digest==}\n    \
            engines: {node: '>=18'}\n    peerDependencies:\n      $name-core: ^2.1.0\n\n",
        tail: "",
    },
];

pub fn time(runs: u32, report: &mut Report) -> Result<()> {
    for format in &FORMATS {
        let change = largest_change(format);
        let times: Vec<_> = (0..runs).map(|_| check(change.clone())).collect::<Result<_>>()?;
        // A run is a fresh process, so the first, which also builds the scanners, is the usual one.
        let figures = [("first", Figure::Time(times[0])), ("mean", Figure::mean(&times))];
        for (which, figure) in figures {
            report.add(Row {
                what: format!("Deterministic checks, {which} of {runs}: {}", format.name),
                figure,
                peer: None,
                target: Some(Target::Under(Figure::Time(LIMIT))),
            });
        }
    }
    report.note(NOTE);
    Ok(())
}

fn check(change: Change) -> Result<Duration> {
    let start = Instant::now();
    let diff = Diff::new(change);
    let inspection = Inspection::new(&Policy::default(), &diff);
    if let Some(refusal) = inspection.refusal() {
        bail!(refusal.error);
    }
    let text = inspection.text_for_review()?;
    black_box(inspection.advice());
    let time = start.elapsed();
    ensure!(text.len() > 290_000, "the change has only {} characters", text.len());
    ensure!(text.matches(" 2.0.0\n").count() == UPDATED_PACKAGES, "packages are not listed");
    Ok(time)
}

fn largest_change(format: &LockFormat) -> Change {
    let mut rng = Rng::with_seed(1);
    let mut files = vec![lock_file(format, &mut rng)];
    for file in 0..499 {
        let mut line = |_| {
            let [name, from] = [7, 9].map(|length| word(&mut rng, length));
            format!("  const {name} = await {from}.get(key, {{ token }});\n")
        };
        let old: Vec<_> = (0..186).map(&mut line).collect();
        let mut new = old.clone();
        new[90] = format!("  // {}\n", word(&mut rng, 48));
        files.push(edit(&format!("src/{file:03}.ts"), old.concat(), new.concat()));
    }
    Change { files, ..Change::empty(id(0)) }
}

fn lock_file(format: &LockFormat, rng: &mut Rng) -> FileEdit {
    let record = |name: &str, version: &str, rng: &mut Rng| {
        let digest: String = (0..86).map(|_| rng.alphanumeric()).collect();
        format
            .record
            .replace("$name", name)
            .replace("$version", version)
            .replace("$digest", &digest)
    };
    let count = LOCK_FILE_BYTES / record(&word(rng, 12), "1.0.0", rng).len();
    let (mut old, mut new) = (format.head.to_owned(), format.head.to_owned());
    for index in 0..count {
        let name = word(rng, 12);
        let kept = record(&name, "1.0.0", rng);
        old += &kept;
        let is_updated = index % (count / UPDATED_PACKAGES) == count / UPDATED_PACKAGES - 1;
        new += &if is_updated { record(&name, "2.0.0", rng) } else { kept };
    }
    edit(format.name, old + format.tail, new + format.tail)
}

fn word(rng: &mut Rng, length: usize) -> String {
    (0..length).map(|_| rng.lowercase()).collect()
}

fn edit(path: &str, old: String, new: String) -> FileEdit {
    let version = |id, text: String| Some(Version { kind: Kind::File, id, bytes: text.into() });
    let (before, after) = (version(id(1), old), version(id(2), new));
    FileEdit { path: RepoPath::new(path), before, after, within_submodule: false }
}

/// The checks only ask whether two ids are the same.
fn id(byte: u8) -> ObjectId {
    ObjectId::from_bytes_or_panic(&[byte; 20])
}
