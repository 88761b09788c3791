#!/usr/bin/env bash
# Usage: install-check.sh PYTHON
#
# Installs the checkout with pip into a scratch virtual environment, then runs a kernel and the CLI
# from outside the checkout. EMBERJIT_CACHE_DIR must name an empty folder.
set -euo pipefail

checkout=$(realpath "$(dirname "$0")/..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$1" -m venv "$scratch/venv"
cd "$scratch"
venv/bin/pip install "$checkout"

cp "$checkout/scripts/smoke_kernel.py" .
venv/bin/python smoke_kernel.py compiles
venv/bin/python smoke_kernel.py source_hits
venv/bin/emberjit cache stats --json |
    venv/bin/python -c 'import json, sys; assert json.load(sys.stdin)["entries"] > 0'
echo "The installed package compiles a kernel and caches it, and its CLI sees the entry."
