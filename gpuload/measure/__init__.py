"""Timing the loader, its stages and a plain ``DataLoader``, for ``gpuload bench``."""
