"""TABLE.job: what made a table's rows, so that --resume never mixes them with another job's.

Its first line has a digest of the model and the flags, and the job's encoding. Each later one has a document's name
and a digest of its bytes, or FAILED. Other inputs need none, as the table repeats them.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from seqco.common.cli.errors import check
from seqco.common.cli.writing import write_text


class Ledger:
    def __init__(self, table: Path) -> None:
        self.path = table.with_name(f"{table.name}.job")

    def read(self) -> tuple[str | None, str | None, dict[str, str]]:
        """The job, if it is known, its encoding and the documents' digests."""
        pairs = []
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            with suppress(ValueError, TypeError):  # a line that a kill tore
                first, second = json.loads(line)
                pairs.append((first, second))
        job, encoding = pairs[0] if pairs else (None, None)
        return job, encoding, dict(pairs[1:])

    def begin(self, job: str, encoding: str | None) -> None:
        check(not self.path.exists() or self.read()[0], f"{self.path} is in the way; move it, or name another --out")
        write_text(self.path, json.dumps([job, encoding]))

    def add(self, digests: Mapping[str, str]) -> None:
        if digests:
            with open(self.path, "a") as file:
                file.writelines(f"\n{json.dumps(pair)}" for pair in digests.items())
