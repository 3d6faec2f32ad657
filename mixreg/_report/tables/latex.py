"""The user's text as LaTeX that pdflatex compiles with no further package."""

import unicodedata

_ASCII = (
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: "{" + character + "}" for character in "[]*"}  # else options of a line break
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "`": r"\textasciigrave{}",
        "-": "{-}",
        "\n": " ",
        "\r": " ",
    }
)
_SMALL_GREEK = (
    r"\alpha \beta \gamma \delta \varepsilon \zeta \eta \theta \iota \kappa \lambda \mu \nu \xi o "
    r"\pi \rho \varsigma \sigma \tau \upsilon \varphi \chi \psi \omega"
)
_CAPITAL_GREEK = (
    r"A B \Gamma \Delta E Z H \Theta I K \Lambda M N \Xi O \Pi P - \Sigma T \Upsilon \Phi X \Psi "
    r"\Omega"
)
_MATH = (
    {chr(0x3B1 + i): name for i, name in enumerate(_SMALL_GREEK.split())}
    | {chr(0x391 + i): rf"\mathrm{{{name}}}" for i, name in enumerate(_CAPITAL_GREEK.split())}
    | {"−": "-", "≤": r"\leq", "≥": r"\geq", "≠": r"\neq", "≈": r"\approx", "∞": r"\infty"}
    | {"∆": r"\Delta", "\N{PRIME}": "'"}
)
# Letters that the default font encoding lacks, as the nearest that it has.
_NEAREST = dict(zip("ðÐđĐþÞħĦ«»", [*"dDdD", "th", "Th", "h", "H", "``", "''"], strict=True))
_ACCENTS = {
    "\N{COMBINING GRAVE ACCENT}": "`",
    "\N{COMBINING ACUTE ACCENT}": "'",
    "\N{COMBINING CIRCUMFLEX ACCENT}": "^",
    "\N{COMBINING TILDE}": "~",
    "\N{COMBINING MACRON}": "=",
    "\N{COMBINING BREVE}": "u",
    "\N{COMBINING DOT ABOVE}": ".",
    "\N{COMBINING DIAERESIS}": '"',
    "\N{COMBINING RING ABOVE}": "r",
    "\N{COMBINING DOUBLE ACUTE ACCENT}": "H",
    "\N{COMBINING CARON}": "v",
    "\N{COMBINING DOT BELOW}": "d",
    "\N{COMBINING COMMA BELOW}": "c",
    "\N{COMBINING CEDILLA}": "c",
    "\N{COMBINING OGONEK}": "c",  # the default encoding has no ogonek
}
_SCRIPTS = {"<super>": "textsuperscript", "<sub>": "textsubscript"}


def _character(character: str) -> str:
    if character in _MATH:
        return rf"\ensuremath{{{_MATH[character]}}}"
    plain = unicodedata.normalize("NFKD", character)
    if script := _SCRIPTS.get(unicodedata.decomposition(character).partition(" ")[0]):
        return rf"\{script}{{{escaped(plain)}}}"
    if len(plain) == 1 and plain != character:  # the micro and ohm signs, odd spaces
        return _character(plain)
    return _ASCII.get(character) or _NEAREST.get(character, character)


def escaped(text: str) -> str:
    """Latin and Greek with their accents. Other scripts stay as they are, for XeLaTeX."""
    pieces: list[str] = []
    for character in unicodedata.normalize("NFD", text):
        takes_accent = bool(pieces) and pieces[-1].isascii()
        if not (unicodedata.combining(character) and takes_accent):
            pieces.append(_character(character))
        elif character in _ACCENTS:
            pieces[-1] = rf"\{_ACCENTS[character]}{{{pieces[-1]}}}"
    return unicodedata.normalize("NFC", "".join(pieces))
