"""Check an installed fastlogit, from outside its checkout."""

import tempfile
from pathlib import Path

import numpy as np

import fastlogit as fl
from fastlogit import api

assert Path(__file__).parents[1] / "fastlogit" != Path(fl.__file__).parent
assert (Path(fl.get_include()) / "fastlogit" / "api.pxd").is_file()
assert api.ABI_VERSION == 1
fl.show_config()

table, outcomes, counts = [[0], [0], [1], [1]], [1, 0, 1, 0], [10, 30, 30, 20]
X, y = np.repeat(table, counts, axis=0), np.repeat(outcomes, counts)
for copies in 1, 2000:
    model = fl.LogisticRegression(0).fit(np.tile(X, (copies, 1)), np.tile(y, copies))
    assert np.isclose(np.exp(model.coef_[0, 0]), 4.5)
with tempfile.TemporaryDirectory() as directory:
    fl.save(model, f"{directory}/model")
    assert str(fl.load(f"{directory}/model").summary()) == str(model.summary())
assert np.isclose(np.exp(fl.fit_many(X, y[:, None]).coef[0, 0]), 4.5)
assert fl.regularization_path(X, y).converged.all()
