"""A script with no `__main__` guard. It loads until it has a decoding process, and then waits."""

import sys

import psutil

import gpuload

print("started", flush=True)
loader = gpuload.VideoLoader([gpuload.Clip(sys.argv[1])] * 100_000, backend="pyav", num_workers=1)
for _ in loader:
    for child in psutil.Process().children():
        if any("memfd:gpuload frames" in own.path and own.rss for own in child.memory_maps()):
            print(child.pid, flush=True)
            sys.stdin.read()
            sys.exit()
