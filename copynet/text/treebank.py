"""Text to lower-cased Penn Treebank tokens, as in the poster's data, and tokens back to text."""

from collections.abc import Sequence

import regex

from copynet.tokens import Word
from seqco.common.reading.sentences import ABBREVIATIONS

CLITIC = r"(?:n['’]t|['’](?:s|re|ve|ll|d|m))\b"  # the end of "don't" or "Ann's" is a token
TOKEN = regex.compile(
    rf"""
      (?!cannot) [a-z]++ (?=[ ,])             # most words, quickly
    | -[lr][rsc]b- | `` | ''                  # Treebank's own brackets and quotes
    | </? \w{{1,20}} >                        # a mark, such as <unk>
    | \.\.\. | --+ | [?!]+                    # a run of punctuation
    | {CLITIC}
    | can (?=not\b)
    | '\d0s \b                                # '90s
    | (?: (?:\p{{L}}\.){{2,9}} | ph\.d\.      # an abbreviation, with its stop
        | (?:{ABBREVIATIONS}|\p{{L}}) \. (?!\s*$)
        | no\. (?=\s\d)
      ) (?![\w-])
    | (?: (?<!\S) [-+] (?=\d) )?              # a word or a number, perhaps with a sign,
      (?: (?!{CLITIC}) \w                     #   and with the marks that may join its parts:
        | (?<=\w) (?: [-/&] | \.(?=\p{{L}}) | \.- ) (?=\w)             # AT&T
        | (?<=\d) [.,:] (?=\d)                                         # 1,200
        | (?<=\b[odl]) (?!{CLITIC}) ['’] (?=\w)                        # O'Neill
        | (?<=\p{{L}}[aeiouy]) (?!{CLITIC}) ['’] (?=[aeiou])           # Hawai'i
      )++
    | \S
    """,
    regex.VERBOSE | regex.IGNORECASE,
)
BRACKETS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
QUOTES = {"“": "``", "”": "''", '"': "''", "‘": "`"}
TREEBANK = BRACKETS | QUOTES | {"–": "--", "—": "--", "…": "..."}  # from text to token
OPENING = {'"': "``", "'": "`"}  # what a straight quote is at the start of a word
TYPED = {token: text for text, token in BRACKETS.items()}  # from token to text
TYPED |= {"``": '"', "''": '"', "`": "'", "--": "–"}
CLINGS_LEFT = regex.compile(rf"[,.;:%']|[?!]+|\.\.\.|''|-r[rsc]b-|{CLITIC}")
CLINGS_RIGHT = {"``", "`", "-lrb-", "-lsb-", "-lcb-", "$", "£", "€"}
TOUCHING_PUNCTUATION = regex.compile(r"\w{3}(,\s|[.?!]\s*$)")


def split_words(text: str, tokenized: bool = False) -> list[Word]:
    words = []
    if tokenized:  # at the plain space only: a no-break space can be inside a token with one tag
        for match in regex.finditer("[^ ]+", text):
            token = match[0].lower()
            words.append(Word(token, TYPED.get(token, match[0]), match.start()))
        return words

    for match in TOKEN.finditer(text):
        written = match[0]
        if written.isalnum():
            words.append(Word(written.lower(), written, match.start()))
            continue
        if written in OPENING and starts_word(text, *match.span()):
            token = OPENING[written]
        else:
            token = TREEBANK.get(written) or written.lower().replace("’", "'")
        words.append(Word(token, TYPED.get(written.lower(), written), match.start()))
    return words


def starts_word(text: str, start: int, end: int) -> bool:
    """Whether a mark has a gap or an opening bracket before it, and no gap after it."""
    before = text[start - 1 : start]
    after = text[end : end + 1]
    return not before.strip(" \t\n([") and bool(after.strip())


def tokens_of(text: str, tokenized: bool = False) -> list[str]:
    return [word.token for word in split_words(text, tokenized)]


def join_words(words: Sequence[Word], shown: Sequence[str] = ()) -> str:
    """The words decide the spaces, even if other texts are `shown` in their places."""
    text = ""
    for position, word in enumerate(words):
        if position > 0 and has_space(words[position - 1], word):
            text += " "
        text += shown[position] if shown else word.text
    return text


def has_space(before: Word, word: Word) -> bool:
    touched_in_source = before.start >= 0 and before.start + len(before.text) == word.start
    clings = before.token in CLINGS_RIGHT or CLINGS_LEFT.fullmatch(word.token)
    return not touched_in_source and not clings


def looks_tokenized(texts: Sequence[str]) -> bool:
    """In tokens, a comma or a sentence's last stop stands apart from its word."""
    touching = sum(bool(TOUCHING_PUNCTUATION.search(text)) for text in texts)
    return touching < 0.1 * len(texts)
