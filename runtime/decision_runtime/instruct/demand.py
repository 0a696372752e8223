"""How often a prefix is likely to be needed again, judging by the traffic so far."""

from collections import OrderedDict

from decision_runtime.job import Tokens

#: A new state of this length is expected to return as often as others like it have.
LONG_STATE_TOKENS = 48
_REMEMBERED_PREFIXES = 4096
# Returns are averaged over about 50 new states.
_DECAY = 0.98


class Demand:
    def __init__(self) -> None:
        self._visits: OrderedDict[int, int] = OrderedDict()
        # As if one state had come, and returned once.
        self._new = self._returns = 1.0

    def visit(self, prefix: Tokens, own_tokens: int) -> float:
        """Counts a request for `prefix`, and returns the number of further ones to expect."""
        earlier = self._visits.pop(key := hash(prefix), 0)
        self._visits[key] = earlier + 1
        if len(self._visits) > _REMEMBERED_PREFIXES:
            self._visits.popitem(last=False)
        if own_tokens < LONG_STATE_TOKENS:
            return earlier
        expected = max(earlier, self._returns / self._new)
        if not earlier:
            self._new, self._returns = self._new * _DECAY + 1, self._returns * _DECAY
        elif earlier < 8:  # one popular state says little about the next
            self._returns += 1
        return expected
