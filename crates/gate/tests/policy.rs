//! What a person's word admits, and what nothing does.

use lockwork_core::RepoPath;
use lockwork_gate::{Inspection, Policy};
use lockwork_testkit::fake_token;
use lockwork_workspace::{Change, Diff, FileEdit, Kind, ObjectId, Version};

const COPIED: [&str; 2] = ["first-copied-value", "second-copied-value"];

fn version(kind: Kind, bytes: &[u8], id: u8) -> Option<Version> {
    Some(Version { kind, id: ObjectId::from_bytes_or_panic(&[id; 20]), bytes: bytes.into() })
}

fn added(path: &str, kind: Kind, bytes: impl AsRef<[u8]>) -> FileEdit {
    let (path, after) = (RepoPath::new(path), version(kind, bytes.as_ref(), 2));
    FileEdit { path, before: None, after, within_submodule: false }
}

fn edited(path: &str, old: &str, new: &str) -> FileEdit {
    FileEdit { before: version(Kind::File, old.as_bytes(), 1), ..added(path, Kind::File, new) }
}

fn diff(files: Vec<FileEdit>) -> Diff {
    let (base, withheld) = (ObjectId::from_bytes_or_panic(&[0; 20]), COPIED.map(Into::into).into());
    Diff::new(Change { files, withheld, ..Change::empty(base) })
}

fn objections(policy: &Policy, diff: &Diff) -> Vec<String> {
    policy.objections(diff).iter().map(|(_, finding)| finding.to_string()).collect()
}

#[test]
fn only_a_clean_binary_or_link_can_be_admitted() {
    let wide = |bytes: fn(u16) -> [u8; 2], text: &str| -> Vec<u8> {
        text.encode_utf16().flat_map(bytes).collect()
    };
    let diff = diff(vec![
        added("binary", Kind::File, vec![0; 1_000_001]),
        added("link", Kind::Symlink, "target"),
        added("huge", Kind::File, vec![0; 20_000_001]),
        added("text", Kind::File, "a\n".repeat(500_001)),
        added("a.p12", Kind::File, "\0"),
        added(".github/workflows", Kind::Symlink, "elsewhere"),
        added("module", Kind::Submodule, ""),
        added("token", Kind::File, format!("\0{}", fake_token())),
        added("little", Kind::File, wide(u16::to_le_bytes, &fake_token())),
        added("big", Kind::File, wide(u16::to_be_bytes, COPIED[0])),
        added("leak", Kind::Symlink, fake_token()),
    ]);
    let paths: Vec<_> = diff.files().map(|file| file.edit.path.clone()).collect();

    let refusal = Inspection::new(&Policy::default(), &diff).refusal().unwrap();
    assert_eq!((&refusal.admissible[..], &refusal.excludable[..]), paths.split_at(2));

    assert_eq!(
        objections(&Policy { admitted: paths, ..Policy::default() }, &diff),
        [
            "huge: a binary file over 20 MB",
            "text: a file over 1 MB",
            "a.p12: a keystore",
            ".github/workflows: CI configuration",
            "module: a submodule",
            "token: a GitHub token",
            "little: a GitHub token",
            "big: a value from a file given with --copy",
            "leak:1: a GitHub token",
        ]
    );
}

#[test]
fn a_copied_value_is_refused_unless_that_file_held_that_value() {
    let diff = diff(vec![
        edited("held", COPIED[0], &format!("{} and more", COPIED[0])),
        edited("other", COPIED[0], &COPIED.join(" ")),
        edited("removed", COPIED[0], ""),
        added(&format!("logs/{}.txt", COPIED[1]), Kind::File, ""),
    ]);
    assert_eq!(
        objections(&Policy::default(), &diff),
        [
            "other: a value from a file given with --copy",
            "logs/***.txt: a value from a file given with --copy in a file's name",
        ]
    );
}

#[test]
fn a_resolved_lock_file_of_any_size_is_summarised_against_the_bases_side() {
    let line = |name: &str| format!("{name} v1.0.0 h1:{}=\n", "a".repeat(43));
    let common = String::from_iter((0..20_000).map(|n| line(&format!("common-{n}"))));
    let (ours, theirs) = (line("from-work"), line("from-base"));
    let marked = format!("<<<<<<< work-branch\n{ours}=======\n{theirs}>>>>>>> base-branch\n");
    let resolved = [theirs, ours, line("slipped-in"), common.clone()].concat();
    let diff = diff(vec![edited("go.sum", &(marked + &common), &resolved)]);

    let inspection = Inspection::new(&Policy::default(), &diff);

    let text = inspection.text_for_review().unwrap();
    assert!(inspection.refusal().is_none() && text.contains("summarised"), "{text}");
    let named = ["from-work", "slipped-in", "from-base"].map(|name| text.contains(name));
    assert_eq!(named, [true, true, false], "{text}");
}

#[test]
fn objections_leave_out_the_bounds_on_a_whole_change() {
    let files = (0..501).map(|n| added(&n.to_string(), Kind::File, "a".repeat(1000)));
    let diff = diff(files.chain([added("binary", Kind::File, "\0")]).collect());
    assert_eq!(objections(&Policy::default(), &diff), ["binary: a binary file"]);
}
