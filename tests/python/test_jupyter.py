"""Kernels in the cells of a real Jupyter kernel, which is reached through Unix sockets."""

import contextlib
import os
import tempfile
import textwrap

import pytest

manager = pytest.importorskip("jupyter_client.manager")

DEFINITIONS = """
    import numpy as np
    import emberjit as ti
    ti.init(arch=ti.cpu)

    @ti.func
    def scale(x):
        return 2 * x
"""

KERNEL = """
    @ti.kernel
    def show(a: ti.types.ndarray(), i: ti.i32) -> ti.i32:
        print("element", i, "scales to", scale(a[i]))
        return a[i]

    values = np.arange(5, 9, dtype=np.int32)
"""


class Notebook:
    def __init__(self, kernel, client):
        self.kernel, self.client = kernel, client

    def run(self, cell, on_print=lambda: None):
        """Gives what the cell shows: its prints, then its value or its error."""
        shown = []

        def show(message):
            kind, content = message["msg_type"], message["content"]
            if kind == "stream":
                shown.append(content["text"])
                on_print()
            elif kind == "execute_result":
                shown.append(content["data"]["text/plain"])
            elif kind == "error":
                shown.append(f"{content['ename']}: {content['evalue']}")

        self.client.execute_interactive(textwrap.dedent(cell), output_hook=show, timeout=120)
        return "".join(shown)


@contextlib.contextmanager
def notebook(cache):
    with tempfile.TemporaryDirectory() as folder:  # short enough for the path of a socket
        kernel = manager.KernelManager(
            transport="ipc", ip=f"{folder}/socket", connection_file=f"{folder}/kernel.json"
        )
        kernel.kernel_spec_manager.kernel_dirs = []  # which leaves this Python's
        kernel.start_kernel(
            cwd=folder, env=os.environ | {"EMBERJIT_CACHE_DIR": str(cache), "IPYTHONDIR": folder}
        )
        client = kernel.client()
        try:
            client.start_channels()
            client.wait_for_ready(timeout=120)
            opened = Notebook(kernel, client)
            assert opened.run(DEFINITIONS) == opened.run(KERNEL) == ""
            yield opened
        finally:
            client.stop_channels()
            kernel.shutdown_kernel(now=True)


def test_cells_print_fail_change_and_hit_the_cache_after_a_restart(tmp_path):
    with notebook(tmp_path) as cells:
        assert cells.run("print('before'); show(values, 1)") == "before\nelement 1 scales to 12\n6"

        error = cells.run("show(values, 4)")
        assert "IndexError" in error and 'print("element", i, "scales to", scale(a[i]))' in error

        assert cells.run("@ti.func\ndef scale(x):\n    return 3 * x") == ""
        assert cells.run("show(values, 1)") == "element 1 scales to 18\n6"

        error = cells.run("@ti.kernel\ndef wrong():\n    x = missing + 1\nwrong()")
        assert error.startswith("KernelNameError") and "x = missing + 1" in error

    with notebook(tmp_path) as cells:
        assert cells.run("show(values, 0)") == "element 0 scales to 10\n5"
        assert cells.run("ti.cache.stats()['source_hits']") == "1"


def test_the_stop_button_ends_a_long_loop(tmp_path):
    cell = """
        import threading

        @ti.kernel
        def spin(count: ti.i64) -> ti.f32:
            total = 0.0
            for i in range(count):
                total += ti.sin(ti.f32(i))
            return total

        spin(1)
        threading.Timer(0.2, print, ["running"], {"end": "", "flush": True}).start()
        spin(10**15)
    """
    with notebook(tmp_path) as cells:
        assert "KeyboardInterrupt" in cells.run(cell, on_print=cells.kernel.interrupt_kernel)
        assert cells.run("show(values, 0)") == "element 0 scales to 10\n5"
