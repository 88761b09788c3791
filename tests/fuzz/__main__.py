"""Runs the libFuzzer targets, seeded with what a part of the test suite puts in a cache."""

import argparse
import contextlib
import hashlib
import os
import re
import shutil
import sqlite3
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
TARGETS = ("text", "plan", "artifact", "manifest", "pack", "record", "bundle")
SEED_TESTS = ("control_flow", "dataclasses", "captured_values", "printing", "real_funcs")
MOST_SEED_BYTES = 8192
BUNDLES = ROOT / "tests/bundles"


def blob_at(data, offset):
    """A blob as base/bytes.h stores it, and the offset after it."""
    end = offset + 4 + struct.unpack_from("<I", data, offset)[0]
    return data[offset + 4 : end], end


def pack_records(pack):
    offset = 12
    while offset < len(pack):
        record, offset = blob_at(pack, offset)
        offset += 16
        yield record


def written_kernels():
    """The kernel text of the examples, the manual and the C tests."""
    yield from (path.read_bytes() for path in ROOT.glob("examples/**/*.ej"))
    yield from (ROOT / "docs/kernel-text.md").read_bytes().split(b"```")[1::2]
    for path in ROOT.glob("tests/c/*/*.c"):
        for literals in re.findall(rb'(?:"(?:[^"\\\n]|\\.)*"\s*)+', path.read_bytes()):
            text = re.sub(rb'"\s*\n\s*"', b"", literals.strip())[1:-1]
            text = text.replace(b"\\n", b"\n").replace(b'\\"', b'"')
            yield text if b"kernel" in text else b"kernel k(a: array(f32, 1), n: i32) {%s}" % text


def with_plans(kernels, scratch):
    """Each kernel that compiles, after its plan and a zero byte."""
    path = scratch / "seed.ej"
    command = [Path(sys.executable).with_name("emberjit"), "compile", path, "--emit", "plan"]
    for kernel in set(kernels):
        path.write_bytes(kernel)
        done = subprocess.run(command, capture_output=True, check=False)
        if done.returncode == 0:
            yield done.stdout + b"\0" + kernel
            yield b"\0" + kernel


def gather_seeds(scratch):
    tests = [ROOT / f"tests/python/test_{name}.py" for name in SEED_TESTS]
    subprocess.run(
        [sys.executable, "-m", "pytest", "-q", f"--basetemp={scratch}", *tests], check=True
    )
    database = max(scratch.rglob("*.sqlite"), key=lambda path: path.stat().st_size)
    pack = scratch / "seeds.pack"
    export = [sys.executable, "-m", "emberjit", "cache", "export", pack, "--dir", database.parent]
    subprocess.run(export, check=True)
    with contextlib.closing(sqlite3.connect(database)) as connection:
        artifacts, manifests, stages, facts = (
            [data for (data,) in connection.execute(f"SELECT {column}")]
            for column in (
                "data FROM artifacts",
                "data FROM manifests",
                "data FROM stages",
                "facts FROM misses",
            )
        )
    kernels = [*written_kernels(), *(blob_at(data, 0)[0][:-1] for data in stages)]
    return {
        "text": kernels,
        "plan": [*with_plans(kernels, scratch)],
        "artifact": artifacts,
        "manifest": manifests + stages + facts,
        "pack": [pack.read_bytes()[:MOST_SEED_BYTES], *pack_records(pack.read_bytes())],
        "record": [blob_at(data, blob_at(data, 16)[1])[0] for data in manifests],
    }


def write_seeds(corpora):
    with tempfile.TemporaryDirectory() as scratch:
        for target, seeds in gather_seeds(Path(scratch)).items():
            (corpora / target).mkdir(parents=True)
            for seed in seeds:
                if len(seed) <= MOST_SEED_BYTES:
                    (corpora / target / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


def prepare_bundle(build):
    """The kept bundles' files as seeds, which are larger than others, and a copy to write in."""
    corpus = build / "corpora/bundle"
    corpus.mkdir(parents=True, exist_ok=True)
    for path in [*BUNDLES.rglob("*.yaml"), *BUNDLES.rglob("*.ejstage")]:
        shutil.copy(path, corpus)
    copy = shutil.copytree(BUNDLES / "format1/steady", build / "steady", dirs_exist_ok=True)
    return {"EMBERJIT_FUZZ_BUNDLE": str(copy)}


def write_words(build):
    """A dictionary of the operations' names and of the code in the manual."""
    words = re.findall(r'X\(\w+, +"(\w+)"', (ROOT / "include/emberjit/ops.h").read_text())
    words = [f"{name}(" for name in words]
    words += re.findall(r'`([^`"\\\n]{1,60})`', (ROOT / "docs/kernel-text.md").read_text())
    path = build / "text.dict"
    path.write_text("".join(f'"{word}"\n' for word in words if word.isascii()))
    return path


def fuzz(build, target, seconds):
    log = build / f"{target}.log"
    command = [
        build / f"bin/fuzz_{target}",
        build / "corpora" / target,
        f"-max_total_time={seconds}",
        f"-max_len={MOST_SEED_BYTES * (5 if target == 'bundle' else 1)}",
        f"-artifact_prefix={build}/{target}-",
        "-timeout=60",
        *([f"-dict={write_words(build)}"] if target in ("text", "plan") else []),
    ]
    # CPython keeps what it allocates as it starts, and its own allocator would hide overruns.
    python = (
        {"ASAN_OPTIONS": "detect_leaks=0", "PYTHONMALLOC": "malloc"} if target == "record" else {}
    )
    bundle = prepare_bundle(build) if target == "bundle" else {}
    with log.open("w") as output:
        status = subprocess.run(
            command, env=os.environ | python | bundle, stderr=output, check=False
        ).returncode
    ending = log.read_text(errors="replace").splitlines()[-1]
    print(f"{target}: {f'FAILED, see {log}' if status else ending}", flush=True)
    return status == 0


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="where the targets were built")
    parser.add_argument("--seconds", type=int, default=300, help="for each target")
    parser.add_argument("--only", choices=TARGETS, action="append")
    arguments = parser.parse_args()
    if not (arguments.build / "corpora").exists():
        write_seeds(arguments.build / "corpora")
    results = [fuzz(arguments.build, name, arguments.seconds) for name in arguments.only or TARGETS]
    sys.exit(not all(results))


main()
