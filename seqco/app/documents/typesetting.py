"""What only the type shows: raised and lowered text, and the fonts Symbol and Wingdings.

Read as plain characters, 10⁶ would be 106, and 5 µg would be 5 mg.
"""

import regex

# A reader puts text between marks, until what stands around it is known. Raised text is ⸌so⸍,
# lowered text is ⸜so⸝, and a part of a fraction or a root is ⸂so⸃.
# Each of these patterns is then replaced, in turn.
SPELLINGS = {
    r"⸍⸌ | ⸝⸜": "",  # a writer's program may cut a number in two
    r"⸌ (\d+) ⸍ [/⁄] ⸜ (\d+) ⸝": r"⸂\1⸃/⸂\2⸃",  # ¹/₂ is a fraction
    r"(?<= [\p{L})] ) ⸜ (\d+) ⸝ (?!\d)": r"\1",  # H₂O is H2O, but log₂8 is not log28
    r"(?<=\w) (?=⸂) | (?<=[⸍⸝⸃]) (?=\w)": " ",  # 1½ is not 11/2
    r"""[⸌⸜] ( (?<! \S. | \d[ ]. ) [^⸌⸍⸜⸝⸂⸃]*+  # no ^ or _ goes before what follows no word,
             | [^\w⸌⸍⸜⸝⸂⸃]*+                    #   a sign, such as ™,
             | \[ [^][⸌⸍⸜⸝⸂⸃]*+ \]              #   a citation in brackets,
             | st | nd | rd | th                #   or the end of 1ˢᵗ
             ) [⸍⸝]""": r"\1",
    r"⸌": "^⸂",
    r"⸜": "_⸂",
    r"""⸂ \s*+ ( (?: [-−–+]? \d++ (?: [.,] \d++ )*+  # no brackets go around one number,
                  | [-−–+]? \p{L}                   #   one letter,
                  | \( [^()⸂⸃⸍⸝]*+ \)               #   or what has its own
                ) \s*+ ) [⸍⸝⸃]""": r"\1",
    r"⸂": "(",
    r"[⸍⸝⸃]": ")",
}

# Such a font shows these characters for the codes from 0x20, and then from 0xA0.
SYMBOL = (
    " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_"
    "‾αβχδεφγηιϕκλµνοπθρστυϖωξψζ{|}∼"
    "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊〈®©™∑"
)
FONTS = {
    "symbol": dict(zip([*range(0x20, 0x7F), *range(0xA0, 0xE6)], SYMBOL)),
    "wingdings": dict(zip(b"\x6f\xa8\x78\xfd\xfe\xfb\xfc\xa7\xd8\xe0\xe8", "☐☐☒☒☑✗✓▪•→→")),
    "cm": {ord("↵"): "ff"},  # macOS gives this ligature of TeX's text fonts a wrong code
}
# In a PDF, a name may be "ABCDEF+SymbolMT". Wingdings 2 and Symbola have other characters.
SPECIAL_FONT = regex.compile(r"(?i)(?:\w+\+)?(?:Open)?(symbol|wingdings|cm(?=r|bx|ti))(?! ?\d|a)")
PRIVATE = 0xF000  # Word adds this to such a code


def spelt_out(text: str) -> str:
    """Without the marks: 10⁶ becomes 10^6, 2ⁿ⁺¹ becomes 2^(n+1), and log₂8 becomes log_2 8."""
    for pattern, spelling in SPELLINGS.items():
        text = regex.sub(pattern, spelling, text, flags=regex.VERBOSE)
    return text


def in_font(text: str, font: str) -> str:
    """What the text looks like in a font, by its name."""
    name = SPECIAL_FONT.match(font)
    if not name:
        return text
    shown = FONTS[name[1].lower()]
    return "".join(shown.get(ord(character) % PRIVATE, character) for character in text)
