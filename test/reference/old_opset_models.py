"""ONNX's own test files from early versions of PyTorch (Apache-2.0). Its wheel shipped them up to this version."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from model_cache import main


def old_opsets(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        download = ["pip", "download", "--quiet", "--no-deps", "--only-binary=:all:", "--dest", scratch, "onnx==1.22.0"]
        subprocess.run([sys.executable, "-m", *download], check=True)
        shutil.unpack_archive(next(Path(scratch).glob("*.whl")), scratch, "zip")
        for suite in ("pytorch-converted", "pytorch-operator"):
            shutil.copytree(Path(scratch, "onnx/backend/test/data", suite), folder / suite)


if __name__ == "__main__":
    main({"old-opsets": old_opsets})
