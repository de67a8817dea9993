"""Samples meet their labels, and those of a second input, or the model is refused."""

import numpy as np
import pytest
from PIL import Image
from test_changed_data import EVENT

IMAGES = """
layers: {x: {type: images, shape: [1, 12, 1], source: x}}
probes: {x: {type: record, layer: x, every: sample}}
"""
LABELS = ["--set", "probes.right={type: accuracy, layer: x, labels: labels.npy}"]
BY_BYTES = sorted(range(12), key=str)


def write_numbered(folder, name="{}.png"):
    """Image i has one bright pixel, at i."""
    folder.mkdir()
    for i in range(12):
        Image.fromarray(255 * np.eye(12, dtype=np.uint8)[i : i + 1]).save(folder / name.format(i))


def shown(project):
    return project.array("x").reshape(-1, 12).argmax(1).tolist()


@pytest.mark.parametrize("name", ["{}.png", "frame_{}_left.png"])
def test_labels_need_the_order_of_numbered_images(project, name):
    write_numbered(project.folder / "x", name)
    project.write(IMAGES, labels=np.arange(12)).run()
    by_bytes = sorted(range(12), key=name.format)
    assert shown(project) == by_bytes
    assert "order: numbers or order: bytes" in project.refusal(*LABELS)
    assert "12 of 12" in project.run(*LABELS, "--set", "layers.x.order=numbers").stdout
    assert "12 of 12" in project.write(IMAGES, labels=by_bytes).run(*LABELS, "--set", "layers.x.order=bytes").stdout


def test_padded_numbers_and_lists_leave_no_doubt(project):
    write_numbered(project.folder / "x", "{:02}.png")
    assert "12 of 12" in project.write(IMAGES, labels=np.arange(12)).run(*LABELS).stdout
    write_numbered(project.folder / "y")
    (project.folder / "y.txt").write_text("".join(f"y/{i}.png\n" for i in range(12)))
    assert "12 of 12" in project.run(*LABELS, "--set", "layers.x.source=y.txt").stdout


def test_a_second_input_needs_the_order_unless_it_is_numbered_alike(project):
    write_numbered(project.folder / "x")
    write_numbered(project.folder / "masks", "mask{}.png")
    project.write(IMAGES, y=np.ones((12, 1)))
    assert "10.png' comes before" in project.refusal("--set", "layers.y={type: input, shape: [1], source: y.npy}")
    masks = ["--set", "layers.y={type: images, shape: [1, 12, 1], source: masks}"]
    project.run(*masks, "--set", "probes.y={type: record, layer: y, every: sample}")
    np.testing.assert_array_equal(project.array("y"), project.array("x"))
    assert "layer 'x': its samples pair" in project.refusal(*masks, "--set", "layers.y.order=numbers")


def test_stating_the_order_of_bytes_lets_a_run_resume(project):
    write_numbered(project.folder / "x")
    project.write(IMAGES + "checkpoint: {}").run("--steps", 4)
    assert "'layers.x.order'" in project.refusal("--resume", "--set", "layers.x.order=numbers")
    project.run("--resume", "--set", "layers.x.order=bytes")
    assert shown(project) == BY_BYTES


@pytest.mark.parametrize(("name", "options"), [("x/class{}/a.npy", []), ("x/{}.npy", LABELS)])
def test_numbered_recordings_and_classes(project, name, options):
    for i in range(12):
        path = project.folder / name.format(i)
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, np.array([(i, 0, 0, 1)], EVENT))
    project.write(IMAGES.replace("type: images", "type: events, bin_width: 1"), labels=np.arange(12))
    options = options or ["--set", "probes.right={type: accuracy, layer: x}"]
    assert "order: numbers" in project.refusal(*options)
    assert "12 of 12" in project.run(*options, "--set", "layers.x.order=numbers").stdout


def test_one_shuffled_input_of_two_needs_a_word_on_the_other(project):
    model = """
layers:
  x: {type: input, shape: [1], source: x.npy, shuffle: true}
  y: {type: input, shape: [1], source: x.npy}
probes: {x: {type: record, layer: x}, y: {type: record, layer: y}}
"""
    project.write(model, x=np.arange(10.0)[:, None], few=np.ones((3, 1)))
    assert "layer 'y': its samples pair with those of 'x', which alone is shuffled" in project.refusal()
    project.run("--set", "layers.y.shuffle=true")
    np.testing.assert_array_equal(project.array("x"), project.array("y"))
    project.run("--set", "layers.y.shuffle=false")
    assert project.array("y").ravel().tolist() == list(range(10)) != project.array("x").ravel().tolist()
    project.run("--set", "layers.y.source=few.npy")
    fewer = ["--set", "layers.y.shuffle=true", "--set", "layers.x.samples=[0, 8]"]
    assert "give this layer the same key samples" in project.refusal(*fewer)
    project.run(*fewer, "--set", "layers.y.samples=[0, 8]")
    np.testing.assert_array_equal(project.array("x"), project.array("y"))


@pytest.mark.parametrize(("name", "kind"), [("b.bmp", "BMP"), ("b.TIF", "TIFF"), ("b.jfif", "JPEG"), ("b", "PNG")])
def test_an_image_that_would_be_skipped_is_refused(project, name, kind):
    write_numbered(project.folder / "x")
    Image.new("L", (12, 1)).save(project.folder / "x" / name, kind)
    assert f"x/{name}'" in project.write(IMAGES).refusal()


def test_other_files_are_named_unless_they_are_notes(project):
    write_numbered(project.folder / "x")
    for name in ["README.md", "labels.csv", "Thumbs.db", ".DS_Store", "._1.png"]:
        (project.folder / "x" / name).write_text("text")
    assert project.write(IMAGES).run().stderr == ""
    for name in [".hidden.png", "scan.xyz"]:
        (project.folder / "x" / name).write_text("text")
    assert ".hidden.png' and 1 more are skipped" in project.run().stderr
    assert shown(project) == BY_BYTES
