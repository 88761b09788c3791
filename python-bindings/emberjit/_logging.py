"""Messages on standard error, filtered by the option `log_level`."""

import sys
from collections.abc import Callable

from emberjit import _options
from emberjit._session import cfg

TRACE, DEBUG, INFO, WARN, ERROR, CRITICAL = _options.LOG_LEVELS


def set_logging_level(level: str) -> None:
    """Hides messages below `level` until the next `ti.init` or `ti.reset`."""
    vars(cfg)["log_level"] = _options.log_level(level)


def is_logging_effective(level: str) -> bool:
    """Whether a message of this level is shown."""
    rank = _options.LOG_LEVELS.index
    return rank(_options.log_level(level)) >= rank(cfg.log_level)


# Programs that replace the functions below call this by name to restore them.
def _get_logging(level: str) -> Callable[..., None]:
    def log(message: str, *arguments: object, **keywords: object) -> None:
        if is_logging_effective(level):
            text = message.format(*arguments, **keywords) if arguments or keywords else message
            print(f"[emberjit {level}]", text, file=sys.stderr)

    return log


trace, debug, info, warn, error, critical = map(_get_logging, _options.LOG_LEVELS)


def miss_logger() -> Callable[[str], None] | None:
    """What takes the explanation of a cache miss, if that is shown. It quotes users' values."""
    if not is_logging_effective(DEBUG):
        return None
    return lambda line: debug("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line))
