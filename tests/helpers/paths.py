"""Where the checkout and the tests' own files lie."""

from pathlib import Path

TESTS = Path(__file__).parents[1]
ROOT = TESTS.parent
CORPUS = TESTS / "corpus"
STORED = TESTS / "stored"
