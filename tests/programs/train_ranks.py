"""Under torchrun: several `gpuload` commands, in processes that take seconds to start.

Each rank writes its exit statuses and errors to `<rank>.json`.
"""

import json
import os
import signal
import sys
import warnings
from pathlib import Path

import click

from gpuload import VideoLoader
from gpuload.cli import main
from gpuload.train import processes
from gpuload.train.trainer import Trainer

RANK = int(os.environ["RANK"])
take_step = Trainer._take_step


def interrupted(self, batch):
    """In a run whose folder is `stopped`, rank 1 alone gets Ctrl-C."""
    if RANK == 1 and self.steps_taken == 1 and "stopped" in arguments:
        signal.raise_signal(signal.SIGINT)
    return take_step(self, batch)


Trainer._take_step = interrupted
outcomes = []
with processes.joined("cpu"):
    warnings.warn(f"Advice of rank {RANK}", stacklevel=1)
    len(VideoLoader([f"Clip of rank {RANK}"], on_error="skip", max_error_share=1))
    for arguments in json.loads(sys.argv[1]):
        try:
            outcomes.append(main(arguments, standalone_mode=False))
        except click.ClickException as error:
            outcomes.append(error.message)
Path(f"{RANK}.json").write_text(json.dumps(outcomes))
