#!/usr/bin/env bash
# Usage: system-packages.sh build|test|install-check|fuzz|genesis
#
# Looks for the system packages that building, or building and testing, need. On Debian it installs
# the missing ones; elsewhere it names them and fails. PYTHON names the interpreter.
set -euo pipefail

python=${PYTHON:-python3}
missing=()

# need PACKAGE WHAT CHECK...: PACKAGE is Debian's name for WHAT, which is there if CHECK succeeds.
need() { "${@:3}" &>/dev/null || missing+=("$(printf '%-17s %s' "$1" "$2")"); }

has_header() { cc -E -include "$1" - </dev/null; }

has_llvm() {
    local config
    config=$(command -v llvm-config-22 || command -v llvm-config) &&
        [[ $("$config" --version) == 22.* ]] && "$config" --link-static --libfiles x86codegen nvptxcodegen
}

has_python_headers() {
    "$python" -c 'import os, sys, sysconfig
assert sys.version_info >= (3, 11) and os.path.exists(sysconfig.get_path("include") + "/Python.h")'
}

find_missing() {
    missing=()
    need build-essential "C and C++ compilers" hash cc c++
    need cmake "CMake" hash cmake
    need ninja-build "Ninja" hash ninja
    need pkg-config "pkg-config" hash pkg-config
    need llvm-22-dev "LLVM 22 with its static libraries" has_llvm
    need libsleef-dev "SLEEF" has_header sleef.h
    need libxxhash-dev "xxHash" has_header xxhash.h
    need libsqlite3-dev "SQLite" has_header sqlite3.h
    need libyaml-dev "libyaml" has_header yaml.h
    need libzstd-dev "zstd" has_header zstd.h
    need zlib1g-dev "zlib" has_header zlib.h
    need python3-dev "Python 3.11 or later with its headers (PYTHON=$python)" has_python_headers
    need python3-venv "Python's venv and ensurepip modules" "$python" -c 'import ensurepip, venv'
    if [[ $1 == test ]]; then
        need libcriterion-dev "Criterion" has_header criterion/criterion.h
        need graphviz "Graphviz" hash dot
        need clang-format-22 "clang-format-22" hash clang-format-22
        need clang-tidy-22 "clang-tidy-22 and run-clang-tidy-22" hash run-clang-tidy-22
    fi
    if [[ $1 == install-check ]]; then
        need ccache "ccache" hash ccache
        need git "Git" hash git
    fi
    if [[ $1 == genesis ]]; then
        for package in libegl1 libegl-mesa0 libgl1 libgl1-mesa-dri libglu1-mesa libglib2.0-0 libxrender1; do
            need $package "for Genesis's renderer" dpkg -s $package
        done
    fi
    if [[ $1 == fuzz ]]; then
        need clang-22 "clang-22" hash clang-22
        need libclang-rt-22-dev "libFuzzer" compgen -G '/usr/lib/llvm-22/lib/clang/22/lib/*/libclang_rt.fuzzer*'
    fi
}

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

find_missing "$1"
if ((${#missing[@]})) && [[ -e /etc/debian_version ]]; then
    echo "Installing ${missing[*]%% *}"
    as_root apt-get update -q &&
        as_root env DEBIAN_FRONTEND=noninteractive \
            apt-get install -q -y --no-install-recommends "${missing[@]%% *}" || true
    find_missing "$1"
fi
if ((${#missing[@]})); then
    echo "emberjit needs these, listed by their Debian names. Install them and run make again:" >&2
    printf '  %s\n' "${missing[@]}" >&2
    exit 1
fi
