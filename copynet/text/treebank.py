"""Text to lower-cased Penn Treebank tokens, as in the poster's data, and tokens back to text that looks typed."""

from collections.abc import Sequence

import regex

from copynet.tokens import Word
from seqco.common.reading.sentences import ABBREVIATIONS

CLITIC = r"(?:n['’]t|['’](?:s|re|ve|ll|d|m))\b"
TOKEN = regex.compile(
    rf"""
      (?!cannot) [a-z]++ (?=[ ,])                                      # most words, quickly
    | -[lr][rsc]b- | </?\w{{1,20}}> | `` | '' | \.\.\. | --+ | [?!]+   # Treebank's own spellings, and runs of marks
    | {CLITIC} | can(?=not\b) | '\d0s\b
    | (?: (?:\p{{L}}\.){{2,9}} | ph\.d\. | (?:{ABBREVIATIONS}|\p{{L}})\.(?!\s*$) | no\.(?=\s\d) ) (?![\w-])
    # A word or a number, with the marks that may join its parts:
    | (?:(?<!\S)[-+](?=\d))?
      (?: (?!{CLITIC}) \w | (?<=\w) (?: [-/&] | \.(?=\p{{L}}) | \.- ) (?=\w)
        | (?<=\d) [.,:] (?=\d) | (?<=\b[odl]) (?!{CLITIC}) ['’] (?=\w)
        | (?<=\p{{L}}[aeiouy]) (?!{CLITIC}) ['’] (?=[aeiou])
      )++
    | \S
    """,
    regex.VERBOSE | regex.IGNORECASE,
)
BRACKETS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
TREEBANK = BRACKETS | {"“": "``", "”": "''", '"': "''", "‘": "`", "–": "--", "—": "--", "…": "..."}
OPENING = {'"': "``", "'": "`"}  # what a straight quote is at the start of a word
TYPED = {token: text for text, token in BRACKETS.items()} | {"``": '"', "''": '"', "`": "'", "--": "–"}
CLINGS_LEFT = regex.compile(rf"[,.;:%']|[?!]+|\.\.\.|''|-r[rsc]b-|{CLITIC}")
CLINGS_RIGHT = {"``", "`", "-lrb-", "-lsb-", "-lcb-", "$", "£", "€"}


def split_words(text: str, tokenized: bool = False) -> list[Word]:
    if tokenized:  # at the plain space only: a no-break space can be inside a token that has a single tag
        return [
            Word(match[0].lower(), TYPED.get(match[0].lower(), match[0]), match.start())
            for match in regex.finditer("[^ ]+", text)
        ]
    words = []
    for match in TOKEN.finditer(text):
        written, (start, end) = match[0], match.span()
        if written.isalnum():
            words.append(Word(written.lower(), written, start))
            continue
        opens = written in OPENING and not text[start - 1 : start].strip(" \t\n([") and text[end : end + 1].strip()
        token = OPENING[written] if opens else TREEBANK.get(written) or written.lower().replace("’", "'")
        words.append(Word(token, TYPED.get(written.lower(), written), start))
    return words


def tokens_of(text: str, tokenized: bool = False) -> list[str]:
    return [word.token for word in split_words(text, tokenized)]


def join_words(words: Sequence[Word], shown: Sequence[str] = ()) -> str:
    """The words decide the spaces, even if other texts are `shown` in their places."""
    text = ""
    for before, word, written in zip([None, *words], words, shown or [word.text for word in words]):
        touched = before is not None and before.start >= 0 and before.start + len(before.text) == word.start
        clings = before is None or touched or before.token in CLINGS_RIGHT or CLINGS_LEFT.fullmatch(word.token)
        text += written if clings else " " + written
    return text


def looks_tokenized(texts: Sequence[str]) -> bool:
    """In tokens, a comma or a sentence's last stop stands apart from its word."""
    return 10 * sum(bool(regex.search(r"\w{3}(,\s|[.?!]\s*$)", text)) for text in texts) < len(texts)
