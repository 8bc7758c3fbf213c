"""The part of a loader that is for per-frame features alone."""
