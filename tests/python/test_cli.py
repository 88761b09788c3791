"""The `emberjit` command."""

import contextlib
import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

import emberjit

COMMAND = Path(sys.executable).with_name("emberjit")

CACHE_COMMANDS = ("stats", "list", "show", "why", "verify", "prune", "clear", "export", "import")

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

    @ti.kernel
    def half(x: ti.f32) -> ti.f32:
        return x * 0.5

    def main():
        return half(3.0) + answer()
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
        assert bool(child.stderr) == bool(status)
        return child.stderr if status else child.stdout

    return run


@pytest.fixture
def kernels(tmp_path):
    path = tmp_path / "kernels.ej"
    path.write_text(KERNELS)
    return path


@pytest.fixture
def ask(cli):
    """Runs a cache command, and gives what it prints as JSON."""
    return lambda *arguments, **settings: json.loads(cli("cache", *arguments, "--json", **settings))


@pytest.fixture
def warm(project):
    """A project whose two kernels are in the cache."""
    project.write(main=PROGRAM)
    project.run()
    return project


def database_of(project):
    [database] = project.cache.glob("*.sqlite")
    return database


def meddle(project, statement, *values):
    with contextlib.closing(sqlite3.connect(database_of(project))) as connection, connection:
        connection.execute(statement, values)


def test_help_and_version(cli):
    assert all(f"cache {name} " in cli("--help") for name in CACHE_COMMANDS)
    prune = cli("cache", "prune", "--help")
    assert prune.startswith("usage: emberjit cache prune")
    assert "--dry-run" in prune
    assert "--zero" not in prune
    assert re.fullmatch(r"emberjit \d+\.\d+\.\d+\n", cli("--version"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "expected a command"),
        ("launch", "unknown command 'launch'"),
        ("cache", "cache needs stats, list"),
        ("cache clear now", "unexpected argument 'now'"),
        ("cache clear --dry-run", "cache clear does not take --dry-run"),
        ("cache clear --dir=", "--dir needs a folder"),
        ("cache stats --yaml", "unknown flag '--yaml'"),
        ("cache show", "cache show needs KERNEL|ID"),
        ("cache export a b", "unexpected argument 'b'"),
        ("cache prune", "needs --max-size or --older-than"),
        ("cache prune --max-size -1", "needs a size"),
        ("cache prune --max-size 1,5G", "needs a size"),
        ("cache prune --max-size nan", "needs a size"),
        ("cache prune --max-size 99999999T", "needs a size"),
        ("cache prune --older-than 30", "needs an age"),
        ("compile --emit ir", "compile needs FILE.ej"),
        ("compile k.ej --emit", "--emit needs a value"),
        ("compile k.ej --emit spirv", "there is no stage 'spirv'"),
        ("compile k.ej --target arm", "but got 'arm'"),
        ("compile k.ej --option debug", "NAME=VALUE"),
        ("compile k.ej --option speed=1", "no option 'speed'"),
    ],
)
def test_a_mistake_in_the_command_line(cli, arguments, message):
    assert message in cli(*arguments.split(), status=2)


def test_a_missing_cache_is_empty_and_stays_missing(cli, ask, project):
    stats = ask("stats", "--zero")
    assert (stats.pop("path"), stats.pop("limit_bytes")) == (str(project.cache), 1 << 30)
    assert not any(stats.pop("misses").values())
    assert not any(stats.values())
    assert (
        ask("list") == ask("why") == ask("prune", "--max-size=0", "--dry-run")["would_remove"] == []
    )
    assert ask("verify")["entries"] == ask("clear")["entries"] == 0
    assert cli("cache", "list") == cli("cache", "why") == ""
    assert not project.cache.exists()


def test_the_work_of_processes_is_counted_until_it_is_zeroed(cli, ask, warm):
    for _ in range(3):
        warm.run()
    stats, entries = ask("stats"), ask("list")
    assert (stats["compiles"], stats["source_hits"], stats["hit_rate"]) == (2, 6, 0.75)
    assert stats["misses"]["first_use"] == sum(stats["misses"].values()) == stats["entries"] == 2
    assert stats["saved_s"] == pytest.approx(3 * sum(entry["compile_s"] for entry in entries))
    assert 0 < sum(entry["bytes"] for entry in entries) == stats["bytes"] < stats["file_bytes"]
    table = cli("cache", "stats", "--zero")
    for line in (r"hit rate +75\.0% ", "source_hits +6 ", "  first_use +2 "):
        assert re.search(f"^{line}", table, re.MULTILINE)
    assert (ask("stats")["source_hits"], ask("stats")["entries"]) == (0, 2)


def test_entries_are_listed_and_cleared(cli, ask, warm):
    assert [entry["kernel_name"] for entry in ask("list")] == ["main.answer", "main.half"]
    [entry] = ask("list", "half")
    assert ask("list", "main.half") == [entry]
    assert ask("list", "alf") == ask("list", "%") == ask("list", "' OR ''='") == []
    assert re.search(rf"^{entry['id']} .* main\.half$", cli("cache", "list"), re.MULTILINE)
    assert cli("cache", "clear").startswith("removed 2 entries, ")
    assert ask("list") == ask("why") == []
    assert warm.run().compiles == 2


def test_an_entry_is_shown_by_its_name_or_its_id(cli, ask, warm):
    [entry] = ask("list", "half")
    shown = cli("cache", "show", "half")
    assert "return x * 0.5" in shown
    assert ask("show", entry["id"][:8]) == entry | {"text": shown}
    assert "no kernel or id 'third'" in cli("cache", "show", "third", status=1)


def test_llvm_and_assembly_are_shown_from_the_bitcode(cli, warm):
    assert re.search(r"fmul .*float .*5\.0+e-01", cli("cache", "show", "half", "--emit", "llvm"))
    assert "mulss" in cli("cache", "show", "half", "--emit", "asm")
    assert "has no PTX" in cli("cache", "show", "half", "--emit", "ptx", status=1)
    assert "the stages of an entry" in cli("cache", "show", "half", "--emit", "loops", status=1)


def test_why_gives_the_newest_miss_first(cli, ask, warm):
    warm.write(main=PROGRAM.replace("x * 0.5", "x / 2"))
    warm.run()
    misses = [(miss["reason"], miss["cause"]) for miss in ask("why", "half")]
    assert misses == [("source", "its source changed"), ("first_use", "the cache had not seen it")]
    assert "main.half was recompiled because its source changed\n" in cli("cache", "why")
    assert "no miss of a kernel 'third'" in cli("cache", "why", "third", status=1)


def test_pruning_by_size_and_by_age(cli, ask, warm):
    newer, older = ask("list")
    dry = ask("prune", "--max-size", str(newer["bytes"]), "--dry-run")
    assert dry == {
        "would_remove": [older],
        "is_dry_run": True,
        "entries": 1,
        "bytes": older["bytes"],
    }
    assert "\nwould remove 2 entries, " in cli("cache", "prune", "--max-size=0.5K", "--dry-run")
    assert ask("prune", "--max-size=1MiB", "--older-than=1h")["entries"] == 0
    meddle(
        warm, "UPDATE entries SET used_us = used_us - 3 * 86400e6 WHERE kernel_name = 'main.half'"
    )
    assert ask("prune", "--older-than=4d")["entries"] == 0
    assert cli("cache", "prune", "--older-than=2d").startswith("removed 1 entry, ")
    assert ask("list") == [newer]
    assert warm.run().compiles == 1
    assert ask("why", "half")[0]["reason"] == "removed"


def test_verifying_fails_once_for_each_damage(cli, ask, warm):
    assert cli("cache", "verify") == "checked 2 entries\n"
    meddle(warm, "UPDATE artifacts SET data = zeroblob(9) WHERE rowid = 1")
    assert "entries: 1, manifests: 0" in cli("cache", "verify", status=1)
    assert ask("verify")["entries"] == 1
    database_of(warm).write_bytes(b"not a database" * 1000)
    assert "the database was damaged" in cli("cache", "verify", status=1)
    assert ask("verify")["entries"] == 0


def test_a_pack_warms_another_folder(cli, ask, warm, tmp_path):
    pack, other = tmp_path / "kernels.pack", tmp_path / "other"
    assert ask("export", pack) == {"entries": 2}
    assert cli("cache", "import", pack, "--dir", other) == "imported 2 entries\n"
    shutil.rmtree(warm.cache)
    other.rename(warm.cache)
    assert warm.run().source_hits == 2

    pack.write_bytes(pack.read_bytes()[:-1])
    assert "damaged or cut short" in cli("cache", "import", pack, status=1)
    assert "is not a pack" in cli("cache", "export", database_of(warm), status=1)
    assert "cannot write" in cli("cache", "export", other / "absent.pack", status=1)
    assert len(ask("list")) == 2


def test_a_read_only_cache_stands_behind_the_writable_one(ask, warm, tmp_path):
    image = warm.cache.rename(tmp_path / "image")
    assert warm.run(offline_cache_read_only_path=str(image)).source_hits == 2
    warm.environment["EMBERJIT_READ_ONLY_CACHE_DIR"] = str(image)
    warm.edit("main", "return 42", "return 43")
    run = warm.run()
    assert (run.source_hits, run.compiles, warm.run().source_hits) == (1, 1, 2)
    assert [miss["reason"] for miss in ask("why")] == ["source"]
    assert (ask("stats")["read_only_path"], len(ask("list", "--dir", image))) == (str(image), 2)


def make_another_build(folder):
    """Copies the package, with another id in its binaries."""
    package = shutil.copytree(Path(emberjit.__file__).parent, folder / "emberjit")
    [own_id] = set(re.findall(rb"\0([0-9a-f]{64})\0", (package / "libemberjit.so").read_bytes()))
    for binary in package.glob("*.so"):
        binary.write_bytes(binary.read_bytes().replace(own_id, own_id[::-1]))


def test_two_builds_share_a_folder_but_no_code(ask, warm, tmp_path):
    ask("export", tmp_path / "own.pack")
    make_another_build(tmp_path / "other")
    own = warm.environment
    warm.environment = own | {"PYTHONPATH": str(tmp_path / "other")}
    assert (warm.run().compiles, warm.run().source_hits) == (2, 2)
    warm.environment = own
    assert warm.run().source_hits == 2
    assert ask("why", "half")[0]["reason"] == "build"
    assert [entry["is_of_this_build"] for entry in ask("list", "half")] == [True, False]
    command = [tmp_path / "other/emberjit/emberjit", "cache", "import", tmp_path / "own.pack"]
    refusal = subprocess.run(command, env=own, capture_output=True, text=True, check=False)
    assert "from another build" in refusal.stderr


def test_a_damaged_cache_is_cleared(cli, ask, warm):
    database_of(warm).write_bytes(b"not a database" * 1000)
    cli("cache", "clear")
    assert ask("list") == []


def test_an_unusable_cache_is_a_failure(cli, project):
    project.cache.write_text("a file")
    assert f"cannot use the cache in {project.cache}" in cli("cache", "stats", status=1)


def test_names_are_escaped(cli, ask, warm, tmp_path):
    name = 'a"b\\c\x1b[2J\n\x9bé\u202e\udcff'
    meddle(warm, "UPDATE entries SET kernel_name = ?1, target = ?1", os.fsencode(name))
    meddle(warm, "UPDATE misses SET kernel_name = ?1, cause = ?1", os.fsencode(name))
    folder = os.fspath(tmp_path / name)
    assert ask("stats", "--dir", folder)["path"] == folder
    assert (
        ask("list")[0]["kernel_name"] == ask("list")[0]["target"] == ask("why")[0]["cause"] == name
    )
    shown = [cli("cache", *words) for words in (["stats", "--dir", folder], ["list"], ["why"])]
    shown += [cli("cache", "show", name[1:], status=1), cli(name, status=2)]
    assert not re.search("[\x1b\x9b\u202e]", "".join(shown))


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


def test_threads_and_shared_arrays_compile_to_ptx(cli, kernels):
    kernels.write_text("""
        kernel reverse(a: array(f32, 1)) {
            for i in a block_dim 64 {
                let tile, t = shared(0, f32, 64), thread_idx()
                tile[t] = a[i]
                block_sync()
                a[i] = tile[63 - t]
            }
        }""")
    kernels.write_text(cli("compile", kernels, "--target", "sm_90"))
    ptx = json.loads(cli("compile", kernels, "--emit", "ptx", "--json"))["text"]
    assert re.search(
        r"st\.(volatile\.)?shared.*bar(rier)?\.(red|sync).*ld\.(volatile\.)?shared", ptx, re.DOTALL
    )
    assert "arch=cuda" in cli("compile", kernels, status=1)


def test_a_long_compile_shows_progress_on_a_terminal(tmp_path):
    controller, terminal = os.openpty()
    os.mkfifo(slow := tmp_path / "slow.ej")
    command = [COMMAND, "compile", slow.name]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=terminal):
        shown = os.read(controller, 4096)
        slow.write_text(KERNELS)
    os.write(terminal, b"$")
    while not shown.endswith(b"$"):
        shown += os.read(controller, 4096)
    os.close(controller)
    os.close(terminal)
    assert b"\r\x1b[Kemberjit: compiling slow.ej (1 s)" in shown
    assert shown.endswith(b"\r\x1b[K$")


def test_each_loop_is_described_by_its_line(cli, kernels):
    command = ("compile", kernels, "--kernel", "halve", "--target", "avx2", "--emit", "loops")
    assert re.fullmatch(r"kernel halve\n  line 3: .*8 lanes.*\n", cli(*command))
