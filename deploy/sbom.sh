#!/bin/sh
# Print a CycloneDX bill of materials, with licences, for an installed Colosight.
set -eu
prefix=${1:?Usage: deploy/sbom.sh INSTALLED_FOLDER >sbom.json}
tool=$(mktemp -d)
trap 'rm -rf "$tool"' EXIT

# In an environment of its own, so that the tool isn't part of what it lists.
"${PYTHON:-python3}" -m venv "$tool"
"$tool/bin/pip" install --quiet 'cyclonedx-bom>=7,<8' >&2
"$tool/bin/cyclonedx-py" environment --output-reproducible \
    --pyproject "$(dirname "$0")/../pyproject.toml" "$prefix"
