"""With this folder on PYTHONPATH, every `TensorizedLoader` takes a quarter longer for each epoch: 20% less speed."""

import sys
from importlib.abc import MetaPathFinder
from importlib.machinery import PathFinder, SourceFileLoader
from time import perf_counter

MORE_TIME = 0.25


class SlowingLoader(SourceFileLoader):
    def exec_module(self, module):
        super().exec_module(module)
        real_next = module.LoaderIterator.__next__

        def slower_next(iterator):
            start = perf_counter()
            try:
                batch = real_next(iterator)
            except StopIteration:
                # Not after each batch: the loader would take those waits for a model's steps, and use fewer threads.
                now = perf_counter()
                end = now + MORE_TIME * (iterator.seconds + now - start)
                while perf_counter() < end:
                    pass
                raise
            iterator.seconds += perf_counter() - start
            return batch

        module.LoaderIterator.seconds = 0.0
        module.LoaderIterator.__next__ = slower_next


class Finder(MetaPathFinder):
    def find_spec(self, name, path, target=None):
        if name != "loaderbench.loading.iterator":
            return None
        spec = PathFinder.find_spec(name, path)
        spec.loader = SlowingLoader(name, spec.origin)
        return spec


sys.meta_path.insert(0, Finder())
