"""How long this process holds its GIL, as py-spy samples it, over the CPU time of all processes."""

import ctypes
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import click
import psutil
import usage

_SAMPLES_A_SECOND = 500
_PR_SET_PTRACER = 0x59616D61


def share(work: Callable[[], object]) -> float:
    """Run ``work``. Every thread counts meanwhile, and so does the CPU time of any child.

    It needs a quiet machine, as a thread that waits for a core may hold the GIL while it waits.
    """
    # Where Linux lets only a parent watch a process, this lets our own children watch it too.
    ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(os.getpid()), 0, 0, 0)
    with tempfile.NamedTemporaryFile("r") as samples:
        options = f"record --gil --nonblocking -f raw -r {_SAMPLES_A_SECOND} -p {os.getpid()} -o"
        command = [str(Path(sys.executable).with_name("py-spy")), *options.split(), samples.name]
        with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as spy:
            try:
                _wait_until_sampling(spy)
                start_s = _cpu_s_without(spy)
                _watched(work)
                cpu_s = _cpu_s_without(spy) - start_s
            finally:
                spy.send_signal(signal.SIGINT)  # It then writes its samples.
                spy.communicate()
        held = sum(int(line.rpartition(" ")[2]) for line in samples if _is_work(line))
    return held / _SAMPLES_A_SECOND / cpu_s


def _watched(work: Callable[[], object]) -> None:
    work()


def _is_work(stack: str) -> bool:
    """What :func:`share` itself does before and after the work does not count."""
    return "_watched (" in stack or "gil.py:" not in stack


def _wait_until_sampling(spy: psutil.Popen) -> None:
    said = b""
    while b"Sampling process" not in said:
        if not (line := spy.stdout.readline()):
            raise click.ClickException(f"py-spy, which needs ptrace, failed: {said.decode()}")
        said += line


def _cpu_s_without(spy: psutil.Popen) -> float:
    times = spy.cpu_times()
    return usage.cpu_s() - times.user - times.system
