"""ArrayLoader: each row is checked against plain slicing of what was given."""

import json
import os
import pickle
import resource
import shutil
import threading
import tracemalloc
from itertools import islice

import numpy as np
import pytest
import torch
from helpers.paths import STORED
from hypothesis import given
from hypothesis import strategies as st

from gpuload import ArrayLoader, Clip, VideoLoader

LENGTHS = (9, 3, 4, 12, 7)


def arrays(lengths=LENGTHS):
    """No two values are equal, and none is 0."""
    return [
        np.arange(n * 6, dtype=np.float32).reshape(n, 2, 3) + np.float32(1000 * (number + 1))
        for number, n in enumerate(lengths)
    ]


def save(folder, values, name=""):
    folder.mkdir(exist_ok=True)
    for number, array in enumerate(values):
        np.save(folder / f"{name}{number}.npy", array)
    return [folder / f"{name}{number}.npy" for number in range(len(values))]


def spans(batches):
    return [
        (n, start, start + length)
        for batch in batches
        for n, start, length in torch.stack(
            [batch.indices, batch.starts, batch.lengths], 1
        ).tolist()
    ]


def require_slices(padded, batch, values, padding=0):
    for row, mask, (n, start, stop) in zip(
        padded.cpu(), batch.mask.cpu(), spans([batch]), strict=True
    ):
        assert mask.tolist() == [step < stop - start for step in range(len(row))]
        assert row[mask].tolist() == values[n][start:stop].tolist()
        assert (row[~mask] == padding).all()


@pytest.mark.parametrize(
    ("tail", "expected"),
    [
        ("keep", [(0, 0, 4), (0, 3, 7), (0, 6, 9), (1, 0, 3), (2, 0, 4)]),
        ("align", [(0, 0, 4), (0, 3, 7), (0, 5, 9), (1, 0, 3), (2, 0, 4)]),
    ],
)
def test_a_tail_is_kept_or_aligned(tail, expected):
    assert spans(ArrayLoader(arrays()[:3], window=4, step=3, tail=tail)) == expected


def test_dropping_tails_says_when_whole_arrays_go():
    with pytest.warns(UserWarning, match=r"1 of 3 arrays, such as arrays\[1\]") as caught:
        found = spans(ArrayLoader(arrays()[:3], window=4, step=3, tail="drop"))
    assert found == [(0, 0, 4), (0, 3, 7), (2, 0, 4)]
    assert caught[0].filename == __file__


def test_windows_abut_by_default_and_no_window_is_the_whole_array():
    assert spans(ArrayLoader(arrays([5]), window=2)) == [(0, 0, 2), (0, 2, 4), (0, 4, 5)]
    assert spans(ArrayLoader(arrays(), batch_size=2)) == [(n, 0, t) for n, t in enumerate(LENGTHS)]


@given(
    st.lists(st.integers(1, 150), min_size=1, max_size=4),
    st.sampled_from([5, 127, 128]),
    st.integers(4, 9),
    st.sampled_from(
        [{"batch_size": 7}, {"frame_budget": 300}, {"batch_size": 3, "group_by_length": True}]
    ),
    st.sampled_from([1, 8]),
    st.integers(1, 3),
)
def test_every_window_once_with_its_labels_and_targets(
    lengths, window, step, options, multiple, world
):
    features = arrays(lengths)
    targets = [x[:, 0, 0].astype(np.int16) for x in features]
    expected = [
        (n, start, min(start + window, length))
        for n, length in enumerate(lengths)
        for start in range(0, length, step)
        if start == 0 or start - step + window < length
    ]
    options = options | {"window": window, "step": step, "pad_to_multiple_of": multiple}
    options |= {"labels": [10 + n for n in lengths], "targets": targets, "num_workers": 0}
    loaders = [
        ArrayLoader(features, shuffle=True, rank=rank, world_size=world, **options)
        for rank in range(world)
    ]
    shares = [list(loader) for loader in loaders]
    assert {len(share) for share in shares} == {len(loaders[0])}
    batches = [batch for share in shares for batch in share if batch.mask.any()]
    assert sorted(spans(batches)) == expected
    for batch in batches:
        require_slices(batch.features, batch, features)
        require_slices(batch.targets, batch, targets, -100)
        assert batch.labels.tolist() == [10 + lengths[n] for n in batch.indices]
        assert batch.mask.shape[1] % multiple == 0
        assert batch.mask.numel() <= options.get("frame_budget", np.inf)
    described, real = loaders[0].describe(), sum(stop - start for _, start, stop in expected)
    loaders[0].set_epoch(0)
    assert (described.clips, described.frames) == (len(expected), real)
    assert loaders[0].describe().largest_batch_bytes == max(b.features.nbytes for b in batches)
    assert sum(loader.stats().frames for loader in loaders) == real
    assert loaders[0].mean_batch_size == len(expected) / (world * len(loaders[0]))


FORMS = {
    "tensors": lambda x, folder: [torch.tensor(array, requires_grad=True) for array in x],
    "a generator": lambda x, folder: iter(x),
    "files": lambda x, folder: save(folder, x),
    "maps": lambda x, folder: [np.load(path, mmap_mode="r") for path in save(folder, x)],
    "a mixture": lambda x, folder: [
        str(save(folder, x)[0]),
        torch.tensor(x[1]),
        x[2].astype(">f4"),
    ],
    "Fortran files": lambda x, folder: save(folder, [np.asfortranarray(array) for array in x]),
    "big-endian files": lambda x, folder: save(folder, x.astype(">f4")),
    "a stack": lambda x, folder: x,
    "a stacked tensor": lambda x, folder: torch.tensor(x),
    "a stacked file": lambda x, folder: save(folder, [x])[0],
    "a stacked Fortran file": lambda x, folder: save(folder, [np.asfortranarray(x)])[0],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_batches(form, tmp_path):
    stack = np.stack(arrays([9] * 3))
    features, targets = (FORMS[form](stack, tmp_path / name) for name in "ab")
    loader = ArrayLoader(features, targets=targets, window=4, step=3, batch_size=4, shuffle=True)
    batches = list(loader)
    assert len(set(spans(batches))) == 9
    for batch in batches:
        assert batch.features.dtype == batch.targets.dtype == torch.float32
        require_slices(batch.features, batch, stack)
        require_slices(batch.targets, batch, stack)


@pytest.mark.parametrize(
    "dtype", [torch.bfloat16, torch.float16, torch.uint8, torch.bool, torch.int64]
)
def test_features_keep_their_dtype_or_are_converted(dtype):
    values = [(torch.arange(n) + 1.5).to(dtype) for n in (3, 2)]
    for asked in (None, torch.float64):
        (batch,) = ArrayLoader(values, batch_size=2, dtype=asked, device="cpu")
        torch.testing.assert_close(batch.unpadded(), [x.to(asked) for x in values], rtol=0, atol=0)


@pytest.mark.parametrize(
    "labels",
    [
        {"meta": np.array([[1, 2], [3, 4]], np.uint8), "score": torch.tensor([0.5, 1.5])},
        [{"meta": (1, 2), "score": 0.5}, {"score": 1.5, "meta": torch.tensor([3, 4])}],
    ],
)
def test_labels_belong_to_arrays_and_targets_to_frames_whatever_their_shapes(labels, tmp_path):
    ids = np.array([[1, 2], [3, 4]], np.uint8)
    targets = {"id": save(tmp_path, ids), "on": ids > 1, "x": list(ids / 2)}
    options = {"batch_size": 2, "pad_to_multiple_of": 3, "device": "cpu"}
    (batch,) = ArrayLoader(arrays([2, 2]), labels=labels, targets=targets, **options)
    _, _, got = batch
    torch.testing.assert_close(
        got, {"meta": torch.tensor([[1, 2], [3, 4]]), "score": torch.tensor([0.5, 1.5])}
    )
    torch.testing.assert_close(
        batch.targets,
        {
            "id": torch.tensor([[1, 2, -100], [3, 4, -100]]),
            "on": torch.tensor([[False, True, False], [True, True, False]]),
            "x": torch.tensor([[0.5, 1, 0], [1.5, 2, 0]]),
        },
    )


def test_a_filler_row_and_what_moves_to_the_device():
    options = {"labels": [[1, 2]], "targets": [np.arange(9)], "rank": 1, "world_size": 2}
    (batch,) = ArrayLoader(arrays([9]), device="cpu", **options)
    assert [x.tolist() for x in (batch.mask, batch.labels, batch.targets)] == [
        [[False]],
        [[-100, -100]],
        [[-100]],
    ]
    assert spans([batch]) == [(-1, 0, 0)]
    assert not batch.features.any()
    (batch,) = ArrayLoader(arrays([9]), device="meta", **options | {"rank": 0})
    assert all(x.is_meta for x in (*batch, batch.targets))
    assert all(x.is_cpu for x in (batch.lengths, batch.indices, batch.starts))
    assert repr(batch) == (
        "ArrayBatch(features=float32[1, 9, 2, 3] on meta, lengths=9..9, 9 of 9 frames real, "
        "labels=int64[1, 2], targets=int64[1, 9])"
    )


def test_a_batch_shares_no_memory_with_the_arrays():
    features, labels = arrays([4]), np.array([[1, 2]])
    loader = ArrayLoader(features, labels=labels)
    for batch in loader:
        batch.features.zero_(), batch.labels.zero_()
    assert all(batch.features.all() and batch.labels.all() for batch in loader)


def resumable(features, **changes):
    options = {"labels": range(5), "window": 4, "step": 2, "batch_size": 3, "shuffle": True}
    return ArrayLoader(features, **options | changes)


def test_it_resumes_from_every_step_in_a_moved_folder(tmp_path):
    old, new = save(tmp_path / "old", arrays()), save(tmp_path / "new", arrays())
    whole = resumable(old)
    first, second = list(whole), list(whole)
    assert spans(first) != spans(second)
    for stop in range(len(first) + 1):
        with resumable(old) as saver:
            list(islice(saver, stop))
            restored = resumable(new)
            restored.load_state_dict(json.loads(json.dumps(saver.state_dict())))
        assert spans([*restored, *restored]) == spans(first[stop:] + second)
    assert spans(pickle.loads(pickle.dumps(whole))) == spans(whole)


def test_format_1_still_resumes_and_a_newer_one_is_refused():
    stored = json.loads((STORED / "format-1.arrays-state.json").read_text())
    loader = resumable(arrays())
    loader.load_state_dict(stored["state"])
    assert spans(loader) == [tuple(span) for span in stored["spans"]]
    with pytest.raises(ValueError, match=r"format 2.*Upgrade gpuload"):
        loader.load_state_dict(stored["state"] | {"format_version": 2})


def test_the_state_of_another_loader_is_refused(tmp_path):
    paths = save(tmp_path, arrays())
    state = resumable(paths).state_dict()
    for message, other in {
        "step was 2 and is 1": resumable(paths, step=1),
        "had 5 arrays and has 4": resumable(paths[:4], labels=range(4)),
        "arrays' labels differ": resumable(paths, labels=range(1, 6)),
        "arrays' paths and shapes differ": resumable(paths[::-1]),
        "window was 4 and is unset": VideoLoader([Clip("a.mp4")]),
    }.items():
        with pytest.raises(ValueError, match=message):
            other.load_state_dict(state)


@pytest.mark.filterwarnings("ignore:::lightning")
def test_lightning_fits_and_resumes(tmp_path):
    import lightning

    class Noting(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer, self.seen = torch.nn.Linear(3, 1), []

        def training_step(self, batch):
            self.seen += spans([batch])
            return self.layer(batch.features).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0)

    def fit(resume=None):
        saver = lightning.pytorch.callbacks.ModelCheckpoint(
            tmp_path, "{step}", save_top_k=-1, every_n_train_steps=2
        )
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer = lightning.Trainer(
            accelerator="cpu", precision="bf16-true", max_epochs=2, callbacks=saver, **quiet
        )
        trainer.fit(module := Noting(), resumable(arrays()), ckpt_path=resume)
        return module.seen

    plain = resumable(arrays())
    batches = [*plain, *plain]
    assert fit() == spans(batches)
    assert fit(tmp_path / "step=2.ckpt") == spans(batches[2:])


def test_more_files_than_descriptors_and_no_thread_left(tmp_path):
    paths = save(tmp_path, arrays([2] * 300))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 50, limits[1]))
    try:
        assert len(spans(ArrayLoader(paths, batch_size=100, num_workers=4))) == 300
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    next(iter(ArrayLoader(paths)))
    assert not [t for t in threading.enumerate() if t.name.startswith("gpuload")]


def test_a_numpy_array_of_paths_or_of_arrays_is_a_list(tmp_path):
    paths = save(tmp_path, arrays())
    for listed in (np.array(paths), np.array(paths, str), np.array(arrays(), object)):
        (batch,) = ArrayLoader(listed[[3, 1]], batch_size=2, device="cpu")
        assert [row.tolist() for row in batch.unpadded()] == [arrays()[n].tolist() for n in (3, 1)]


def test_unsigned_integers_arrive_whole_or_raise():
    ids = np.array([[2**63 - 1], [2**63]], np.uint64)
    batches = iter(ArrayLoader(np.ones((2, 1, 1)), labels=ids[[0, 0]], targets=ids))
    batch = next(batches)
    assert batch.labels.item() == batch.targets.item() == 2**63 - 1
    with pytest.raises(ValueError, match=r"targets\[1\] holds an integer of 2"):
        next(batches)


def test_reports_count_windows():
    loader = ArrayLoader(arrays([9]), window=4, batch_size=2)
    assert str(loader.describe()).startswith("3 windows, 9 frames, 2 batches")
    for own in (loader, pickle.loads(pickle.dumps(loader))):
        list(own)
        assert str(own.stats()).startswith("2 batches, 3 windows, 9 frames")


def test_a_million_windows_take_a_few_bytes_each():
    stack = np.broadcast_to(np.float32(1), (1800, 830, 200))
    loader = ArrayLoader(stack, window=100, step=1, batch_size=32, shuffle=True, prefetch=0)
    tracemalloc.start()
    try:
        shape = next(iter(loader)).features.shape
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert shape == (32, 100, 200)
    assert loader.describe().clips == 1800 * 731
    assert peak < 10 * 1800 * 731


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"step": 2}, "need a window"),
        ({"tail": "drop"}, "need a window"),
        ({"window": 0}, "window must be an integer"),
        ({"window": 4, "step": 0.5}, "step must be an integer"),
        ({"window": 4, "tail": "pad"}, "tail must be one of"),
        ({"window": 9, "frame_budget": 8}, "window=9 is more than the 8"),
        ({"window": 13, "tail": "drop"}, r"no window.*arrays\[3\], has 12"),
        ({"frame_budget": 8}, r"arrays\[3\], has 12.*window="),
        ({"dtype": torch.int8}, "a float dtype"),
        ({"labels": [1, 2]}, "each of the 5 arrays, and has 2"),
        ({"labels": {"a": range(6)}}, r"labels\['a'\].*has 6"),
        ({"labels": list("abcde")}, "integer id"),
        ({"labels": "labels.npy"}, "labels must have a number"),
        ({"labels": [np.arange(n) for n in LENGTHS]}, "targets="),
        ({"labels": [{"a": 1}] * 4 + [{"b": 1}]}, r"labels\[4\]"),
        ({"labels": dict(enumerate(range(5)))}, "keys of labels"),
        ({"labels": np.ma.masked_equal(range(5), 3)}, "labels must have a number"),
        ({"labels": [0, 1, 2, 3, 2**63]}, "labels holds an integer of 2"),
        ({"labels": np.full((5, 4), 2**63, np.uint64)}, "labels holds an integer of 2"),
        ({"targets": arrays()[:4]}, "targets.*has 4"),
        ({"targets": {"a": arrays([9, 3, 5, 12, 7])}}, r"targets\['a'\]\[2\] has 5 frames.*has 4"),
        ({"targets": np.arange(5)}, r"targets must be \[N, T"),
        ({"targets": [x.astype(complex) for x in arrays()]}, "must be integers"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        len(ArrayLoader(arrays(), **options))


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ([], "arrays is empty"),
        ({"a": np.ones((2, 2))}, "must be a list"),
        ([[1.0, 2.0]], r"arrays\[0\] must be an array"),
        (np.ones((830, 200)), "put it in a list"),
        ([np.ones((2, 3)), np.ones((0, 3))], r"arrays\[1\] must be \[T, ...\] and not empty"),
        ([np.array(1.0)], r"must be \[T"),
        ([np.ones((2, 3)), np.ones((2, 1))], r"float64\[3\], but arrays\[1\] has float64\[1\]"),
        ([torch.ones(2).bfloat16(), torch.ones(2).short()], r"bfloat16\[\].*int16"),
        ([np.ma.masked_equal([[1.0], [2.0]], 2)], r"arrays\[0\] has masked values"),
        ([np.array(["a"])], "must hold numbers"),
    ],
)
def test_wrong_arrays_are_named(features, message):
    with pytest.raises((TypeError, ValueError), match=message):
        len(ArrayLoader(features))


class Marking:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: os.truncate(path, 150), "is truncated"),
        (lambda path: os.truncate(path, 40), "header is damaged"),
        (lambda path: os.truncate(path, 0), "not a .npy file"),
        (lambda path: torch.save(torch.ones(2), path), "not a .npy file"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"}", b"(", 1)), "damaged"),
        (lambda path: np.save(path, [Marking(f"{path}.ran")]), "nothing is ever unpickled"),
        (lambda path: np.save(path, np.ones((3, 2, 3))), "has float64"),
        (lambda path: path.unlink() or path.mkdir(), "not a file"),
        (lambda path: path.unlink() or os.mkfifo(path), "not a file"),
    ],
)
def test_a_bad_file_is_named_at_the_first_use(tmp_path, spoil, message):
    paths = save(tmp_path, arrays())
    loader = ArrayLoader(paths)
    spoil(paths[1])
    with pytest.raises(ValueError, match=f"1.npy.*{message}"):
        len(loader)
    assert not list(tmp_path.glob("*.ran"))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "change",
    [
        lambda path: os.truncate(path, 130),
        lambda path: os.truncate(path, 0),
        lambda path: shutil.copy(path.with_name("0.npy"), path),
        os.remove,
    ],
)
def test_a_file_that_changes_raises_in_its_turn(tmp_path, order, change):
    paths = save(tmp_path, [np.array(x, order=order) for x in arrays([4, 4])])
    os.utime(paths[1], (1, 1))
    batches = iter(ArrayLoader(paths))
    change(paths[1])
    assert spans([next(batches)]) == [(0, 0, 4)]
    with pytest.raises(
        (ValueError, FileNotFoundError), match=r"1\.npy: the file changed|No such.*1\.npy"
    ):
        next(batches)
