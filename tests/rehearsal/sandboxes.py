"""Runs a small program in the sandbox, from a process that stands for envprobe on one kind of host.

That process really loses what such a host lacks, through a filter on its own system calls, and really changes its user.
Only an older Landlock is pretended: the sandbox is told a lower version, and asks the kernel for no more than that has.
"""

import errno
import functools
import json
import os
import shutil
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path
from typing import NamedTuple

from envprobe.facts.launch import Container
from envprobe.rehearsal.sandbox import CannotConfine, Scratch, confined, container, programs, start
from envprobe.rehearsal.sandbox.standalone import kernel, seccomp

NOBODY = 65534
SYSTEM_PYTHON = "/usr/bin/python3"
MORE_CALLS = {"unshare": (272, 97), "mount": (165, 40), "mount_setattr": (442, 442), "landlock": (444, 444)}
START = """
import os, socket, subprocess, sys, time

def works(action, *arguments):
    try:
        action(*arguments)
    except OSError:
        return False
    return True
"""
# A grandchild in a session of its own, which ignores what it can and has left files behind.
STUBBORN = """
import signal
for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
    signal.signal(number, signal.SIG_IGN)
os.makedirs("locked/inner", 0o100)
works(open, "/dev/shm/" + os.path.basename(sys.argv[1]), "w")
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        print("ready")
        time.sleep(120)
    os._exit(0)
sys.stdin.read() or time.sleep(float(os.environ.get("LINGER", 120)))
"""


class Host(NamedTuple):
    means: str | None
    denied: tuple[str, ...] = ()
    as_nobody: bool = False
    landlock: int | None = None


HOSTS = {
    "this user": Host("namespaces"),
    "old kernel": Host("namespaces", ("mount_setattr", "landlock"), as_nobody=True),
    "plain user": Host("namespaces", as_nobody=True),
    "no unshare": Host("landlock", ("unshare",)),
    "no mount, Landlock 4": Host("landlock", ("mount", "mount_setattr"), as_nobody=True, landlock=4),
    "no unshare, Landlock 1": Host("landlock", ("unshare",), landlock=1),
}


class Driver:
    """The test's side. The program's first line of output comes as `first`, and all of it with `finish`."""

    def __init__(self, host, code, folder, env=None, **options):
        self.process = subprocess.Popen(
            [sys.executable, __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
            env={**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])},
        )
        request = {"host": host, "code": START + textwrap.dedent(code), "folder": str(folder), "env": env or {}}
        print(json.dumps(request | options), file=self.process.stdin, flush=True)
        started = json.loads(self.process.stdout.readline())
        self.scratch, self.refusal, self.first = started["scratch"], started.get("refusal"), started.get("first")
        assert started.get("means") == host.means, self.refusal

    def finish(self, how="wait"):
        ended = json.loads(self.process.communicate(how, timeout=60)[0])
        assert self.process.returncode == 0
        return ended | {"output": self.first + ended["output"]}


@functools.cache
def has_user_namespaces():
    words = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "true"]
    return shutil.which("unshare") and subprocess.run(words, capture_output=True).returncode == 0


def processes_of(scratch):
    """Those that have the folder in their command line: the sandbox's own, and every program of these tests."""
    found = {}
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found[int(path.parent.name)] = os.fsdecode(path.read_bytes())
        except OSError:
            continue
    return {pid: command for pid, command in found.items() if scratch in command}


def is_all_gone(scratch):
    return not (processes_of(scratch) or os.path.exists(scratch) or os.path.exists(f"/dev/shm/{Path(scratch).name}"))


def soon(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def become(host, folder):
    copy = shutil.copytree(programs.FOLDER, f"{folder}/code/standalone", dirs_exist_ok=True)
    programs.FOLDER = container.FOLDER = copy
    if host.landlock:
        with open(f"{copy}/landlock.py", "a") as source:
            source.write(f"\nreal = version\ndef version(): return min(real(), {host.landlock})\n")
    if host.denied:
        seccomp._NUMBERS |= MORE_CALLS
        kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
        seccomp.install([seccomp.Rule(name, seccomp.FAIL_WITH | errno.EPERM) for name in host.denied])
    if host.as_nobody and os.geteuid() == 0:
        # Ours may lie in root's home.
        sys.executable = SYSTEM_PYTHON
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)


def drive(host, code, folder, env, memory_bytes=2**30, limits=(), image=None, mounts=(), scratch_owner=None):
    become(Host(*host), folder)
    vars(confined).update(limits)
    with Scratch() as scratch:
        if scratch_owner:
            os.chown(scratch.path, scratch_owner, scratch_owner)
        outcome = []

        def begin():
            argv = ["python3" if image else SYSTEM_PYTHON, "-I", "-S", "-u", "-c", code, scratch.path]
            inside = image and Container(image, mounts=dict(mounts))
            try:
                outcome.append(start(argv, env, scratch.path, scratch, memory_bytes=memory_bytes, container=inside))
            except CannotConfine as refusal:
                outcome.append(str(refusal))

        # As in the terminal interface, the thread that starts it ends long before it does.
        thread = threading.Thread(target=begin)
        thread.start()
        thread.join()
        (child,) = outcome
        if isinstance(child, str):
            print(json.dumps({"scratch": scratch.path, "refusal": child}), flush=True)
            return
        first = child.stdout.readline().decode()
        print(json.dumps({"scratch": scratch.path, "means": child.means, "first": first}), flush=True)
        if sys.stdin.read() == "stop":
            threading.Thread(target=child.stop).start()
        else:
            child.stdin.close()
        ended = {"output": child.stdout.read().decode(), "stopped_for": child.stopped_for}
        child.stop()
        ended |= {"status": child.status, "peak": child.peak_bytes, "log": Path(child.log_path).read_text()}
        ended["left"] = [command for command in processes_of(scratch.path).values() if "janitor" not in command]
        ended["owners"] = {path.name: path.lstat().st_uid for path in Path(scratch.path).iterdir()}
    print(json.dumps(ended))


if __name__ == "__main__":
    drive(**json.loads(sys.stdin.readline()))
