"""Carry models between machines: `carry.py write FILE` on one, then `read FILE` on the other."""

import pickle
import platform
import sys
from pathlib import Path

from numpy.testing import assert_allclose
from test_storage import CASES, answers, loads, saved


def write(path: Path) -> None:
    records = {
        name: (model, saved(model), answers(model, rows)) for name, (model, rows) in CASES.items()
    }
    path.write_bytes(pickle.dumps((platform.machine(), records)))


def read(path: Path) -> None:
    machine, records = pickle.loads(path.read_bytes())
    assert records.keys() == CASES.keys()
    for name, (pickled, data, recorded) in records.items():
        for model in (pickled, loads(data)):
            for method, values in answers(model, CASES[name][1]).items():
                if values.dtype.kind == "f":
                    assert_allclose(values, recorded[method], atol=1e-10, err_msg=name)
                else:
                    assert values.tolist() == recorded[method].tolist(), name
    print(f"{len(records)} models from {machine} give the same answers on {platform.machine()}.")


if __name__ == "__main__":
    for verb, path in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
        {"read": read, "write": write}[verb](Path(path))
