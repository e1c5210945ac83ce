from concurrent.futures import ThreadPoolExecutor

from bsscli.io.atomic_writes import open_staging_directory, replace_atomically


def test_replace_atomically_serializes_writers_and_leaves_no_lock_file(tmp_path):
    path = tmp_path / "new" / "count.txt"

    def increment_count(_):
        with replace_atomically(path) as temporary_path:
            temporary_path.write_text(str(int(path.read_text()) + 1 if path.exists() else 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(increment_count, range(100)))
    assert path.read_text() == "100"
    assert list(path.parent.iterdir()) == [path]


def test_open_staging_directory_shares_lock_between_names_that_differ_in_case(tmp_path):
    with open_staging_directory(tmp_path / "Talk") as first:
        pass
    with open_staging_directory(tmp_path / "talk") as second:
        assert first == second
