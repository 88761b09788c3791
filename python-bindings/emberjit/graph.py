"""The statements of a `@ti.kernel(graph=True)`: see docs/graphs.md."""

from emberjit._graph import do_while, parallel, parallel_context

__all__ = ["do_while", "parallel", "parallel_context"]
