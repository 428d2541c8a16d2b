//! This machine's Python, Node and Rust, with just enough around them to install and test.

use std::io;
use std::path::Path;

use super::ImageRoot;
use crate::program::{path_from, rust_toolchain, which};

/// What `cc` needs to link a Rust program, where this machine has it.
const FOR_LINKING: &str = "collect2 lto-wrapper liblto_plugin.so Scrt1.o crti.o crtn.o \
    crtbeginS.o crtendS.o libgcc.a libgcc_s.so libgcc_s.so.1 libc.so libc_nonshared.a libm.so \
    libm.so.6 libmvec.so.1 libdl.a libpthread.a librt.a libutil.a";

impl ImageRoot {
    pub fn add_python(&self) -> io::Result<()> {
        let python = Path::new("/usr/bin/python3");
        let library =
            path_from(python, &["-c", "import sysconfig; print(sysconfig.get_path('stdlib'))"])?;
        [python, &library, "/usr/share/python-wheels".as_ref()]
            .iter()
            .try_for_each(|it| self.add(it))
    }

    pub fn add_node(&self) -> io::Result<()> {
        self.install(&which("node")?, "/bin/node".as_ref())?;
        let npm = which("npm")?.canonicalize()?;
        let package = npm.ancestors().nth(2).ok_or(io::ErrorKind::NotFound)?;
        // Debian keeps npm's dependencies, and parts of Node, in a shared folder.
        let shared = Some(Path::new("/usr/share/nodejs")).filter(|it| package.starts_with(it));
        self.add(shared.unwrap_or(package))?;
        self.add("/usr/bin/env".as_ref())?;
        self.link(&npm, "/bin/npm".as_ref())
    }

    pub fn add_rust(&self) -> io::Result<()> {
        let programs = rust_toolchain()?;
        for name in ["cargo", "rustc"] {
            self.install(&programs.join(name), &programs.join(name))?;
            self.link(&programs.join(name), &Path::new("/bin").join(name))?;
        }
        let libraries = path_from(&programs.join("rustc"), &["--print", "target-libdir"])?;
        self.add(libraries.parent().ok_or(io::ErrorKind::NotFound)?)?;
        let cc = Path::new("/usr/bin/cc");
        for name in FOR_LINKING.split_whitespace() {
            let file = path_from(cc, &[&format!("-print-file-name={name}")])?;
            // Linker scripts name some of them by way of /lib, which is no link in the image.
            let by_lib = file.strip_prefix("/usr").map(|rest| Path::new("/").join(rest));
            for file in by_lib.iter().chain([&file]).filter(|file| file.is_absolute()) {
                self.add(file)?;
            }
        }
        self.add(cc).and(self.add("/usr/bin/ld".as_ref()))
    }
}
