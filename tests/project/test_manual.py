"""The README and the pages in docs/ work as they are written.

A page's ``python`` blocks, and the ``gpuload`` commands in its ``sh`` blocks, run in order among
sample files. The commands in ``TOO_SLOW``, and those that torchrun or Docker would start, are
only parsed, and ``train`` takes two epochs. No other shell command is run.
"""

from urllib.parse import unquote, urlsplit

import pytest
from helpers import manual
from helpers.cli import succeed

from gpuload.cli import main

TOO_SLOW = ("bench", "demo", "doctor")
SHELLS = ("sh", "bash", "shell")


def _pages(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def _has_code(page):
    return any(language in ("python", *SHELLS) for language, _, _ in manual.blocks(page))


def _try_command(launcher, arguments):
    name, *rest = arguments
    if name in TOO_SLOW or (launcher and not launcher[0].startswith("python")):
        main.commands[name].make_context(name, rest).close()
    else:
        succeed(*arguments, *["--epochs=2"] * (name == "train"))


@_pages([page for page in manual.PAGES if _has_code(page)])
@pytest.mark.slow
@pytest.mark.usefixtures("offline")
def test_snippets_run(page, tmp_path, monkeypatch, request):
    manual.write_samples(tmp_path)
    if any("s3://" in code for _, _, code in manual.blocks(page)):
        manual.upload_samples(tmp_path, request.getfixturevalue("s3").client)
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for language, lines_above, code in manual.blocks(page):
        if language == "python":  # The blank lines make a traceback point into the page.
            exec(compile("\n" * lines_above + code, page, "exec"), names)
        elif language in SHELLS:
            for launcher, arguments in manual.gpuload_commands(code):
                _try_command(launcher, arguments)


def _resolves(page, link):
    url = urlsplit(link)
    if url.scheme:
        return True
    target = page.parent / unquote(url.path) if url.path else page
    if url.fragment and target.suffix == ".md" and target.exists():
        return unquote(url.fragment) in manual.anchors(target)
    return target.exists()


@_pages(manual.PAGES)
def test_links_and_anchors_resolve(page):
    assert [link for link in manual.links(page) if not _resolves(page, link)] == []


def test_the_readme_lists_every_page():
    listed = {manual.ROOT / urlsplit(link).path for link in manual.links(manual.ROOT / "README.md")}
    pages = {page for page in manual.PAGES if page.parent != manual.ROOT}
    assert pages
    assert pages - listed == set()


def test_commands_are_found_wherever_they_stand():
    script = """
python3 -m venv .venv && .venv/bin/pip install . && .venv/bin/gpuload demo  # A remark.
A=1 gpuload inspect 'my clips.csv' \\
    --json | head
torchrun -m gpuload train videos
cd gpuload && docker build -t gpuload . && docker run gpuload pytest
docker run --rm gpuload gpuload doctor
"""
    assert list(manual.gpuload_commands(script)) == [
        ([], ["demo"]),
        (["A=1"], ["inspect", "my clips.csv", "--json"]),
        (["torchrun", "-m"], ["train", "videos"]),
        (["docker", "run", "--rm", "gpuload"], ["doctor"]),
    ]
