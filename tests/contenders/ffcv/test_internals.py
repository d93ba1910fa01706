"""The parts of FFCV that are not its public API, and that the benchmark changes."""

import inspect

import pytest

from loaderbench.diagnosis.ffcv_epochs import torch_threads_kept


def test_ffcv_still_has_what_the_benchmark_replaces():
    with torch_threads_kept():
        pytest.importorskip("ffcv")
    from loaderbench.contenders.ffcv.internals import Compiler, loader, os_cache, writer

    uses = [
        (loader.Loader.__len__, "self.first_traversal_order"),
        (loader.Loader.__init__, "OSCacheManager(self.reader)"),
        (loader.Loader.__iter__, "self.next_traversal_order()"),
        (writer.DatasetWriter.__init__, "MIN_PAGE_SIZE"),
        (os_cache.OSCacheManager, "nb.uint8[::1]"),
        (Compiler.compile, "cls.num_threads"),
    ]
    lost = [text for code, text in uses if text not in inspect.getsource(code)]
    assert not lost, "FFCV has changed: update contenders/ffcv/internals.py"
