"""A compiled function: which program serves a call, and when to trace another."""

import functools
import threading
from collections.abc import Callable
from importlib.util import find_spec
from types import MethodType
from typing import Any, overload

from tinygrad_nn.compiler.capture import Capture
from tinygrad_nn.compiler.entry import DUE, FAILED, MISS, Declined, Entry
from tinygrad_nn.compiler.hazards import NotFinite
from tinygrad_nn.compiler.place import ATOMS
from tinygrad_nn.compiler.reach import Reach
from tinygrad_nn.engine import trees
from tinygrad_nn.engine.mode import mode
from tinygrad_nn.ops.op import Recorder
from tinygrad_nn.origin import warn_user
from tinygrad_nn.tracing.recording import WrongGuess
from tinygrad_nn.tracing.tracer import TraceError, Tracer

BACKENDS = ("auto", "numpy", "numba")
MOST_PROGRAMS = 32
_MOST_ATTEMPTS = 8  # programs that may run, only to find that a branch went the other way
_FIRST_COMPILES = 8  # after these, a program must be used a few times before Numba compiles it
_FEW_CALLS = 20
_CALLS_PER_TRACE = 50  # once the first traces are spent, each further one must be earned

_tracing: set[int] = set()  # the thread that is tracing, if any
_one_trace_at_a_time = threading.RLock()  # a trace borrows whatever its function can reach


class EagerWarning(UserWarning):
    """A compiled function gave the right result by running eagerly, and so no faster.

    >>> import warnings
    >>> total = tn.jit(lambda x: x.sum())
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     totals = [total(np.ones(n)) for n in range(50)]  # another shape each time
    >>> caught[0].category is tn.EagerWarning
    True
    """


class Compiled:
    """What `tn.jit` returns. Call it as you would the function, which is `.__wrapped__`.

    >>> double = tn.jit(lambda x: 2 * x)
    >>> double(np.ones(2)), double.backend
    (array([2., 2.]), 'numpy')
    """

    __wrapped__: Callable[..., Any]

    def __init__(self, f: Callable[..., Any], backend: str, expected_calls: int = 0) -> None:
        """A caller who knows how many calls will follow lets "auto" decide at the first."""
        if not callable(f):
            raise TypeError(f"jit needs a function, not {type(f).__name__}")
        if backend not in BACKENDS:
            raise ValueError(f"backend must be 'auto', 'numpy' or 'numba', not {backend!r}")
        if backend != "numpy" and find_spec("numba") is None:
            if backend == "numba":
                raise ImportError("backend='numba' needs Numba: install it, or the extra `fast`")
            backend = "numpy"
        functools.update_wrapper(self, f, updated=())
        self._backend, self._expected_calls = backend, expected_calls
        self._entries: list[Entry] = []  # the most recently used first
        self._latest: Callable[[Any, Any], Any] = _miss
        self._lock = threading.RLock()
        self._seen: dict[str, Any] = {}
        self._changing: set[str] = set()
        self._other_calls, self._has_warned = 0, False
        self.traces = 0
        """How many times the function has been traced."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Give what the function would, and do to tensors and optimisers what it would."""
        # A trace must see each op, and must not wait for a thread that is waiting to trace.
        if _tracing and threading.get_ident() in _tracing:
            return self.__wrapped__(*args, **kwargs)
        with self._lock:
            result = self._latest(args, kwargs)
            if type(result) is not Declined:
                return result
            return self._call_another(result, args, kwargs)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        return Compiled, (self.__wrapped__, self._backend)

    @property
    def source(self) -> str:
        """The generated code of the program that ran last."""
        return self._last_entry().source

    @property
    def backend(self) -> str:
        """The back end of the program that ran last: "numpy" or "numba"."""
        return "numba" if self._last_entry().native else "numpy"

    def _last_entry(self) -> Entry:
        if not self._entries:
            raise RuntimeError("there is no generated code yet: call the function first")
        return self._entries[0]

    def _call_another(self, declined: Declined, args: Any, kwargs: Any) -> Any:
        if mode.transforms or _has_tracers(args, kwargs):
            return self.__wrapped__(*args, **kwargs)  # whoever is recording must see each op
        attempts = 0
        for i, entry in enumerate(self._entries):
            result = entry.call(args, kwargs) if i else declined  # the first has had its turn
            if type(result) is not Declined:
                self._keep([entry, *(other for other in self._entries if other is not entry)])
                return result
            declined, attempts = result, attempts + result.ran
            if declined is DUE:
                self._keep([other for other in self._entries if other is not entry])
            if declined is DUE or declined.error or attempts == _MOST_ATTEMPTS:
                break

        # A branch that has just gone another way may be a test for NaN, so then do not guess.
        is_due, defers = declined is DUE, not attempts
        why = None if declined.error else self._trace(args, kwargs, is_due, defers)
        if isinstance(why, Entry):
            self._keep([why, *self._entries])
            result = why.call(args, kwargs)
            if type(result) is not Declined:
                return result
            if result is DUE or (result is FAILED and why.has_guesses):
                return self._call_another(result, args, kwargs)
            declined, why = result, None
        # Nothing has been changed yet, so the function itself can give its result or its error.
        self._other_calls += 1
        try:
            result = self.__wrapped__(*args, **kwargs)
        except Exception as error:
            error.__context__ = error.__context__ or declined.error
            raise
        why = f"its generated code raised {declined.error!r}" if declined.error else why
        if why and not self._has_warned:
            self._has_warned = True
            warn_user(f"this compiled function ran eagerly, because {why}", EagerWarning)
        return result

    def _keep(self, entries: list[Entry]) -> None:
        del entries[MOST_PROGRAMS:]
        self._other_calls += sum(e.variables["calls"] for e in self._entries if e not in entries)
        self._entries, self._latest = entries, entries[0].call if entries else _miss

    def _trace(self, args: Any, kwargs: Any, is_due: bool, defers: bool) -> Entry | str | None:
        """Make a program for this call, or say why it must run eagerly."""
        calls = self._other_calls + sum(entry.variables["calls"] for entry in self._entries)
        if self.traces >= MOST_PROGRAMS + calls // _CALLS_PER_TRACE:
            return "its shapes, settings or branches change too often to be worth tracing"
        self.traces += 1
        asks_numba = self._backend == "numba" and self.traces <= _FIRST_COMPILES
        native = asks_numba or (is_due and self._backend != "numpy")
        try:
            capture = self._capture(args, kwargs, native, defers)
        except WrongGuess:
            return self._trace(args, kwargs, is_due, defers=False)
        except TraceError:
            self.traces -= 1  # or a function that is refused often enough would run after all
            raise
        except NotFinite:
            self._has_warned = True  # the NaN is the news
            return None
        except Exception as error:  # most likely a mistake, which will be raised again eagerly
            return f"tracing it raised {error!r}"
        return self._build(capture)

    def _build(self, capture: Capture) -> Entry:
        """Write the code. A NumPy entry may get a limit, after which it is due for Numba."""
        name = getattr(self, "__name__", "step")
        if capture.native:
            try:
                return Entry(capture, name, native=True)
            except Exception as error:  # such as a Numba too old for this NumPy; the run can go on
                if self._backend == "numba":
                    raise
                self._backend = "numpy"
                warn_user(f"tn.jit stays on NumPy, because Numba raised {error!r}", UserWarning)
        entry = Entry(capture, name, native=False)
        if self._backend == "numba":
            entry.variables["limit"] = _FEW_CALLS
        elif self._backend == "auto":
            is_long = self.traces == 1 and self._expected_calls >= 2 * entry.break_even  # a margin
            entry.variables["limit"] = 0 if is_long else entry.break_even
        return entry

    def _capture(self, args: Any, kwargs: Any, native: bool, defers: bool) -> Capture:
        f, kwargs = self.__wrapped__, dict(kwargs)
        with _one_trace_at_a_time:
            reach = Reach(f, args, kwargs, self._changing)
            # What differs from the last trace will differ again, so make it an input.
            seen = {
                p.path: repr(p.value) if isinstance(p.value, ATOMS) else id(p.value)
                for p in reach.places
            }
            changing = {path for path, mark in seen.items() if self._seen.get(path, mark) != mark}
            self._seen = seen
            if not changing <= self._changing:
                self._changing |= changing
                reach = Reach(f, args, kwargs, self._changing)
            try:
                _tracing.add(threading.get_ident())
                return Capture(f, reach, native=native, defers=defers)
            finally:
                _tracing.clear()


def _miss(args: Any, kwargs: Any) -> Declined:
    return MISS


def _has_tracers(*given: Any) -> bool:
    values = [getattr(x, "_value", x) for x in trees.leaves(given) if isinstance(x, Recorder)]
    return any(isinstance(value, Tracer) for value in values)


@overload
def jit(f: Callable[..., Any], backend: str = "auto") -> Compiled: ...
@overload
def jit(*, backend: str = "auto") -> Callable[[Callable[..., Any]], Compiled]: ...
def jit(f: Any = None, backend: str = "auto") -> Any:
    """Compile a function, such as a whole training step. It also works as a decorator.

    A call gives the eager result up to rounding, or raises `TraceError` and changes nothing.
    The function's own Python, `print` included, runs only when it is traced. The back end
    "auto" starts on "numpy", and moves to "numba" once enough calls were made to repay that.

    >>> W = nn.Parameter([1.0, 2.0])
    >>> optimizer = optim.SGD([W], lr=0.25)
    >>> @tn.jit
    ... def step(x):
    ...     loss = (x @ W) ** 2
    ...     loss.backward()
    ...     optimizer.step()
    ...     return loss
    >>> [step(np.array([1.0, 0.0])).item() for _ in range(3)]
    [1.0, 0.25, 0.0625]
    """
    return functools.partial(jit, backend=backend) if f is None else Compiled(f, backend)
