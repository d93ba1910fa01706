"""An object as a file of bytes: what is needed now is fetched exactly, while whole blocks fill the cache."""

import weakref
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from time import monotonic

from loaderbench.data.byte_file import ByteFile
from loaderbench.data.remote.fetches import FETCHERS, Fetch, Progress
from loaderbench.data.remote.ranges import CachedRanges, Span
from loaderbench.data.remote.store import Store, StoredObject
from loaderbench.system.limited_folder import LimitedFolder

_ROUNDING = 64  # parts grow to multiples of this, so that neighbours meet across their padding
_MOST_REFETCHED = 0.35  # of a block. If more of it has come in parts, only the rest is fetched
_SMALLEST_CLAIMED = 2**18  # a smaller part is one sample, which no other rank needs in this epoch
_PATIENCE = 1.0  # seconds for which a block that is on its way is worth waiting for


class RemoteFile(ByteFile):
    is_remote = True

    def __init__(self, store: Store, stored: StoredObject, cache: CachedRanges) -> None:
        self.name = stored.name
        self.size = stored.size
        self.cache = cache
        self.unpacking_folder = LimitedFolder(cache.folder.path.with_name("remote-unpacked"), cache.folder.limit)
        self.fills_on_demand = False  # whether a block is fetched once parts of it have been
        self._store = store
        self._stored = stored
        self._blocks: list[Span] = []
        self._starts: list[int] = []

    @property
    def _progress(self) -> Progress:
        return FETCHERS.progress_of(self)

    def set_blocks(self, blocks: Iterable[Span]) -> None:
        """The large ranges in which the samples lie, in order."""
        self._blocks = list(blocks)
        self._starts = [block.start for block in self._blocks]

    def stamp(self) -> str:
        return self._stored.version

    def read(self, offset: int, size: int) -> bytes:
        stop = offset + size
        at = bisect_right(self._starts, offset) - 1
        if at >= 0 and stop <= self._blocks[at].stop:
            data = self.cache.from_block(self._blocks[at], offset, stop)
            if data is not None:
                return data
        pieces = list(self._cut(offset, size))
        if len(pieces) > 1:
            self.read_ahead([(offset, size)])
        return b"".join(self._obtain(block, span) for block, span in pieces)

    def read_ahead(self, ranges: Iterable[Sequence[int]]) -> None:
        seen = self._progress.seen
        for offset, size in ranges:
            for block, span in self._cut(offset, size):
                if block in seen:
                    continue
                if block is not None and self.cache.has(block, block):
                    seen.add(block)
                elif self._rounded(block, span) not in self._progress.parts.get(block, ()):
                    self._begin(block, span)

    def fill(self, start: int, stop: int) -> None:
        """Have the blocks of this range fetched, or kept if they are there."""
        for block, _ in self._cut(start, stop - start):
            if block is not None and not self.cache.renew(block):
                self._fill(block, monotonic() + _PATIENCE)

    def forget(self, offset: int, size: int) -> bool:
        for block, span in self._cut(offset, size):
            self.cache.drop(block, span)
            self._progress.parts.pop(block, None)
        return True

    def _cut(self, offset: int, size: int) -> Iterator[tuple[Span | None, Span]]:
        """A range by the blocks in which it lies."""
        stop = min(offset + size, self.size)
        while offset < stop:
            at = bisect_right(self._starts, offset)
            block = self._blocks[at - 1] if at and offset < self._blocks[at - 1].stop else None
            end = block.stop if block is not None else self._starts[at] if at < len(self._starts) else stop
            yield block, Span(offset, min(end, stop))
            offset = end

    def _obtain(self, block: Span | None, span: Span) -> bytes:
        """The request is made on another thread, so that this one hears Ctrl-C."""
        while True:
            fetches = self._progress.parts.get(block, {})
            fetch = fetches.get(self._rounded(block, span))
            if fetch is None:
                if (data := self._cached(block, span)) is not None:
                    return data
                self._progress.seen.discard(block)
                fetch = next((wider for wider in list(fetches.values()) if wider.span.holds(span)), None)
            if fetch is None:
                fetch = self._begin(block, span, urgent=True)
            elif not fetch.is_urgent:
                self._submit(fetch, urgent=True)
            fetch.wait()
            if fetch.error is not None:
                raise type(fetch.error)(*fetch.error.args)  # several threads may raise it
            if fetch.data is not None:
                return bytes(fetch.data[span.start - fetch.span.start : span.stop - fetch.span.start])

    def _cached(self, block: Span | None, span: Span) -> bytes | None:
        data = None if block is None else self.cache.from_block(block, *span)
        if data is None and self.cache.has(block, part := self._rounded(block, span)):
            whole = self.cache.from_parts(block, part)
            data = whole and whole[span.start - part.start : span.stop - part.start]
        return data or self.cache.from_parts(block, span)

    def _rounded(self, block: Span | None, span: Span) -> Span:
        low, high = block or (0, self.size)
        return Span(max(span.start - span.start % _ROUNDING, low), min(span.stop + -span.stop % _ROUNDING, high))

    def _begin(self, block: Span | None, span: Span, urgent: bool = False) -> Fetch:
        fetch = Fetch(block, self._rounded(block, span))
        self._progress.parts.setdefault(block, {})[fetch.span] = fetch
        self._submit(fetch, urgent)
        return fetch

    def _submit(self, fetch: Fetch, urgent: bool) -> None:
        FETCHERS.parts.submit(partial(_run, weakref.ref(self), fetch), urgent)
        fetch.is_urgent = urgent

    def _fill(self, block: Span, awaited_until: float = 0) -> None:
        fetch = Fetch(block, block, is_fill=True)
        fetch.awaited_until = awaited_until
        if self._progress.fills.setdefault(block, fetch) is fetch:
            FETCHERS.blocks.submit(partial(_run, weakref.ref(self), fetch))

    def run(self, fetch: Fetch) -> None:
        """On a background thread. A failure matters only to a reader that waits; a later one tries again."""
        is_kept = False
        try:
            if fetch.is_fill:
                self._fetch_block(fetch)
            else:
                is_kept = self._fetch_part(fetch)
        except Exception as error:
            fetch.error = error.with_traceback(None)
        if fetch.is_fill:
            self._progress.fills.pop(fetch.span, None)
            if fetch.error is not None:
                self._progress.filled.discard(fetch.span)
        elif is_kept:
            FETCHERS.keep(self._progress.parts.get(fetch.block, {}), fetch.span)
        else:
            self._progress.parts.get(fetch.block, {}).pop(fetch.span, None)
        fetch.finish()

    def _fetch_part(self, fetch: Fetch) -> bool:
        """Whether its bytes must stay in memory."""
        block = fetch.block
        span = fetch.span
        if block is not None and (coming := self._progress.fills.get(block)) is not None:
            coming.wait(coming.awaited_until)
        with self.cache.claimed(span) if span.size >= _SMALLEST_CLAIMED else nullcontext():
            if (data := self._cached(block, span)) is not None:
                fetch.data = data
                return False
            if block is not None and block != span and self.fills_on_demand:
                self._count_miss(block)
            fetch.data = self._store.read(self._stored, *span)
            return not self.cache.store(block, span, [fetch.data])

    def _count_miss(self, block: Span) -> None:
        """The second part brings the block, so a look at one sample fetches one sample.

        That happens once, so that jobs which evict each other's blocks do not fetch them again and again.
        """
        if block not in self._progress.filled and (block in self._progress.missed or self.cache.parts(block, block)):
            self._progress.filled.add(block)
            self._fill(block)
        self._progress.missed.add(block)

    def _fetch_block(self, fetch: Fetch) -> None:
        block = fetch.span
        fetch.awaited_until = monotonic() + _PATIENCE
        with self.cache.claimed(block):
            if self.cache.has(block, block) or self.cache.folder.capacity() < block.size:
                return
            parts = self.cache.parts(block, block)
            chunks: list[bytes | memoryview] = []
            at = block.start
            for part in parts if sum(part.size for part in parts) > _MOST_REFETCHED * block.size else ():
                if part.stop > at and (data := self.cache.from_parts(block, part)) is not None:
                    if part.start > at:
                        chunks.append(self._rest(block, Span(at, part.start)))
                    chunks.append(data[max(at - part.start, 0) :])
                    at = part.stop
            if at < block.stop:
                chunks.append(self._rest(block, Span(at, block.stop)))
            self.cache.store(block, block, chunks)

    def _rest(self, block: Span, span: Span) -> bytes | memoryview:
        return self.cache.from_parts(block, span) or self._store.read(self._stored, *span)


def _run(reference: "weakref.ref[RemoteFile]", fetch: Fetch) -> None:
    """Nothing more is fetched for a dataset that has been dropped."""
    if (file := reference()) is not None and fetch.take():
        file.run(fetch)
