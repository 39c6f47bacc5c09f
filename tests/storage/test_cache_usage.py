from priorlab.storage.cache import cached_folder
from priorlab.storage.cache_usage import sizes


def test_the_cache_is_sized_and_cleared_and_a_users_file_in_it_stays(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PRIORLAB_CACHE", str(tmp_path))
    for kind, size in (("indexes", 3_000_000), ("candidates", 1_000_000)):
        folder = cached_folder(kind, "key", lambda draft, size=size: (draft / "data").write_bytes(bytes(size)))
    (folder.parent / "mine.txt").write_text("kept")
    assert "4.0 MB in" in cli("cache")[1]
    assert cli("cache", "--clear", "typo")[0] == 2
    assert "Freed 3.0 MB" in cli("cache", "--clear", "indexes")[1] and list(sizes()) == ["candidates"]
    assert cli("cache", "--clear")[0] == 0 and not sizes()
    assert (folder.parent / "mine.txt").read_text() == "kept"
