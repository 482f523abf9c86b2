"""A run's log: lines of numbers in log.jsonl, the same as a picture and for TensorBoard, and notices of progress."""

import importlib.util
import io
import json
import math
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tqdm import tqdm

from seqco.common.distributed import rank
from seqco.common.errors import notice, progress_bar
from seqco.common.files import append, write_text
from seqco.common.training.curves import draw_curves

DRAW_EVERY = 30  # seconds at least, as drawing takes longer than many of a toy's steps


class Log:
    """Every process keeps the same lines, and only process 0 writes. `metric` decides which validation is best."""

    def __init__(self, folder: Path, lines: list[dict[str, Any]], metric: str, tensorboard: bool) -> None:
        self.folder, self.lines, self.metric, self.tensorboard = folder, lines, metric, tensorboard
        self.events: Path | None = None
        self.examples, self.seconds = 0, 0.0  # since the last line
        self.start_scores: dict[str, float] = {}
        self.next_drawing = time.monotonic() + DRAW_EVERY

    def steps(self, done: int, last: int) -> Iterator[int]:
        """The steps still to take, with a progress bar and, early on, an estimate of their time."""
        self.write()  # drops the lines that a killed run wrote after its last save, and below their events
        if self.tensorboard and rank() == 0:
            for events in self.folder.glob("tensorboard/events.out.tfevents.*"):
                events.unlink()
            self.events = self.folder / f"tensorboard/events.out.tfevents.{int(time.time())}.seqco"
            self.events.parent.mkdir(exist_ok=True)
            for line in self.lines:
                self.write_events(line["step"], line)
        times, is_told = [], False
        with progress_bar(" steps", last, done) as self.bar:
            for step in range(done + 1, last + 1):
                self.started = time.perf_counter()
                yield step
                self.bar.update()
                if not is_told and done + 1 < step < last:  # the first is slow
                    times.append(time.perf_counter() - self.started)
                    if is_told := len(times) >= min(20, last // 10) or sum(times) > 30:
                        left = tqdm.format_interval(sum(times) / len(times) * (last - step))
                        notice(f"the other {last - step:,} steps will take about {left}, plus validation")
        self.draw()

    def count(self, examples: int) -> None:
        self.examples += examples
        self.seconds += time.perf_counter() - self.started

    def record(self, step: int, **values: float) -> None:
        finite = {name: value if math.isfinite(value) else None for name, value in values.items()}  # JSON has no NaN
        line = {"step": step, **finite, "examples_per_second": self.examples / self.seconds} | self.start_scores
        self.lines.append(line)
        self.examples, self.seconds, self.start_scores = 0, 0.0, {}
        self.bar.set_postfix_str(f"loss {values['loss']:.3f}", refresh=False)
        self.write_events(step, line)
        if rank() == 0:
            append(self.folder / "log.jsonl", json.dumps(line).encode() + b"\n")

    def record_start(self, scores: Mapping[str, float]) -> None:
        """Of a pretrained model, before step 1."""
        self.start_scores = {f"start/{name}": score for name, score in scores.items()}
        notice(f"before training: {listing(scores)}")

    def history(self) -> list[float]:
        return [line[f"valid/{self.metric}"] for line in self.lines if f"valid/{self.metric}" in line]

    def is_best(self, scores: Mapping[str, float]) -> bool:
        return scores[self.metric] >= max(self.history(), default=0)

    def record_validation(self, scores: Mapping[str, float], sample: str) -> None:
        line, hidden = self.lines[-1], ("step", "learning_rate", "examples_per_second", "start/", "valid/")
        shown = {name: value for name, value in line.items() if value and not name.startswith(hidden)}
        notice(f"step {line['step']:,}: {listing(shown)}")
        notice(f"validation: {listing(scores)}" + f" (best {self.metric} so far)" * self.is_best(scores))
        notice(f"sample: {sample}")
        line |= (validated := {f"valid/{name}": value for name, value in scores.items()})
        self.write_events(line["step"], validated)
        self.write()

    def print_outcome(self, baselines: Mapping[str, Mapping[str, float]]) -> None:
        """The pretrained start, the baselines and best.pt side by side, on the validation examples."""

        def scores(line: Mapping[str, Any], prefix: str) -> dict[str, float]:
            return {name.removeprefix(prefix): value for name, value in line.items() if name.startswith(prefix)}

        best = max(reversed(self.lines), key=lambda line: line.get(f"valid/{self.metric}", -1))
        start, result = scores(self.lines[0], "start/"), scores(best, "valid/")
        if start and rank() == 0:
            print(f"{'validation':12}" + "".join(f"{name:>10}" for name in result))
            for label, row in {"start": start, **baselines, "result": result}.items():
                print(f"{label:12}" + "".join(f"{row[name]:10.2f}" for name in result))
            if (result[self.metric], result["rouge1"]) < (start[self.metric], start["rouge1"]):
                print(
                    "Training made the model worse. Keep using the start, or try a lower --learning-rate or more data."
                )

    def write(self) -> None:
        if rank() == 0:
            write_text(self.folder / "log.jsonl", "".join(json.dumps(line) + "\n" for line in self.lines))
        if time.monotonic() > self.next_drawing:
            self.draw()

    def write_events(self, step: int, values: Mapping[str, float | None]) -> None:
        """Not by SummaryWriter, whose thread would die of a full disk with a traceback."""
        if self.events:
            from tensorboard.compat.proto.event_pb2 import Event
            from tensorboard.summary.writer.record_writer import RecordWriter

            scalars = [dict(tag=name, simple_value=x) for name, x in values.items() if name != "step" and x is not None]
            event = Event(wall_time=time.time(), step=step, summary={"value": scalars})
            RecordWriter(record := io.BytesIO()).write(event.SerializeToString())
            append(self.events, record.getvalue())

    def draw(self) -> None:
        self.next_drawing = time.monotonic() + DRAW_EVERY
        if rank() == 0 and self.lines and importlib.util.find_spec("matplotlib"):
            draw_curves(self.lines, self.folder / "curves.png")


def listing(values: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:.3f}" for name, value in values.items())
