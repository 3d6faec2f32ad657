"""How a response's value comes to be in the data: exact, censored, a survival time, truncated."""

from collections.abc import Collection

from .censored import CENSORED, Censored
from .episodes import EPISODES, Episodes
from .exact import Exact
from .observation import Observation
from .survival import SURVIVAL, Survival
from .truncated import TRUNCATED, Truncated

# Those that every law of numbers takes.
OBSERVATIONS_OF_NUMBERS = frozenset({CENSORED, TRUNCATED})


def observation_of(options: Collection[str]) -> Observation:
    """The one that has these `options`."""
    observation: Observation = Exact()
    if EPISODES in options:
        observation = Episodes()
    elif SURVIVAL in options:
        observation = Survival("entry" in options)
    elif CENSORED in options:
        observation = Censored()
    if TRUNCATED in options or "hurdle" in options:
        observation = Truncated(observation, TRUNCATED in options, "hurdle" in options)
    return observation
