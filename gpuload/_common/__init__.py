"""Small helpers that any part of the package may use. They import none of those parts."""
