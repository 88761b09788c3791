"""The installed C library, used as an outside project uses it."""

import json
import os
import re
import shlex
import subprocess

import pytest

from manual import REPOSITORY, listings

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


def pkg_config_flags(prefix, name="emberjit"):
    folder = library_folder(prefix)
    flags = run("pkg-config", "--cflags", "--libs", name, PKG_CONFIG_PATH=folder / "pkgconfig")
    return *shlex.split(flags), f"-Wl,-rpath,{folder}"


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
    prefix = install(tmp_path / "prefix")
    program = tmp_path / "saxpy"
    run("cc", EXAMPLES / "saxpy.c", "-o", program, *pkg_config_flags(prefix))
    assert run(program, EMBERJIT_CACHE_DIR=tmp_path / "warm").endswith("cache miss\n")

    (library_folder(prefix) / "libemberjit_llvm.so").unlink()
    assert run(program, EMBERJIT_CACHE_DIR=tmp_path / "warm").endswith("cache hit\n")
    with pytest.raises(AssertionError, match="cannot open the code generator"):
        run(program, EMBERJIT_CACHE_DIR=tmp_path / "cold")


DEPLOYED = """
#include <emberjit/pipeline.h>
#include <stdio.h>

int main(int argc, char **argv) {
    ej_pipeline *pipeline;
    ej_pipeline_options options = {"x64"};
    uint32_t port;
    if (ej_pipeline_open(argv[argc - 1], &options, &pipeline, NULL)) return 1;
    ej_pipeline_zero_missing_inputs(pipeline);
    if (ej_pipeline_run(pipeline, NULL) ||
        ej_pipeline_find_output(pipeline, "count/one", &port, NULL))
        return 1;
    printf("%.4f", *(float *)ej_pipeline_port(pipeline, port)->array.data);
    ej_pipeline_destroy(pipeline);
}
"""


def test_the_deployment_library_is_small_and_stands_alone(prefix, tmp_path):
    source, program = tmp_path / "deployed.c", tmp_path / "deployed"
    source.write_text(DEPLOYED)
    run("cc", source, "-o", program, *pkg_config_flags(prefix, "emberjit-runtime"))
    assert run(program, REPOSITORY / "tests/bundles/format1/steady") == "2.5244"  # 3 sin 1
    needed = set(re.findall(r"(lib\w+)\S* =>", run("ldd", program)))
    assert needed == {"libemberjit_runtime", "libsleef", "libyaml", "libm", "libc"}
    assert (library_folder(prefix) / "libemberjit_runtime.so").stat().st_size < 1_000_000


CPP_USER = """
#include <emberjit/emberjit.h>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

template <auto destroy, class T> auto own(T *handle) {
    return std::unique_ptr<T, decltype(destroy)>(handle, destroy);
}

int main() {
    const std::string text = "kernel square(a: array(i32, 1)) { for i in a { a[i] = i * i } }";
    std::vector<int32_t> values(4);
    const int64_t shape[] = {4};
    const ej_array array = ej_array_contiguous(values.data(), EJ_I32, 1, shape);
    ej_context *context;
    ej_kernel *kernel;
    if (ej_context_create(nullptr, &context, nullptr)) return 1;
    auto context_owner = own<ej_context_destroy>(context);
    if (ej_kernel_from_text(context, "", text.data(), text.size(), nullptr, &kernel, nullptr))
        return 1;
    auto kernel_owner = own<ej_kernel_destroy>(kernel);
    auto args = own<ej_args_destroy>(ej_args_create(kernel));
    if (ej_args_set_array(args.get(), "a", &array, nullptr) || ej_launch(args.get(), nullptr))
        return 1;
    for (int32_t value : values) std::cout << value << ' ';
}
"""


def test_a_cpp_project_runs_a_kernel_through_cmake_and_through_pkg_config(prefix, tmp_path):
    (tmp_path / "user.cpp").write_text(CPP_USER)
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.25)
        project(user CXX)
        find_package(emberjit 0.1 REQUIRED)
        add_executable(user user.cpp)
        target_link_libraries(user PRIVATE emberjit::emberjit)
    """)
    assert run(build_project(tmp_path, tmp_path / "build", prefix) / "user") == "0 1 4 9 "

    strict = "-Wall", "-Wextra", "-Wpedantic", "-Werror"
    run("c++", *strict, tmp_path / "user.cpp", "-o", tmp_path / "user", *pkg_config_flags(prefix))
    assert run(tmp_path / "user") == "0 1 4 9 "


def test_the_listing_for_cuda_runs(double, tmp_path):
    prefix = install(tmp_path / "prefix")
    (listing,) = (text for _, text in listings("docs/embedding.md", "CUDA"))
    (tmp_path / "user.c").write_text(f"""
        #include <emberjit/emberjit.h>
        #include <stdio.h>
        int main(void) {{
            ej_diag diag = {{EJ_OK}};
            float data[1000] = {{[999] = 1024}};
            {listing}
            printf("%d %g", diag.status, data[999]);
        }}
    """)
    (tmp_path / "halve.ej").write_text(
        "kernel halve(a: array(f32, 1)) { for i in a { a[i] /= 2 } }"
    )
    run("cc", tmp_path / "user.c", "-o", tmp_path / "user", *pkg_config_flags(prefix))
    assert run("env", "-C", tmp_path, "./user") == "0 1"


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


def test_the_libraries_export_the_header_and_nothing_else(prefix):
    def exported(name):
        listing = run("nm", "-D", "--defined-only", library_folder(prefix) / name)
        return {line.split()[-1] for line in listing.splitlines()}

    header = "".join(path.read_text() for path in (prefix / "include/emberjit").iterdir())
    declared = set(re.findall(r"^EJ_API [^(]*?\b(ej_\w+)\(", header, re.MULTILINE))
    assert exported("libemberjit.so") == declared
    assert exported("libemberjit_runtime.so") < declared
    assert exported("libemberjit_llvm.so") == {"ej_backend_entry"}
