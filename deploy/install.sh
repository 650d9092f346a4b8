#!/bin/sh
# Install from the bundle that this script lies in, into a new folder. It uses no network.
set -eu
prefix=$(realpath -m "${1:-/opt/colosight}")
cd "$(dirname "$0")"
if [ -e "$prefix" ]; then
    echo "$prefix exists. Move it aside, or name another folder." >&2
    exit 1
fi

sha256sum --check --quiet SHA256SUMS
umask 022
"${PYTHON:-python3}" -m venv "$prefix"
install() { "$prefix/bin/pip" --isolated install --no-cache-dir --no-index --no-deps "$@"; }
install --find-links wheels --require-hashes --requirement requirements.lock
install colosight-*.whl
"$prefix/bin/pip" check
# ReportLab's wheel carries a sample font under the GPL, which nothing here uses.
rm -f "$prefix"/lib/python*/site-packages/reportlab/fonts/DarkGarden*
"$prefix/bin/colosight" --version
