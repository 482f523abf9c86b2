"""Run a table of either paper, and print our figures beside its authors'.

    python -m benchmarks.reproduce 1 data/cnndm/3.0.0 --out runs/cnndm
    python -m benchmarks.reproduce 1 --rehearse

Flags after -- go to the trainer. After a kill or a failure, repeat the command.
docs/reproducing.md has the rest.
"""

import argparse
import fcntl
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import torch

from benchmarks.published import NOVEL_SHARES, TABLES, Table, novel_ngrams
from benchmarks.recipe import Recipe
from benchmarks.runner import READING, SETTINGS, Runner, settings_from
from benchmarks.splits import find_splits, generate_splits
from seqco.common.errors import check, notice, one_line_errors
from seqco.common.files import write_text
from seqco.common.flags import Parser, Values, check_number, flag_name
from seqco.common.training.command_line import typed_flags

LOCAL_BART = "models/bart-large"  # as for examples/cnndm.sbatch, on nodes that have no network
OUR_FLAGS = ("out", "resume", "seed", "train", "valid", "test")  # the recipe gives these
TORCHRUN = "torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node"
MOST_DECODED = 32  # documents at once, in fp32
REHEARSAL: dict[str, Values] = {
    "seqco": dict(
        init="", width=48, layers=1, steps=30, batch_size=8, learning_rate=0.006, valid_size=8,
        decode_batch_size=16, sample_length=16, min_length=4, max_length=20,
    ),
    "copynet": dict(
        embedding_size=32, hidden_size=32, attention_size=32, vocab_size=100, steps=40,
        batch_size=16, learning_rate=0.01, valid_size=8, max_length=12,
    ),
}  # fmt: skip


def reproduce(arguments: argparse.Namespace, words: Sequence[str]) -> None:
    """`words` are the user's flags for the trainer."""
    table, typed = choose_table(arguments.table, words)
    defaults: Values = {"preset": table.preset, "keep_overlap": True}  # the papers' own splits
    folder = arguments.out
    data = arguments.data
    if arguments.rehearse:
        folder = folder / "rehearsal" / table.preset
        data = folder / "generated"
        generate_splits(data, table.preset)
        defaults.update(REHEARSAL[table.paper])
    elif table.paper == "seqco" and Path(LOCAL_BART).is_dir():
        defaults["init"] = LOCAL_BART
    names = dict.fromkeys(["train", "validation", *(row.split for row in table.rows)])
    splits = find_splits(data, table.preset, names)
    defaults.update(train=splits["train"], valid=splits["validation"])
    flags = as_flags(defaults | typed)
    settings = settings_from(table.paper, [*flags, *table.rows[-1].flags.split()])

    reading = {name: getattr(settings, name, None) for name in READING}
    reading["keep_overlap"] = typed.get("keep_overlap") or None
    speed = {name: typed.get(name) or None for name in ("device", "compile")}
    speed["batch_size"] = min(MOST_DECODED, settings.decode_batch_size)
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / ".reproduce.lock", "w") as lock:
        wait_for(lock, folder)
        runner = Runner(
            table.paper,
            launcher(arguments.processes, settings.device),
            reading_flags=as_flags(reading),
            speed_flags=as_flags(speed),
            threads=1 if arguments.rehearse else None,  # a tiny model is fastest so
            inherited=[lock.fileno()],
        )
        seeds = arguments.seeds
        recipe = Recipe(
            table, folder, splits, flags, words, settings, seeds, arguments.rehearse, runner
        )
        report = recipe.run()
        write_text(folder / f"table-{arguments.table}.md", report)
    print(report, end="")


def as_flags(values: Values) -> list[str]:
    words = []
    for name, value in values.items():
        if isinstance(value, bool):
            words.append(flag_name(name if value else f"no_{name}"))
        elif name == "target_field":  # it is given once for each value
            for field in value:
                words += [flag_name(name), field]
        elif isinstance(value, list | tuple):
            words += [flag_name(name), *map(str, value)]
        elif value is not None:
            words += [flag_name(name), str(value)]
    return words


def launcher(processes: int | None, device: str) -> list[str]:
    """One process needs no torchrun."""
    if processes is None:
        has_gpus = device in ("auto", "cuda") and torch.cuda.is_available()
        processes = torch.cuda.device_count() if has_gpus else 1
    return [*TORCHRUN.split(), str(processes)] if processes > 1 else ["python"]


def wait_for(lock: IO, folder: Path) -> None:
    """Our commands inherit the lock. So if we are killed, the next try waits until they end."""
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        notice(f"waiting for an earlier command, which is still at work in {folder}")
        fcntl.flock(lock, fcntl.LOCK_EX)
    except OSError:
        notice(f"{folder} has no locks: make sure that no other command writes the same files")


def choose_table(name: str, words: Sequence[str]) -> tuple[Table, Values]:
    """The table, and the flags that were typed for its trainer."""
    check(name not in ("5", "6"), f"Table {name} is a human evaluation, which no command can run")
    where = "run Table 1, and look in the folder `scores` of its runs"
    check(name not in ("11", "12"), f"Table {name} only shows outputs; {where}")
    check(name in TABLES, f"there is no table {name}; try {', '.join(TABLES)}")
    table = TABLES[name]
    kind = SETTINGS[table.paper]
    typed = typed_flags(kind, words)
    if name == "7" and typed.get("preset") in NOVEL_SHARES:  # it has a part for each data set
        table = novel_ngrams(typed["preset"])
    ours = set(OUR_FLAGS)
    for row in table.rows:
        ours.update(typed_flags(kind, row.flags.split()))
    taken = ", ".join(flag_name(flag) for flag in typed if flag in ours)
    check(not taken, f"the table sets {taken} for each of its runs; drop that after --")
    return table, typed


def parse_arguments(words: Sequence[str]) -> argparse.Namespace:
    parser = Parser(
        prog="python -m benchmarks.reproduce",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("table", metavar="TABLE", type=str.lower, help=f"one of {', '.join(TABLES)}")
    add("data", metavar="DATA", type=Path, nargs="?", help="the folder of the data set's files")
    add("--out", metavar="FOLDER", type=Path, help="for the runs and the report")
    add("--seeds", metavar="N", type=int, default=1, help="train each row with N seeds")
    add("--processes", metavar="N", type=int, help="for torchrun (default: one for each GPU)")
    add("--rehearse", action="store_true", help="use generated files and a tiny model")
    arguments = parser.parse_intermixed_args(words)
    check_number("seeds", arguments.seeds)
    if arguments.processes is not None:
        check_number("processes", arguments.processes)
    if arguments.rehearse:
        arguments.out = arguments.out or Path("runs")
    else:
        check(arguments.data, "name the folder of the data after the table, or add --rehearse")
        check(arguments.out, "add --out FOLDER, for the runs and the report")
    return arguments


def main(argv: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if argv is None else argv)
    end = words.index("--") if "--" in words else len(words)
    with one_line_errors("use a machine with more memory"):
        reproduce(parse_arguments(words[:end]), words[end + 1 :])


if __name__ == "__main__":
    for stop in (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1):
        if signal.getsignal(stop) != signal.SIG_IGN:  # as SIGHUP is under nohup
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
    main()
