"""The exceptions of kernels. A running kernel also raises ZeroDivisionError."""


class CompilationError(Exception):
    """A kernel cannot be compiled. The message quotes each call on the way to the cause."""


class KernelSyntaxError(CompilationError, SyntaxError):
    """A kernel breaks a rule of the language."""


class KernelTypeError(CompilationError, TypeError):
    """An operand has the wrong type or shape."""


class KernelNameError(CompilationError, NameError):
    """A name is not defined where it is used."""


class ArgumentError(TypeError, ValueError, RuntimeError):
    """A kernel or an ndarray was given a value that does not suit it."""


class CallError(KernelSyntaxError, ArgumentError):
    """A call has too many arguments, too few, or one with an unknown name."""


class UnplacedFieldError(CompilationError, ArgumentError):
    """A kernel uses a field that has no memory."""


class KernelAssertionError(AssertionError, RuntimeError):
    """An `assert`, or another check, failed in a running kernel."""


class KernelIndexError(IndexError, KernelAssertionError):
    """An index is out of range, or there is not one for each axis."""


# gstaichi's, Taichi's and Quadrants' names. Their run-time and index errors are Python's own here.
GsTaichiCompilationError = TaichiCompilationError = QuadrantsCompilationError = CompilationError
GsTaichiSyntaxError = TaichiSyntaxError = QuadrantsSyntaxError = KernelSyntaxError
GsTaichiTypeError = TaichiTypeError = QuadrantsTypeError = KernelTypeError
GsTaichiNameError = TaichiNameError = QuadrantsNameError = KernelNameError
GsTaichiRuntimeTypeError = TaichiRuntimeTypeError = QuadrantsRuntimeTypeError = ArgumentError
GsTaichiAssertionError = TaichiAssertionError = QuadrantsAssertionError = KernelAssertionError
GsTaichiRuntimeError = TaichiRuntimeError = QuadrantsRuntimeError = RuntimeError
GsTaichiIndexError = TaichiIndexError = QuadrantsIndexError = IndexError
