use lockwork_guest::{
    EntryKind, FailureKind, LeftOut, Line, LineRange, Lines, MAX_WRITE_BYTES, Matches, SearchLimits,
};

use crate::world::{World, failure};

crate::cases! {
    a_written_file_reads_back,
    writing_keeps_modes_and_links,
    a_reader_never_sees_half_a_write,
    failures_have_kinds,
    lines_come_in_bounded_pages,
    a_long_line_is_cut_between_characters,
    encodings_and_binaries_are_told_apart,
    a_listing_is_sorted_and_bounded,
    search_follows_gits_rules_in_order,
    search_says_what_it_left_out,
    special_files_never_block,
    the_guests_own_descriptors_are_out_of_reach,
}

const RANGE: LineRange =
    LineRange { first_line: 1, max_lines: 100, max_bytes: 10_000, max_line_bytes: 100 };
const LIMITS: SearchLimits =
    SearchLimits { max_matches: 100, max_bytes: 10_000, max_line_bytes: 40 };

fn texts(lines: &Lines) -> Vec<String> {
    lines.lines.iter().map(|line| line.text.to_string()).collect()
}

fn places(found: &Matches) -> Vec<String> {
    found.matches.iter().map(|it| format!("{}:{}", it.path, it.line.number)).collect()
}

async fn a_written_file_reads_back(world: World) {
    let inside = world.start().await;
    let bytes: Vec<u8> = (0..=255).cycle().take(1 << 20).collect();
    inside.write_file("new/deep/é \n.bin", &*bytes).await.unwrap();
    assert!(inside.read_file("/workspace/new/deep/é \n.bin", 1 << 20).await.unwrap() == bytes);
    assert!(std::fs::read(world.path(".lockwork/workspace/new/deep/é \n.bin")).unwrap() == bytes);
    assert_eq!(inside.say("find new -printf '%m '").await, "755 755 644");
}

async fn writing_keeps_modes_and_links(world: World) {
    let inside = world.start().await;
    inside.say("mkdir d; touch d/run; chmod 751 d/run; ln -s run d/link; ln -s d/new loose").await;
    inside.write_file("d/link", "one").await.unwrap();
    inside.write_file("loose", "two").await.unwrap();
    let state = inside.say("stat -c %a d/run; readlink d/link loose; cat d/run d/new").await;
    assert_eq!(state, "751\nrun\nd/new\nonetwo");
}

async fn a_reader_never_sees_half_a_write(world: World) {
    let inside = world.start().await;
    inside.write_file("file", vec![0; 1 << 20]).await.unwrap();
    let write = async {
        for byte in 1..10 {
            inside.write_file("file", vec![byte; 1 << 20]).await.unwrap();
        }
        inside.write_file("done", "").await.unwrap();
    };
    let watch = inside.say("{ wc -c <file; until [ -e done ]; do wc -c <file; done; } | uniq");
    assert_eq!(tokio::join!(watch, write).0, "1048576");
}

async fn failures_have_kinds(world: World) {
    let inside = world.start().await;
    inside.say("mkdir folder; echo 1234 >file; ln -s loop loop").await;
    let missing = failure(inside.read_file("none", 9).await);
    assert!(missing.message.starts_with("none: "), "{missing}");
    for failed in [
        missing,
        failure(inside.read_lines("none", RANGE).await),
        failure(inside.list_directory("none", 9).await),
        failure(inside.search("a", "none", LIMITS).await),
    ] {
        assert_eq!(failed.kind, FailureKind::NotFound);
    }
    assert_eq!(failure(inside.read_file("file", 4).await).kind, FailureKind::TooLarge);
    assert_eq!(failure(inside.read_file("folder", 9).await).message, "folder: is a directory");
    assert!(failure(inside.search("(", ".", LIMITS).await).message.contains("not valid"));
    for path in ["folder", "file/below", "new/", "", "loop", "/usr/x", "a\0b", &"x".repeat(99_999)]
    {
        failure(inside.write_file(path, "text").await);
    }
    let huge = vec![0; MAX_WRITE_BYTES + (1 << 20)];
    assert_eq!(failure(inside.write_file("huge", huge).await).kind, FailureKind::TooLarge);
    assert_eq!(inside.say("ls -A").await, "file\nfolder\nloop");
}

async fn lines_come_in_bounded_pages(world: World) {
    let inside = world.start().await;
    inside.say(r"printf 'one\r\n\nthree\nfour' >file; touch empty").await;
    let page = async |path, range| {
        let lines = inside.read_lines(path, range).await.unwrap();
        (texts(&lines).join("|"), lines.next_line, lines.total_lines.unwrap())
    };
    assert_eq!(page("file", RANGE).await, ("one||three|four".into(), None, 4));
    let middle = LineRange { first_line: 2, max_lines: 2, ..RANGE };
    assert_eq!(page("file", middle).await, ("|three".into(), Some(4), 4));
    assert_eq!(
        page("file", LineRange { max_bytes: 6, ..RANGE }).await,
        ("one|".into(), Some(3), 4)
    );
    assert_eq!(page("file", LineRange { first_line: 9, ..RANGE }).await, ("".into(), None, 4));
    assert_eq!(page("empty", RANGE).await, ("".into(), None, 0));
}

async fn a_long_line_is_cut_between_characters(world: World) {
    let inside = world.start().await;
    let half = "é".repeat(1 << 20);
    inside.write_file("file", format!("{half}needle!{half}\nnext\n")).await.unwrap();
    let lines = inside.read_lines("file", LineRange { max_line_bytes: 5, ..RANGE }).await.unwrap();
    let expected = [
        Line { number: 1, text: "éé".into(), omitted_bytes: (4 << 20) + 3 },
        Line { number: 2, text: "next".into(), omitted_bytes: 0 },
    ];
    assert_eq!(lines.lines, expected);
    let found = inside.search("needle", ".", SearchLimits { max_line_bytes: 13, ..LIMITS }).await;
    assert_eq!(found.unwrap().matches[0].line.text, "éneedle!é");
}

async fn encodings_and_binaries_are_told_apart(world: World) {
    let inside = world.start().await;
    for (name, bytes, text) in [
        ("big", &b"\xfe\xff\0a\0\xe9\0\r\0\n"[..], "aé".as_bytes()),
        ("latin", b"a\xe9\n", b"a\xe9"),
        ("little", b"\xff\xfea\0\xe9\0\r\0\n\0", "aé".as_bytes()),
        ("marked", b"\xef\xbb\xbfa\xe9\n", b"a\xe9"),
    ] {
        inside.write_file(name, bytes).await.unwrap();
        assert_eq!(inside.read_lines(name, RANGE).await.unwrap().lines[0].text, text, "{name}");
    }
    inside.write_file("binary", "a\0b\n").await.unwrap();
    let binary = Lines { binary: true, file_bytes: 4, ..Lines::default() };
    assert_eq!(inside.read_lines("binary", RANGE).await.unwrap(), binary);
    let found = inside.search("^a", ".", LIMITS).await.unwrap();
    assert_eq!(places(&found), ["big:1", "latin:1", "little:1", "marked:1"]);
    assert_eq!(places(&inside.search("é$", ".", LIMITS).await.unwrap()), ["big:1", "little:1"]);
}

async fn a_listing_is_sorted_and_bounded(world: World) {
    use EntryKind::{Directory, File, Other, Symlink};
    let inside = world.start().await;
    inside.say("touch z y .a; mkfifo d; ln -s b c; mkdir b").await;
    let listing = inside.list_directory("", 4).await.unwrap();
    let entries: Vec<_> = listing.entries.iter().map(|it| (it.name[0], it.kind)).collect();
    assert_eq!(entries, [(b'.', File), (b'b', Directory), (b'c', Symlink), (b'd', Other)]);
    assert_eq!(listing.omitted_entries, 2);
}

async fn search_follows_gits_rules_in_order(world: World) {
    let inside = world.start().await;
    let script = r"mkdir -p .git/info src/gen build
        printf '/build/\n*.log\n' >.gitignore; printf '!keep.log\ngen\n' >src/.gitignore
        echo private >.git/info/exclude; ln -s z link
        for f in z .dot .git/x private build/x src/{gen/x,a.log,keep.log,b}; do echo hit >$f; done";
    inside.say(script).await;
    let search = async |path| places(&inside.search("h.t$", path, LIMITS).await.unwrap());
    assert_eq!(search(".").await, [".dot:1", "src/b:1", "src/keep.log:1", "z:1"]);
    assert_eq!(search("src").await, ["src/b:1", "src/keep.log:1"]);
    assert_eq!(search("build").await, ["build/x:1"]);
    assert_eq!(search("src/a.log").await, ["src/a.log:1"]);
}

async fn search_says_what_it_left_out(world: World) {
    let inside = world.start().await;
    inside.say("seq 2 >a; seq 2 >b; touch c; chmod 0 c").await;
    let search = async |limits| {
        let found = inside.search("[0-9]", ".", limits).await.unwrap();
        (found.matches.len(), found.left_out, found.unreadable)
    };
    assert_eq!(search(SearchLimits { max_matches: 4, ..LIMITS }).await, (4, None, 1));
    let few = SearchLimits { max_matches: 3, ..LIMITS };
    assert_eq!(search(few).await, (3, Some(LeftOut::TooManyMatches), 0));
    let small = SearchLimits { max_bytes: 5, ..LIMITS };
    assert_eq!(search(small).await, (2, Some(LeftOut::TooManyBytes), 0));
}

async fn special_files_never_block(world: World) {
    let inside = world.start().await;
    inside
        .say("mkfifo pipe .gitignore; mkdir d; ln -s /dev/zero d/.gitignore; echo hit >d/a")
        .await;
    for path in ["pipe", "/dev/zero", "/dev/ptmx", "d/.gitignore"] {
        failure(inside.read_file(path, 9).await);
        failure(inside.read_lines(path, RANGE).await);
        failure(inside.write_file(path, "text").await);
        failure(inside.list_directory(path, 9).await);
        failure(inside.search("a", path, LIMITS).await);
    }
    assert_eq!(places(&inside.search("hit", ".", LIMITS).await.unwrap()), ["d/a:1"]);
}

async fn the_guests_own_descriptors_are_out_of_reach(world: World) {
    let inside = world.start().await;
    inside.say("ln -s /proc/self/maps link").await;
    let descriptors = (0..16).map(|number| format!("/proc/self/fd/{number}"));
    let others = ["/dev/stdin", "/dev/stdout", "/proc/1/mem", "/proc/1/exe", "link"];
    for path in descriptors.chain(others.map(Into::into)) {
        assert_ne!(failure(inside.read_file(&path, 1 << 20).await).kind, FailureKind::TooLarge);
        failure(inside.write_file(&path, "text").await);
        failure(inside.search(".", &path, LIMITS).await);
    }
    failure(inside.list_directory("/dev/fd", 9).await);
    inside.refuses("readlink /proc/1/fd/1").await;
    inside.refuses(": >/proc/1/fd/1").await;
    inside.refuses("cat /proc/1/environ").await;
}
