#!/bin/sh
# Makes .cache/venv, the Python environment of the reference scripts, or brings it up to date.
# With an argument such as -tflite, it makes .cache/venv-tflite from requirements-tflite.txt.
set -eu
cd "$(dirname "$0")/.."
python=".cache/venv${1-}/bin/python"
[ -x "$python" ] || python3 -m venv ".cache/venv${1-}"
"$python" -m pip install --quiet --no-compile --requirement "test/reference/requirements${1-}.txt"
