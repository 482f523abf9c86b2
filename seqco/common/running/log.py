"""A run's log: lines of numbers in log.jsonl, the same as a picture, and notices of progress."""

import importlib.util
import json
import math
import statistics
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from seqco.common.cli.errors import notice, progress_bar
from seqco.common.cli.writing import replacing, write_text
from seqco.common.running.curves import draw_curves

DRAW_EVERY = 30  # seconds at least, as drawing takes longer than many of a toy's updates


class Log:
    """Every process keeps the same lines, and only one `writes`."""

    tell = staticmethod(notice)

    def __init__(self, folder: Path, lines: list[dict[str, Any]], writes: bool) -> None:
        self.folder, self.lines, self.writes = folder, lines, writes
        self.examples, self.seconds = 0, 0.0
        self.start_scores: Mapping[str, float] = {}  # of a pretrained model, before update 1
        self.next_drawing = time.monotonic() + DRAW_EVERY
        self.board: Any = None

    def open_tensorboard(self) -> None:
        """The events are written anew from the lines, so that those of a killed run's lost updates go."""
        from torch.utils.tensorboard import SummaryWriter

        for events in self.folder.glob("tensorboard/events.out.tfevents.*"):
            events.unlink()
        self.board = SummaryWriter(self.folder / "tensorboard", purge_step=0, flush_secs=10)
        for line in self.lines:
            self.to_tensorboard(line["step"], line)

    def to_tensorboard(self, step: int, values: Mapping[str, float | None]) -> None:
        for name, value in values.items() if self.board else ():
            if name != "step" and value is not None:
                self.board.add_scalar(name, value, step)

    def close(self) -> None:
        if self.board:
            self.board.close()

    def updates(self, done: int, steps: int) -> Iterator[int]:
        """The updates still to make, with a progress bar."""
        self.write()  # drops the lines that a killed run wrote after its last save
        times: list[float] | None = []
        with progress_bar(" updates", steps, done) as self.bar:
            for step in range(done + 1, steps + 1):
                self.started = time.perf_counter()
                yield step
                self.bar.update()
                if times is not None and step < steps:
                    times.append(time.perf_counter() - self.started)
                    if len(times) >= max(2, min(20, steps // 10)) or (len(times) > 2 and sum(times) > 30):
                        each = statistics.mean(times[1:])  # the first is slow
                        left = duration(each * (steps - step))
                        notice(f"the other {steps - step:,} updates will take about {left}, plus validation")
                        times = None
        self.draw()

    def count(self, examples: int) -> None:
        self.examples, self.seconds = self.examples + examples, self.seconds + time.perf_counter() - self.started

    def record(self, step: int, **values: float) -> None:
        values |= {f"start/{name}": score for name, score in self.start_scores.items() if step == 1}
        finite = {name: value if math.isfinite(value) else None for name, value in values.items()}  # JSON has no NaN
        self.lines.append({"step": step, **finite, "examples_per_second": self.examples / self.seconds})
        self.to_tensorboard(step, self.lines[-1])
        self.examples, self.seconds = 0, 0.0
        self.bar.set_postfix_str(f"loss {values['loss']:.3f}", refresh=False)
        if self.writes:
            with open(self.folder / "log.jsonl", "a") as file:
                file.write(json.dumps(self.lines[-1]) + "\n")

    def record_start(self, scores: Mapping[str, float]) -> None:
        self.start_scores = scores
        notice("before training: " + ", ".join(f"{name} {value:.2f}" for name, value in scores.items()))

    def history(self, metric: str) -> list[float]:
        return [line[f"valid/{metric}"] for line in self.lines if f"valid/{metric}" in line]

    def is_best(self, scores: Mapping[str, float], metric: str) -> bool:
        return scores[metric] >= max(self.history(metric), default=0)

    def record_validation(self, scores: Mapping[str, float], metric: str, sample: str) -> None:
        line, hidden = self.lines[-1], ("step", "learning_rate", "examples_per_second")
        shown = [
            f"{name} {value:.3f}"
            for name, value in line.items()
            if name not in hidden and value and not name.startswith("start/")
        ]
        notice(f"update {line['step']:,}: {', '.join(shown)}")
        shown = [f"{name} {value:.2f}" for name, value in scores.items()]
        notice(f"validation: {', '.join(shown)}" + f" (best {metric} so far)" * self.is_best(scores, metric))
        notice(f"sample: {sample}")
        line |= (validated := {f"valid/{name}": value for name, value in scores.items()})
        self.to_tensorboard(line["step"], validated)
        self.write()

    def print_outcome(self, metric: str, baselines: Mapping[str, Mapping[str, float]]) -> None:
        """The pretrained start, the baselines and best.pt side by side, on the validation examples."""

        def scores(line: Mapping[str, Any], prefix: str) -> dict[str, float]:
            return {name.removeprefix(prefix): value for name, value in line.items() if name.startswith(prefix)}

        best = max(reversed(self.lines), key=lambda line: line.get(f"valid/{metric}", -1))
        start, result = scores(self.lines[0], "start/"), scores(best, "valid/")
        if not (start and self.writes):
            return
        print(f"{'validation':12}" + "".join(f"{name:>10}" for name in result))
        for label, row in {"start": start, **baselines, "result": result}.items():
            print(f"{label:12}" + "".join(f"{row[name]:10.2f}" for name in result))
        metric = metric if result[metric] != start[metric] else next(iter(result))
        if result[metric] < start[metric]:
            print(
                f"Training made the model worse: {metric} fell from {start[metric]:.2f} to {result[metric]:.2f}. "
                "Keep using the start, or try a lower --learning-rate or more data."
            )

    def write(self) -> None:
        if self.writes:
            write_text(self.folder / "log.jsonl", "".join(json.dumps(line) + "\n" for line in self.lines))
        if time.monotonic() > self.next_drawing:
            self.draw()

    def draw(self) -> None:
        self.next_drawing = time.monotonic() + DRAW_EVERY
        if self.writes and self.lines and importlib.util.find_spec("matplotlib"):
            with replacing(self.folder / "curves.png") as partial:
                draw_curves(self.lines, partial)


def duration(seconds: float) -> str:
    size, unit = (3600, "hours") if seconds > 7200 else (60, "minutes") if seconds > 120 else (1, "seconds")
    return f"{math.ceil(seconds / size):,} {unit}"
