"""The example of docs/seqcopynet.md, and its picture: one sentence, unrolled step by step.

The probabilities are made up, to be easy to multiply. tests/test_unrolled.py puts them through the
real objectives and the real search, and checks the page's numbers.
"""

from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle


class Choices(NamedTuple):
    """What the model would do next. A word that is not listed has a probability of 0."""

    gate: float  # p_c
    start: dict[str, float]  # α_s
    end: dict[str, float]  # α_e
    words: dict[str, float]  # P(word)


SOURCE = ["countess", "ada", "lovelace", "died", "today"]
CHOICES = {  # after each beginning of a summary
    "": Choices(
        gate=0.8,
        start={"countess": 0.25, "ada": 0.75},
        end={"countess": 0.1, "ada": 0.3, "lovelace": 0.6},
        words={"pioneer": 0.7, "the": 0.3},
    ),
    "ada": Choices(0.75, {"lovelace": 1.0}, {"lovelace": 1.0}, {"dies": 1.0}),
    "ada lovelace": Choices(0.2, {"died": 1.0}, {"died": 1.0}, {"dies": 1.0}),
    "ada lovelace dies": Choices(0.1, {"today": 1.0}, {"today": 1.0}, {"(end)": 1.0}),
    "pioneer": Choices(0.0, {}, {}, {"dies": 1.0}),
    "pioneer dies": Choices(0.0, {}, {}, {"(end)": 1.0}),
}

COPY = "#1565a8"
GENERATE = "#b85400"
UNUSED = "#777777"
# Places in inches, from the top left corner.
STEP_X = [2.95, 4.95, 6.95, 8.95]
READS_Y = 1.45
DECODER_Y = 2.2
GATE_Y = 3.05
SOURCE_Y = [4.1, 4.42, 4.74, 5.06, 5.38]
WORDS_Y = 6.0
WRITES_Y = 6.7
WIDTH = 1.7  # of a step's boxes


def draw() -> Figure:
    figure = Figure(figsize=(10, 7.1))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 10), ylim=(7.1, 0))
    axes.axis("off")
    draw_labels(axes)
    draw_decoder(axes)

    draw_choices(axes, STEP_X[0], CHOICES[""])
    write(axes, STEP_X[1], SOURCE_Y[1], "no decision\ninside a span", UNUSED, style="italic")
    draw_choices(axes, STEP_X[2], CHOICES["ada lovelace"])
    draw_choices(axes, STEP_X[3], CHOICES["ada lovelace dies"])

    first_two = (STEP_X[0] + STEP_X[1]) / 2
    box(axes, first_two, WRITES_Y, "[ada lovelace]", COPY, width=WIDTH + 2)
    box(axes, STEP_X[2], WRITES_Y, "dies", GENERATE)
    box(axes, STEP_X[3], WRITES_Y, "(end)", GENERATE)
    return figure


def draw_labels(axes: Axes) -> None:
    rows = {
        "source": 0.3,
        "reads": READS_Y,
        "decoder": DECODER_Y,
        "gate": GATE_Y,
        "pointers": SOURCE_Y[0] - 0.35,
        "vocabulary": WORDS_Y,
        "writes": WRITES_Y,
    }
    for label, y in rows.items():
        write(axes, 1.85, y, label, ha="right", weight="bold")
    for word, y in zip(SOURCE, SOURCE_Y):
        write(axes, 1.85, y, word, ha="right")
    write(axes, STEP_X[0] - WIDTH / 2, rows["source"], " ".join(SOURCE), ha="left", size=18)


def draw_decoder(axes: Axes) -> None:
    """The word that it reads at each step, and the chain of its states."""
    read = {"(no word yet)": "black", "ada": COPY, "lovelace": COPY, "dies": GENERATE}
    for step, (word, colour) in enumerate(read.items()):
        x = STEP_X[step]
        write(axes, x, READS_Y, word, colour)
        arrow(axes, (x, READS_Y + 0.17), (x, DECODER_Y - 0.25))
        box(axes, x, DECODER_Y, f"step {step}", "black", width=1.2)
        if step > 0:
            arrow(axes, (STEP_X[step - 1] + 0.6, DECODER_Y), (x - 0.6, DECODER_Y))

    left = STEP_X[1] - 0.6
    right = STEP_X[2] + 0.6
    axes.plot([left, left, right, right], [1.3, 1.15, 1.15, 1.3], color=COPY)
    write(axes, (left + right) / 2, 0.92, "the copy run", COPY)


def draw_choices(axes: Axes, x: float, choices: Choices) -> None:
    """One decision. The side that the gate does not favour is grey."""
    copies = choices.gate > 0.5
    pointer_colour = COPY if copies else UNUSED
    word_colour = UNUSED if copies else GENERATE

    arrow(axes, (x, DECODER_Y + 0.25), (x, GATE_Y - 0.33))
    box(axes, x, GATE_Y, "", COPY if copies else GENERATE, height=0.66)
    write(axes, x, GATE_Y - 0.15, f"copy: {choices.gate:g}", pointer_colour)
    write(axes, x, GATE_Y + 0.15, f"generate: {1 - choices.gate:g}", word_colour)

    draw_pointer(axes, x - WIDTH / 4, "start", choices.start, pointer_colour)
    draw_pointer(axes, x + WIDTH / 4, "end", choices.end, pointer_colour)

    lines = [f"{word}: {p}" for word, p in choices.words.items()]
    write(axes, x, WORDS_Y, "\n".join(lines), word_colour)


def draw_pointer(axes: Axes, x: float, name: str, weights: dict[str, float], colour: str) -> None:
    write(axes, x, SOURCE_Y[0] - 0.35, name, colour)
    for word, y in zip(SOURCE, SOURCE_Y):
        weight = weights.get(word, 0)
        shade = to_rgba(colour, alpha=(0.7 if colour == COPY else 0.25) * weight)
        corner = (x - 0.39, y - 0.16)
        axes.add_patch(Rectangle(corner, 0.78, 0.32, facecolor=shade, edgecolor="0.8"))
        if weight > 0:
            write(axes, x, y, str(weight), "black" if colour == COPY else colour)


def box(
    axes: Axes,
    x: float,
    y: float,
    text: str,
    colour: str,
    width: float = WIDTH,
    height: float = 0.5,
) -> None:
    corner = (x - width / 2, y - height / 2)
    shade = to_rgba(colour, alpha=0.08)
    axes.add_patch(Rectangle(corner, width, height, facecolor=shade, edgecolor=colour))
    write(axes, x, y, text, colour)


def arrow(axes: Axes, tail: tuple[float, float], head: tuple[float, float]) -> None:
    axes.annotate("", head, tail, arrowprops={"arrowstyle": "-|>", "color": "black"}, size=15)


def write(
    axes: Axes, x: float, y: float, text: str, colour: str = "black", **style: str | int
) -> None:
    axes.text(x, y, text, {"ha": "center", "va": "center", "size": 15, "color": colour, **style})
