"""Writing a video leaves the thread as it was."""

import os
import sys

import pytest

from gpuload._common.pattern import write_pattern


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs root on Linux")
def test_writing_av1_does_not_leave_a_real_time_thread(tmp_path):
    write_pattern(tmp_path / "a.mp4", "av1", size=(64, 64))
    assert os.sched_getscheduler(0) != os.SCHED_FIFO
