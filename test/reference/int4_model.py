"""distilgpt2 as `lanewise quantize` writes it in int4, with onnxruntime's outputs on that file. Needs dist/."""

import json
import subprocess
from pathlib import Path

from model_cache import ROOT, build, load_arrays, main, save_cases
from task_models import distilgpt2


def distilgpt2_int4(folder: Path) -> None:
    source = build("distilgpt2", distilgpt2)
    files = [source / "model.onnx", folder / "model.onnx"]
    subprocess.run(["node", ROOT / "dist/cli/main.js", "quantize", *files, "--mode", "int4"], check=True)
    cases = json.loads((source / "manifest.json").read_text())["cases"]
    save_cases(folder, {name: load_arrays(source, case["inputs"]) for name, case in cases.items()})


if __name__ == "__main__":
    main({"distilgpt2-int4": distilgpt2_int4})
