"""HDF5, Zarr and other lazy arrays, and arrays whose time is not their first axis."""

import os
import pickle
import threading
import time

import h5py
import numpy as np
import pytest
import torch
import zarr
from torch.utils.data import DataLoader, IterableDataset

from gpuload import ArrayLoader
from gpuload.sources.local_files import LocalFile

STACK = np.arange(3 * 9 * 2 * 4, dtype=np.float32).reshape(3, 9, 2, 4) + 1
WINDOWS = {"window": 4, "step": 3, "batch_size": 4, "shuffle": True, "device": "cpu"}


class Lazy:
    """It has no more than a lazy array must have, and notes what it is asked for."""

    def __init__(self, values, fetch=lambda values, index: values[index]):
        self.shape, self.dtype = values.shape, values.dtype
        self.values, self.fetch, self.asked = values, fetch, []

    def __getitem__(self, index):
        self.asked.append(index)
        return self.fetch(self.values, index)


def in_npy(path, values):
    np.save(path.with_suffix(".npy"), values)
    return path.with_suffix(".npy")


def in_hdf5(path, values):
    with h5py.File(path, "w") as file:
        file.create_dataset("group/x", data=values, compression="gzip")
    return h5py.File(path)["group/x"]


FORMS = {
    "array": lambda path, x: x,
    "tensor": lambda path, x: torch.tensor(x),
    "C file": lambda path, x: in_npy(path, np.ascontiguousarray(x)),
    "Fortran file": lambda path, x: in_npy(path, np.asfortranarray(x)),
    "big-endian file": lambda path, x: in_npy(path, x.astype(">f4")),
    "HDF5": in_hdf5,
    "big-endian HDF5": lambda path, x: in_hdf5(path, x.astype(">f4")),
    "Zarr": lambda path, x: zarr.create_array(path, data=np.ascontiguousarray(x)),
    "own class": lambda path, x: Lazy(x),
    "own class of tensors": lambda path, x: Lazy(torch.tensor(x)),
}


def contents(batches):
    return [(b.features.tolist(), b.targets is None or b.targets.tolist()) for b in batches]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("time_axis", [0, 1, -1])
def test_every_form_and_time_axis_gives_the_same_batches(form, time_axis, tmp_path):
    moved = [np.moveaxis(x, 0, time_axis) for x in STACK]
    listed = [FORMS[form](tmp_path / str(n), x) for n, x in enumerate(moved)]
    stacked = FORMS[form](tmp_path / "stack", np.stack(moved))
    targets = FORMS[form](tmp_path / "targets", STACK[:, :, 0])
    for options in (WINDOWS, {"batch_size": 3}):
        expected = contents(ArrayLoader(STACK, targets=STACK[:, :, 0], **options))
        for given in (listed, stacked):
            loader = ArrayLoader(given, time_axis=time_axis, targets=targets, **options)
            assert contents(loader) == expected


def test_a_lazy_array_is_asked_once_for_each_window_and_for_nothing_else():
    one, stack = Lazy(STACK[0]), Lazy(STACK.transpose(0, 2, 1, 3))
    loaders = [ArrayLoader([one], window=5), ArrayLoader(stack, time_axis=1, window=5)]
    assert [loader.describe().frames for loader in loaders] == [9, 27]
    assert one.asked == stack.asked == []
    assert [len(list(loader)) for loader in loaders] == [2, 6]
    halves = [slice(0, 5), slice(5, 9)]
    assert sorted(one.asked) == halves
    assert sorted(stack.asked) == [(n, slice(None), half) for n in range(3) for half in halves]


@pytest.mark.parametrize(
    ("order", "time_axis", "window", "read"),
    [("F", 1, 10, 10), ("C", 0, 10, 10), ("C", 1, None, 100), ("F", 0, None, 100), ("C", 1, 10, 0)],
)
def test_frames_that_lie_together_take_one_read(
    order, time_axis, window, read, tmp_path, monkeypatch
):
    path = in_npy(tmp_path / "x", np.ones((100, 100), np.uint8, order=order))
    sizes, read_into = [], LocalFile.read_into
    monkeypatch.setattr(
        LocalFile, "read_into", lambda *given: sizes.append(len(given[2])) or read_into(*given)
    )
    loader = ArrayLoader([path], time_axis=time_axis, window=window, num_workers=0)
    assert next(iter(loader)).features.all()
    assert sum(sizes) == 100 * read


def test_lazy_bfloat16_arrives_as_it_is():
    values = torch.tensor(STACK).bfloat16()
    (batch,) = ArrayLoader(Lazy(values), batch_size=3, device="cpu")
    assert torch.equal(batch.features, values)


def test_lazy_arrays_are_read_by_one_thread_at_a_time():
    inside = threading.Lock()

    def fetch(values, index):
        assert inside.acquire(blocking=False)
        time.sleep(0.002)
        inside.release()
        return values[index]

    loader = ArrayLoader([Lazy(x, fetch) for x in STACK], window=2, num_workers=4, prefetch=8)
    assert contents(loader) == contents(ArrayLoader(STACK, window=2))


class Holding(IterableDataset):
    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        return iter(contents(self.loader))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("form", ["HDF5", "Zarr"])
def test_a_loader_can_be_pickled_without_its_values_and_forked_while_it_reads(form, tmp_path):
    values = np.random.default_rng(0).random((3, 40, 50), np.float32)
    expected = contents(ArrayLoader(values, window=20))
    loader = ArrayLoader(FORMS[form](tmp_path / "x", values), window=20, device="cpu")
    running = iter(loader)
    next(running)
    forked = DataLoader(
        Holding(loader), None, num_workers=1, collate_fn=tuple, multiprocessing_context="fork"
    )
    assert list(forked) == expected
    assert contents(running) == expected[1:]
    assert len(pickled := pickle.dumps(loader)) < values.nbytes / 2
    assert contents(pickle.loads(pickled)) == expected


def test_a_copy_opens_the_same_hdf5_file_from_another_working_directory(tmp_path, monkeypatch):
    (tmp_path / "other").mkdir()
    in_hdf5(tmp_path / "other/x", -STACK)
    monkeypatch.chdir(tmp_path)
    loader = ArrayLoader(in_hdf5("x", STACK))
    monkeypatch.chdir("other")
    assert contents(pickle.loads(pickle.dumps(loader))) == contents(ArrayLoader(STACK))


def test_a_closed_hdf5_file_is_named_whenever_it_is_met(tmp_path):
    dataset = in_hdf5(tmp_path / "x", STACK[0])
    loader = ArrayLoader([STACK[0], dataset])
    dataset.file.close()
    for use in (list, pickle.dumps, lambda _: list(ArrayLoader([STACK[0], dataset]))):
        with pytest.raises(ValueError, match=r"arrays\[1\] is in an HDF5 file that has been clo"):
            use(loader)
    with pytest.raises(ValueError, match="arrays is in an HDF5 file that has been closed"):
        list(ArrayLoader(dataset))


@pytest.mark.parametrize(
    ("fetch", "error", "message"),
    [
        (lambda x, index: x[index][:1], ValueError, r"gave float32\[1, 2, 4\].*float32\[9, 2, 4\]"),
        (lambda x, index: x[index].astype(float), ValueError, "gave float64"),
        (lambda x, index: np.ma.masked_less(x[index], 3), ValueError, "has masked values"),
        (lambda x, index: os.stat("gone"), FileNotFoundError, "was read"),
    ],
)
def test_a_slice_that_is_wrong_or_fails_names_its_array(fetch, error, message):
    with pytest.raises(error, match=rf"arrays\[0\] {message}"):
        list(ArrayLoader([Lazy(STACK[0], fetch)]))


def test_a_group_is_not_taken_for_a_list_of_paths(tmp_path):
    group = zarr.open_group(tmp_path / "zarr")
    group["x"] = STACK[0]
    for given in (group, in_hdf5(tmp_path / "hdf5", STACK[0]).parent):
        with pytest.raises(TypeError, match=r"got a Group\. List its arrays"):
            ArrayLoader(given)


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        ([np.ones((4, 9)), np.ones((4, 7))], {}, "give time_axis="),
        ([np.ones((4, 9))], {"time_axis": 1.0}, "time_axis must be an integer"),
        ([np.ones((4, 9))], {"time_axis": -3}, r"time_axis=-3 is not an axis of arrays\[0\]"),
        (np.ones((2, 4, 9)), {"time_axis": 2}, r"whose shape is \[4, 9\]. Use -1"),
        ([np.ones((4, 9))], {"time_axis": 1, "targets": [np.ones((4, 9))]}, "cut or transpose"),
    ],
)
def test_a_wrong_time_axis_is_named(given, options, message):
    with pytest.raises(ValueError, match=message):
        len(ArrayLoader(given, **options))


def test_a_state_knows_its_time_axis_only_if_one_was_given():
    square = [np.ones((4, 4))]
    state = ArrayLoader(square).state_dict()
    assert "time_axis" not in state["options"]
    with pytest.raises(ValueError, match="time_axis was unset and is 1"):
        ArrayLoader(square, time_axis=1).load_state_dict(state)
