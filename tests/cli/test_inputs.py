"""Images, sequences and the order of samples. Pillow is the independent decoder."""

import struct
import zlib

import numpy as np
import pytest
from conftest import call
from PIL import Image, ImageOps

RANDOM = np.random.default_rng(0)
PIXELS = RANDOM.integers(256, size=(9, 14, 4), dtype=np.uint8)
LUMA = [0.299, 0.587, 0.114]


def showing(project, shape, batch=1, kind="images", **keys):
    layer = {"type": kind, "shape": shape, "source": "pictures"} | keys
    probes = {"seen": {"type": "record", "layer": "eye", "every": "sample"}}
    return project.write({"simulation": {"batch": batch}, "layers": {"eye": layer}, "probes": probes})


def seen(project, shape, **keys):
    showing(project, shape, **keys).run()
    return project.array("seen")


@pytest.fixture
def pictures(project):
    (project.folder / "pictures").mkdir()
    return project.folder / "pictures"


def png_bytes(width, height, depth, colour, rows, interlace=0, more=()):
    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlace)
    data = zlib.compress(b"".join(b"\0" + row for row in rows))
    chunks = [b"IHDR" + header, *more, b"IDAT" + data, b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks
    )


def test_images_take_labels_from_their_class_folders(project, pictures):
    for name, brightest in {"cat/a": 0, "cat/b": 1, "dog/deeper/a": 1}.items():
        (pictures / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.eye(2, dtype=np.uint8)[[brightest]]).save(pictures / f"{name}.png")
    layer = {"type": "images", "shape": [1, 2, 1], "source": "pictures"}
    model = {"layers": {"eye": layer}, "probes": {"right": {"type": "accuracy", "layer": "eye"}}}
    assert "an images layer with labels_from" in project.write(model).refusal()
    layer |= {"labels_from": "folders", "shuffle": True}
    assert "2 of 3 correct" in project.write(model).run().stdout
    rows = sorted(line.split(",", 3)[3] for line in (project.output / "right.csv").read_text().splitlines()[1:])
    assert rows == ["0,0,0,cat,cat", "1,0,1,cat,dog", "2,1,1,dog,dog"]
    assert "2 of 3 correct" in call("run", project.model.name, "--output", "relative", cwd=project.folder).stdout
    assert "has no class folders" in project.refusal("--set", f"layers.eye.source={pictures / 'cat'}")
    assert "needs one folder" in project.refusal("--set", f"layers.eye.source=[{pictures}, {pictures}]")


def test_every_kind_of_pixel(project, pictures):
    rgba = Image.fromarray(PIXELS)
    rgb = rgba.convert("RGB")
    for mode in ("1", "L", "LA", "RGB", "RGBA"):
        rgba.convert(mode).save(pictures / f"{mode}.png")
    rgb.quantize(13).save(pictures / "palette.PNG", bits=4, transparency=2)
    for mode in ("L", "RGB", "CMYK"):
        rgb.convert(mode).save(pictures / f"{mode}.jpg", progressive=mode == "L")
    rgb.save(pictures / "misnamed.jpeg", "PNG")
    expected = np.array([np.asarray(Image.open(path).convert("RGBA")) for path in sorted(pictures.iterdir())]) / 255
    grey = np.stack([expected[..., :3] @ LUMA, expected[..., 3]], axis=3)
    for features, wanted in [(4, expected), (3, expected[..., :3]), (2, grey), (1, grey[..., :1])]:
        found = seen(project, [9, 14, features], batch=4)
        # Pillow rounds the product of the inks to 8 bits.
        np.testing.assert_allclose(found[1], wanted[1], atol=1 / 255)
        np.testing.assert_allclose(np.delete(found, 1, 0), np.delete(wanted, 1, 0), atol=2e-7)


def test_sixteen_bits_and_interlacing_keep_every_value(project, pictures):
    deep = RANDOM.integers(65536, size=(9, 14, 3)).astype(">u2")
    gamma = b"gAMA" + struct.pack(">I", 100000)
    (pictures / "a.png").write_bytes(png_bytes(14, 9, 16, 2, [row.tobytes() for row in deep], more=[gamma]))
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    rows = [row.tobytes() for y, x, down, right in passes for row in deep[y::down, x::right]]
    (pictures / "b.png").write_bytes(png_bytes(14, 9, 16, 2, rows, interlace=1))
    np.testing.assert_allclose(seen(project, [9, 14, 3]), [deep / 65535] * 2, rtol=1e-7)


def test_photographs_are_turned_upright(project, pictures):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        exif.endian = "<>"[orientation % 2]
        Image.fromarray(PIXELS[..., 0].T if orientation > 4 else PIXELS[..., 0]).save(
            pictures / f"{orientation}.jpg", exif=exif
        )
    expected = [np.asarray(ImageOps.exif_transpose(Image.open(path))) / 255 for path in sorted(pictures.iterdir())]
    np.testing.assert_allclose(seen(project, [9, 14, 1])[..., 0], expected, atol=1e-7)


@pytest.mark.parametrize(
    ("resize", "shape", "resized", "cut", "pad"),
    [
        ("stretch", [4, 30], (4, 30), np.s_[:], 0),
        ("cover", [6, 6], (6, 9), np.s_[:, 1:7], 0),
        ("cover", [18, 20], (18, 28), np.s_[:, 4:24], 0),
        ("contain", [8, 7], (5, 7), np.s_[:], [(1, 2), (0, 0)]),
        ("none", [12, 5], (9, 14), np.s_[:, 4:9], [(1, 2), (0, 0)]),
    ],
)
def test_resizing(project, pictures, resize, shape, resized, cut, pad):
    Image.fromarray(PIXELS[..., 0]).save(pictures / "a.png")
    exact = Image.fromarray(PIXELS[..., 0].astype(np.float32) / 255).resize(resized[::-1], Image.BILINEAR)
    np.testing.assert_allclose(
        seen(project, [*shape, 1], resize=resize)[0, ..., 0], np.pad(np.asarray(exact)[cut], pad), atol=1e-6
    )


def test_random_crops_reach_every_position_and_repeat(project, pictures):
    Image.fromarray(np.arange(20, dtype=np.uint8).reshape(4, 5)).save(pictures / "a.png")
    keys = {"resize": "none", "crop": "random", "epochs": 150, "scale": 255}
    crops = seen(project, [2, 2, 1], **keys).round().reshape(150, 4)
    assert set(crops[:, 0]) == {5 * y + x for y in range(3) for x in range(4)}
    assert (crops - crops[:, :1] == [0, 1, 5, 6]).all()
    project.run("--threads", 1)
    np.testing.assert_array_equal(project.array("seen").round().reshape(150, 4), crops)


@pytest.mark.parametrize("kind", ["images", "input"])
def test_normalising(project, pictures, kind):
    frames = np.array([PIXELS[..., :3], np.full((9, 14, 3), 77, np.uint8)])
    for i, frame in enumerate(frames):
        Image.fromarray(frame).save(pictures / f"{i}.png")
    np.save(project.folder / "frames.npy", frames / 255)
    x = frames[0] / 255
    for name, expected in {
        "mean": x - x.mean(),
        "standard": (x - x.mean()) / x.std(),
        "range": (x - x.min()) / np.ptp(x),
    }.items():
        found = seen(
            project,
            [9, 14, 3],
            kind=kind,
            source="pictures" if kind == "images" else "frames.npy",
            normalise=name,
            scale=2,
        )
        np.testing.assert_allclose(found, [2 * expected, 0 * x], atol=1e-6)


def numbered(folder, names):
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(exist_ok=True)
        Image.new("L", (1, 1), number).save(folder / name)


def test_folders_and_lists(project, pictures):
    numbered(pictures, ["a/1.png", "a/2.png", "b c/é.png", "z.png", ".hidden/3.png", "a/._1.png"])
    (pictures / "notes.md").write_text("no image")
    assert list(seen(project, [1, 1, 1], scale=255).ravel().round()) == [0, 1, 2, 3]
    for text in [
        "z.png\nb c/é.png\na/1.png",
        "\ufeffz.png \r\n\r\n\tb c/é.png\r\na/1.png\r\n",
        "z.png\rb c/é.png\ra/1.png\r",
    ]:
        (pictures / "list.txt").write_bytes(text.encode())
        found = seen(project, [1, 1, 1], scale=255, source=["pictures/list.txt", "pictures/a/2.png", "pictures/b c"])
        assert list(found.ravel().round()) == [3, 2, 0, 1, 2]
    (pictures / "list.txt").write_text("z.png\n\ny.png\n")
    assert "list.txt:3:1: there is no file" in project.refusal()
    (pictures / "list.txt").write_text("z.png\n", encoding="utf-16")
    assert "UTF-16" in project.refusal()


def test_an_empty_folder_is_refused(project, pictures):
    assert "has no PNG or JPEG images" in showing(project, [2, 2, 1], source=pictures.name).refusal()


@pytest.mark.parametrize("ending", ["png", "jpg"])
@pytest.mark.parametrize("damage", ["cut", "empty", "text", "header", "huge"])
def test_a_damaged_image_is_named_and_what_was_learned_is_kept(project, pictures, ending, damage):
    numbered(pictures, ["a.png"])
    path = pictures / f"broken.{ending}"
    Image.fromarray(RANDOM.integers(256, size=(64, 64), dtype=np.uint8)).save(path)
    whole = path.read_bytes()
    size = whole.find(b"\xff\xc0") + 5
    huge = (
        png_bytes(2**31 - 1, 2**31 - 1, 8, 0, []) if ending == "png" else whole[:size] + b"\xf0" * 4 + whole[size + 4 :]
    )
    path.write_bytes(
        {"cut": whole[:-400], "empty": b"", "text": b"<html>", "header": whole[:12] + b"\7" * 30, "huge": huge}[damage]
    )
    learner = "{type: dense, pre: eye, post: out, weights: 1, learn: {type: hebbian, rate: 0, decay: 0.5}}"
    options = ["--set", "layers.out={type: linear, shape: [1]}", "--set", f"connections.w={learner}"]
    message = showing(project, [1, 1, 1]).refusal(*options)
    assert f"broken.{ending}" in message
    assert ("expected at most" in message) == (damage == "huge")
    assert project.array("w.weights") == 0.5


def test_each_pass_is_a_new_permutation_that_labels_and_other_inputs_follow(project):
    model = """
simulation: {batch: 4}
layers:
  classes: {type: input, shape: [3], source: classes.npy, <<: &order {samples: [2, 21], shuffle: true, epochs: 40}}
  number: {type: input, shape: [1], source: number.npy, <<: *order}
probes:
  classes: {type: record, layer: classes, every: sample}
  number: {type: record, layer: number, every: sample}
  right: {type: accuracy, layer: classes, labels: labels.npy}
"""
    labels = RANDOM.integers(3, size=23)
    result = project.write(model, classes=np.eye(3)[labels], number=np.arange(23), labels=labels).run()
    assert "100.00% (760 of 760 correct)" in result.stdout
    assert "starts again" not in result.stderr
    order = project.array("number").astype(int).reshape(40, 19)
    assert (np.sort(order) == np.arange(2, 21)).all()
    assert len(np.unique(order, axis=0)) == 40
    assert abs(np.corrcoef(order.ravel(), np.tile(range(19), 40))[0, 1]) < 0.12
    np.testing.assert_array_equal(project.array("classes").argmax(1), labels[order.ravel()])
    for assignment, same in [("simulation.batch=7", True), ("simulation.seed=1", False)]:
        project.run("--set", assignment)
        assert np.array_equal(project.array("number").reshape(40, 19), order) == same


@pytest.mark.parametrize("hold", [1, 3])
def test_a_sequence_shows_a_frame_at_a_time(on_each_device, hold):
    model = f"""
simulation: {{batch: 2}}
layers:
  film: {{type: input, shape: [3, 1], source: films.npy, sequence: true, hold: {hold}}}
  sum: {{type: integrator, shape: [3, 1], restart_on: film}}
connections:
  add: {{type: identity, pre: film, post: sum}}
probes:
  frames: {{type: record, layer: film}}
  sums: {{type: record, layer: sum, every: sample}}
"""
    films = RANDOM.integers(100, size=(3, 5, 3))
    on_each_device.write(model, films=films).run()
    np.testing.assert_array_equal(
        on_each_device.array("frames")[:, 0, :, 0], np.repeat(films[::2].reshape(10, 3), hold, 0)
    )
    np.testing.assert_array_equal(on_each_device.array("sums")[..., 0], hold * films.sum(1))
    assert "set sequence: true" in on_each_device.refusal("--set", "layers.film.sequence=false")


@pytest.mark.parametrize("normalise", ["standard", "range"])
def test_a_flat_image_stays_flat_when_it_is_resized(project, pictures, normalise):
    for grey in (200, 255, 77, 3):
        Image.new("RGB", (50 + grey, 37), (grey, grey, 9)).save(pictures / f"{grey}.png")
    assert not seen(project, [16, 16, 1], normalise=normalise).any()


def test_paths_are_sorted_by_their_bytes_and_links_cannot_loop(project, pictures):
    numbered(pictures, ["cat-2/a.png", "cat/10.png", "cat/2.png"])
    (pictures / "dog").symlink_to("cat-2")
    assert list(seen(project, [1, 1, 1], scale=255).ravel().round()) == [0, 1, 2, 0]
    (pictures / "cat" / "loop").symlink_to("..")
    assert "is a link to a folder that it lies in" in project.refusal()
    assert "for a list, .txt" in project.refusal("--set", "layers.eye.source=model.yaml")
