"""What ``gpuload inspect`` finds out, and how it says it."""
