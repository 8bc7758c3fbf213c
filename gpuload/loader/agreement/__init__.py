"""Finding out, without waiting for any rank, that ranks have planned different epochs.

Each rank leaves notes in the process group's key-value store, and reads those left before its own.
So of two ranks that disagree, the later always finds out, and it leaves word for the other.
"""
