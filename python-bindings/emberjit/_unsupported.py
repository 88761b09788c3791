"""The names of features that emberjit lacks. Mentioning one is harmless, and calling it raises."""

from types import ModuleType
from typing import Any, NoReturn

_FEATURES = {
    "subgroup operations": "simt.subgroup",
    "CUPTI's metrics, or scoped and memory profiles": "profiler.CuptiMetric"
    " profiler.get_predefined_cupti_metrics profiler.set_kernel_profiler_metrics"
    " profiler.collect_kernel_profiler_metrics profiler.print_memory_profiler_info"
    " profiler.print_scoped_profiler_info profiler.clear_scoped_profiler_info",
    "meshes": "Mesh MeshInstance mesh_local mesh_patch_idx",
    "quantised types": "BitpackedFields types.quant",
    "sparse layouts": "sparse activate append deactivate deactivate_all_snodes is_active length"
    " no_activate",
    "sparse matrices": "sparse_matrix_builder types.sparse_matrix_builder linalg.SparseCG"
    " linalg.SparseMatrix linalg.SparseMatrixBuilder linalg.SparseSolver",
    "windows or textures (GUI)": "GUI ui Texture rgb_to_hex hex_to_rgb types.texture"
    " types.rw_texture",
    "tools other than imread and imwrite": "tools.VideoManager tools.PLYWriter tools.write_vtk"
    " tools.imshow tools.imresize",
}


class Missing(ModuleType):
    """Stands for a function, a class or a whole module, so that a program still imports."""

    def __init__(self, name: str, feature: str) -> None:
        super().__init__(name)
        self.__path__, self._feature = [], feature

    def __getattr__(self, name: str) -> "Missing":
        if name.startswith("_"):
            raise AttributeError(name)
        member = Missing(f"{self.__name__}.{name}", self._feature)
        setattr(self, name, member)
        return member

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise NotImplementedError(
            f"emberjit does not support {self._feature}, which {self.__name__} needs"
        )


def attribute(module: str, name: str) -> Missing:
    """What a module of this package gives for a name that it does not define."""
    path = f"{module}.{name}".removeprefix("emberjit.")
    for feature, paths in _FEATURES.items():
        if path in paths.split():
            return Missing(f"ti.{path}", feature)
    raise AttributeError(f"module {module!r} has no attribute {name!r}")
