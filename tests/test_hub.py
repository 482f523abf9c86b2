"""The real client of the Hugging Face hub, against a stand-in for the hub on loopback."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest
from helpers import TINY, error_of, reference_bart, save_folder, write
from test_pretrained import edit_json

import seqco
import train_seqco
from seqco.__main__ import main

OLD, NEW = "a" * 40, "b" * 40


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        _, _, _, revision, name = self.path.split("/")
        commit = {"main": self.server.main, "v1": OLD}.get(revision, revision)
        path = self.server.folder / commit / name
        status = self.server.status or (200 if path.exists() else 404)
        content = path.read_bytes() if status == 200 else b""
        self.send_response(status)
        headers = {
            "X-Repo-Commit": commit,
            "ETag": hashlib.sha1(content).hexdigest(),
            "Content-Length": len(content),
        }
        code = "EntryNotFound" if path.parent.exists() else "RevisionNotFound"
        for header in (headers | ({"X-Error-Code": code} if status == 404 else {})).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content * (self.command == "GET"))

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    for commit, beam in ((OLD, 3), (NEW, 5)):
        edit_json(
            save_folder(reference_bart(), tmp_path / commit) / "generation_config.json",
            num_beams=beam,
        )
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folder, server.main, server.status = tmp_path, OLD, None
        address = f"http://127.0.0.1:{server.server_port}"
        url = address + "/{repo_id}/{revision}/{filename}"
        for name, value in dict(
            HF_HUB_CACHE=str(tmp_path / "cache"),
            HUGGINGFACE_CO_URL_TEMPLATE=url,
            ENDPOINT=address,
            HF_HUB_OFFLINE=False,
        ).items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_cache_that_another_library_filled_is_completed(hub):
    for name in ("config.json", "vocab.json", "merges.txt", "model.safetensors"):
        huggingface_hub.hf_hub_download("some/bart", name)
    hub.status = 503
    with pytest.raises(ValueError, match="never fetched generation_config.json"):
        seqco.load("some/bart")
    hub.status = None
    assert seqco.load("some/bart").decoding.beam == 3


@pytest.mark.parametrize("sign", ["snapshots/{}/.gitattributes", "trees/{}.json"])
def test_a_whole_download_of_a_model_with_no_decoding_file_works_offline(
    hub, pairs, tmp_path, sign
):
    (tmp_path / OLD / "generation_config.json").unlink()
    for name in ("config.json", "vocab.json", "merges.txt", "model.safetensors"):
        huggingface_hub.hf_hub_download("some/bart", name)
    hub.status = 503
    flags = ["--init", "some/bart", "--train", pairs, "--steps", "1", "--max-target-length", "20"]
    train_seqco.main([*TINY["seqco"], *flags, "--out", str(tmp_path / "run")])
    write(tmp_path / "cache/models--some--bart" / sign.format(OLD), '{"config.json": {}}')
    assert seqco.load("some/bart").decoding.beam == 1


@pytest.mark.parametrize("name", ["my--model", "bart-", "some/bart.git", "a" * 200])
def test_a_name_that_the_hub_forbids_is_one_line(hub, name):
    assert "does not exist; name a run folder" in error_of(main, "generate", name)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_model_follows_the_hub_unless_a_revision_is_named(hub):
    assert seqco.load("some/bart").decoding.beam == 3
    hub.main = NEW
    for hub.status in (None, 503):
        assert [seqco.load(f"some/bart{end}").decoding.beam for end in ("", "@v1", f"@{OLD}")] == [
            5,
            3,
            3,
        ]


def test_a_run_keeps_its_starts_commit(hub, pairs, tmp_path):
    flags = [
        "--init",
        "some/bart",
        "--train",
        pairs,
        "--steps",
        "1",
        "--max-target-length",
        "20",
        "--out",
        str(tmp_path / "run"),
    ]
    train_seqco.main([*TINY["seqco"], *flags])
    assert json.loads((tmp_path / "run/config.json").read_text())["settings"]["init_commit"] == OLD


def test_a_refusal_names_its_status_and_its_fix(hub):
    assert "(HTTP 404); check the name and revision" in error_of(main, "generate", "some/bart@v9")
    for hub.status in (401, 403):
        assert (
            f"HTTP {hub.status}" in (told := error_of(main, "generate", "some/bart"))
            and "hf auth login" in told
        )
