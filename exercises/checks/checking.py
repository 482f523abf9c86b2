"""What both exercises share: run a student's functions, and say what is wrong with the first.

A function is right if its values and its gradients are the package's on every case. If they are
not, we make each usual mistake ourselves, and see which of them gives the student's results.
"""

import copy
import inspect
import io
import itertools
import sys
import textwrap
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

import torch
from torch import Tensor

from exercises.checks.values import FLOOR, flaw, hint, same, show, unnormalised

Function = Callable[..., Any]  # a student's function may return anything
Case = dict[str, Any]  # a function's arguments, by name and in order
Made = Collection[str]  # the names of the mistakes to make

MOST_MISTAKES = 3  # that can be recognised in one function at once
MOST_LINES = 200_000  # that a function may run on one small case

UNUSUAL = "This is not a mistake that we can name. Try these inputs by hand, a line at a time."
ENDLESS = (
    "This loop never ends. Does every turn move on? In `gold_path`, an action that generates has a "
    "size of 0, but it writes one word."
)
GRADIENT_MISTAKES = {
    "leak": "a gradient reaches `{}`, and so the target network, which only Eq. 13 may move. "
    "Stop it with `.detach()`.",
    "cut": "no gradient reaches `{}`, so training could not learn through it. Look for `.detach()`"
    " on the wrong tensor, `torch.no_grad()`, `.item()` or `torch.tensor(...)`.",
    "nan": "the gradient for `{}` has NaN. The log of 0 does that, even where it is not used, and "
    "so does a logsumexp of nothing but -inf. Stay in logarithms, as with `log_softmax`.",
    "partial": "the gradient for `{}` is wrong. Is one part of the computation detached?",
}


class Wrong(Exception):
    """Its arguments are the paragraphs that the student reads."""


class Endless(BaseException):
    """It is not an `Exception`, so that neither we nor the student catch it by accident."""


@dataclass(frozen=True)
class Check:
    right: Function  # it calls the package
    cases: list[Case]  # the smallest first, since the first that fails is shown
    imitate: Function  # imitate(made, *arguments) is what those mistakes give
    mistakes: Mapping[str, str]  # each mistake's name and its message
    trained: tuple[str, ...] = ()  # the arguments whose gradients are checked
    distributions: tuple[str, ...] = ()  # those of them that come out of a log_softmax
    may_change: tuple[str, ...] = ()  # the arguments that may be changed in place
    in_logs: bool = False  # it returns log-probabilities, which are easier to read after exp
    is_nll: bool = False  # likewise, but with a minus sign
    # It puts a result in one form, where the docstring allows several.
    tidy: Callable[[Any, Case], Any] = lambda result, arguments: result

    @cached_property
    def expected(self) -> list[Any]:
        return [self.right(*fresh(case).values()) for case in self.cases]

    def __call__(self, function: Function) -> None:
        """Raise `Wrong`, unless the function is right."""
        for case, right in zip(self.cases, self.expected):
            yours = self.result(function, case)
            if not same(yours, right):
                with redirect_stdout(io.StringIO()):  # the student's prints end at the case shown
                    found = [self.result(function, other) for other in self.cases]
                mistakes = self.diagnose(found)
                raise Wrong(given(case), *self.report(function, yours, right, mistakes))
        if self.trained:
            for case, right in zip(self.cases, self.expected):
                self.check_gradients(function, case, right)

    def report(self, function: Function, yours: Any, right: Any, mistakes: list[str]) -> list[str]:
        if isinstance(yours, Exception):
            return [describe_error(yours, file_of(function)), show("right", right), *mistakes]
        values = [show("yours", yours), show("right", right)]
        problem = flaw(yours, right)
        if problem:
            return [*values, problem, *mistakes]
        clue = hint(yours, right)
        if self.in_logs:
            values.append(show("exp(yours)", exp(yours)))
            values.append(show("exp(right)", exp(right)))
            clue = clue or unnormalised(yours)
        if self.is_nll:
            values.append(show("exp(-yours)", exp(-yours)))
            values.append(show("exp(-right)", exp(-right)))
        return values + (mistakes or [clue or UNUSUAL])

    def result(self, function: Function, case: Case) -> Any:
        """What the function returns or raises. A mistake that crashes here may show elsewhere."""
        arguments = fresh(case)
        try:
            result = call(function, arguments)
        except (Wrong, NotImplementedError):
            raise
        except Exception as error:
            return error
        check_unchanged(case, arguments, self.may_change)
        return self.tidy(result, arguments)

    def diagnose(self, found: Sequence[Any]) -> list[str]:
        """The messages of the fewest mistakes that together give these results."""
        for count in range(1, MOST_MISTAKES + 1):
            for made in itertools.combinations(self.mistakes, count):
                if self.explains(made, found):
                    messages = dict.fromkeys(self.mistakes[name] for name in made)  # no repeats
                    return [f"A usual mistake: {message}" for message in messages]
        return []

    def explains(self, made: Made, found: Sequence[Any]) -> bool:
        """Whether these mistakes give every result, and show in at least one."""
        shows = False
        for case, yours, right in zip(self.cases, found, self.expected):
            if isinstance(yours, Exception):
                continue
            try:
                imitated = self.imitate(made, *case.values())
            except (RuntimeError, LookupError, ValueError):  # they do not fit this case's shapes
                continue
            if not same(yours, imitated):
                return False
            shows = shows or not same(right, imitated)
        return shows

    def check_gradients(self, function: Function, case: Case, right_value: Any) -> None:
        expected = self.gradients(self.right, case, right_value)
        try:
            found = self.gradients(function, case, right_value)
        except Exception as error:
            problem = describe_error(error, file_of(function))
            raise Wrong("The values are right, but taking their gradient fails.", problem) from None
        wrong = [name for name in self.trained if not same(found[name], expected[name])]
        if wrong:
            first = wrong[0]
            raise Wrong(
                given(case),
                "The values are right, but not the gradient of a weighted sum of them:",
                show(f"your gradient for {first}", found[first]),
                show(f"right gradient for {first}", expected[first]),
                *gradient_messages(wrong, found, expected),
            )

    def gradients(self, function: Function, case: Case, right_value: Any) -> dict[str, Tensor]:
        arguments = fresh(case)
        leaves = {name: arguments[name].requires_grad_() for name in self.trained}
        for name, leaf in leaves.items():
            arguments[name] = leaf.clone()  # as in training, it is the output of a network
            if name in self.distributions:  # so that an answer may normalise it once more
                arguments[name] = leaf.flatten(start_dim=1).log_softmax(dim=1).view_as(leaf)
        total = weighted_sum(function(*arguments.values()), right_value)
        if not total.requires_grad:
            return {name: torch.zeros_like(leaf) for name, leaf in leaves.items()}
        gradients = torch.autograd.grad(total, list(leaves.values()), materialize_grads=True)
        return dict(zip(leaves, gradients))


def exp(value: Any) -> Any:
    return value.exp() if isinstance(value, Tensor) else [part.exp() for part in value]


def weighted_sum(value: Any, right_value: Any) -> Tensor:
    """One number that depends on each possible entry differently, as a loss would."""
    if isinstance(right_value, tuple):
        return torch.stack(list(map(weighted_sum, value, right_value))).sum()
    possible = value[right_value > FLOOR].float()
    weights = torch.arange(len(possible)).cos()
    return possible @ weights


def gradient_messages(
    names: Sequence[str], found: Mapping[str, Tensor], expected: Mapping[str, Tensor]
) -> list[str]:
    names_with: dict[str, list[str]] = {}
    for name in names:
        if found[name].isnan().any():
            mistake = "nan"
        elif not expected[name].any():
            mistake = "leak"
        elif not found[name].any():
            mistake = "cut"
        else:
            mistake = "partial"
        names_with.setdefault(mistake, []).append(name)
    messages = []
    for mistake, its_names in names_with.items():
        message = GRADIENT_MISTAKES[mistake].format("` or `".join(its_names))
        messages.append(f"A usual mistake: {message}")
    return messages


def fresh(case: Case) -> Case:
    """A copy, so that no call can spoil the case for the next."""
    return {name: part if callable(part) else copy.deepcopy(part) for name, part in case.items()}


def given(case: Case) -> str:
    return "\n".join(show(name, value) for name, value in case.items())


def check_unchanged(case: Case, arguments: Case, may_change: Collection[str] = ()) -> None:
    for name in case:
        if name not in may_change and not same(arguments[name], case[name]):
            raise Wrong(
                f"It changed its argument `{name}` in place, and the caller still needs that. "
                "Make a new value: `x = x + y` does, but `x += y`, `x[i] = y` and `x.add_(y)` "
                "change the old one, as do `append` and `pop`."
            )


def file_of(function: Function) -> str:
    function = inspect.unwrap(function)  # from under a decorator, such as `torch.no_grad()`
    return function.__code__.co_filename if inspect.isfunction(function) else ""


def call(function: Function, arguments: Case) -> Any:
    file = file_of(function)
    try:
        with line_limit(file):
            return function(*arguments.values())
    except Endless as error:
        raise Wrong(your_lines(error, file), ENDLESS) from None


@contextmanager
def line_limit(file: str) -> Iterator[None]:
    """Stop an endless loop in this file, before it fills the memory."""
    lines = itertools.count()

    def count_line(frame: FrameType, event: str, argument: object) -> Any:
        if frame.f_code.co_filename != file:
            return None
        if next(lines) > MOST_LINES:
            raise Endless
        return count_line

    if sys.gettrace() is None:  # a debugger needs the same hook
        sys.settrace(count_line)
    try:
        yield
    finally:
        if sys.gettrace() is count_line:
            sys.settrace(None)


def your_lines(error: BaseException, file: str) -> str:
    """A traceback with only the student's own lines."""
    frames = traceback.extract_tb(error.__traceback__)
    yours = [frame for frame in frames if frame.filename == file]
    return "".join(traceback.format_list(yours)).rstrip()


def describe_error(error: Exception, file: str) -> str:
    message = textwrap.indent(f"{type(error).__name__}: {error}", "  ")
    return f"{your_lines(error, file)}\n{message}".lstrip("\n")


def run(
    yours: ModuleType,
    checks: Mapping[str, Callable[[Function], None]],
    train: Callable[[ModuleType], object],
    answers: str,
) -> None:
    """Check the student's functions in order, and train with them if all are right."""
    file = str(yours.__file__)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every encoding has √ and τ
    torch.set_num_threads(1)  # a tiny model is fastest on one
    for number, (name, check) in enumerate(checks.items(), start=1):
        try:
            if not hasattr(yours, name):
                raise NotImplementedError
            check(getattr(yours, name))
        except NotImplementedError:
            print(f"{number}. {name}: not written yet")
            stop([f"Write it in {Path(file).name}, and run that again."], answers)
        except Wrong as wrong:
            print(f"{number}. {name}: wrong")
            stop(wrong.args, answers)
        print(f"{number}. {name}: right", flush=True)

    print("\nAll are right. Now they train the toy, a tiny model, on generated text.", flush=True)
    try:
        train(yours)
    except KeyboardInterrupt:
        sys.exit(130)  # as a shell reports Ctrl-C
    except Exception as error:
        advice = "The toy's inputs are larger than those of the checks. Is a size or a name fixed?"
        stop([describe_error(error, file), advice], answers)


def stop(paragraphs: Sequence[str], answers: str) -> None:
    for paragraph in filter(None, paragraphs):
        is_prose = not paragraph.startswith(" ")  # values and code are indented
        print(f"\n{textwrap.fill(paragraph, width=100) if is_prose else paragraph}")
    print(f"\nIf you are stuck, the answers are in {answers}.")
    sys.exit(1)


def random(*shape: int) -> Tensor:
    """Numbers with one decimal, which are easy to read."""
    return torch.randn(shape).round(decimals=1)


def chosen(made: Made, options: Mapping[str, Any], otherwise: Any) -> Any:
    """Of several mistakes that exclude each other, the value for the one that is being made."""
    for mistake, value in options.items():
        if mistake in made:
            return value
    return otherwise
