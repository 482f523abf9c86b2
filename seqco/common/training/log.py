"""A run's log: lines of numbers in log.jsonl, their picture and events, and notices of progress."""

import importlib.util
import io
import json
import math
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from seqco.common.distributed import rank
from seqco.common.errors import notice, progress_bar
from seqco.common.files import append, write_text
from seqco.common.stored.progress import Line
from seqco.common.training.curves import draw_curves, listing

Scores = Mapping[str, float]

DRAW_EVERY = 30  # seconds at least, as drawing takes longer than many of a toy's steps
NOT_SHOWN = ("step", "learning_rate", "examples_per_second", "start/", "valid/")


class Log:
    """Every process keeps the same lines, and only process 0 writes."""

    def __init__(self, folder: Path, lines: list[Line], metric: str, tensorboard: bool) -> None:
        self.folder = folder
        self.lines = lines
        self.metric = metric  # it decides which validation is the best
        self.tensorboard = tensorboard
        self.events: Path | None = None
        self.start_scores: Line = {}
        self.next_drawing = time.monotonic() + DRAW_EVERY
        # Since the last line:
        self.examples = 0
        self.seconds = 0.0

    def steps(self, done: int, last: int) -> Iterator[int]:
        """The steps still to take, with a progress bar and an early estimate of their time."""
        self.write()  # this drops the lines that a killed run wrote after its last save
        if self.tensorboard and rank() == 0:
            self.start_events()
        times = []
        has_estimated = False
        with progress_bar(" steps", last, done) as self.bar:
            for step in range(done + 1, last + 1):
                self.started = time.perf_counter()
                yield step
                self.bar.update()
                if has_estimated or step in (done + 1, last):  # the first step is slow
                    continue
                times.append(time.perf_counter() - self.started)
                if len(times) >= min(20, last // 10) or sum(times) > 30:
                    tell_time_left(last - step, sum(times) / len(times))
                    has_estimated = True

    def count(self, examples: int) -> None:
        """Note that the current step has trained on so many examples."""
        self.examples += examples
        self.seconds += time.perf_counter() - self.started

    def record(self, step: int, **values: float | Tensor) -> None:
        tensors = {name: value for name, value in values.items() if isinstance(value, Tensor)}
        if tensors:  # fetched together, as each fetch waits for a GPU
            values.update(zip(tensors, torch.stack(list(tensors.values())).tolist()))
        line: dict = {"step": step} | finite(values)
        line["examples_per_second"] = self.examples / self.seconds
        line.update(self.start_scores)
        self.lines.append(line)
        self.examples = 0
        self.seconds = 0.0
        self.start_scores = {}

        self.bar.set_postfix_str(f"loss {values['loss']:.3f}", refresh=False)
        self.write_events(step, line)
        if rank() == 0:
            append(self.folder / "log.jsonl", json.dumps(line).encode() + b"\n")

    def record_start(self, scores: Scores) -> None:
        """The scores of a pretrained model before step 1. They join the first line."""
        self.start_scores = with_prefix("start/", scores)
        notice(f"before training: {listing(scores)}")

    def validation_scores(self) -> list[float]:
        """The metric at each validation so far."""
        name = f"valid/{self.metric}"
        return [line[name] for line in self.lines if name in line]

    def is_best(self, scores: Scores) -> bool:
        return scores[self.metric] >= max(self.validation_scores(), default=0)

    def record_validation(self, scores: Scores, nll: float, sample: str) -> None:
        line = self.lines[-1]
        shown = {name: line[name] for name in line if line[name] and not name.startswith(NOT_SHOWN)}
        notice(f"step {line['step']:,}: {listing(shown)}")
        remark = f" (best {self.metric} so far)" if self.is_best(scores) else ""
        notice(f"validation: nll {nll:.3f}, {listing(scores)}{remark}")
        notice(f"sample: {sample}")
        values = finite(with_prefix("valid/", {**scores, "nll": nll}))
        line.update(values)
        self.write_events(int(line["step"]), values)
        self.write()

    def print_outcome(self, baselines: Mapping[str, Scores]) -> None:
        """The validation scores of a pretrained start, the baselines and best.pt, side by side."""
        start = under_prefix("start/", self.lines[0])
        if not start or rank() != 0:
            return
        best_line = max(reversed(self.lines), key=lambda line: line.get(f"valid/{self.metric}", -1))
        result = under_prefix("valid/", best_line)
        print(f"{'validation':12}" + "".join(f"{name:>10}" for name in start))
        for label, scores in {"start": start, **baselines, "result": result}.items():
            print(f"{label:12}" + "".join(f"{scores[name]:10.2f}" for name in start))
        if (result[self.metric], result["rouge1"]) < (start[self.metric], start["rouge1"]):
            fix = "Keep using the start, or try a lower --learning-rate or more data."
            print(f"Training made the model worse. {fix}")

    def write(self) -> None:
        if rank() == 0:
            text = "".join(json.dumps(line) + "\n" for line in self.lines)
            write_text(self.folder / "log.jsonl", text)
        if time.monotonic() > self.next_drawing:
            self.draw()

    def start_events(self) -> None:
        """Write TensorBoard's events anew, from the lines that the checkpoint had."""
        folder = self.folder / "tensorboard"
        folder.mkdir(exist_ok=True)
        for old in folder.glob("events.out.tfevents.*"):
            old.unlink()
        self.events = folder / f"events.out.tfevents.{int(time.time())}.seqco"
        for line in self.lines:
            self.write_events(int(line["step"]), line)

    def write_events(self, step: int, values: Mapping[str, float | None]) -> None:
        """Not with SummaryWriter, whose thread would die of a full disk with a traceback."""
        if self.events is None:
            return
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        event = Event(wall_time=time.time(), step=step)
        for name, value in values.items():
            if name != "step" and value is not None:
                event.summary.value.add(tag=name, simple_value=value)
        record = io.BytesIO()
        RecordWriter(record).write(event.SerializeToString())
        append(self.events, record.getvalue())

    def draw(self) -> None:
        self.next_drawing = time.monotonic() + DRAW_EVERY
        if rank() == 0 and self.lines and importlib.util.find_spec("matplotlib"):
            draw_curves(self.lines, self.folder / "curves.png")


def tell_time_left(steps: int, seconds_each: float) -> None:
    interval = tqdm.format_interval(steps * seconds_each)
    notice(f"the other {steps:,} steps will take about {interval}, plus validation")


def finite(values: Mapping) -> dict:
    """JSON has no NaN."""
    return {name: value if math.isfinite(value) else None for name, value in values.items()}


def with_prefix(prefix: str, scores: Scores) -> Line:
    return {prefix + name: score for name, score in scores.items()}


def under_prefix(prefix: str, line: Line) -> Line:
    return {name.removeprefix(prefix): line[name] for name in line if name.startswith(prefix)}
