"""A hash table in shared memory, for any number of threads and processes.

A record is written first and linked into its bucket last, by one atomic exchange. So nobody holds a lock, and a
process that is killed leaves nothing half done where another would find it. Records are never removed.
"""

from functools import partial

import numpy as np
from numba.extending import register_jitable

from loaderbench.jit.compiler import compiled
from loaderbench.jit.intrinsics import exchange, get, put

# The memory begins with these words. The buckets follow them.
BUCKETS, USED, GRANTED, PAYLOAD_END, RECORDS_START, FULL, EPOCH, DECODED_BYTES = range(8)
ASKED = 8  # from here on, the last epoch in which some steps' entries were asked for, by the steps' hash
ASKED_WORDS = 251
HEADER_WORDS = ASKED + ASKED_WORDS

# The words of a record.
_NEXT, KIND, SIZE, KEY = range(4)
KEY_WORDS = 6
VALUE = KEY + KEY_WORDS
VALUE_WORDS = 6
RECORD_WORDS = VALUE + VALUE_WORDS
RECORD_BYTES = 8 * RECORD_WORDS

_UNBOUNDED = 2**62
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_with_gil = partial(compiled, nogil=False)  # getting it back would take longer than these kernels do


@register_jitable
def _bucket(base: int, key: np.ndarray) -> int:
    mixed = np.uint64(0)
    for word in key:
        mixed = (mixed ^ np.uint64(word)) * _MULTIPLIER
        mixed ^= mixed >> np.uint64(32)
    return HEADER_WORDS + int(np.int64(mixed % np.uint64(get(base, BUCKETS))))


@register_jitable
def _search(base: int, record: int, key: np.ndarray) -> int:
    while record:
        word = 0
        while word < KEY_WORDS and get(base, record + KEY + word) == key[word]:
            word += 1
        if word == KEY_WORDS:
            break
        record = get(base, record + _NEXT)
    return record


@_with_gil
def find(base: int, keys: np.ndarray, records: np.ndarray) -> None:
    """Copy each key's record to its row of `records`. `base` is the memory's address."""
    for row in range(len(keys)):
        record = _search(base, get(base, _bucket(base, keys[row])), keys[row])
        if record:
            for word in range(RECORD_WORDS):
                records[row, word] = get(base, record + word)


@_with_gil
def reserve(base: int, size: int) -> int:
    """Take room for a record and a payload. Returns the payload's offset, or -1 if too little is granted."""
    if _advance(base, USED, size + RECORD_BYTES, get(base, GRANTED)) < 0:
        return -1
    return _advance(base, PAYLOAD_END, size, _UNBOUNDED)


@_with_gil
def link(base: int, words: np.ndarray) -> None:
    """Write a reserved record, which begins with these words, and link it unless its key is there already."""
    record = (_advance(base, RECORDS_START, -RECORD_BYTES, _UNBOUNDED) - RECORD_BYTES) // 8
    for word in range(len(words)):
        put(base, record + word, words[word])
    bucket = _bucket(base, words[KEY:VALUE])
    while True:
        first = get(base, bucket)
        if _search(base, first, words[KEY:VALUE]):
            put(base, record + KIND, 0)
            return
        put(base, record + _NEXT, first)
        if exchange(base, bucket, first, record):
            return


@_with_gil
def advance(base: int, word: int, step: int) -> int:
    """Add `step` to a word of the header, and return what it was."""
    return _advance(base, word, step, _UNBOUNDED)


@register_jitable
def _advance(base: int, word: int, step: int, most: int) -> int:
    """If the step would take the word past `most`, it only returns -1."""
    while True:
        before = get(base, word)
        if before + step > most:
            return -1
        if exchange(base, word, before, before + step):
            return before
