"""One 1024 x 1024 x 1024 product with a constant right side, as in a dense layer."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from model_cache import main, save_cases


def gemm1024(folder: Path) -> None:
    left, right = np.random.default_rng(0).standard_normal((2, 1024, 1024), np.float32)
    a, c = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, left.shape) for name in "ac")
    node = helper.make_node("MatMul", ["a", "b"], ["c"])
    graph = helper.make_graph([node], "gemm", [a], [c], [numpy_helper.from_array(right, "b")])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, folder / "model.onnx")
    save_cases(folder, {"random": {"a": left}})


if __name__ == "__main__":
    main({"gemm1024": gemm1024})
