"""A stand-in for NVIDIA's driver, on which the real PyNvVideoCodec decodes in software.

It is not a GPU. It shows which calls are made and what becomes of the pixels, but nothing of a
card's speed, its streams or its own faults. `python -m stand_in FOLDER` builds it for use with
`LD_LIBRARY_PATH=FOLDER`.
"""

import ctypes
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

import av

SOURCES = Path(__file__).parent
FFMPEG = Path(av.__file__).parents[1] / "av.libs"
LIBRARIES = {
    "libcuda.so.1": ["cuda.c"],
    "libnvcuvid.so.1": ["parser.c", "decoder.c"],
    "libnvidia-encode.so.1": ["encode.c"],
}
CODEC_BITS = {"h264": 1 << 4}


class State(ctypes.Structure):
    """The counters and switches that `state.h` describes."""

    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in (
            *("decoders_made", "decoders_alive", "most_decoders_alive", "reconfigurations"),
            *("shared_streams", "pictures_decoded", "pictures_mapped", "maps_on_default_stream"),
            *("bytes_held", "most_bytes_held"),
            *("memory_bytes", "missing_codecs", "has_no_room_for_a_context"),
            *("swaps_chroma", "sorts_timestamps"),
        )
    )

    def reset(self):
        """Start counting again, on a healthy card. What is still held stays counted."""
        for name, _ in self._fields_:
            if name not in ("decoders_alive", "bytes_held"):
                setattr(self, name, 0)


def can_be_built():
    return bool(shutil.which("cc") and FFMPEG.is_dir() and find_spec("PyNvVideoCodec"))


def build(folder):
    ffmpeg = [*FFMPEG.glob("libavcodec*"), *FFMPEG.glob("libavutil*")]
    for name, sources in LIBRARIES.items():
        # PyNvVideoCodec throws C++ exceptions through the parser, from its callbacks.
        command = ["cc", "-shared", "-fPIC", "-O2", "-fexceptions", "-Wall", "-Werror"]
        command += [f"-Wl,-soname,{name}", "-o", Path(folder, name)]
        command += [SOURCES / source for source in sources]
        if name == "libnvcuvid.so.1":
            command += [Path(folder, "libcuda.so.1"), *ffmpeg, f"-Wl,-rpath,{FFMPEG}"]
        subprocess.run(command, check=True)


def load(folder):
    """Make it this process's driver. Later look-ups of these names find what is loaded."""
    for name in LIBRARIES:
        ctypes.CDLL(str(Path(folder, name)))


def state():
    return State.in_dll(ctypes.CDLL("libcuda.so.1"), "stand_in")
