"""Balance: arXiv:2605.07005, Algorithm 3, repaired.

It makes a bit that is 1 with a known probability fair, and keeps part of what the bit tells.
"""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Balance:
    """Passes its input on with probability `keep`, and otherwise emits the rarer bit."""

    common_bit: int
    keep: Any

    @classmethod
    def for_rate(cls, rate: Any, common_bit: int | None = None) -> "Balance":
        """The one under which an input that is 1 with probability `rate` comes out fair."""
        common_bit = int(2 * rate >= 1) if common_bit is None else common_bit
        return cls(common_bit, 1 / (2 * (rate if common_bit else 1 - rate)))

    def __call__(self, rate: Any) -> Any:
        """The probability of emitting 1, when the input is 1 with probability `rate`."""
        return self.keep * rate + (1 - self.keep) * (1 - self.common_bit)
