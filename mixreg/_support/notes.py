"""What a reader of a result should know. Notes are records, and become text only when shown."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum

COMPONENTS, PARAMETERS = "{components}", "{parameters}"  # where a finding names those
_MOST_NAMED = 30


class Kind(IntEnum):
    """What a note is about. Its value is its weight: the heaviest notes are shown first."""

    DEGENERATE = 100  # a component has collapsed
    REDUNDANT = 99  # one repeats another, or is smaller than the user allows
    NOT_CONVERGED = 95
    NOT_IDENTIFIED = 90
    NOT_CLASSES = 80  # something simpler explains the components
    DEPENDENT_ROWS = 75
    OUTLIER = 70
    CHOSEN_TERMS = 65
    FEW_CLUSTERS = 60
    DOUBTFUL_CHOICE = 55  # of a selection
    DOUBTFUL_SEARCH = 52
    BLURRED = 50
    MOMENT = 45  # a mean or a variance is infinite, or wild
    # The lighter ones bear on some parameters only, or say what was done.
    NO_ERROR = 40
    RUNAWAY = 35  # the likelihood has no maximum in some parameters
    FEW_ROWS = 30
    SMALL_BASIS = 25
    REMARK = 10

    @property
    def is_caution(self) -> bool:
        """Whether it bears on whatever is computed from the fit."""
        return self >= Kind.MOMENT


@dataclass(frozen=True)
class Note:
    """A table for a paper prints the `finding`, and a summary adds the `advice`."""

    kind: Kind
    finding: str
    advice: str = ""
    components: tuple[int, ...] = ()
    parameters: tuple[int, ...] = ()  # positions in `params`
    warns: bool = False  # whether it is also raised as a warning

    def text(
        self, components: Sequence[object] = (), names: Sequence[str] = (), *, advice: bool = True
    ) -> str:
        """With these names for the components, or else their numbers; and for the parameters."""
        shown = [components[k] if len(components) else k for k in self.components]
        listed = ", ".join(names[j] for j in self.parameters[:_MOST_NAMED])
        if len(self.parameters) > _MOST_NAMED:
            listed += f" and {len(self.parameters) - _MOST_NAMED} more"
        text = self.finding.replace(COMPONENTS, ", ".join(map(str, shown)))
        text = text.replace(PARAMETERS, listed)
        return f"{text} {self.advice}" if advice and self.advice else text


def remark(finding: str, advice: str = "") -> Note:
    return Note(Kind.REMARK, finding, advice)


def on_components(
    kind: Kind, components: Iterable[int], finding: str, advice: str = ""
) -> list[Note]:
    """A note about these components, or none if there are none."""
    numbers = tuple(map(int, components))
    return [Note(kind, finding, advice, components=numbers)] if numbers else []


def ranked(notes: Iterable[Note]) -> list[Note]:
    """Each once, the most serious first."""
    return sorted(dict.fromkeys(notes), key=lambda note: -note.kind)
