"""The installed C library, used as an outside project uses it."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
EXAMPLES = REPOSITORY / "examples" / "c"
BUILD = REPOSITORY / os.environ.get("EMBERJIT_BUILD_DIR", "build/release")


def run(*command, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    child = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=300, check=False
    )
    assert child.returncode == 0, child.stdout + child.stderr
    return child.stdout


def install(prefix):
    run("cmake", "--install", BUILD, "--component", "library", "--prefix", prefix)
    return prefix


def library_folder(prefix):
    return next(prefix.rglob("libemberjit.so")).parent


def build_project(source, build, prefix):
    run("cmake", "-G", "Ninja", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)
    return build


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return install(tmp_path_factory.mktemp("prefix"))


@pytest.fixture(scope="module")
def examples(prefix, tmp_path_factory):
    return build_project(EXAMPLES, tmp_path_factory.mktemp("examples"), prefix)


@pytest.mark.parametrize(
    ("name", "arguments", "counter"),
    [("particles", [EXAMPLES / "particles.ej"], "source_hits"), ("saxpy", [], "ir_hits")],
)
def test_an_example_hits_the_cache_on_its_second_run(
    prefix, examples, tmp_path, name, arguments, counter
):
    for outcome in ("miss", "hit"):
        output = run(examples / name, *arguments, EMBERJIT_CACHE_DIR=tmp_path)
        assert output.endswith(f"(right)\ncache {outcome}\n")
    stats = run(prefix / "bin/emberjit", "cache", "stats", "--json", EMBERJIT_CACHE_DIR=tmp_path)
    assert json.loads(stats).items() >= {"compiles": 1, counter: 1, "entries": 1}.items()


def test_a_pkg_config_build_needs_the_llvm_module_only_to_compile(tmp_path):
    libraries = library_folder(install(tmp_path / "prefix"))
    flags = run(
        "pkg-config", "--cflags", "--libs", "emberjit", PKG_CONFIG_PATH=libraries / "pkgconfig"
    )
    program = tmp_path / "saxpy"
    run("cc", EXAMPLES / "saxpy.c", "-o", program, *shlex.split(flags), f"-Wl,-rpath,{libraries}")
    assert run(program, EMBERJIT_CACHE_DIR=tmp_path / "warm").endswith("cache miss\n")

    (libraries / "libemberjit_llvm.so").unlink()
    assert run(program, EMBERJIT_CACHE_DIR=tmp_path / "warm").endswith("cache hit\n")
    with pytest.raises(AssertionError, match="cannot open the code generator"):
        run(program, EMBERJIT_CACHE_DIR=tmp_path / "cold")


def test_the_runtime_links_alone_and_from_cpp(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.25)
        project(user CXX)
        find_package(emberjit REQUIRED)
        add_executable(user user.cpp)
        target_compile_options(user PRIVATE -Wall -Wextra -Wpedantic -Werror)
        target_link_libraries(user PRIVATE emberjit::runtime)
    """)
    (tmp_path / "user.cpp").write_text("""
        #include <emberjit/emberjit.h>
        int main() {
            const int64_t shape[] = {2, 3};
            return ej_array_contiguous(nullptr, EJ_F32, 2, shape).strides_bytes[0] != 12;
        }
    """)
    program = build_project(tmp_path, tmp_path / "build", prefix) / "user"
    run(program)
    assert "sqlite" not in run("ldd", program)


def test_the_library_exports_its_header_and_nothing_else(prefix):
    listing = run("nm", "-D", "--defined-only", library_folder(prefix) / "libemberjit.so")
    exported = {line.split()[-1] for line in listing.splitlines()}
    header = "".join(path.read_text() for path in (prefix / "include/emberjit").iterdir())
    assert exported == set(re.findall(r"^EJ_API [^(]*?(\w+)\(", header, re.MULTILINE))
