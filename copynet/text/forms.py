"""An extension that is not on the poster: let a copied word take its base form.

A question often needs one, as in "When did he [negotiate]?". The idea is CGC-QG's (Liu et al.
2019). Each base form is put after the source, as one more word that can be copied.
"""

from collections.abc import Container

from copynet.tokens import Source, Word

IRREGULAR = dict(
    arose="arise",     ate="eat",         became="become",   began="begin",
    bore="bear",       bought="buy",      broke="break",     brought="bring",
    built="build",     came="come",       caught="catch",    chose="choose",
    dealt="deal",      drew="draw",       drove="drive",     fed="feed",
    fell="fall",       felt="feel",       fled="flee",       flew="fly",
    forbade="forbid",  fought="fight",    found="find",      gave="give",
    got="get",         grew="grow",       had="have",        has="have",
    heard="hear",      held="hold",       hid="hide",        kept="keep",
    knew="know",       laid="lay",        led="lead",        left="leave",
    lent="lend",       lost="lose",       made="make",       meant="mean",
    met="meet",        overthrew="overthrow", overtook="overtake", paid="pay",
    ran="run",         rode="ride",       rose="rise",       said="say",
    sang="sing",       sank="sink",       sat="sit",         saw="see",
    sent="send",       shot="shoot",      sold="sell",       sought="seek",
    spent="spend",     spoke="speak",     stole="steal",     stood="stand",
    struck="strike",   taught="teach",    thought="think",   threw="throw",
    told="tell",       took="take",       understood="understand", undertook="undertake",
    underwent="undergo", went="go",         withdrew="withdraw", won="win",
    wore="wear",       wrote="write",
)  # fmt: skip
# Each ending, with what the base form has in its place.
ENDINGS = (
    ("ied", "y"),  # carried
    ("ies", "y"),  # carries
    ("ed", "e"),  # moved
    ("ed", ""),  # walked
    ("s", ""),  # walks
    ("es", ""),  # passes
)
NOT_INFLECTED = ("ss", "us", "is", "need", "seed", "speed", "feed", "news", "does", "its")


def base_form(token: str, known: Container[str]) -> str | None:
    """The first `known` word that this one could be inflected from."""
    if token in IRREGULAR:
        return IRREGULAR[token]
    if token.endswith(NOT_INFLECTED):
        return None
    stems = [token.removesuffix(ending) + new for ending, new in ENDINGS if token.endswith(ending)]
    if token.endswith("ed") and token[-3:-2] == token[-4:-3]:  # a doubled letter, as in "stopped"
        stems.append(token[:-3])
    for stem in stems:
        if len(stem) > 2 and stem in known:
            return stem
    return None


def with_base_forms(source: Source, known: Container[str]) -> Source:
    forms = []
    origins = []
    for position, word in enumerate(source.words):
        if not word.text.islower():  # a name keeps its form
            continue
        base = base_form(word.token, known)
        if base:
            forms.append(Word(base, base))
            origins.append(position)
    tags = {}
    for feature, values in source.tags.items():
        tags[feature] = values + [values[origin] for origin in origins]
    return Source(source.words + forms, tags, source.was_cut, tuple(origins))
