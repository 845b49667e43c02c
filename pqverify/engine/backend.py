"""Our Hypothesis backend, and the one place that runs Hypothesis.

Hypothesis's own backend mixes in the literals of every imported module, so a seed would mean
something else in each process. This one draws from its seed alone, and can redraw a value with
a few of its choices changed. The interface for backends is marked experimental, so no other
module touches it.
"""

import contextlib
import gc
import inspect
import math
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from random import Random
from typing import Any, TypeVar

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity, configuration
from hypothesis.control import current_build_context
from hypothesis.errors import Flaky, FlakyBackendFailure, Unsatisfiable
from hypothesis.internal.conjecture.providers import AVAILABLE_PROVIDERS, PrimitiveProvider
from hypothesis.strategies import SearchStrategy

from pqverify.engine.choices import Script
from pqverify.engine.errors import InputError

T = TypeVar("T")

_SMALL_RANGE, _OBJECTS_A_COLLECTION = 256, 50_000
_UNBOUNDED_BITS = (4, 8, 8, 16, 16, 32, 64, 128)
_SPECIAL_FLOATS = (0.0, 1.0, 0.5, 1e-9, 1e9, sys.float_info.min, sys.float_info.max, math.inf)

_scripts: ContextVar[Iterator[Script]] = ContextVar("scripts")


def _offset(rng: Random, width: float) -> float:
    """A step to either side, of any order of magnitude from 1 to `width`."""
    return float(rng.choice((-1, 1)) * max(width, 1) ** rng.random())


class _Provider(PrimitiveProvider):
    lifetime = "test_case"

    def __init__(self, conjecturedata: Any, /) -> None:
        super().__init__(conjecturedata)
        self._script = next(_scripts.get())
        rng = self._script.rng
        self._long_lists = bool(rng and rng.random() < 0.2)
        self._ends = rng.choice(self._script.end_chances) if rng else 0

    def span_start(self, label: int, /) -> None:
        self._script.enter(label)

    def span_end(self, discard: bool, /) -> None:
        self._script.leave(discard)

    def draw_boolean(self, p: float = 0.5) -> bool:
        chance = p**0.3 if self._long_lists and p > 0.5 else p
        return self._script.choose(
            p >= 1,
            lambda value: p > 0 if value else p < 1,
            lambda rng: rng.random() < chance,
            lambda rng, value: not value,
        )

    def draw_integer(
        self,
        min_value: int | None = None,
        max_value: int | None = None,
        *,
        weights: dict[int, float] | None = None,
        shrink_towards: int = 0,
    ) -> int:
        low = min(max_value or 0, 0) - 2**128 if min_value is None else min_value
        high = max(min_value or 0, 0) + 2**128 if max_value is None else max_value
        bounded = min_value is not None and max_value is not None

        def within(value: int) -> int:
            return max(low, min(high, value))

        def fresh(rng: Random) -> int:
            if bounded and rng.random() < self._ends:
                return rng.choice((low, high))
            if bounded and (high - low < _SMALL_RANGE or rng.random() < 0.65):
                return rng.randint(low, high)
            bits = rng.randint(1, (high - low).bit_length()) if bounded else None
            size = rng.getrandbits(bits or rng.choice(_UNBOUNDED_BITS))
            centre = within(shrink_towards)
            return within(
                rng.choice([v for v in (centre + size, centre - size) if within(v) == v] or [high])
            )

        def moved(rng: Random, value: int) -> int:
            width = min(high - low if bounded else 2 * abs(value) + 8, 2**200)
            return within(value + int(_offset(rng, width)))

        return self._script.choose(
            within(shrink_towards), lambda v: low <= v <= high, fresh, moved, (low, high)
        )

    def draw_float(
        self,
        *,
        min_value: float = -math.inf,
        max_value: float = math.inf,
        allow_nan: bool = True,
        smallest_nonzero_magnitude: float,
    ) -> float:
        low, high = max(min_value, -sys.float_info.max), min(max_value, sys.float_info.max)
        simplest = min_value if min_value >= 0 else max_value if max_value <= 0 else 0.0

        def rank(value: float) -> tuple[float, float]:
            return value, math.copysign(1, value)

        def fits(value: float) -> bool:
            if math.isnan(value) or 0 < abs(value) < smallest_nonzero_magnitude:
                return allow_nan and math.isnan(value)
            return rank(min_value) <= rank(value) <= rank(max_value)

        def fresh(rng: Random) -> float:
            sign, kind, wide = rng.choice((-1, 1)), rng.random(), high / 2 - low / 2 > 1e30
            if rng.random() < self._ends + 0.05:
                specials = [sign * each for each in _SPECIAL_FLOATS] + [math.nan]
                return rng.choice([min_value, max_value] * 3 + list(filter(fits, specials)))
            if not wide and kind < 0.75:
                return rng.uniform(low, high)
            size = (
                10 ** rng.gauss(0, rng.choice((1, 3, 30)))
                if wide
                else (high - low) * 1e-8 ** rng.random()
            )
            return next(filter(fits, (simplest + sign * size, simplest - sign * size)), high)

        def moved(rng: Random, value: float) -> float:
            width = min(high - low, 4 * abs(value) + 1)
            return max(low, min(high, value + width * _offset(rng, 1e5) / 1e5))

        return self._script.choose(simplest, fits, fresh, moved, (low, high))

    def _sequence(self, letters: Any, min_size: int, max_size: int, join: Callable[..., T]) -> T:
        def fresh(rng: Random) -> T:
            size = min(max_size, min_size + int(rng.expovariate(1 / 5))) if len(letters) else 0
            reach = min(len(letters), rng.choice((128, 256, len(letters))))
            return join([letters[rng.randrange(reach)] for _ in range(size)])

        def fits(value: Any) -> bool:
            codes = map(ord, value) if isinstance(value, str) else value
            return min_size <= len(value) <= max_size and all(each in letters for each in codes)

        return self._script.choose(join([letters[0] for _ in range(min_size)]), fits, fresh)

    def draw_string(self, intervals: Any, *, min_size: int = 0, max_size: int = 10**10) -> str:
        return self._sequence(intervals, min_size, max_size, lambda codes: "".join(map(chr, codes)))

    def draw_bytes(self, min_size: int = 0, max_size: int = 10**10) -> bytes:
        return self._sequence(range(256), min_size, max_size, bytes)


AVAILABLE_PROVIDERS["pqverify"] = _Provider
_usual_folders: list[Any] = []
_folder_lock = threading.Lock()


@contextlib.contextmanager
def _without_cache_files() -> Iterator[None]:
    """Hypothesis caches tables in the working folder. It does without a folder it cannot make."""
    with _folder_lock:
        _usual_folders.append(configuration.storage_directory(intent_to_write=False).path)
        configuration.set_hypothesis_home_dir(os.devnull)
    try:
        yield
    finally:
        with _folder_lock:
            configuration.set_hypothesis_home_dir(_usual_folders.pop())


@contextlib.contextmanager
def _with_rare_collections() -> Iterator[None]:
    """Each draw makes hundreds of objects, and collecting garbage took a sixth of the time."""
    usual = gc.get_threshold()
    gc.set_threshold(usual[0] and max(usual[0], _OBJECTS_A_COLLECTION))
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def made_by(strategy: Any) -> tuple[str | None, dict[str, Any], list[Any]]:
    """Which of Hypothesis's functions gave the strategy, its arguments, and what maps its values.

    The name is None if the strategy is filtered, or was made in another way.
    """
    with contextlib.suppress(AttributeError, TypeError):
        function, steps = strategy.function, strategy._transformations
        call = inspect.signature(function).bind(
            *strategy._LazyStrategy__args, **strategy._LazyStrategy__kwargs
        )
        if function.__module__.startswith("hypothesis.") and all(s[0] == "map" for s in steps):
            return function.__name__, call.arguments, [step[1] for step in steps]
    return None, {}, []


class _Wanted(Exception):
    pass


def run_hypothesis(
    strategy: SearchStrategy[T],
    scripts: Iterator[Script],
    wanted: Callable[[T, tuple[Any, ...]], bool],
    attempts: int,
) -> None:
    """Draw a value by each script until one is `wanted`, and have Hypothesis shrink that one.

    `wanted` gets the value and the choices that give it.
    """
    if hypothesis.currently_in_test_context():  # Hypothesis refuses to nest within one thread.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(run_hypothesis, strategy, scripts, wanted, attempts).result()

    started = draws_later = False

    def noting_the_start() -> Iterator[Script]:
        nonlocal started
        started = True
        yield from scripts

    @hypothesis.seed(0)
    @hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        backend="pqverify",
        max_examples=attempts + 1,
        database=None,
        deadline=None,
        phases=[Phase.generate, Phase.shrink],
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
        verbosity=Verbosity.quiet,
    )
    @hypothesis.given(strategy)
    def probe(value: T) -> None:
        nonlocal draws_later
        nodes = current_build_context().data.nodes
        choices = tuple(node.value for node in nodes if not node.was_forced)
        # Hypothesis starts with a value of its own, and stops there if it was the only one.
        count, is_wanted = len(nodes), (started or not choices) and wanted(value, choices)
        draws_later |= len(current_build_context().data.nodes) > count
        if is_wanted or draws_later:
            raise _Wanted

    token = _scripts.set(noting_the_start())
    try:
        endings = contextlib.suppress(_Wanted, Unsatisfiable, Flaky, FlakyBackendFailure)
        with _without_cache_files(), _with_rare_collections(), endings:
            probe()
    finally:
        _scripts.reset(token)
    if draws_later:
        raise InputError(
            "a case must be drawn whole, so st.data(), st.randoms() and st.functions() cannot be "
            "used. Write it with st.composite, or take `rng`"
        )
    return None
