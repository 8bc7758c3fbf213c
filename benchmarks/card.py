"""Settle on a GPU what cannot be known without one, in under 10 minutes, and write one report.

It needs PyNvVideoCodec and the scikit-video wheel, and no network. A step that needs DALI,
torchcodec or pytest says so if that is missing. The exit status is 1 if a step fails.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import click

_HERE = Path(__file__).resolve().parent
_LIMITS_S = {
    "libraries": 30,
    "planes": 90,
    "videos": 90,
    "speed": 150,
    "memory": 60,
    "training": 120,
    "peers": 120,
    "tests": 240,
}
"""The steps of ``card_steps.py`` in order, and the longest that each may take."""
_TOTAL_S, _STOPPING_S = 570, 10
_ERROR_LINES = 80


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("steps", nargs=-1, type=click.Choice(list(_LIMITS_S)))
@click.option("--report", type=click.Path(dir_okay=False, path_type=Path), default="card-report.md")
@click.option("--tiny", is_flag=True, help="Small videos, briefly: only to see that it runs.")
def main(steps: tuple[str, ...], report: Path, tiny: bool) -> None:
    deadline, failed, sections = time.monotonic() + _TOTAL_S, [], ["# gpuload on a card\n"]
    report.write_text(sections[0], encoding="utf-8")
    with tempfile.TemporaryDirectory(prefix="gpuload-card-") as folder:
        for step in (name for name in _LIMITS_S if name in (steps or _LIMITS_S)):
            start = time.monotonic()
            limit_s = deadline - start if tiny else min(_LIMITS_S[step], deadline - start)
            passed, text = _run(step, folder, tiny, limit_s)
            outcome = "done" if passed else "FAILED"
            sections.append(f"## {step}: {outcome} in {time.monotonic() - start:.0f} s\n\n{text}\n")
            click.echo(sections[-1])
            report.write_text("\n".join(sections), encoding="utf-8")  # It may be cut off later.
            if not passed:
                failed.append(step)
    click.echo(f"The report is in {report}.")
    if failed:
        raise click.ClickException(f"These steps failed: {', '.join(failed)}.")


def _run(step: str, folder: str, tiny: bool, limit_s: float) -> tuple[bool, str]:
    """Each step is a process, so that a crash or a hang in the driver costs only that step."""
    if limit_s <= 0:
        return False, f"No time was left. Run `card.py {step}` by itself."
    paths = [str(_HERE.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "GPULOAD_INDEX_DIR": folder}
    command = [sys.executable, "-u", str(_HERE / "card_steps.py"), step, folder, *["--tiny"] * tiny]
    output, errors = Path(folder, "output.txt"), Path(folder, "errors.txt")
    with output.open("w") as out, errors.open("w") as err:
        process = subprocess.Popen(
            command, stdout=out, stderr=err, env=environment, start_new_session=True
        )
    try:
        ending = f"It ended with status {process.wait(limit_s)}."
    except subprocess.TimeoutExpired:
        ending = f"It was stopped after {limit_s:.0f} s."
    finally:
        _stop(process)
    text = output.read_text(errors="replace").strip()
    if process.wait() == 0:
        return True, text
    last_lines = errors.read_text(errors="replace").splitlines()[-_ERROR_LINES:]
    return False, "\n".join([text, "", ending, "", "```", *last_lines, "```"])


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """Ask first, as only then does torchrun stop its ranks, which are in groups of their own."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGTERM)
        deadline = time.monotonic() + _STOPPING_S
        while time.monotonic() < deadline:
            time.sleep(0.05)
            process.poll()  # An ended process stays in its group until it is waited for.
            os.killpg(process.pid, 0)  # This raises once the group is empty.
        os.killpg(process.pid, signal.SIGKILL)


if __name__ == "__main__":
    main()
