"""Still pictures as clips of one frame, checked against Pillow."""

import io

import av
import numpy as np
import pytest
import torch
from helpers.videos import decode_all, difference, footage, numbers, record
from PIL import Image, ImageFile, ImageOps

from gpuload import Clip, ClipError, VideoLoader

KINDS = {
    "plain.jpg": ("RGB", {}),
    "444.JPEG": ("RGB", {"subsampling": 0}),
    "progressive.jpg": ("RGB", {"progressive": True}),
    "grey.jpg": ("L", {}),
    "cmyk.jpg": ("CMYK", {}),
    "stereo.mpo": ("RGB", {"save_all": True, "append_images": [Image.new("RGB", (8, 8))]}),
    "plain.png": ("RGB", {}),
    "palette.png": ("P", {"transparency": bytes(range(200))}),
    "alpha.png": ("RGBA", {}),
    "grey-alpha.png": ("LA", {}),
    "bits.png": ("1", {}),
    "png-by-another-name.jpg": ("RGB", {"format": "PNG"}),
    "no-suffix": ("RGB", {"format": "JPEG"}),
    "lossy.webp": ("RGB", {}),
    "lossless.webp": ("RGBA", {"lossless": True}),
    "plain.bmp": ("RGB", {}),
    "palette.bmp": ("P", {}),
    "plain.tiff": ("RGB", {}),
    "lzw.tif": ("RGBA", {"compression": "tiff_lzw"}),
    "jpeg.tif": ("RGB", {"compression": "jpeg"}),
    "cmyk.tif": ("CMYK", {}),
}


@pytest.fixture(scope="module")
def photo():
    with av.open(str(footage("bikes.mp4"))) as container:
        return next(container.decode(video=0)).to_image().resize((161, 99))


def save(photo, folder, name, **more):
    mode, options = KINDS[name]
    picture = photo.convert(mode)
    if mode.endswith("A"):
        picture.putalpha(Image.linear_gradient("L").resize(photo.size))
    picture.save(folder / name, **options | more)
    return folder / name


def by_pillow(path):
    with Image.open(io.BytesIO(path.read_bytes())) as picture:
        return ImageOps.exif_transpose(picture).convert("RGBA").convert("RGB")


def tensor(picture):
    return torch.from_numpy(np.array(picture)).permute(2, 0, 1)[None]


def load(path, **options):
    (batch,) = VideoLoader([path], device="cpu", **options)
    return batch.video[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", KINDS)
def test_every_kind_has_pillows_pixels(photo, tmp_path, name):
    path = save(photo, tmp_path, name)
    assert torch.equal(load(path), tensor(by_pillow(path)))


@pytest.mark.parametrize("turn", range(10))
@pytest.mark.parametrize("name", ["plain.jpg", "plain.png", "lossy.webp", "plain.tiff", "lzw.tif"])
def test_pictures_are_upright_and_then_cropped(photo, tmp_path, name, turn):
    if "tif" in name and turn in (0, 9):
        turn = 1  # libtiff refuses to write these.
    exif = Image.Exif()
    exif[0x0112] = turn
    path = save(photo, tmp_path, name, exif=exif)
    upright = by_pillow(path)
    assert upright.size == ((99, 161) if 5 <= turn <= 8 else (161, 99))
    assert torch.equal(load(path), tensor(upright))
    (batch,) = VideoLoader([path], size=48, crop="random", flip=1, device="cpu")
    cropped = upright.resize((48, 48), Image.Resampling.BILINEAR, batch.boxes[0].tolist())
    assert difference(batch.video[0], tensor(ImageOps.mirror(cropped))) < 1.5


def test_a_pngs_orientation_may_follow_its_pixels(photo, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = save(photo, tmp_path, "plain.png", exif=exif)
    data = path.read_bytes()
    first, stop = data.index(b"eXIf") - 4, data.index(b"IDAT") - 4
    path.write_bytes(data[:first] + data[stop:-12] + data[first:stop] + data[-12:])
    assert torch.equal(load(path), tensor(photo).rot90(-1, (2, 3)))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_16_bits_are_scaled_and_not_clipped(photo, tmp_path, suffix):
    grey = np.array(photo.convert("L"))
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / f"grey{suffix}")
    assert torch.equal(load(tmp_path / f"grey{suffix}"), torch.tensor(grey).expand(1, 3, -1, -1))
    encoder = {".png": ("png", "rgb48be"), ".tif": ("tiff", "rgb48le")}[suffix]
    colour = record(tmp_path / f"rgb{suffix}", encoder[0], stamps=[0], pixel_format=encoder[1])
    assert difference(load(colour), decode_all(colour)) < 1


@pytest.mark.filterwarnings("ignore:1 of 3 clips")
@pytest.mark.parametrize("fps", [None, 0.1, 30, 1e6])
def test_a_picture_is_one_frame_among_videos(photo, barcodes, tmp_path, fps):
    path = save(photo, tmp_path, "plain.jpg")
    clips = [Clip(path), Clip(path, 0, 10), Clip(barcodes())]
    (batch,) = VideoLoader(clips, fps=fps, size=32, batch_size=3, max_frames=4)
    assert batch.lengths[:2].tolist() == [1, 1]
    assert batch.times_s[:2, 0].tolist() == [0, 0]


@pytest.mark.parametrize("temporal", ["center", "random"])
def test_num_frames_repeats_it(photo, tmp_path, temporal):
    path = save(photo, tmp_path, "plain.png")
    assert torch.equal(
        load(path, num_frames=5, temporal=temporal), tensor(photo).expand(5, -1, -1, -1)
    )


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize("name", [name for name in KINDS if name != "stereo.mpo"])
def test_a_truncated_picture_is_found_before_the_first_batch(photo, tmp_path, name, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    path = save(photo, tmp_path, name)
    data = path.read_bytes()
    for kept in (14, 100, len(data) // 2, len(data) - 6):
        path.write_bytes(data[:kept])
        with pytest.raises(ClipError, match=f"{name}.*truncated"):
            len(VideoLoader([path]))


def test_a_thumbnail_hides_no_cut_and_a_trailer_is_no_cut(photo, tmp_path):
    thumbnail = save(photo.resize((8, 8)), tmp_path, "grey.jpg").read_bytes()
    path = save(photo, tmp_path, "plain.jpg", comment=thumbnail)
    data, expected = path.read_bytes(), tensor(by_pillow(path))
    path.write_bytes(data + b"trailer" * 100)
    assert torch.equal(load(path), expected)
    path.write_bytes(data[:-100])
    with pytest.raises(ClipError, match="truncated at byte"):
        load(path)


def test_damage_inside_a_picture_raises_or_is_skipped(photo, tmp_path):
    good, bad = save(photo, tmp_path, "plain.jpg"), save(photo, tmp_path, "plain.png")
    data = bad.read_bytes()
    bad.write_bytes(data[:200] + b"\xff" * 2000 + data[2200:])
    with pytest.raises(ClipError, match="damaged"):
        load(bad)
    with pytest.warns(UserWarning, match="Skipping"):
        (batch,) = VideoLoader([bad, good], batch_size=2, on_error="skip")
    assert batch.indices.tolist() == [1]


@pytest.mark.parametrize("suffix", [".webp", ".tif"])
def test_no_picture_of_several_is_taken_for_all(photo, tmp_path, suffix):
    photo.save(tmp_path / f"a{suffix}", save_all=True, append_images=[ImageOps.flip(photo)])
    with pytest.raises(ClipError, match="several pictures"):
        load(tmp_path / f"a{suffix}")


def test_animated_pngs_and_streams_of_jpegs_are_videos(photo, tmp_path):
    flipped = ImageOps.flip(photo)
    photo.save(tmp_path / "a.png", save_all=True, append_images=[flipped], duration=100)
    assert torch.equal(load(tmp_path / "a.png"), torch.cat([tensor(photo), tensor(flipped)]))
    path = record(tmp_path / "a.mjpeg", "mjpeg", stamps=range(3), pixel_format="yuvj420p")
    assert numbers(*VideoLoader([path])) == [[0, 1, 2]]


def test_what_has_no_colours_or_is_too_large_is_refused(photo, tmp_path):
    photo.convert("F").save(tmp_path / "depth.tif")
    with pytest.raises(ClipError, match="mode F"):
        load(tmp_path / "depth.tif")
    with pytest.raises(ClipError, match="max_frame_pixels=1,000"):
        load(save(photo, tmp_path, "plain.png"), max_frame_pixels=1000)


def test_pictures_leave_no_index_files(photo, tmp_path):
    for name in ("444.JPEG", "lossy.webp"):
        load(save(photo, tmp_path, name), index_dir=tmp_path / "indexes")
    assert not (tmp_path / "indexes").exists()
