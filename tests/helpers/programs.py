"""Starting the scripts in `programs/` as real processes."""

from helpers.paths import TESTS

PROGRAMS = TESTS / "programs"
TORCHRUN = [
    *("-m", "torch.distributed.run", "--nproc-per-node=2"),
    *("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"),
]
