"""`gpuload predict` as one rank of a process group."""

import os

from helpers.cli import run


def commands(rank, folder, *each):
    """Return each command's exit status, output and errors."""
    os.chdir(folder)
    os.environ |= {"LOCAL_RANK": str(rank), "WORLD_SIZE": "2"}
    return [(own.exit_code, own.stdout, own.stderr) for own in (run(*words) for words in each)]
