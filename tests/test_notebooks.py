import re

import nbformat
import pytest
from helpers import ROOT
from nbclient import NotebookClient

pytestmark = pytest.mark.parametrize("name", ["seqco", "seqcopynet"])


def read(name):
    return nbformat.read(ROOT / f"notebooks/{name}.ipynb", 4)


def pictures_in(notebook):
    return sum(
        "image/png" in output.get("data", {})
        for cell in notebook.cells
        for output in cell.get("outputs", [])
    )


@pytest.mark.notebook
def test_it_runs_and_draws_what_is_stored(name):
    ran = NotebookClient(
        read(name), timeout=900, resources={"metadata": {"path": ROOT / "notebooks"}}
    ).execute()
    assert pictures_in(ran) == pictures_in(read(name)) > 0


def test_links_lead_to_their_lines(name):
    text = "\n".join(cell.source for cell in read(name).cells if cell.cell_type == "markdown")
    assert all((ROOT / path).exists() for path in re.findall(r"\]\(\.\./([^)#]*)", text))
    links = re.findall(r"\[`([^`]*)`\]\(\.\./([^)#]*)#L(\d+)\)", text)
    assert links and all(
        code in (ROOT / path).read_text("utf-8").splitlines()[int(n) - 1] for code, path, n in links
    )
