"""The part of a loader that is for video alone."""
