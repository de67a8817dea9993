"""All that a run gives, for comparing two runs."""

import numpy as np


def outputs_of(project):
    found = {path.name: np.load(path) for path in project.output.glob("*.npy")}
    for path in project.output.glob("*.csv"):
        header, *rows = path.read_text().splitlines()
        found[f"{path.name}: {header}"] = np.array([row.split(",") for row in rows], dtype=float)
    report = project.report()
    for part in report["layers"] + report["probes"]:
        figures = {key: value for key, value in part.items() if isinstance(value, int | float)}
        found |= {f"{part['name']}.{key}": np.array(value) for key, value in figures.items()}
    return found


def assert_equal(found, expected):
    assert found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_array_equal(found[name], expected[name], err_msg=name, strict=True)


def assert_close(found, expected):
    """The share of active neurons is left out, since a sum may cancel to exactly 0 in one order alone."""
    assert found.keys() == expected.keys()
    for name in expected:
        assert found[name].shape == expected[name].shape, name
        if not name.endswith(".active_share"):
            np.testing.assert_allclose(found[name], expected[name], rtol=1e-5, atol=1e-5, err_msg=name)


def table(project, name):
    """The columns of a CSV file by their names."""
    return np.genfromtxt(project.output / f"{name}.csv", delimiter=",", names=True, ndmin=1)
