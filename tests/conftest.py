import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

import priorlab
from priorlab.cli.main import main
from tests.support import QUICK, demo_frames

os.environ.update(
    WANDB_MODE="offline",
    WANDB_ERROR_REPORTING="false",
    WANDB_X_DISABLE_STATS="true",
    WANDB_X_DISABLE_MACHINE_INFO="true",
    RAY_USAGE_STATS_ENABLED="0",
    HF_HUB_DISABLE_TELEMETRY="1",
    LANGSMITH_TRACING="false",
    LANGCHAIN_TRACING_V2="false",
    HF_UPDATE_DOWNLOAD_COUNTS="0",
)
# Set on import, since libraries read these as they load.
CACHES = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
for name in [
    "PRIORLAB_CACHE",
    "WANDB_CACHE_DIR",
    "WANDB_DATA_DIR",
    "WANDB_CONFIG_DIR",
    "IR_DATASETS_HOME",
    "HF_DATASETS_CACHE",
]:
    os.environ[name] = f"{CACHES.name}/{name}"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("PRIORLAB_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set PRIORLAB_DATA to a folder of the real collections")
    return Path(folder).resolve()


@pytest.fixture
def nfcorpus_download(real_data, monkeypatch):
    """`irds:beir/nfcorpus` loads without the network."""
    import ir_datasets

    monkeypatch.setattr(ir_datasets.util.download.RequestsDownload, "stream", lambda _: pytest.fail("it downloads"))
    # Its downloads/ folder is not searched for an archive under 5 MB, so this goes where a download would end.
    archive = Path(os.environ["IR_DATASETS_HOME"]) / "beir/nfcorpus/source.zip"
    archive.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(real_data / "nfcorpus.zip", archive)


@pytest.fixture(scope="session")
def demo():
    return priorlab.load_collection("demo")


@pytest.fixture(scope="session")
def small():
    return priorlab.collection_from_frames(**demo_frames())


@pytest.fixture(scope="session")
def demo_run(demo, tmp_path_factory):
    return priorlab.train(data=demo, out=tmp_path_factory.mktemp("runs") / "demo")


@pytest.fixture(scope="session")
def small_run(small, tmp_path_factory):
    return priorlab.train(data=small, out=tmp_path_factory.mktemp("runs") / "small", **QUICK)


@pytest.fixture
def train(tmp_path):
    """Trains briefly, into a new folder each time."""
    numbers = iter(range(1000))

    def quick_train(data=None, **settings):
        given = settings if data is None else {"data": data, **settings}
        training = QUICK["training"] | settings.get("training", {})
        return priorlab.train(out=tmp_path / f"run{next(numbers)}", **given | {"training": training})

    return quick_train


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command line in this process, and gives its exit status, output and errors."""
    monkeypatch.setenv("COLUMNS", "1000")  # so that no sentence is wrapped

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run
