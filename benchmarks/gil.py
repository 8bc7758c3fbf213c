"""How much of a program's CPU time is spent with the GIL held, as sampled by py-spy."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import click

CPU_SECONDS = "CPU seconds:"
"""The program prints this, and then the CPU time of the work that is measured."""

_SAMPLES_A_SECOND = 500


def share(program: str, is_measured: Callable[[str], bool]) -> float:
    """Run Python code in this folder. ``is_measured`` says whether a stack belongs to that work."""
    with tempfile.NamedTemporaryFile("r") as samples:
        options = f"record --gil --nonblocking -f raw -r {_SAMPLES_A_SECOND} -o".split()
        command = [str(Path(sys.executable).with_name("py-spy")), *options, samples.name]
        run = subprocess.run(
            [*command, "--", sys.executable, "-c", program],
            cwd=Path(__file__).parent,
            capture_output=True,
            text=True,
            check=False,  # It may report a child that has ended as an error.
        )
        stacks = [line.rpartition(" ") for line in samples]
    if CPU_SECONDS not in run.stdout:
        raise click.ClickException(f"py-spy, which needs ptrace, failed: {run.stderr}")
    held = sum(int(count) for stack, _, count in stacks if is_measured(stack))
    return held / _SAMPLES_A_SECOND / float(run.stdout.partition(CPU_SECONDS)[2].split()[0])
