"""A command behaves under `rgpu run` as it does without it."""

import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.tree import TOP, children, eventually, run

PROGRAM = r"""
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv) {
  char *bytes = malloc(4);
  printf("%s has %d words\n", argv[argc - 1], argc);
  fflush(stdout);
  bytes[argc] = 1;
  free(bytes);
  return 7;
}
"""

# Its imports use dlopen, dlsym, OpenSSL and another C++ runtime.
PYTHON = """
import ctypes, os, signal, ssl, numpy
print(numpy.arange(5).sum(), ctypes.CDLL(None).abs(-3), sorted(os.listdir('/proc/self/fd')))
print([l for l in open('/proc/self/status') if l.startswith(('Sig', 'Umask')) and 'SigQ' not in l])
"""


@pytest.fixture
def under(plain, server):
    return plain.through(server)


def build(tmp_path, source, *flags):
    run(["cc", "-xc", "-", "-o", tmp_path / "built", *flags], input=source, check=True)
    return tmp_path / "built"


def assert_same(under, command, **options):
    alone, wrapped = run(command, **options), run([*under, *command], **options)
    assert (wrapped.returncode, wrapped.stdout, wrapped.stderr) == (
        alone.returncode,
        alone.stdout,
        alone.stderr,
    )
    return alone


def test_ls(under):
    assert "architecture.md" in assert_same(under, ["ls", "-l", TOP / "docs", "/absent"]).stdout


def test_bash(under):
    script = 'read -r line; echo "$line" "$@" | tr a-z A-Z; ls /proc/$$/task | wc -l >&2; exit 42'
    result = assert_same(
        under, ["bash", "-c", script, "-", "--", "--local", "a  b", ""], input="in\n"
    )
    assert (result.returncode, result.stdout, result.stderr) == (42, "IN -- --LOCAL A  B \n", "1\n")


def test_python(under):
    def unusual_signals():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    result = assert_same(under, [sys.executable, "-c", PYTHON], preexec_fn=unusual_signals)
    assert result.stdout.startswith("10 3 ")


@pytest.mark.parametrize("flag", ["-static", "-fsanitize=address", "-fsanitize=thread"])
def test_compiled_program(under, tmp_path, flag):
    result = assert_same(under, [build(tmp_path, PROGRAM, flag), "x"])
    assert (result.returncode, result.stdout) == (7, "x has 2 words\n")


def test_address_sanitizer_still_finds_faults(under, tmp_path):
    command = [build(tmp_path, PROGRAM, "-fsanitize=address"), *"abcd"]
    result = run([*under, *command], {"ASAN_OPTIONS": "exitcode=9"})
    assert result.returncode == 9 and "heap-buffer-overflow" in result.stderr


# Its thread has the smallest stack that there is.
SMALL_STACK = r"""
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
static void *work(void *unused) { puts("worked"); return unused; }
int main(void) {
  pthread_t thread;
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN);
  return pthread_create(&thread, &small, work, NULL) || pthread_join(thread, NULL);
}
"""


@pytest.mark.parametrize("size", [3000, 2 << 20])
def test_a_library_with_much_static_tls(under, tmp_path, size):
    """As jemalloc has. The script that it is loaded into, and that one's children, are unharmed."""
    source = f"__thread char block[{size}]; char *own(void) {{ return block; }}"
    library = build(tmp_path, source, "-shared", "-fPIC", "-ftls-model=initial-exec")
    library = library.rename(tmp_path / "library.so")
    script = tmp_path / "script"
    child = build(tmp_path, SMALL_STACK, "-pthread")
    script.write_text(f'#!/bin/sh -e\necho "$0" "$@"; cat /proc/$$/comm; LD_PRELOAD= {child}\n')
    script.chmod(0o755)
    result = assert_same(under, ["env", f"LD_PRELOAD={library}", script, "a", script])
    assert result.stdout == f"{script} a {script}\nscript\nworked\n"


def test_no_worker_starts_without_a_cuda_call(under, server):
    assert run([*under, "true"]).returncode == 0
    assert "lease 1 granted" in server.log() and "worker" not in server.log()


def test_the_users_preload_and_path_are_kept(under, plain, tmp_path):
    library = build(
        tmp_path,
        'int gethostname(char *s, long n) { __builtin_strcpy(s, "own"); return 0; }',
        "-shared",
        "-fPIC",
    )
    script = 'echo "$HOSTNAME $LD_PRELOAD $LD_LIBRARY_PATH"'
    expected = f"own {library}:{plain.shim} {plain.shim.parent}:/one:/two\n"
    own = ["env", "-u", "HOSTNAME", f"LD_PRELOAD={library}", "LD_LIBRARY_PATH=/one:/two"]
    assert run([*own, *under, "bash", "-c", script]).stdout == expected
    assert run([*own, *under, *under, "bash", "-c", script]).stdout == expected


def test_each_way_to_open_the_driver_finds_the_shim(under):
    script = (
        "import ctypes as c; print(*(c.CDLL(n).cuInit(0) for n in ('libcuda.so.1', 'libcuda.so')))"
    )
    assert run([*under, sys.executable, "-c", script]).stdout == "0 0\n"


def test_cuda_works_with_the_standard_streams_closed(under, plain):
    script = f"exec <&- >&- 2>&-; exec '{plain.program('portable_cases')}' device_facts"
    assert run([*under, "sh", "-c", script]).returncode == 0


@pytest.mark.parametrize("name", ["SIGSEGV", "SIGTERM", "SIGKILL"])
def test_death_by_a_signal(under, name):
    command = ["sh", "-c", f"ulimit -c 0; kill -{name[3:]} $$"]
    assert assert_same(under, command).returncode == -getattr(signal, name)


@pytest.mark.parametrize(("command", "status"), [("/absent", 127), ("/etc/passwd", 126)])
def test_a_command_that_cannot_start(under, command, status):
    result = run([*under, command])
    assert result.returncode == status and f"cannot run {command}" in result.stderr


def test_a_closed_stdout_is_seen_at_once(under, launch):
    process = launch([*under, "sh", "-c", "echo ready; exec >&-; read line"])
    assert process.stdout.read() == "" and process.poll() is None


# Real-time signals queue, so one that is delivered twice is seen twice.
COUNTER = """
import signal, sys
wanted = {signal.SIGRTMIN, signal.SIGTERM, signal.SIGINT}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
seen = [signal.sigwaitinfo(wanted).si_signo]
while more := signal.sigtimedwait(wanted, 0.5):
    seen.append(more.si_signo)
print("got", *seen)
"""


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGRTMIN])
def test_a_signal_arrives_once(under, launch, send, number):
    process = launch([*under, sys.executable, "-c", COUNTER], start_new_session=True)
    send(process.pid, number)
    assert process.communicate()[0] == f"got {int(number)}\n"
    assert process.returncode == 0


def state(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def test_the_terminal_and_its_keys(plain):
    """Under a real shell with job control; the private server must outlive Ctrl-C and Ctrl-Z."""
    script = (
        "import ctypes, os, time\n"
        "try: print('tty', os.isatty(0), os.isatty(1), flush=True); time.sleep(60)\n"
        "except KeyboardInterrupt: print('init', ctypes.CDLL('libcuda.so.1').cuInit(0))"
    )
    shell, terminal = pty.fork()
    if shell == 0:
        # The tests may run in the background, where these are ignored.
        for number in (signal.SIGINT, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU):
            signal.signal(number, signal.SIG_DFL)
        os.execvpe(
            "bash", ["bash", "--norc", "-i"], os.environ | {"SCRIPT": script, "HISTFILE": ""}
        )

    def type_and_await(keys, words):
        os.write(terminal, keys.encode())
        screen = ""
        while words not in screen:
            screen += os.read(terminal, 4096).decode()

    try:
        line = f"'{plain.rgpu}' run --local --device cpu -- '{sys.executable}' -c \"$SCRIPT\"\n"
        type_and_await(line, "tty True True")
        [rgpu] = children(shell)
        type_and_await("\x1a", "Stopped")
        os.write(terminal, b"fg\n")
        assert eventually(lambda: "T" not in map(state, [rgpu, *children(rgpu)]), 5)
        type_and_await("\x03", "init 0")
        type_and_await('echo "status $?."\n', "status 0.")
    finally:
        os.close(terminal)
        os.waitpid(shell, 0)


def test_a_failure_to_write_a_message_harms_nobody(under, plain):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*under, plain.program("remote_cases"), "calls_what_is_not_served"]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=writer, timeout=60)
    os.close(writer)
    assert (result.returncode, result.stdout) == (0, b"passed\n")
