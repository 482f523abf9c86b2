"""What to ask about: names, dates, numbers and an author's bold terms. Each is taken whole, or not at all.

A pattern takes as much as could belong to one, and the neighbours then decide whether that is all of it.
"""

from collections.abc import Iterator, Sequence

import regex

from copynet.vocabulary import Vocabulary
from seqco.common.reading.documents import TITLE, plain_prose
from seqco.common.reading.examples import Example
from seqco.common.reading.sentences import sentences_of

# At the start of a sentence, these have a capital and are no part of the name that follows.
OPENERS = set(
    """a an the this that these those it its he she his her they their we our you your i my there here some many most
    all both each every any no not more other another several such few in on at by for from of to with as after before
    during since if when while where whereas although though because but and or so yet however also now then thus today
    yesterday later once only even still soon meanwhile instead despite under over among between through throughout
    within without about around across against like unlike until upon via near who what why how which is are was were do
    does did can see use run ask tell let please
    install check visit click read call email meet contact try add""".split()
)
# Nor is a word that links sentences, or comments on one, a name.
ADVERB = regex.compile(
    r"""(?x) \w{2,}(?:al|ate|[ae]nt|ing|ed|ous|ful|[ai]b|ar|ct|st|ive|ure|ari|erse|ck|ef)ly | Moreover | Furthermore
    | Therefore | Hence | Nevertheless | Nonetheless | Otherwise | Likewise | Besides | Indeed | Overall | Namely
    | Sadly | Luckily | Perhaps | Again | Next | Recall | Suppose | Consider | Given | Note"""
)
# What points at a part of the text itself.
REFERENCE = r"""\b(?:Fig(?:ure)?|Table|Eq(?:uation)?|Section|Chapter|Lecture|Slide|Page|Step|Appendix|Algorithm
    |Listing|Theorem|Lemma|Corollary|Proposition|Definition|Example|Exercise|Problem)s?\.?
    \ \(?(?:\d+(?:\.\d+)*[a-z]?|\p{Lu})\b"""
LABELS = {"note", "warning", "tip", "important", "caution", "example", "todo", "must", "never", "always", "very"}
MONTH = r"""(?:(?:January|February|March|April|May|June|July|August|September|October|November|December)\b
    | (?:Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)\b\.?(?=\ \d))"""
DAY = r"\d\d?(?:st|nd|rd|th)?\b(?:\ ?[–-]\ ?\d\d?\b)?"
DATE = rf"(?:{DAY}\ (?:of\ )?)? {MONTH} (?:\ {DAY}(?![.,:]\d))? (?:,?\ (?:of\ )?\d{{3,4}}\b)?"
SCALE = r"(?:hundred|thousand|[mb]illion|trillion|dozen|lakh|crore|[mb]n?)s?\b"
UNIT = r"""(?: % | °\ ?[CFNSEW]? | \p{Sc} | per\ ?cent | centur(?:y|ies) | BCE?|AD|CE | [ap]\.m\.|[ap]m | km/h|km2|mph
    | [kcmnµ]?[mglsW] | [kMGT]i?(?:B|Hz|Wh?) | Hz|ft|lbs?|mi|K | feet|inches|acres|degrees|pounds|dollars|euros
    | (?:(?:square|sq)\ )? (?:kilo|centi|milli)? (?:met(?:re|er)|gram|lit(?:re|er)|mile|ton(?:ne)?)s? ) (?!\w)"""
DIGITS = r"""(?:No\.\ |[-−–+±])? (?:\p{Lu}{0,3}\p{Sc}\ ?)?
    (?: \.?\d+ (?:[.,:/'’]\d+ | \ \d{3}\b | \ \d/\d+)* \p{No}? | \p{No} ) \p{L}{0,3}"""
SMALL = """one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|(?:thir|four|fif|six|seven|eigh|nine)teen
    | (?:twen|thir|for|fif|six|seven|eigh|nine)ty"""
SPELT = rf"""(?i: (?:{SMALL}|(?:half\ )?an?(?=\ {SCALE}))\b
    (?: [\ -](?:and\ (?:an?\ )?|point\ )? (?:{SMALL}|{SCALE}|half|(?:third|quarter|fifth|tenth)s?)\b )* )"""
AMOUNT = rf"(?:{DIGITS}|{SPELT}) (?:\ {SCALE})* (?:\ ?{UNIT}){{0,2}}"
NUMBER = rf"(?:AD\ )? {AMOUNT} (?:(?:[–-]|\ (?:to|[–x×-])\ ){AMOUNT}){{0,2}}"
WORD = r"""(?:(?:\p{Lu}|Dr|Mrs?|Ms|St|Mt|Ft|Prof|Gen|Lt|Col|Rev|Sen|Gov)\.\ ?){0,4} (?:[ae]l-|[dl]['’])? \p{Lu}\w*+
    (?: (?:[&/–-] | ['’](?!(?:s|re|ll|ve|d|t|m)\b)) \w++ | \+\+ | \# )*+ (?:(?<=\.\p{Lu}|[JS]r|Inc|Co)\.)?"""
JOINT = r"""(?:['’]s?)?\ (?: (?:(?:of|for)(?:\ the)?|and|&|upon|v\.?|the(?=\ (?:Great|Elder|Younger)))[ ]
    | (?:(?:d[aeiou]s?|del|della|der|den|l[ae]|aux?|v[ao]n|bin|ibn|y)\ ){0,2} )"""
NUMBERING = rf"\ (?:No\.\ |v)? \d+(?:\.\d+)*+ (?![,:]?\d|\ {MONTH})"  # as in Apollo 11
NAME = rf"(?:\d+(?:st|nd|rd|th)\ )? {WORD} (?: {NUMBERING} | {JOINT} (?!{MONTH}\ \d) {WORD} )*"
NO_NAME = rf"(?i:{SMALL}|an?|half)\b(?!\ \p{{Lu}}) | (?:AD|No\.)\ \d | \p{{Lu}}+\p{{Sc}}"
PICK = regex.compile(rf"(?x) (?<!\w) (?: {DATE}(?!\ \p{{Lu}}\p{{Ll}}) | (?!{NO_NAME})(?P<name>{NAME}) | {NUMBER} )")
# Beside a pick, signs that it goes on: a joining mark, or a word that changes what a number says.
BEFORE = regex.compile(
    r"""(?x) (?<= [^\s("“‘'*_—] | \S['(_] | \b(?i:minus|between|between\ \S{1,20}\ and|half\ of)\  )
    | (?<=\p{Ll}\p{Lu}\w{0,20}\ |\d\ [x×]\ ) \d | (?<=\() \d\)"""
)
AFTER = regex.compile(
    r"""(?x) [^\s.,;:!?)"”’'*_—\[] | [.,:_]\w | (?<=\d(?:st|nd|rd|th))\ (?:and|or)\b | (?<=(?<!\S)\d{1,3})\ \p{Lu}"""
)
# Addresses, code, markup, mathematics, references, and short quotations, which are mostly titles.
OPAQUE = regex.compile(
    r"""(?x) (?<!\S)\S{0,99}?(?:://|www\.|\w@\w|\]\()\S*+ | `[^`]{1,200}` | <[^<>]{1,200}> | \[[^][]{1,200}\]
    | \$[^\s\d$][^$]{0,200}(?<!\s)\$(?!\d) | ["“]([^"“”]{1,60}?)[,.]?["”] | """
    + REFERENCE
)
DISPLAYED_MATHEMATICS = regex.compile(r"(?s)\$\$.{1,2000}?\$\$|\\\[.{1,2000}?\\\]")
LINE_START = regex.compile(r"(?:[-*+•]|\(?(?:\d{1,3}(?:\.\d+)*|[a-zA-Z])[.)]|\d+(?:\.\d+)+(?= \p{Lu}))\s+")
SMALL_WORDS, VERBAL = regex.compile(r"( \p{Ll}{1,4}){1,2} "), ("ly", "ing", "ed")
Span = tuple[int, int]
REACH = 500  # characters of an endless sentence that are kept on each side of its answer


def terms_of(bold: Sequence[str]) -> regex.Pattern:
    """Bold text that is a term, and not a sentence, a label or mere emphasis."""
    terms = {text.rstrip(":") for text in bold if len(text.split()) <= 6 and regex.search(r"\w", text)}
    terms = {term for term in terms if term.lower().split()[-1] not in OPENERS | LABELS and term[-1] not in ".!?"}
    terms = {term for term in terms if not regex.match(f"(?x){REFERENCE}", term)}
    return regex.compile(r"(?<!\w)\L<terms>(?!\w)", terms=terms or ["\n"])


def picks_in(example: Example, vocabulary: Vocabulary) -> list[list[Example]]:
    """For each paragraph."""
    is_document = example.record.keys() == {"file"}  # whose lines have been joined already
    text = DISPLAYED_MATHEMATICS.sub("\n", example.source if is_document else plain_prose(example.source))
    terms = terms_of(example.terms)
    return [list(picks(paragraph, vocabulary, terms)) for paragraph in regex.split(r"\n{2,}", text)]


def picks(paragraph: str, vocabulary: Vocabulary, bold: regex.Pattern) -> Iterator[Example]:
    """Each answer once, in its sentence."""
    seen = set()
    lines = (line[start.end() :] if (start := LINE_START.match(line)) else line for line in paragraph.split("\n"))
    for line in (" ".join(line.split()) for line in lines if not line.startswith("#") and not TITLE.fullmatch(line)):
        for sentence in map(str.strip, sentences_of(line)):
            for start, end in whole_spans(sentence, vocabulary, bold):
                first = sentence.find(" ", start - REACH, start) + 1 if start > REACH else 0
                last = max(end, sentence.rfind(" ", end, end + REACH)) if end + REACH < len(sentence) else len(sentence)
                first, answer = max(first, start - REACH), sentence[start:end]
                if answer.casefold() not in seen and len(sentence[first:last].split()) >= len(answer.split()) + 2:
                    seen.add(answer.casefold())
                    yield Example(sentence[first:last], answer=answer, answer_start=start - first)


def whole_spans(sentence: str, vocabulary: Vocabulary, bold: regex.Pattern) -> list[Span]:
    """Nothing is taken out of a quotation, an address or a term; but a name may have a term in it."""
    terms = {found.span() for found in bold.finditer(sentence)}
    owner = {n: span for span in terms for n in range(*span)}
    owner |= {n: found.span(1) for found in OPAQUE.finditer(sentence) for n in range(*found.span())}
    spans = set(terms)
    for span, is_name in candidates(sentence, vocabulary, set(owner.values())):
        inside = {owner.get(span[0]), owner.get(span[1] - 1)}
        if inside == {None} or span in inside or (is_name and not terms.isdisjoint(inside)):
            spans.add(span)
    whole = sorted((span for span in spans if is_whole(sentence, *span)), key=lambda span: (span[0], -span[1]))
    return [span for before, span in zip([(0, 0), *whole], whole) if span[0] >= before[1]]


def candidates(sentence: str, vocabulary: Vocabulary, set_apart: set[Span]) -> Iterator[tuple[Span, bool]]:
    """Each with whether it is a name. A capital alone does not make one of an ordinary word, or of a first word."""
    position, title = 0, None
    while found := PICK.search(sentence, position):
        (start, position), word = found.span(), regex.split(r"\W", found[0])[0]
        is_first = not regex.search(r"[\w,;)%] \(?$", sentence[max(0, start - 3) : start])
        is_known = word.lower() in vocabulary.spellings or not word.istitle()
        is_ordinary = not is_known and word.lower() in vocabulary.index
        if not found["name"]:
            yield found.span(), False
        elif is_first and is_opener(word) and not found[0].startswith(f"{word}.") and found.span() not in set_apart:
            position = start + len(word)
        elif found[0] == word and (is_ordinary or (is_first and not is_known)):
            title = None if is_first else SMALL_WORDS.match(sentence, position)  # it may go on: Gone with the Wind
        elif not (title and title.end() == start) and not (is_first and is_ordinary and word.endswith(VERBAL)):
            yield found.span(), True


def is_opener(word: str) -> bool:
    return word.istitle() and (word.lower() in OPENERS or bool(ADVERB.fullmatch(word)))  # "WHO" is none


def is_whole(sentence: str, start: int, end: int) -> bool:
    is_word = is_opener(text := sentence[start:end]) or regex.fullmatch(r"\p{L}|[Oo]ne|AD|BC", text)
    return not (is_word or BEFORE.match(sentence, start) or AFTER.match(sentence, end))
