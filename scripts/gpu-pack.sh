#!/usr/bin/env bash
# Usage: gpu-pack.sh PYTHON312 BUILD
#
# Fills BUILD/gpu-check with all that a machine with an NVIDIA GPU, Python 3.12 and no network needs
# to run the language tests and the benchmark; gpu-run.sh, which becomes its run.sh, says how.
# BUILD/gpu-work keeps what a later call can reuse.
set -euo pipefail

LIMIT_MIB=64
python312=$1
mkdir -p "$2/gpu-work"
build=$(realpath "$2")
work=$build/gpu-work
pack=$build/gpu-check
cd "$(dirname "$0")/.."

pip() { "$build/wheel-cpython-312/venv/bin/python" -m pip --quiet --disable-pip-version-check "$@"; }
archive() {
    tar --create --exclude=__pycache__ "${@:2}" | xz --threads=0 >"$1.part"
    mv "$1.part" "$1"
}
size_mib() { du --apparent-size --block-size=1M --summarize "$pack" | cut -f1; }

# third_party NAME REQUIREMENT...: NAME.tar.xz in the work folder, holding them in the folder NAME.
third_party() {
    [[ -e $work/$1.tar.xz ]] && grep -sqxF "${*:2}" "$work/$1.txt" && return
    rm -rf "${work:?}/$1"
    pip install --no-compile --only-binary=:all: --target "$work/$1" "${@:2}"
    rm -rf "${work:?}/$1"/{bin,lib64,include} # scripts for this machine, and what only a build uses
    [[ $1 == spare ]] || rm -rf "${work:?}/$1"/numpy*
    archive "$work/$1.tar.xz" -C "$work" "$1"
    echo "${*:2}" >"$work/$1.txt"
    rm -rf "${work:?}/$1"
}

"$python312" -c 'import sys; sys.exit(sys.version_info[:2] != (3, 12))' || {
    echo "make gpu-check needs PYTHON312=<a Python 3.12 with its headers>, but got $python312." \
        'Try `pyenv install 3.12`, `uv python install 3.12` or conda-forge.' >&2
    exit 1
}

rm -rf "$work"/{wheel,stage} "$pack"
scripts/wheel.sh "$python312" "$build" "$work/wheel"
pip install --no-deps --no-compile --target "$work/stage/site" "$work"/wheel/*.whl
ln -sf ../emberjit/emberjit "$work/stage/site/bin/emberjit"

echo "Packing"
mkdir -p "$pack"
cp scripts/gpu-run.sh "$pack/run.sh"
archive "$pack/emberjit.tar.xz" tests benchmarks examples docs include pyproject.toml README.md \
    -C "$work/stage" site
third_party spare numpy pytest pytest-xdist pillow cloudpickle pyyaml safetensors
# A test that imports a package which the pack lacks would stop them all, so find that out here.
check=$work/stage/check
mkdir "$check"
for name in "$pack/emberjit" "$work/spare"; do tar --extract --file "$name.tar.xz" -C "$check"; done
env -C "$check" PYTHONPATH=site:spare "$python312" -S -m pytest --arch=cuda --collect-only -qq \
    >"$work/collect.log" || { cat "$work/collect.log" && exit 1; }
third_party quadrants quadrants
cp "$work"/{spare,quadrants}.tar.xz "$pack"
if (($(size_mib) >= LIMIT_MIB)); then
    echo "Leaving out Quadrants, with which the pack has $(size_mib) MiB."
    rm "$pack/quadrants.tar.xz"
fi
if (($(size_mib) >= LIMIT_MIB)); then
    echo "The pack has $(size_mib) MiB, and must be under $LIMIT_MIB." >&2
    exit 1
fi
echo "Copy $pack ($(size_mib) MiB) to the GPU machine, and there run: bash gpu-check/run.sh LOGS"
