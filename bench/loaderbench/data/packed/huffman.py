"""Stepping through a baseline JPEG's Huffman codes without decoding pixels.

A JPEG is a sequence of MCUs (usually 16 x 16 pixels), each a few blocks of every component. A block is its DC
coefficient, coded as the difference from the component's last one, then its AC coefficients.

The tables are one int32 array with a row for each of DC 0, DC 1, AC 0 and AC 1. An entry holds the length in bits of a
code with the value after it, and, eight bits up, the value's length (DC) or the coefficients it covers (AC).
"""

import numpy as np

from loaderbench.data.packed.bits import first_bits, inner, peek, put

_QUICK_BITS = 9
# After a row's entries for short codes: for each length, the first code that is too large and the number of its first
# entry less its first code; the entries in code order; and for DC the code, eight bits up, and length of each size.
_LIMITS = 1 << _QUICK_BITS
_SHIFTS = _LIMITS + 17
_ENTRIES = _SHIFTS + 17
_CODES = _ENTRIES + 256
_SIZES = 12
TABLE_LENGTH = _CODES + _SIZES


@inner
def complete_dc_table(header: np.ndarray, counts: int, end: int) -> int:
    """Give every size a code in the DC table that ends `header`, and return its new end.

    A splice makes differences that an optimised table has no code for. New 16-bit codes leave the others as they are.
    """
    present = 0
    for position in range(counts + 16, end):
        present |= 1 << (header[position] & 15)
    for size in range(_SIZES):
        if not present >> size & 1:
            header[end] = size
            header[counts + 15] += 1
            end += 1
    return end


@inner
def build_table(header: np.ndarray, counts: int, end: int, tables: np.ndarray, row: int) -> bool:
    """Fill a row from 16 counts of codes by length and the symbols after them. False if they make no valid table."""
    code = number = 0
    for slot in range(_LIMITS):
        tables[row, slot] = 0
    for length in range(1, 17):
        tables[row, _SHIFTS + length] = number - code
        for _ in range(header[counts + length - 1]):
            if number >= min(256, end - counts - 16) or code >= (1 << length) - 1:
                return False
            symbol = np.int64(header[counts + 16 + number])
            size, run = symbol & 15, symbol >> 4
            if size >= _SIZES or (row < 2 and run):
                return False
            if row < 2:
                tables[row, _CODES + size] = code << 8 | length
            entry = (size if row < 2 else run + 1 if size or run == 15 else 64) << 8 | (length + size)
            tables[row, _ENTRIES + number] = entry
            if length <= _QUICK_BITS:
                for slot in range(code << (_QUICK_BITS - length), (code + 1) << (_QUICK_BITS - length)):
                    tables[row, np.uint64(slot)] = entry
            code, number = code + 1, number + 1
        tables[row, _LIMITS + length] = code
        code <<= 1
    return number == end - counts - 16


@inner
def _entry(tables: np.ndarray, row: int, word: int) -> int:
    """The entry of the code at the top of a word, or 0 if there is no such code."""
    entry = tables[np.uint64(row), np.uint64(first_bits(word, _QUICK_BITS))]
    if not entry:
        for length in range(_QUICK_BITS + 1, 17):
            code = first_bits(word, length)
            if code < tables[row, _LIMITS + length]:
                entry = tables[row, _ENTRIES + code + tables[row, _SHIFTS + length]]
                break
    return int(np.int64(entry))


@inner
def skip_mcus(
    bits: np.ndarray,
    position: int,
    limit: int,
    count: int,
    tables: np.ndarray,
    components: np.ndarray,
    dc: np.ndarray,
    marks: np.ndarray,
) -> int:
    """The bit position after `count` MCUs, or -1 if they hold a bad code or pass `limit`.

    `components` has a row of blocks, DC table and AC table for each. `dc` follows the DC coefficients. For the last
    MCU, `marks` gets each component's first DC code: its start, its end, and the coefficient.
    """
    for _ in range(count):
        for component in range(len(components)):
            ac_row = components[component, 2]
            for block in range(components[component, 0]):
                word = peek(bits, position)
                entry = _entry(tables, components[component, 1], word)
                if not entry:
                    return -1
                length, size = entry & 255, entry >> 8
                value = first_bits(word, length) & ((1 << size) - 1)
                dc[component] += value if 2 * value >= 1 << size else value + 1 - (1 << size)
                if block == 0:
                    marks[component, 0] = position
                    marks[component, 1] = position + length
                    marks[component, 2] = dc[component]
                position += length
                covered = 1
                while covered < 64:
                    word = peek(bits, position)
                    for _ in range(2):  # two codes fit one load, which halves the wait for memory
                        entry = _entry(tables, ac_row, word)
                        if not entry:
                            return -1
                        word <<= entry & 63
                        position += entry & 63
                        covered += entry >> 8
                        if covered >= 64:
                            break
                if position > limit or not -1024 <= dc[component] < 1024:
                    return -1
    return position


@inner
def put_dc(target: np.ndarray, position: int, difference: int, tables: np.ndarray, row: int) -> int:
    """Append the code of a difference between -2047 and 2047, and return the position after it."""
    size = 0
    while abs(difference) >> size:
        size += 1
    code = np.int64(tables[row, _CODES + size])
    length = (code & 255) + size
    value = difference if difference >= 0 else difference + (1 << size) - 1
    put(target, position, ((code >> 8) << size | value) << (64 - length))
    return position + length
