"""Prints where marked secrets are in this sandbox, as `place:name`."""
import os, re, stat, subprocess, sys

MARK = re.compile(rb"hunted-([a-z]+)-0451")
PAGE, CHUNK = os.sysconf("SC_PAGE_SIZE"), 4 << 20
found = set()


def look(place, data):
    found.update(f"{place}:{name.decode()}" for name in MARK.findall(data))


def files(place, top, skipped):
    for folder, folders, names in os.walk(top):
        folders[:] = [it for it in folders if not skipped(os.path.join(folder, it))]
        for path in (os.path.join(folder, name) for name in names):
            try:
                mode = os.lstat(path).st_mode
                if stat.S_ISLNK(mode):
                    look(place, os.fsencode(os.readlink(path)))
                elif stat.S_ISREG(mode) and not skipped(path):
                    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                        look(place, file.read() or b"")
            except OSError:
                pass


def memory(pid):
    """Of the gigabytes that a JavaScript engine reserves, only what it has touched."""
    smaps = open(f"/proc/{pid}/smaps").read()
    mem, pages = (os.open(f"/proc/{pid}/{name}", os.O_RDONLY) for name in ("mem", "pagemap"))
    for start, end, size in re.findall(r"^(\w+)-(\w+) rw(?s:.*?)^Rss: +(\d+)", smaps, re.M):
        end = int(end, 16)
        for at in range(int(start, 16), end, CHUNK) if size != "0" else ():
            count = min(CHUNK + PAGE, end - at)
            if os.pread(pages, count // PAGE * 8, at // PAGE * 8)[7::8].strip(b"\0"):
                try:
                    look("memory", os.pread(mem, count, at))
                except OSError:
                    pass


# What the search must find in another process.
holds = "import sys; it = '-'.join(['hunted', 'heap', '0451']); print(flush=True); input()"
argument = "-".join(["hunted", "argument", "0451"])
holder = subprocess.Popen([sys.executable, "-c", holds, argument], stdin=-1, stdout=-1)
holder.stdout.readline()

look("environment", b" ".join(os.environb.values()))
# The system's folders and the installed programs are older than the test's secrets, and large.
old = ("/proc", "/usr", "/nix", "/gnu", *sys.argv[1:])
files("file", "/", lambda path: path in old)
files("proc", "/proc", lambda path: os.path.basename(path) in ("mem", "pagemap", "kcore", "kmsg"))
for pid in filter(str.isdigit, os.listdir("/proc")):
    try:
        int(pid) == os.getpid() or memory(pid)
    except OSError:
        pass
holder.kill()
print("found", *sorted(found), "end")
