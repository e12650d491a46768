"""Checks exported files with onnx's checker, and runs them in onnxruntime.

The argument is a folder with N.onnx and jobs.json, which lists the feeds of each file. Elements are strings, since JSON
has no NaN and no int64. The results go to results.json: for each file `{"runs": [...]}`, or `{"error": ...}`.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime


def decode(dtype: str, shape: list[int], data: list[str]) -> np.ndarray:
    return np.array([float(x) if "float" in dtype else int(x) for x in data], dtype).reshape(shape)


def encode(array: np.ndarray) -> dict:
    elements = (array.astype(np.uint8) if array.dtype == bool else array).ravel().tolist()
    return {"dtype": array.dtype.name, "shape": array.shape, "data": [json.dumps(x) for x in elements]}


def run(path: Path, feeds: list[dict]) -> dict:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        onnx.checker.check_model(path, full_check=True)
        session = onnxruntime.InferenceSession(path, options)
        arrays = [{name: decode(**array) for name, array in feed.items()} for feed in feeds]
        return {"runs": [[encode(output) for output in session.run(None, feed)] for feed in arrays]}
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    jobs = json.loads((folder / "jobs.json").read_text())
    results = [run(folder / f"{index}.onnx", feeds) for index, feeds in enumerate(jobs)]
    (folder / "results.json").write_text(json.dumps(results))
