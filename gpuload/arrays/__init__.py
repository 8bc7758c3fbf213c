"""Per-frame features in place of video: this is ``clips``, ``index`` and ``fetch`` for arrays."""
