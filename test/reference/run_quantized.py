"""Usage: run_quantized.py MODEL FILE...

Checks each file against the ONNX standard, and runs it in onnxruntime on the first case of a cached model.
Prints the outputs as JSON.
"""

import json
import sys

import numpy as np
import onnx
import onnxruntime

from model_cache import MODELS


def first_inputs(name: str) -> dict[str, np.ndarray]:
    case = next(iter(json.loads((MODELS / name / "manifest.json").read_text())["cases"].values()))
    return {
        input_name: np.fromfile(MODELS / name / entry["file"], entry["dtype"]).reshape(entry["shape"])
        for input_name, entry in case["inputs"].items()
    }


def outputs_of(file: str, inputs: dict[str, np.ndarray]) -> dict[str, list[float]]:
    onnx.checker.check_model(file, full_check=True)
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    results = zip(session.get_outputs(), session.run(None, inputs), strict=True)
    return {output.name: array.ravel().tolist() for output, array in results}


if __name__ == "__main__":
    inputs = first_inputs(sys.argv[1])
    print(json.dumps([outputs_of(file, inputs) for file in sys.argv[2:]]))
