#!/bin/sh
# Makes .cache/venv, the Python environment of the reference scripts, or brings it up to date.
# With an argument such as -tflite, it makes .cache/venv-tflite from requirements-tflite.txt.
set -eu
cd "$(dirname "$0")/.."
python=".cache/venv${1-}/bin/python"
[ -x "$python" ] || python3 -m venv ".cache/venv${1-}"
# PyTorch's wheels are gigabytes, which uv unpacks in parallel.
"$python" -m pip install --quiet uv==0.13.15
"$python" -m uv pip install --quiet --python "$python" --requirement "test/reference/requirements${1-}.txt"
