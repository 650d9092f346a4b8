#!/bin/sh
# Bring requirements.lock in line with pyproject.toml. It needs uv, and passes options on to it:
# `--upgrade` moves every version on.
set -eu
cd "$(dirname "$0")/.."
uv pip compile --quiet --generate-hashes --no-annotate --only-binary :all: \
    --python-version 3.11 --python-platform x86_64-manylinux_2_28 \
    --custom-compile-command deploy/lock.sh --output-file deploy/requirements.lock \
    "$@" pyproject.toml
