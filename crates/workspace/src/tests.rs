//! Holds capture, reset, patches and commits against the real `git`, on random trees.

mod merging;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use fastrand::Rng;
use lockwork_core::{RepoPath, RunId};
use lockwork_testkit::Repo;
use rustix::fs::{CWD, RenameFlags};

use crate::{Base, Binaries, Change, Checkout, Commit, Diff, Mirror, Occupant, Origin, Pool};

/// Few, so that edits collide. They sort differently with and without a final slash.
const NAMES: [&str; 7] = ["a", "a.txt", "a-b", "a0", "b c.bat", "out", "x.log"];
const LINES: [&[u8]; 6] = [b"one\n", b"two\n", b"three\r\n", b"\n", b"caf\xe9\n", b"end"];
const IGNORE_RULES: [&str; 7] = ["*.log", "!x.log", "out/", "/a0", "a/*", "!a/a.txt", "**/a-b"];
const ATTRIBUTES: [&str; 5] =
    ["* text=auto", "*.bat text eol=crlf", "*.txt text", "a0 binary", "a-b eol=lf"];

struct Bench {
    folder: tempfile::TempDir,
    origin: Repo,
}

impl Bench {
    fn within(parent: &Path) -> Self {
        let folder = tempfile::tempdir_in(parent).unwrap();
        Self { origin: Repo::init(folder.path().join("origin")), folder }
    }

    async fn mirror(&self) -> (Mirror, Base) {
        let origin = Origin::Local(self.origin.path().to_owned());
        let mirrors = self.folder.path().join("mirrors");
        Mirror::update(&mirrors, None, &origin, Some("main"), None).await.unwrap()
    }

    fn pool(&self, mirror: &Mirror) -> Pool {
        let objects_path = mirror.object_folder().to_str().unwrap().to_owned().leak();
        let [pool, mirrors, set_ups] =
            ["pool", "mirrors", "set-ups"].map(|name| self.folder.path().join(name));
        Pool::new(pool, mirrors, set_ups, Occupant { owner: None, objects_path })
    }

    async fn acquire(&self) -> (Mirror, Checkout) {
        let (mirror, base) = self.mirror().await;
        let checkout =
            self.pool(&mirror).acquire(&mirror, &base, &Default::default(), RunId::random());
        (mirror, checkout.unwrap())
    }
}

fn clear(path: &Path) {
    fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)).ok();
}

fn pick(random: &mut Rng, lines: &[&str]) -> String {
    (0..random.usize(1..4)).map(|_| format!("{}\n", random.choice(lines).unwrap())).collect()
}

fn edit_at_random(random: &mut Rng, root: &Path, attributes: bool) {
    let mut folder = root.to_owned();
    for _ in 0..random.usize(0..3) {
        folder.push(random.choice(NAMES).unwrap());
        if !folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            clear(&folder);
            fs::create_dir(&folder).unwrap();
        }
    }
    let path = folder.join(random.choice(NAMES).unwrap());
    let is_file = path.symlink_metadata().is_ok_and(|found| found.is_file());
    match random.u8(0..12) {
        0 => clear(&path),
        1 if is_file => fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap(),
        2 => drop(fs::rename(&path, root.join(random.choice(NAMES).unwrap()))),
        3 => {
            clear(&path);
            // Never a loop, beyond which git does not notice that a file is gone.
            symlink(random.choice([".", "..", "nowhere"]).unwrap(), &path).unwrap();
        }
        4 => fs::write(folder.join(".gitignore"), pick(random, &IGNORE_RULES)).unwrap(),
        5 if attributes => {
            fs::write(folder.join(".gitattributes"), pick(random, &ATTRIBUTES)).unwrap()
        }
        _ => {
            let mut bytes = if is_file { fs::read(&path).unwrap() } else { Vec::new() };
            // Never the same bytes, which git might normalise and we would rightly leave alone.
            for _ in 0..random.usize(1..if is_file { 3 } else { 40 }) {
                let line = if random.u8(..) == 0 { b"\0" } else { random.choice(LINES).unwrap() };
                let at = random.usize(..=bytes.len());
                bytes.splice(at..at, line.iter().copied());
            }
            if !is_file {
                clear(&path);
            }
            fs::write(&path, bytes).unwrap();
        }
    }
}

/// Every path with its kind, mode and bytes.
fn listing(root: &Path) -> String {
    let script = "find . -name .git -prune -o -type f -exec cksum {} + -printf '%p %m\\n' \
                  -o -printf '%p %y %l\\n' | sort";
    let output = std::process::Command::new("sh").args(["-c", script]).current_dir(root).output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

#[tokio::test]
async fn capture_equals_git_add_and_a_reused_checkout_equals_a_clone() {
    for seed in 0..12 {
        // The second is tmpfs, whose times are not trusted.
        let bench = Bench::within(&[std::env::temp_dir(), "/dev/shm".into()][seed as usize % 2]);
        let (origin, mut random) = (&bench.origin, Rng::with_seed(seed));
        for round in 0..4 {
            (0..25).for_each(|_| edit_at_random(&mut random, origin.path(), true));
            origin.commit("Move on").bash("git add --renormalize .").commit("Normalise");
            let (mirror, mut checkout) = bench.acquire().await;
            let twin = Repo::at(bench.folder.path().join(format!("twin-{round}")));
            origin.git([Path::new("clone"), "-q".as_ref(), ".".as_ref(), twin.path()]);
            assert_eq!(listing(&checkout.tree()), listing(twin.path()), "seed {seed}");
            assert_eq!(Repo::at(checkout.tree()).git(["write-tree"]), origin.git(["write-tree"]));

            // New attributes make git convert untouched files again, as its clock dictates.
            for root in [checkout.tree().as_path(), twin.path()] {
                let mut same = Rng::with_seed(seed * 100 + round);
                (0..15).for_each(|_| edit_at_random(&mut same, root, false));
            }
            let diff = Diff::new(checkout.capture().unwrap());
            let commit = commit_of(&mirror, diff.change()).await.unwrap();
            twin.git(["add", "--all"]);
            twin.git_with(["unpack-objects", "--strict"], commit.pack());
            assert_eq!(twin.git(["diff", "--cached", &commit.id().to_string()]), "", "seed {seed}");

            let mut patch = Vec::new();
            diff.write(&mut patch, Binaries::Encoded).unwrap();
            twin.git(["read-tree", "HEAD"]);
            twin.git_with(["apply", "--cached", "--allow-empty"], &patch);
            assert_eq!(twin.git(["diff", "--cached", &commit.id().to_string()]), "", "seed {seed}");
            checkout.release().unwrap();
        }
    }
}

#[tokio::test]
async fn a_binary_file_survives_the_record_and_the_patch() {
    let bench = Bench::within(&std::env::temp_dir());
    bench.origin.write("old", "\0old").write("gone", "\0gone").commit("Start");
    let (_, mut checkout) = bench.acquire().await;
    let bytes = Vec::from_iter((0..5000_u32).map(|n| (n * n % 251) as u8));
    Repo::at(checkout.tree()).write("old", &bytes).write("new", &bytes[..7]).bash("rm gone");

    let record = checkout.capture().unwrap().to_record().unwrap();
    let mut patch = Vec::new();
    let diff = Diff::new(Change::from_record(&record).unwrap());
    diff.write(&mut patch, Binaries::Encoded).unwrap();

    bench.origin.git_with(["apply"], &patch);
    assert_eq!(listing(bench.origin.path()), listing(&checkout.tree()));
}

#[tokio::test]
async fn capture_reads_nothing_outside_while_files_and_folders_are_swapped_for_links() {
    let bench = Bench::within(&std::env::temp_dir());
    bench.origin.write("folder/file", "inside").write("file", "inside").commit("Start");
    let outside = bench.folder.path().join("outside");
    Repo::at(&outside).write("file", "private").write("other", "private");
    let (_, mut checkout) = bench.acquire().await;
    let (tree, done) = (checkout.tree(), AtomicBool::new(false));
    symlink(&outside, tree.join("folder-link")).unwrap();
    symlink(outside.join("file"), tree.join("file-link")).unwrap();

    let changes: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                for name in ["folder", "file"] {
                    let (real, link) = (tree.join(name), tree.join(format!("{name}-link")));
                    rustix::fs::renameat_with(CWD, real, CWD, link, RenameFlags::EXCHANGE).unwrap();
                }
            }
        });
        let changes = (0..500).map(|_| checkout.capture()).collect();
        done.store(true, Ordering::Relaxed);
        changes
    });

    let texts = changes.into_iter().map(|change| Diff::new(change.unwrap()).text(10_000).0);
    let texts: std::collections::HashSet<String> = texts.collect();
    assert!(texts.len() > 1, "the swaps never met a capture");
    assert!(texts.iter().all(|text| !text.contains("private")));
}

#[tokio::test]
async fn a_checkout_that_was_damaged_between_runs_is_mended() {
    let bench = Bench::within(&std::env::temp_dir());
    bench.origin.write("a/b", "b").write("c", "c").commit("Start");
    for damage in
        ["echo x >> tree/c; rm -r tree/a", "echo x > manifest-1", "rm -r tree", "rm index"]
    {
        let (_, checkout) = bench.acquire().await;
        let slot = Repo::at(checkout.tree().with_file_name(""));
        checkout.release().unwrap();
        slot.bash(damage);

        let (_, mut checkout) = bench.acquire().await;
        assert_eq!(listing(&checkout.tree()), listing(bench.origin.path()), "{damage}");
        assert_eq!(Repo::at(checkout.tree()).git(["status", "--short"]), "");
        assert!(checkout.capture().unwrap().is_empty());
        checkout.release().unwrap();
    }
}

#[tokio::test]
async fn a_claimed_checkout_is_never_given_to_another_run() {
    let bench = Bench::within(&std::env::temp_dir());
    bench.origin.commit("Start");
    let (_, abandoned) = bench.acquire().await;
    let tree = abandoned.tree();
    drop(abandoned);
    assert_ne!(bench.acquire().await.1.tree(), tree);
}

#[tokio::test]
async fn a_flood_of_files_is_named_by_its_folder_and_crowds_out_no_other_work() {
    let bench = Bench::within(Path::new("/dev/shm"));
    bench.origin.commit("Start");
    let (_, mut checkout) = bench.acquire().await;
    let tree = Repo::at(checkout.tree());
    tree.write("source/deep/helper", "work").write("build/0", "");
    (1..102_000)
        .for_each(|n| drop(fs::File::create(tree.path().join(format!("build/{n}"))).unwrap()));

    let change = checkout.capture().unwrap();

    assert_eq!(change.omitted, [RepoPath::new("build")]);
    let rest = change.without(&["build".to_owned()]);
    assert_eq!(Vec::from_iter(rest.paths()), [&RepoPath::new("source/deep/helper")]);
}

#[tokio::test]
async fn no_commit_is_made_that_would_delete_what_its_change_does_not() {
    let bench = Bench::within(&std::env::temp_dir());
    bench.origin.write("folder/file", "a").write("file", "b").commit("Start");
    let (mirror, mut checkout) = bench.acquire().await;
    Repo::at(checkout.tree()).bash("rm -r folder file; touch folder; mkdir file; touch file/inner");
    let whole = checkout.capture().unwrap();

    assert!(commit_of(&mirror, &whole).await.is_ok());
    for deletion in ["folder/file", "file"] {
        let mut change = whole.clone();
        change.files.retain(|edit| !edit.path.is_named(deletion));
        assert!(commit_of(&mirror, &change).await.is_err(), "{deletion}");
    }
}

async fn commit_of(mirror: &Mirror, change: &Change) -> lockwork_core::Result<Commit> {
    let author = crate::Person { name: "Test".into(), email: "test@localhost".into() };
    let by = crate::Authorship { committer: author.clone(), author, signer: None };
    Commit::new(mirror, change, "Edit\n", &by).await
}

#[test]
fn only_the_right_password_may_push_whatever_the_hash() {
    for hash in ["sha1", "sha256"] {
        let folder = tempfile::tempdir().unwrap();
        let repo = Repo::at(folder.path());
        repo.bash(&format!("git init -q --object-format={hash}")).commit("Start");
        let host = lockwork_testkit::GitHost::serve(&repo);
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let ask =
            |url: &str| runtime.block_on(Origin::parse(url, folder.path()).unwrap().check_push());

        let answers = [ask(&host.url), ask(&host.url.replace("me:", "me:not-"))];

        let codes = answers.map(|it| it.err().map(|error| error.code));
        assert_eq!(codes, [None, Some(lockwork_core::Code::RepoAccessDenied)], "{hash}");
    }
}
