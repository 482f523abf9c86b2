"""From an update's number to this process's tensors."""

from dataclasses import dataclass

from seqco.bart import PAD
from seqco.common.reading.corpus import Corpus
from seqco.common.reading.examples import Example
from seqco.common.running.batches import Batches, Update, micro_batches, seed_from, update_of
from seqco.common.running.processes import World
from seqco.contrast import SeqCo
from seqco.negatives import candidates
from seqco.settings import Settings
from seqco.summaries.summarizer import Summarizer
from seqco.training.sampling import Sampler, Samples


@dataclass
class Updates:
    corpus: Corpus
    seqco: SeqCo
    summarizer: Summarizer
    settings: Settings
    world: World
    ahead: Samples  # with --sample-every: ŷ for the updates to come

    def __post_init__(self) -> None:
        settings = self.settings
        self.batches = Batches(self.corpus.source_words, settings.batch_size, settings.seed, settings.pool(1))

    def __getitem__(self, step: int) -> Update:
        if self.settings.sample_every > 1 and step not in self.ahead:
            coming = range(step, min(step + self.settings.sample_every, self.settings.steps + 1))
            sampler = sampler_for(self.summarizer, self.settings, self.world)
            self.ahead |= sampler.draw_for(coming, self.batches, self.corpus)
        return self.make(self.batches[step], step)

    def longest(self) -> Update:
        return self.make(self.batches.longest(), 0)

    def state(self) -> dict[str, Samples]:
        return {"samples": self.ahead}

    def make(self, batch: list[int], step: int) -> Update:
        settings, world, drawn = self.settings, self.world, self.ahead.pop(step, None)
        examples = {index: self.corpus[index] for index in world.share(batch) or batch[:1]}
        x, y, gen = sequences(examples, step, self.seqco.needs_samples and not drawn, self.summarizer, settings, world)
        gen = [drawn[index] for index in examples] if drawn else gen
        passes = micro_batches([x, y, gen] if gen else [x, y], settings.micro_batch_size, PAD, world.device)
        others = candidates(self.seqco, passes, len(batch), settings.negatives, world)
        # The arguments of `forward`: x, y, ŷ or None, and any candidates.
        inputs = ([*tokens, *[None] * (not gen), *more.values()] for tokens, more in zip(passes, others))
        seed = seed_from(settings.seed, step, world.rank)
        return update_of(inputs, len(passes), batch, sum(map(len, y)), seed, world)


def sequences(
    examples: dict[int, Example],
    step: int,
    with_samples: bool,
    summarizer: Summarizer,
    settings: Settings,
    world: World,
) -> tuple[list[list[int]], list[list[int]], list[list[int]]]:
    """x, y and, if asked for, ŷ as ids."""
    x = [summarizer.source_ids(one.source) for one in examples.values()]
    y = [summarizer.target_ids(one.targets[0], settings.max_target_length) for one in examples.values()]
    sources = {(step, index): one.source for index, one in examples.items()}
    return x, y, sampler_for(summarizer, settings, world).draw(sources) if with_samples else []


def sampler_for(summarizer: Summarizer, settings: Settings, world: World) -> Sampler:
    return Sampler(summarizer, settings.seed, settings.sample_length, settings.decode_batch_size, world)
