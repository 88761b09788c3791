"""Names the hardware. Run as a module, it prints the title of a run on this machine's GPU."""

import ctypes
import sys
from pathlib import Path


def describe_cpu() -> dict[str, str]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    facts = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    vectors = "AVX-512" if "avx512vl" in facts["flags"].split() else "AVX2"
    return {
        "title": f"emberjit on {facts['model name']}",
        "cpu": facts["model name"],
        "vectors": vectors,
    }


def describe_gpu() -> dict[str, str]:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        sys.exit(f"A GPU run needs NVIDIA's driver: {error}")
    name = ctypes.create_string_buffer(256)
    if status := driver.cuInit(0) or driver.cuDeviceGetName(name, len(name), 0):
        sys.exit(f"A GPU run needs a device, but the CUDA driver gave error {status}")
    device = name.value.decode()
    is_double = "double" in device.lower()
    title = f"NOT A GPU RUN: a rehearsal on {device}" if is_double else f"emberjit on {device}"
    return {"title": title, "device": device}


if __name__ == "__main__":
    print(describe_gpu()["title"])
