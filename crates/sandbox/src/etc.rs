//! The files in /etc that every sandbox has of its own.

use lockwork_guest::HOME;

use crate::view::USER_NAME;

pub const HOST_NAME: &str = "lockwork";

/// Names and contents, for commands that run as `uid` and `gid`.
pub fn own_files((uid, gid): (u32, u32)) -> [(&'static str, String); 6] {
    // The agent comes first, because on a rootless daemon it has root's ids.
    let passwd = format!(
        "{USER_NAME}:x:{uid}:{gid}::{HOME}:/bin/bash\nroot:x:0:0::/root:/bin/sh\n\
         nobody:x:65534:65534::/:/bin/false\n"
    );
    let gitconfig = "[user]\nname = Lockwork agent\nemail = agent@lockwork.invalid\n\
                     [gc]\nauto = 0\n[maintenance]\nauto = false\n";
    [
        ("passwd", passwd),
        ("group", format!("{USER_NAME}:x:{gid}:\nroot:x:0:\nnogroup:x:65534:\n")),
        ("hosts", format!("127.0.0.1 localhost {HOST_NAME}\n::1 localhost\n")),
        ("hostname", format!("{HOST_NAME}\n")),
        ("nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n".into()),
        ("gitconfig", gitconfig.into()),
    ]
}
