"""The columns of a design as a reader wants them: named plainly, and in the formula's order."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..._formula.encoding.design import Design

_LEVEL = re.compile(r"\[(?:T\.)?(.*)\]", re.DOTALL)


class Term(NamedTuple):
    """A row of a table. Each part is a variable or its transform, with a level or None."""

    name: str  # as `params` has it
    parts: tuple[tuple[str, str | None], ...]
    prefix: str = ""  # such as the response, where there are several

    @classmethod
    def plain(cls, name: str) -> "Term":
        """From a name such as health[T.poor], without its design."""
        found = re.fullmatch(r"(.*?)\[T\.(.*)\]", name, re.DOTALL)
        return cls(name, ((found[1], found[2]),) if found else ((name, None),))

    def text(self, labels: Mapping[str, str]) -> str:
        words = [
            labels.get(name, name) + ("" if level is None else f": {level}")
            for name, level in self.parts
        ]
        usual = " \N{MULTIPLICATION SIGN} ".join(words)
        plain = self.text({})[len(self.prefix) :] if labels else usual
        return self.prefix + labels.get(self.name, labels.get(plain, usual))

    @property
    def names(self) -> list[str]:
        """Those by which the user may mean it."""
        return [
            self.name,
            self.text({})[len(self.prefix) :],
            self.text({}),
            *(name for name, _ in self.parts),
        ]


def _variable(design: Design, code: str) -> str:
    factor = design.factors[code]
    coded = factor.expression.is_column or (
        code.startswith("C(") and len(factor.expression.variables) == 1
    )
    return factor.expression.variables[0] if coded else code


def terms_of(design: Design) -> list[tuple[Term, bool]]:
    """Each column, and each factor's reference level, with whether it is one."""
    found = []
    for block, columns in zip(design.blocks, design.block_columns(), strict=True):
        codes = [code for code, _ in block]
        factors = []
        if (
            len(block) == 1
            and (contrast := block[0][1]) is not None
            and set(contrast.flat) <= {0, 1}
        ):
            for j in np.flatnonzero(~contrast.any(axis=1)):
                level = str(design.factors[codes[0]].levels[j])  # type: ignore[index]
                factors.append(
                    (Term(f"{codes[0]}[{level}]", ((_variable(design, codes[0]), level),)), True)
                )
        pattern = ":".join(re.escape(code) + r"(\[.*\])?" for code in codes)
        for name in (design.names[j] for j in columns):
            match = re.fullmatch(pattern, name, re.DOTALL)
            parts = []
            for (code, coding), suffix in zip(
                block, match.groups("") if match else (), strict=False
            ):
                named = _LEVEL.fullmatch(suffix) if coding is not None else None
                parts.append((_variable(design, code) + suffix * (not named), named and named[1]))
            factors.append((Term(name, tuple(parts) or ((name, None),)), False))
        # Patsy respaces the code that the user typed.
        typed = (r"\s*".join(map(re.escape, code.replace(" ", ""))) for code in codes)
        places = [re.search(rf"(?<![\w(]){code}(?!\w)", design.text) for code in typed]
        found.append(
            (
                max((place.start() if place else len(design.text) for place in places), default=-1),
                len(codes),
                factors,
            )
        )
    return [pair for *_, term in sorted(found, key=lambda each: each[:2]) for pair in term]
