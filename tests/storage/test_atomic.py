import os
import resource
import signal
import subprocess
import sys

import pytest

from priorlab import PriorlabError
from priorlab.storage.atomic import atomic_folder, sole_writer
from tests.support import ROOT, command

SHARER = """
import sys, time
from priorlab.storage.cache import cached_folder, memoised

def write(folder):
    print("wrote")
    time.sleep(1)
    (folder / "value").write_text(sys.argv[1])

texts = [str(n) for n in range(5000)]
outputs = memoised("shared", texts, lambda new: [sys.argv[1].encode()] * len(new), "")
print((cached_folder("tests", "shared", write) / "value").read_text(), b"".join(outputs).count(b"a"))
"""


def test_two_processes_share_one_cache():
    processes = [
        subprocess.Popen([sys.executable, "-c", SHARER, name], stdout=subprocess.PIPE, text=True) for name in "ab"
    ]
    first, second = sorted((process.communicate()[0].splitlines() for process in processes), key=len)
    assert second == ["wrote", *first] and len(first) == 1


def test_a_failed_write_leaves_the_old_folder(tmp_path):
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept/old").touch()
    with pytest.raises(OSError), atomic_folder(tmp_path / "kept") as draft:
        (draft / "new").touch()
        raise OSError
    assert [path.name for path in tmp_path.rglob("*")] == ["kept", "old"]


def test_one_writer_at_a_time(tmp_path):
    with (
        sole_writer(tmp_path / "run"),
        pytest.raises(PriorlabError, match="another process"),
        sole_writer(tmp_path / "run"),
    ):
        pass


@pytest.mark.parametrize("job", ["train", "score", "export"])
def test_a_full_disk_is_one_message_and_the_same_command_then_finishes(small, small_run, tmp_path, cli, job):
    arguments = {
        "train": ["train", "--data", small.folder, "--training.epochs", 3],
        "score": ["score", small_run.folder],
        "export": ["export", small_run.folder, "--to", "opensearch"],
    }[job] + ["--out", tmp_path / "out"]

    def fill_the_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    failed = subprocess.run(
        command(*arguments), cwd=ROOT, env=environment, preexec_fn=fill_the_disk, capture_output=True, text=True
    )
    assert failed.returncode == 2 and "Traceback" not in failed.stderr, failed.stderr
    assert not (tmp_path / "out").exists()
    assert cli(*arguments)[0] == 0
