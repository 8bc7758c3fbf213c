"""Indexes on disk, many to a file. No file is changed once it is written, and none is locked."""
