"""What ``gpuload predict`` does: run a checkpoint on clips, score it, and write what it says."""
