"""Texts in, questions or summaries out: a SeqCopyNet with its vocabulary and decoding settings."""

import dataclasses
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, overload

import torch

from copynet.copying import SeqCopyNet
from copynet.decoding import Decoding, GeneratingFlags
from copynet.search import Action, search
from copynet.seq2seq import Config
from copynet.sources import ANSWER_FEATURES, Source, capitalized, checked, encode_source
from copynet.vocabulary import CONTROL_WORDS, UNKNOWN, Vocabulary
from copynet.words import TYPED, Word, join_words
from seqco.common.batches import chunks
from seqco.common.checkpoints import find_checkpoint, load_checkpoint, unpacking
from seqco.common.errors import UserError, check, one_line
from seqco.common.examples import Example


class Output(NamedTuple):
    """One result, as the words of each action and whether that action was a copy."""

    pieces: list[tuple[list[Word], bool]]

    def tokens(self) -> str:
        """What is scored."""
        return " ".join(word.token for words, _ in self.pieces for word in words)

    def text(self, show_spans: bool = False) -> str:
        shown: list[str] = []
        for words, copied in self.pieces:
            texts = [word.text for word in words]
            if not shown and texts[0].islower():
                texts[0] = capitalized(texts[0])
            if copied and show_spans:
                texts[0] = "[" + texts[0]
                texts[-1] += "]"
            shown += texts
        return one_line(join_words([word for words, _ in self.pieces for word in words], shown))

    def word_counts(self) -> Counter[str]:
        counts = Counter({"generated": 0, "copied alone": 0, "copied in spans": 0})
        for words, copied in self.pieces:
            way = "generated" if not copied else "copied alone" if len(words) == 1 else "copied in spans"
            counts[way] += len(words)
        return counts


class Generator:
    """What `copynet.load` returns. `generate` is public; the other members serve the trainer and may change."""

    def __init__(self, model: SeqCopyNet, vocabulary: Vocabulary, decoding: Decoding, asks_questions: bool) -> None:
        self.model, self.vocabulary, self.decoding, self.asks_questions = model, vocabulary, decoding, asks_questions
        self.needs_answers = bool(ANSWER_FEATURES & set(vocabulary.tags))
        self.cut = Counter[str]()  # how many "sources" and "outputs" have met their length limit

    @overload
    def generate(self, texts: str, answers: str | None = None, *, show_spans: bool = False, **options: Any) -> str: ...
    @overload
    def generate(
        self, texts: Iterable[str], answers: Iterable[str] | None = None, *, show_spans: bool = False, **options: Any
    ) -> list[str]: ...
    def generate(
        self, texts: str | Iterable[str], answers: Any = None, *, show_spans: bool = False, **options: Any
    ) -> str | list[str]:
        """One line for each text, in order. A lone string gives a string, and a blank text gives "".

        A question needs an answer that is in its text: in `answers`, or after a tab in the text itself.
        `show_spans` brackets what was copied. The options are `beam`, `length_penalty`, `max_length`,
        `no_repeat_ngram` and `max_source_length`, which default to the run's own, and `batch_size`.
        """
        answers = [answers] if isinstance(answers, str) else None if answers is None else list(answers)
        if isinstance(texts, str):
            return self.generate([texts], answers, show_spans=show_spans, **options)[0]
        texts = list(texts)
        check(all(isinstance(text, str) for text in texts + (answers or [])), "texts and answers must be strings")
        check(answers is None or len(answers) == len(texts), "give one answer for each text")
        examples = []
        for n, text in enumerate(texts):
            answer = answers[n] if answers else ""
            if answers is None and self.asks_questions and "\t" in text:
                text, _, answer = text.rpartition("\t")
            examples.append(checked(Example(text, answer=answer, place=f"text {n + 1}"), self.needs_answers))
        return [output.text(show_spans) for output in self.outputs(examples, GeneratingFlags(**options))]

    def outputs(self, examples: Sequence[Example], flags: GeneratingFlags, tokenized: bool = False) -> list[Output]:
        decoding = self.decoding.overridden(flags)
        limit = decoding.max_source_length
        sources = {n: encode_source(one, limit, tokenized) for n, one in enumerate(examples) if one.source.strip()}
        sources = {n: source for n, source in sources.items() if source.words}
        outputs = [Output([]) for _ in examples]
        for batch in chunks(sorted(sources, key=lambda n: len(sources[n].words)), flags.batch_size):
            found = search(self.model.eval(), self.vocabulary, [sources[n] for n in batch], decoding)
            for n, ranked in zip(batch, found):
                path = ranked[0].path[:-1] if ranked else ()  # without the end symbol
                outputs[n] = Output([(self.spell(action, sources[n]), action.copied) for action in path])
                self.cut["sources"] += sources[n].was_cut
                self.cut["outputs"] += outputs[n].word_counts().total() == decoding.max_length
        return outputs

    def spell(self, action: Action, source: Source) -> list[Word]:
        """An action's words as a person would write them. An unknown word becomes the most attended source word."""
        token = action.words[0]
        if action.copied or token == CONTROL_WORDS[UNKNOWN]:
            start = action.position
        elif token in source.tokens[1:] and token.isalnum():  # this source knows best how it is written here
            return [Word(token, source.words[source.tokens.index(token, 1)].text)]
        else:
            return [Word(token, self.vocabulary.spellings.get(token) or TYPED.get(token, token))]
        words = source.words[start : start + len(action.words)]
        if start == 0 and self.is_capital_by_position(source):
            words[0] = words[0]._replace(text=words[0].text.lower())
        return words

    def is_capital_by_position(self, source: Source) -> bool:
        """Whether the first word is an ordinary one, such as "The", which loses its capital inside a question."""
        first, *rest = source.words
        ordinary = first.token in self.vocabulary.index and first.token not in self.vocabulary.spellings
        starts_name = len(first.token) > 3 and bool(rest) and rest[0].text[0].isupper()
        return ordinary and first.text.istitle() and not starts_name

    def pack(self) -> dict[str, Any]:
        """All that inference needs, as tensors and plain values."""
        return {
            "config": dataclasses.asdict(self.model.config),
            "weights": self.model.state_dict(),
            "vocabulary": dataclasses.asdict(self.vocabulary),
            "decoding": dataclasses.asdict(self.decoding),
            "asks_questions": self.asks_questions,
        }


def load_generator(run: str | os.PathLike[str], device: torch.device) -> Generator:
    if (path := find_checkpoint(run)) is None:
        raise UserError(f"{run} has no checkpoint; name a run folder that train_copynet.py has saved into")
    saved = load_checkpoint(path, "copynet")["model"]
    with unpacking(path), torch.random.fork_rng(devices=[]):  # building draws weights; leave the caller's seed alone
        model = SeqCopyNet(Config(**saved["config"]))
        model.load_state_dict(saved["weights"])
        vocabulary, decoding = Vocabulary(**saved["vocabulary"]), Decoding(**saved["decoding"])
        return Generator(model.to(device), vocabulary, decoding, saved["asks_questions"])
