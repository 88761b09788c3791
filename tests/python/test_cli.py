"""The `emberjit` command."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

COMMAND = Path(sys.executable).with_name("emberjit")

KERNELS = """
kernel halve(a: array(f32, 1)) {
    for i in a { a[i] = a[i] * 0.5 }
}
kernel pick(a: array(i32, 1), i: i32) -> i32 { return a[i] }
"""

PROGRAM = """
    @ti.kernel
    def answer() -> ti.i32:
        return 42

    def main():
        return answer()
"""


@pytest.fixture
def cli(project):
    """Runs the command on the project's cache, and gives its output, or its error if it fails."""

    def run(*arguments, status=0, **variables):
        child = subprocess.run(
            [COMMAND, *arguments],
            env=project.environment | variables,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        assert child.returncode == status, child.stderr
        assert not (child.stdout if status else child.stderr)
        return child.stderr if status else child.stdout

    return run


@pytest.fixture
def kernels(tmp_path):
    path = tmp_path / "kernels.ej"
    path.write_text(KERNELS)
    return path


def test_help_and_version(cli):
    assert cli("--help").startswith("usage: emberjit cache stats")
    assert re.fullmatch(r"emberjit \d+\.\d+\.\d+\n", cli("--version"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "expected a command"),
        ("launch", "unknown command 'launch'"),
        ("cache", "stats, list or clear"),
        ("cache clear now", "unexpected argument 'now'"),
        ("cache stats --yaml", "unknown flag '--yaml'"),
        ("cache stats --emit ir", "are for compile"),
        ("compile --emit ir", "needs a file"),
        ("compile k.ej", "needs --emit ir"),
        ("compile k.ej --emit", "--emit needs a value"),
        ("compile k.ej --emit spirv", "needs --emit ir"),
        ("compile k.ej --emit ir --target arm", "but got 'arm'"),
        ("compile k.ej --emit ir --option debug", "NAME=VALUE"),
        ("compile k.ej --emit ir --option speed=1", "no option 'speed'"),
    ],
)
def test_a_mistake_in_the_command_line(cli, arguments, message):
    assert message in cli(*arguments.split(), status=2)


def test_a_missing_cache_is_empty_and_stays_missing(cli, project):
    figures = ("source_hits", "ir_hits", "compiles", "store_errors", "entries", "bytes")
    expected = dict.fromkeys(figures, 0) | {"path": str(project.cache)}
    assert json.loads(cli("cache", "stats", "--json")) == expected
    assert json.loads(cli("cache", "list", "--json")) == []
    assert cli("cache", "list") == cli("cache", "clear") == ""
    assert not project.cache.exists()


def test_the_cache_of_python_processes_is_counted_listed_and_cleared(cli, project):
    project.write(main=PROGRAM)
    for _ in range(3):
        project.run()
    stats = json.loads(cli("cache", "stats", "--json"))
    assert (stats["compiles"], stats["source_hits"], stats["entries"]) == (1, 2, 1)
    assert re.search(r"^source_hits +2 ", cli("cache", "stats"), re.MULTILINE)

    [entry] = json.loads(cli("cache", "list", "--json"))
    assert entry["kernel_name"] == "answer"
    assert entry["bytes"] == stats["bytes"] > 0
    assert re.search(rf"^{entry['id']} .* answer$", cli("cache", "list"), re.MULTILINE)

    cli("cache", "clear")
    assert json.loads(cli("cache", "stats", "--json"))["entries"] == 0
    assert project.run().compiles == 1


def test_a_damaged_cache_is_cleared(cli, project):
    project.write(main=PROGRAM)
    project.run()
    [database] = project.cache.iterdir()
    database.write_bytes(b"not a database" * 1000)
    cli("cache", "clear")
    assert json.loads(cli("cache", "list", "--json")) == []


def test_an_unusable_cache_is_a_failure(cli, project):
    project.cache.write_text("a file")
    assert f"cannot use the cache in {project.cache}" in cli("cache", "stats", status=1)


def test_names_are_escaped(cli, tmp_path):
    folder = os.fspath(tmp_path / 'a"b\\c\x1b[2J\n\x9bé')
    assert json.loads(cli("cache", "stats", "--json", EMBERJIT_CACHE_DIR=folder))["path"] == folder
    assert not re.search("[\x1b\x9b]", cli("cache", "stats", EMBERJIT_CACHE_DIR=folder))


def test_printed_ir_has_the_chosen_kernels_and_compiles_again(cli, project, kernels):
    everything = cli("compile", kernels, "--emit", "ir")
    assert re.findall(r"kernel (\w+)", everything) == ["halve", "pick"]
    one = cli("compile", kernels, "--emit", "ir", "--kernel", "pick")
    assert re.findall(r"kernel (\w+)", one) == ["pick"]
    kernels.write_text(everything)
    assert "define " in cli("compile", kernels, "--emit", "llvm")
    assert not project.cache.exists()


@pytest.mark.parametrize(
    ("name", "lanes", "register"), [("sse4.2", 4, "xmm"), ("avx2", 8, "ymm"), ("avx512", 16, "zmm")]
)
def test_any_target_can_be_shown_on_any_cpu(cli, kernels, name, lanes, register):
    command = ("compile", kernels, "--kernel", "halve", "--target", name, "--emit")
    assert f"<{lanes} x float>" in cli(*command, "llvm")
    assert max(re.findall("[xyz]mm", cli(*command, "asm"))) == register


def test_options_change_the_code(cli, kernels):
    command = ("compile", kernels, "--kernel", "pick", "--emit", "ir")
    assert "check_index" in cli(*command)
    assert "check_index" not in cli(*command, "--option", "check_out_of_bound=0")


def test_a_mistake_in_a_file_is_quoted(cli, kernels):
    kernels.write_text("kernel k() -> i32 {\n    return nobody\n}\n")
    message = cli("compile", kernels, "--emit", "ir", status=1)
    assert message.startswith(f"{kernels}:2:12: ")
    assert message.endswith("        return nobody\n               ^^^^^^\n")


def test_a_file_that_gives_no_kernel_is_a_failure(cli, kernels, tmp_path):
    assert "other" in cli("compile", kernels, "--emit", "ir", "--kernel", "other", status=1)
    assert "cannot open" in cli("compile", tmp_path / "absent.ej", "--emit", "ir", status=1)
    assert "cannot read" in cli("compile", tmp_path, "--emit", "ir", status=1)
    os.truncate(kernels, 17 << 20)
    assert "over the limit of 16 MiB" in cli("compile", kernels, "--emit", "ir", status=1)
    kernels.write_text("")
    assert "expected a kernel" in cli("compile", kernels, "--emit", "ir", status=1)
