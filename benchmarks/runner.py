"""Training a run, choosing its decoding and scoring it, by the commands that a user would type.

Each of the three can be repeated after a kill, and then does only what is left.
"""

import dataclasses
import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

import copynet.settings
import seqco.settings
from benchmarks.launch import ROOT, Result
from seqco.common.errors import UserError, check, muted, notice
from seqco.common.files import write_text
from seqco.common.flags import as_typed, flag_name
from seqco.common.reading.lines import TextFile
from seqco.common.reading.plain import files_beside
from seqco.common.stored.code import digests_of_code
from seqco.common.stored.config import settings_of_run
from seqco.common.stored.progress import is_unfinished
from seqco.common.training.arguments import Training
from seqco.common.training.command_line import FREE, LOCAL, new_settings, typed_flags

SETTINGS: dict[str, type[Training]] = {
    "seqco": seqco.settings.Settings,
    "copynet": copynet.settings.Settings,
}
READING = "source_field target_field answer_field join_targets encoding tokenized".split()
PROGRAMS = {"python": [sys.executable], "torchrun": [sys.executable, "-m", "torch.distributed.run"]}


@dataclasses.dataclass(frozen=True)
class Runner:
    paper: str  # "seqco" or "copynet"
    launcher: Sequence[str] = ("python",)  # the words before the script's name
    reading_flags: Sequence[str] = ()  # for `evaluate`, which must read files as the trainer did
    speed_flags: Sequence[str] = ()  # for it too. They change no score, or only by rounding
    threads: int | None = None
    inherited: Sequence[int] = ()  # the descriptors of files that each command keeps open

    def run(self, words: Sequence[object], output: int = subprocess.PIPE) -> str:
        """Print a command, and run it. A failure is an error, and an interruption stops it too."""
        program, *rest = map(str, [*self.launcher, *words])
        shown = shlex.join([program, *rest])
        notice(f"$ {shown}")
        environment = {"TORCH_ELASTIC_SHUTDOWN_TIMEOUT": "540"} | dict(os.environ)  # for a save
        if self.threads:
            environment["OMP_NUM_THREADS"] = str(self.threads)
        if program == "torchrun":  # it would choose this too, but with a banner
            environment.setdefault("OMP_NUM_THREADS", "1")
        command = [*PROGRAMS[program], *rest]
        child = subprocess.Popen(command, stdout=output, env=environment, pass_fds=self.inherited)
        try:
            printed, _ = child.communicate()
        finally:
            child.terminate()  # if it still runs, a trainer now saves and stops
            child.wait()
        check(child.returncode == 0, f"this failed, so mend the cause and repeat: {shown}")
        return (printed or b"").decode()

    def train(self, run: Path, flags: Sequence[str]) -> None:
        """Start the run or finish it. One that has finished, whoever started it, is left alone."""
        wait_for_trainer(run)
        wanted = check_run(self.paper, run, flags)
        is_tested = wanted.test or not wanted.train  # a toy has a test set of its own
        last_file = run / ("test.json" if is_tested else "best.pt")
        if last_file.exists() and not is_unfinished(run) and has_data(run, wanted):
            notice(f"{run} has finished")
            return
        script = os.path.relpath(ROOT / f"train_{self.paper}.py")
        self.run([script, *flags, "--out", run, "--resume"], output=2)  # to standard error

    def evaluate(self, model: Path | str, file: Path, flags: str, scores: Path) -> Result:
        """The report, with the file of its `outputs`. Both are kept in the folder `scores`.

        They are used again only while the model, the data and the code are the same.
        """
        checkpoint = Path(model, "best.pt")
        made_by = {
            "model": digest_of(checkpoint) if checkpoint.exists() else str(model),
            "data": [digest_of(path) for path in with_partners(file)],
            "flags": [flags, *self.reading_flags],
            "code": digest_of_code(self.paper),
        }
        name = "-".join([file.name, *flags.replace("--", "").split()])
        kept = scores / f"{name}.json"
        outputs = scores / f"{name}.txt"
        if not (outputs.exists() and kept.exists() and read_json(kept)["made by"] == made_by):
            scores.mkdir(parents=True, exist_ok=True)
            kept.unlink(missing_ok=True)
            # The workers of a killed torchrun may still write the file that they were given.
            new_outputs = scores / f"new-{os.getpid()}.txt"
            new_outputs.unlink(missing_ok=True)
            words = ["-m", self.paper, "evaluate", model, file, *flags.split(), *self.reading_flags]
            printed = self.run([*words, *self.speed_flags, "--json", "--outputs", new_outputs])
            report = json.loads(printed[printed.index("{") :].splitlines()[0])
            new_outputs.replace(outputs)
            write_text(kept, json.dumps({"made by": made_by, "report": report}) + "\n")
        return read_json(kept)["report"] | {"outputs": outputs}

    def choose(
        self, run: Path, file: Path, choices: Sequence[str], metric: str
    ) -> tuple[str, dict[str, float]]:
        """The decoding flags that score best, and all the scores. The first wins a tie."""
        tried = {}
        for flags in choices:
            tried[flags] = self.evaluate(run, file, flags, run / "scores")[metric]
        return max(tried, key=lambda flags: tried[flags]), tried


def settings_from(paper: str, flags: Sequence[str]) -> Training:
    """Those that a new run would have."""
    with muted():
        return new_settings(SETTINGS[paper], typed_flags(SETTINGS[paper], flags))


def check_run(paper: str, run: Path, flags: Sequence[str]) -> Training:
    """Refuse a run with other settings. The trainer would keep any that the flags do not name."""
    wanted = settings_from(paper, flags)
    found = settings_of_run(str(run))
    if not found:
        return wanted
    ignored = {*LOCAL, *FREE, *wanted.from_data, "from_data", "init_commit"}
    ignored.remove("epochs" if wanted.epochs else "steps")
    fix = "move it away, or name another folder"
    for field in dataclasses.fields(wanted):
        value = getattr(wanted, field.name)
        began_with = found.get(field.name, field.default)
        if field.name not in ignored and began_with != value:
            # Only a preset or a release changes a setting that has no flag.
            check(field.metadata, f"{run} is of another preset or an earlier release; {fix}")
            cause = f"{flag_name(field.name)} {as_typed(began_with)}, not {as_typed(value)}"
            raise UserError(f"{run} was begun with {cause}; {fix}")
    return wanted


def wait_for_trainer(run: Path) -> None:
    """Another trainer may have the run: a Slurm job, or the workers of a killed torchrun."""
    if (run / ".lock").exists():
        lock = FileLock(run / ".lock")
        try:
            lock.acquire(timeout=0)
        except TimeoutError:
            notice(f"waiting for the trainer that is using {run}")
            lock.acquire()
        lock.release()


def has_data(run: Path, wanted: Training) -> bool:
    """Whether its files are these, and as they were. If not, the trainer compares their content."""
    found = settings_of_run(str(run))
    files = [Path(name).absolute() for name in (*wanted.train, wanted.valid) if name]
    if files != [Path(name) for name in (*found["train"], found["valid"]) if name]:
        return False
    if any(found.get(name) != getattr(wanted, name, None) for name in READING):
        return False
    checked = (run / "config.json").stat().st_mtime
    # Not a file's mtime, which stays old when `mv` or `cp -p` puts it in another's place.
    return all(path.stat().st_ctime <= checked for file in files for path in with_partners(file))


def with_partners(file: Path) -> list[Path]:
    """For x.source, also x.target and the like."""
    return [file, *(partner.path for partner in files_beside(TextFile(file)).values())]


def digest_of(path: Path) -> str:
    return digest_at(path, path.stat().st_mtime_ns)


@functools.cache  # a checkpoint has gigabytes
def digest_at(path: Path, time: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_of_code(paper: str) -> str:
    files = digests_of_code(paper)
    digests = [files[name] for name in files if name.startswith(("seqco/", "copynet/"))]
    return hashlib.sha256(" ".join(digests).encode()).hexdigest()


def read_json(path: Path) -> Result:
    return json.loads(path.read_bytes())
