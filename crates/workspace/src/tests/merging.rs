//! Holds clean merges against the real `git merge`, and changes with two parents against both.

use std::collections::BTreeSet;
use std::fs;

use fastrand::Rng;
use lockwork_core::Code;
use lockwork_testkit::Repo;

use super::{Bench, commit_of};
use crate::{Change, Checkout, Mirror, Origin, Start};

const FOLDERS: [&str; 3] = ["", "src/", "src/deep/"];

/// Its `main` and `work` have gone their ways from one commit, by these scripts.
fn forked(start: &str, work: &str, main: &str) -> Bench {
    let bench = Bench::within(&std::env::temp_dir());
    bench.origin.bash(start).commit("Start").bash("git checkout -qb work");
    bench.origin.bash(work).commit("Work").bash("git checkout -q main");
    bench.origin.bash(main).commit("Move on");
    bench
}

impl Bench {
    /// Of `main` into `work`.
    async fn merge(&self) -> (Mirror, Change) {
        let (mirror, main) = self.mirror().await;
        let origin = Origin::Local(self.origin.path().to_owned());
        let work = mirror.refresh(&origin, Some("work")).await.unwrap();
        (mirror, Change { merged: Some(main.commit), ..Change::empty(work.commit) })
    }

    fn check_out(&self, mirror: &Mirror, change: &Change) -> Checkout {
        let base = crate::Base { branch: Some("work".to_owned()), commit: change.base };
        let start = Start { change: Some(change.clone()), ..Start::default() };
        self.pool(mirror).borrow(mirror, &base, &start).unwrap()
    }

    /// Gives the origin the commit, which must be whole there.
    async fn commit(&self, mirror: &Mirror, change: &Change) -> String {
        let commit = commit_of(mirror, change).await.unwrap();
        self.origin.git_with(["unpack-objects", "--strict"], commit.pack());
        commit.id().to_string()
    }
}

fn unresolved(mirror: &Mirror, change: &Change) -> Vec<String> {
    mirror.unresolved(change).unwrap().iter().map(ToString::to_string).collect()
}

fn lines_of(random: &mut Rng, count: usize) -> Vec<String> {
    (0..count).map(|_| format!("line {}\n", random.u64(..))).collect()
}

fn edit_at_random(random: &mut Rng, repo: &Repo) {
    let files = repo.git(["ls-files"]);
    let file = random.choice(Vec::from_iter(files.lines())).unwrap();
    let other = format!("{}file-{}", random.choice(FOLDERS).unwrap(), random.u8(10..16));
    let mut lines = Vec::from_iter(repo.read(file).split_inclusive('\n').map(str::to_owned));
    match random.u8(0..12) {
        0 => fs::remove_file(repo.path().join(file)).unwrap(),
        1 => drop(repo.write(other, lines_of(random, 20).concat())),
        2 | 3 => drop(repo.bash(&format!("mkdir -p src/deep; mv {file} {other} || true"))),
        4 => drop(repo.bash(&format!("chmod +x {file}"))),
        5 => drop(repo.write(file, format!("\0{}", random.u64(..)))),
        _ => {
            let (at, count) = (random.usize(..lines.len()), random.usize(1..3));
            lines.splice(at..at + random.usize(..2), lines_of(random, count));
            repo.write(file, lines.concat());
        }
    }
    repo.git(["add", "--all"]);
}

#[tokio::test]
async fn a_clean_merge_equals_gits_in_all_but_its_conflicts_and_has_the_same_ones() {
    let mut clean = 0;
    let seeds = 0..std::env::var("MERGE_SEEDS").map_or(30, |count| count.parse().unwrap());
    for seed in seeds.clone() {
        let (bench, mut random) = (Bench::within(&std::env::temp_dir()), Rng::with_seed(seed));
        let origin = &bench.origin;
        for number in 0..10 {
            let path = format!("{}file-{number}", FOLDERS[number % 3]);
            origin.write(path, lines_of(&mut random, 20).concat());
        }
        origin.commit("Start").git(["branch", "work"]);
        for branch in ["main", "work"] {
            origin.git(["checkout", "-q", branch]);
            (0..5).for_each(|_| edit_at_random(&mut random, origin));
            origin.commit("Edit");
        }
        let (mirror, change) = bench.merge().await;
        let ours = bench.commit(&mirror, &change).await;

        origin.bash("git merge -q --no-commit --no-ff main || true");
        let stages = origin.git(["ls-files", "--unmerged"]);
        let sides = stages.lines().filter(|line| !line.contains(" 1\t"));
        let conflicts = BTreeSet::from_iter(sides.filter_map(|line| line.split('\t').nth(1)));
        origin.git(["add", "--all"]);
        let differing = origin.git(["diff", "--cached", "--no-renames", "--name-only", &ours]);
        assert_eq!(unresolved(&mirror, &change), Vec::from_iter(conflicts.clone()), "seed {seed}");
        assert_eq!(BTreeSet::from_iter(differing.lines()), conflicts, "seed {seed}");
        clean += u64::from(conflicts.is_empty());
    }
    assert!((5..seeds.end - 5).contains(&clean), "{clean} were clean");
}

#[tokio::test]
async fn every_kind_of_conflict_is_a_marked_file_and_taking_a_side_is_a_change() {
    let bench = forked(
        "echo a | tee text gone; printf 'a\\0' > binary; ln -s a link; echo '* merge=union' > .gitattributes",
        "echo b | tee text gone place; printf 'b\\0' > binary; ln -sf b link",
        "echo c > text; rm gone; printf 'c\\0' > binary; ln -sf c link; mkdir place; touch place/in",
    );
    let (mirror, change) = bench.merge().await;
    let all = ["binary", "gone", "link", "place~work-branch", "text"];
    let mut checkout = bench.check_out(&mirror, &change);
    let tree = Repo::at(checkout.tree());
    assert_eq!(unresolved(&mirror, &checkout.capture().unwrap()), all);
    assert_eq!(tree.read("text"), "<<<<<<< work-branch\nb\n=======\nc\n>>>>>>> base-branch\n");
    assert_eq!(tree.read("gone"), "<<<<<<< work-branch\nb\n=======\n>>>>>>> base-branch\n");
    assert_eq!(tree.git(["status", "--short"]), "");

    tree.bash(
        "git checkout -q HEAD^1 -- binary gone link; mv place~* moved; sed -i '/^[<>]/d' text",
    );
    assert_eq!(unresolved(&mirror, &checkout.capture().unwrap()), ["moved", "text"]);

    tree.bash("rm moved; git checkout -q HEAD^2 -- text");
    let resolved = checkout.capture().unwrap();
    assert_eq!(Vec::from_iter(resolved.paths().map(ToString::to_string)), all);
    mirror.check_resolved(&resolved).unwrap();
    let (origin, commit) = (&bench.origin, bench.commit(&mirror, &resolved).await);
    assert_eq!(
        origin.git(["rev-parse", &format!("{commit}^@")]),
        origin.git(["rev-parse", "work", "main"])
    );
    assert_eq!(origin.git(["diff", "--name-only", "main", &commit]), "binary\ngone\nlink");
}

#[tokio::test]
async fn a_files_own_line_that_looks_like_a_marker_may_stay() {
    let text = |word| format!("printf 'Heading\\n=======\\n\\n{word}\\n' > text");
    let bench = forked(&text("a"), &text("b"), &text("c"));
    let (mirror, change) = bench.merge().await;
    let mut checkout = bench.check_out(&mirror, &change);

    Repo::at(checkout.tree()).bash(&text("b and c"));

    mirror.check_resolved(&checkout.capture().unwrap()).unwrap();
}

#[tokio::test]
async fn a_conflict_in_a_submodule_and_unrelated_branches_are_left_to_a_person() {
    let module = |digit: &str| {
        let id = digit.repeat(40);
        format!("mkdir -p module; git update-index --add --cacheinfo 160000,{id},module")
    };
    let unrelated = "git checkout -q --orphan other; git commit -qm Anew; git checkout -qB main";
    for bench in
        [forked(&module("1"), &module("2"), &module("3")), forked("touch a", "touch b", unrelated)]
    {
        let (mirror, change) = bench.merge().await;
        assert_eq!(mirror.beneath(&change).unwrap_err().code, Code::MergeUnresolved);
    }
}

#[tokio::test]
async fn a_change_moves_onto_another_head_with_only_its_own_edits() {
    let bench = forked("seq 9 | tee a b", "sed -i 1d a; touch dropped", "sed -i 5d a; touch place");
    let (mirror, Change { base: work, merged: main, .. }) = bench.merge().await;
    let moved_after = |script: &str| {
        let mut checkout = bench.check_out(&mirror, &Change::empty(work));
        Repo::at(checkout.tree()).bash(script);
        let moved = checkout.capture().unwrap().onto(&mirror, main.unwrap(), None).unwrap();
        moved.map_err(|paths| Vec::from_iter(paths.iter().map(ToString::to_string)))
    };

    let commit =
        bench.commit(&mirror, &moved_after("sed -i /9/d a; rm b; touch place").unwrap()).await;
    assert_eq!(bench.origin.changed_files(&commit), ["a", "b"]);
    assert_eq!(bench.origin.file_at(&commit, "a"), b"1\n2\n3\n4\n6\n7\n8\n");

    let clashing = "sed -i s/5/five/ a; echo more > dropped; mkdir place; touch place/in";
    assert_eq!(moved_after(clashing).unwrap_err(), ["a", "dropped", "place/in"]);
    assert_eq!(moved_after("mv dropped renamed").unwrap_err(), ["dropped"]);
    assert!(moved_after("rm dropped").unwrap().is_empty());
}

#[tokio::test]
async fn a_fork_is_a_commit_at_which_the_base_branch_stood() {
    let bench = forked("touch a", "touch b", "touch c");
    let fork = async || {
        let (mirror, change) = bench.merge().await;
        mirror.fork(change.merged.unwrap(), change.base).await.unwrap().to_string()
    };
    let start = bench.origin.git(["rev-parse", "main^"]);
    assert_eq!(fork().await, start);

    bench.origin.bash("git merge -q --no-edit work");
    assert_eq!(fork().await, start);

    bench.origin.bash("git branch -f work main");
    assert_eq!(fork().await, bench.origin.git(["rev-parse", "main"]));
}
