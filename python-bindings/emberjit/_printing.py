"""`text % values`, for values that are known only when the kernel runs."""

import re
from typing import Any

from emberjit import _native

_CONVERSION = re.compile(r"%([-+ #0-9.]*[lh]*[a-zA-Z%])")


def percent(text: str, values: Any) -> str:
    pending = list(values) if isinstance(values, tuple) else [values]
    wanted = sum(found != "%" for found in _CONVERSION.findall(text))
    if wanted != len(pending):
        raise TypeError(f"the format needs {wanted} values, but got {len(pending)}")

    def convert(found: re.Match[str]) -> str:
        if found[1] == "%":
            return "%"
        value = pending.pop(0)
        if isinstance(value, _native.KernelValue):
            return format(value, found[1].removesuffix("s"))
        return found[0] % (value,)

    return _CONVERSION.sub(convert, text)
