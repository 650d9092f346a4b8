#!/bin/sh
# Gather all that an install needs into a new folder, for a machine with no network.
# Run it with the same Python version and processor type as that machine has.
set -eu
bundle=${1:?Usage: deploy/bundle.sh FOLDER}
source=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mkdir "$bundle"
"${PYTHON:-python3}" -m venv "$work/venv"
pip() { "$work/venv/bin/pip" --no-cache-dir "$@"; }
pip download --no-deps --only-binary :all: --require-hashes --dest "$bundle/wheels" \
    --requirement "$source/deploy/requirements.lock"

# From a copy, so that a stale build folder can't lend the wheel a file.
mkdir "$work/source"
(cd "$source" && cp -r pyproject.toml README.md LICENSE colosight migrations models service workers \
    "$work/source")
pip wheel --no-deps --wheel-dir "$bundle" "$work/source"

cp -r "$source/deploy/requirements.lock" "$source/deploy/install.sh" "$source/deploy/systemd" "$bundle"
# The lock file has the other wheels' hashes.
(cd "$bundle" && sha256sum colosight-*.whl requirements.lock install.sh systemd/* >SHA256SUMS)
