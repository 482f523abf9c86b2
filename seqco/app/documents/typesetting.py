"""What only the type shows: raised text, and the characters of the fonts Symbol and Wingdings.

Read as plain characters, 10⁶ would be 106, and 5 µg would be 5 mg.
"""

import regex

# A reader puts raised text between these, until what stands around it is known.
UP = "⸌"
DOWN = "⸍"
RAISED_CITATION = regex.compile(
    rf"""  (?<= [.,;:!?] ["'”’)]? ) (?<! \p{{Sc}} \d+ [.,] )  # after a stop, but not in a price,
           {UP} [\d\s,:–*†‡-]+ {DOWN} (?!\w)                 #   numbers or a footnote's mark
         | {UP} \[ [\d\s,–-]+ \] {DOWN}                      # or anywhere, numbers in brackets
    """,
    regex.VERBOSE,
)
POWER = regex.compile(rf"(?<=\S){UP}(?!(?:st|nd|rd|th){DOWN})(?=[-−–+(]?\w)")

# Such a font shows these characters for the codes from 0x20, and then from 0xA0.
SYMBOL = (
    " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_"
    "‾αβχδεφγηιϕκλµνοπθρστυϖωξψζ{|}∼"
    "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊〈®©™∑"
)
FONTS = {
    "symbol": dict(zip([*range(0x20, 0x7F), *range(0xA0, 0xE6)], SYMBOL)),
    "wingdings": dict(zip(b"\x6f\xa8\x78\xfd\xfe\xfb\xfc\xa7\xd8\xe0\xe8", "☐☐☒☒☑✗✓▪•→→")),
}
# In a PDF, a name may be "ABCDEF+SymbolMT". Wingdings 2 and Symbola have other characters.
SPECIAL_FONT = regex.compile(r"(?i)(?:\w+\+)?(?:Open)?(symbol|wingdings)(?! ?\d|a)")
PRIVATE = 0xF000  # Word adds this to such a code


def raised(text: str) -> str:
    return UP + text + DOWN


def with_powers(text: str) -> str:
    """10⁶ becomes 10^6, 1ˢᵗ becomes 1st, and a citation's mark goes."""
    text = RAISED_CITATION.sub("", text.replace(DOWN + UP, ""))
    return regex.sub(f"[{UP}{DOWN}]", "", POWER.sub("^", text))


def in_font(text: str, font: str) -> str:
    """What the text looks like in a font, by its name."""
    name = SPECIAL_FONT.match(font)
    if not name:
        return text
    shown = FONTS[name[1].lower()]
    return "".join(shown.get(ord(character) % PRIVATE, character) for character in text)
