"""``python -m gpuload``, which is how ``torchrun -m`` starts the command."""

from gpuload.cli import main

main(prog_name="gpuload")
