"""A program that ends while one thread is in a stalled read, and others are in decoders."""

import sys
import time

import faults
from gpuload import VideoLoader

stalling, healthy = sys.argv[1:]
stalled = VideoLoader([healthy, stalling], device="cpu", timeout_s=None)
busy = VideoLoader([healthy] * 1000, device="cpu", size=512, num_workers=4, prefetch=8)
len(stalled), len(busy)
faults.control().set("read", stalling, stalls=True)
held = [iter(stalled), iter(busy)]
next(held[0])
while not faults.control().hits:
    time.sleep(0.005)
next(held[1])
sys.exit(7)
