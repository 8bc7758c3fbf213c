"""Empty files in place of videos, for the tests that open none."""


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def listing(clips, root):
    return [(clip.path.relative_to(root).as_posix(), clip.label) for clip in clips]
