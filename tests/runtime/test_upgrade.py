"""Replacing the package's files under a running process."""

import math

from fastops._jit import native


def test_sources_newer_than_the_process_vouch_for_no_cached_code(tmp_path, monkeypatch):
    (tmp_path / "fastops").mkdir()
    (tmp_path / "fastops" / "task.py").write_text("from fastops.layout import WORDS")
    (tmp_path / "fastops" / "layout.py").write_text("WORDS = 3")
    monkeypatch.setattr(native, "_ROOT", tmp_path)
    digest = native._source_digest.__wrapped__

    monkeypatch.setattr(native, "_IMPORT_TIME", math.inf)
    settled = digest("fastops.task")
    assert digest("fastops.task") == settled
    monkeypatch.setattr(native, "_IMPORT_TIME", 0)
    assert len({settled, digest("fastops.task"), digest("fastops.task")}) == 3
