#!/usr/bin/env bash
# Usage: wheel.sh PYTHON BUILD OUTPUT
#
# Builds a wheel for PYTHON that needs only glibc 2.34, and puts it in the folder OUTPUT.
# BUILD/wheel-TAG keeps what a later call can reuse.
set -euo pipefail

PLATFORM=manylinux_2_34_x86_64
LIMIT_BYTES=30000000

tag=$("$1" -c 'import sys; print(sys.implementation.cache_tag)')
work=$(realpath -m "$2/wheel-$tag")
output=$(realpath -m "$3")
checkout=$(dirname "$0")/..

pip() { "$work/venv/bin/python" -m pip --quiet --disable-pip-version-check "$@"; }

if [[ ! $work/venv/stamp -nt $checkout/pyproject.toml ]]; then
    "$1" -m venv "$work/venv"
    pip install 'pip>=25.1'
    pip install --group "$checkout/pyproject.toml:wheel"
    touch "$work/venv/stamp"
fi

echo "Building the wheel for $tag"
rm -rf "$work"/{plain,repaired}
pip wheel --no-deps --no-build-isolation --wheel-dir "$work/plain" -C build-dir="$work/cmake" \
    -C cmake.define.EMBERJIT_REQUIRE_LICENSES=ON "$checkout"
# This adds the libraries that a machine may lack, under names that clash with none of its own.
PATH=$work/venv/bin:$PATH auditwheel repair --plat $PLATFORM --only-plat \
    --wheel-dir "$work/repaired" "$work"/plain/*.whl

wheel=$(echo "$work"/repaired/*.whl)
size_bytes=$(stat --format=%s "$wheel")
if ((size_bytes >= LIMIT_BYTES)); then
    echo "$wheel has $size_bytes bytes, and must be under $LIMIT_BYTES." >&2
    exit 1
fi
install -D --mode=644 --target-directory="$output" "$wheel"
echo "$output/${wheel##*/} ($size_bytes bytes)"
