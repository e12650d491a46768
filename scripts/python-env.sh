#!/bin/sh
# Makes .cache/venv, the Python environment of the reference scripts, or brings it up to date.
set -eu
cd "$(dirname "$0")/.."
[ -x .cache/venv/bin/python ] || python3 -m venv .cache/venv
.cache/venv/bin/python -m pip install --quiet --no-compile --requirement test/reference/requirements.txt
