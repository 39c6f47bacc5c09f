"""Passwords, keys and the user's text go nowhere that the user has not named."""

import json
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import priorlab
from priorlab import PriorlabError
from tests.fit.test_tracking import read_runs
from tests.support import planted, raw_fields


@pytest.fixture(scope="module")
def over_a_run_file(tmp_path_factory):
    frames, lines = planted({"good": 1.0}, queries=40)
    data, out = priorlab.collection_from_frames(**frames), tmp_path_factory.mktemp("runs") / "run"
    return priorlab.train(data=data, likelihood=lines, priors=raw_fields("good"), out=out)


@pytest.mark.parametrize("scheme", ["postgresql", "postgresql+psycopg", "postgre"])
@pytest.mark.parametrize("password", ["sesame", "ses%ame", "ses@ame", "ses/ame", "ses?ame", "ses ame"])
def test_no_error_quotes_a_database_password(over_a_run_file, cli, tmp_path, scheme, password):
    url = f"{scheme}://me:{password}@/shop?host={tmp_path}"  # a socket's folder, which has none
    status, shown, errors = cli("export", over_a_run_file.folder, "--to", "postgres", "--url", url)
    assert status == 2 and not re.search(r"\bses|\bame\b", shown + errors)


@pytest.fixture
def server():
    """An engine that finds nothing: its URL, and the credentials of each request that it has had."""
    credentials = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            credentials.append(self.headers["Authorization"])
            self.send_error(404)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as listening:
        threading.Thread(target=listening.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{listening.server_port}", credentials
        listening.shutdown()


def test_a_key_in_an_engines_url_is_refused_unquoted(server, small, train):
    url, credentials = server
    with pytest.raises(PriorlabError, match="no key or password in it") as refusal:
        train(small, likelihood={"type": "opensearch", "url": f"{url}/?api_key=sesame", "index": "shop"})
    assert "sesame" not in str(refusal.value) and not credentials


def strangers(run, folder, **config):
    shutil.copytree(run.folder, folder)
    manifest = json.loads((folder / "run.json").read_text())
    manifest["config"] |= config
    (folder / "run.json").write_text(json.dumps(manifest))
    return folder


def test_credentials_go_only_to_a_host_that_this_user_named(server, small_run, tmp_path, cli, monkeypatch):
    url, credentials = server
    monkeypatch.setenv("PRIORLAB_OPENSEARCH_AUTH", "me:sesame")
    run = strangers(small_run, tmp_path / "theirs", likelihood={"type": "opensearch", "url": url, "index": "shop"})
    for command in (["search", run, "violin"], ["train", "--from", run, "--out", tmp_path / "mine"]):
        status, _, errors = cli(*command)
        assert status == 2 and f"PRIORLAB_OPENSEARCH_HOST={url}" in errors and not credentials
    cli("export", small_run.folder, "--to", "opensearch", "--url", url, "--index", "shop")
    credentials.clear()
    cli("search", run, "violin")
    assert credentials and all(credentials)


def test_wandb_gets_figures_and_settings_alone(train, small, tmp_path):
    run = train(small, priors=["trust", "intent"], wandb={"project": "tests"})
    priorlab.audit(run)
    logged = read_runs(tmp_path)
    cells = json.dumps([own["tables"] for own in logged])
    assert "likelihood" in cells and not any(word in cells for word in ("violin", "espresso", "chess", ".example"))
    assert not [artifact for own in logged for artifact in own["artifacts"] if artifact.type == "model"]


def test_a_strangers_project_gets_nothing(small_run, train, tmp_path):
    run = strangers(small_run, tmp_path / "theirs", wandb={"project": "not-mine", "entity": "them"})
    priorlab.load(run).evaluate()
    assert train(from_run=run).config.wandb.project is None and not (tmp_path / "wandb").exists()


def test_links_out_of_a_folder_are_not_followed(tmp_path, caplog):
    for name in ("docs/guide.md", "private/keys.md"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(f"The text of {name}")
    (tmp_path / "docs/more").symlink_to(tmp_path / "private")
    (tmp_path / "docs/keys.md").symlink_to(tmp_path / "private/keys.md")
    corpus = priorlab.load_collection(corpus=tmp_path / "docs").corpus
    assert corpus.field("file").to_list() == ["guide.md"] and "'more', 'keys.md'" in caplog.text
