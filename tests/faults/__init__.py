"""Storage that fails and stalls below Python, in the C library's own calls.

Only a process that starts with `shim.c` preloaded has it. So `sources/test_faults.py` starts one,
which runs the tests in this folder.
"""

import ctypes
import os
import platform
import shutil
import subprocess
from pathlib import Path

FOLDER = Path(__file__).parent
ALWAYS = 10**9


class Fault(ctypes.Structure):
    _fields_ = (
        ("path", ctypes.c_char * 512),
        ("call", ctypes.c_char * 16),
        *(
            (name, ctypes.c_long)
            for name in ("error", "after", "times", "stalls", "delay_us", "seen", "hits")
        ),
    )

    def set(self, call, path, error=0, *, after=0, times=ALWAYS, stalls=False, delay_s=0):
        """Strike a kind of call on the paths that hold `path`: stat, open, read, close or list.

        The first `after` such calls are spared, and the next `times` are struck. `seen` counts
        them all, and `hits` those that were struck.
        """
        self.clear()
        self.path, self.error, self.after, self.times = os.fsencode(path), error, after, times
        self.stalls, self.delay_us, self.seen, self.hits = stalls, int(1e6 * delay_s), 0, 0
        self.call = call.encode()

    def clear(self):
        """Calls that have stalled now go on."""
        self.call, self.error, self.stalls = b"", 0, False


def control():
    return Fault.in_dll(ctypes.CDLL(None), "fault")


def can_be_built():
    """Before glibc 2.33, `stat` went by other names."""
    name, version = platform.libc_ver()
    return shutil.which("cc") and name == "glibc" and [*map(int, version.split("."))] >= [2, 33]


def build(folder):
    library = folder / "shim.so"
    command = ["cc", "-shared", "-fPIC", "-O2", "-Wall", "-Werror", "-o", library]
    subprocess.run([*command, FOLDER / "shim.c"], check=True)
    return library
