"""Training the attention model, for ``gpuload train`` and ``gpuload demo``."""
