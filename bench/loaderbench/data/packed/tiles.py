"""Decoding only the part of a JPEG that a crop needs, to the same pixels as the whole.

A JPEG cannot be entered in the middle: its codes vary in length, and each DC coefficient builds on the last. So a
packed file keeps checkpoints beside it, each a bit position with the coefficients there. With them, the rows of MCUs
under a box are spliced into a small JPEG for the ordinary decoder. Restart markers would do the same, but only for
re-encoded images, and libjpeg-turbo decodes a JPEG that has them more slowly.
"""

import numpy as np
import simplejpeg

from loaderbench.data.packed.bits import SLACK, copy_bits, first_bits, inner, load, put, store, stuff, unstuff
from loaderbench.data.packed.huffman import TABLE_LENGTH, put_dc, skip_mcus
from loaderbench.data.packed.jpeg_header import HEADER_ROOM, copy_header, read_pair, write_pair
from loaderbench.data.photos import UnreadableImageError
from loaderbench.jit import compiled

_BYTES_A_CHECKPOINT = 128  # so checkpoints add at most a sixteenth
_LARGEST_JPEG = 1 << 28  # a checkpoint has 31 bits for its position
_READ_AHEAD = 5120  # libjpeg-turbo takes its slow path this close to the end of the input


class TiledPhoto:
    """`sample` is the checkpoints, then the JPEG."""

    __slots__ = ("_checkpoints", "_number", "_path", "_sample", "height", "width")

    def __init__(
        self, sample: np.ndarray, checkpoints: int, height: int, width: int, number: int, path: object
    ) -> None:
        self._sample, self._checkpoints, self._number, self._path = sample, checkpoints, number, path
        self.height, self.width = height, width

    def decode(self, top: int, left: int, bottom: int, right: int) -> tuple[np.ndarray, int, int]:
        jpeg, row, column = splice(self._sample, self._checkpoints, self.height, self.width, top, left, bottom, right)
        try:
            if row < 0:
                raise ValueError("its checkpoints do not fit its JPEG")
            return simplejpeg.decode_jpeg(jpeg), row, column
        except ValueError as error:
            raise UnreadableImageError(
                f"Sample {self._number} of {self._path} is damaged ({error}). Pack the file anew."
            ) from error


@compiled
def find_checkpoints(jpeg: np.ndarray) -> np.ndarray:
    """Eight bytes for every so many MCUs; none if this JPEG cannot be spliced."""
    header, tables = np.empty(HEADER_ROOM, np.uint8), np.empty((4, TABLE_LENGTH), np.int32)
    components, marks, dc = np.empty((3, 3), np.int64), np.empty((3, 3), np.int64), np.zeros(3, np.int64)
    scan, _, size_at, count, mcu_height, mcu_width = copy_header(jpeg, header, tables, components)
    if not scan or len(jpeg) >= _LARGEST_JPEG:
        return header[:0]
    mcus = _cover(read_pair(header, size_at), mcu_height) * _cover(read_pair(header, size_at + 2), mcu_width)
    spacing = max(_cover(mcus, max((len(jpeg) - scan) // _BYTES_A_CHECKPOINT, 1)), 1)
    checkpoints = np.empty(8 * _cover(mcus, spacing), np.uint8)
    bits = np.empty(len(jpeg) + SLACK, np.uint8)
    limit = 8 * unstuff(jpeg, scan, len(jpeg), bits, np.int64(0))
    position, byte, stuffed = np.int64(0), 0, scan
    for first in range(0, mcus, spacing):
        while byte < position >> 3:
            stuffed += 1 + (bits[np.uint64(byte)] == 0xFF)
            byte += 1
        word = (8 * stuffed + (position & 7)) << 33 | (dc[0] + 1024) << 22 | (dc[1] + 1024) << 11 | (dc[2] + 1024)
        store(checkpoints, 8 * (first // spacing), word)
        position = skip_mcus(bits, position, limit, min(spacing, mcus - first), tables, components[:count], dc, marks)
        if position < 0:
            return header[:0]
    return checkpoints


@compiled
def splice(
    sample: np.ndarray, checkpoints: int, height: int, width: int, top: int, left: int, bottom: int, right: int
) -> tuple[np.ndarray, int, int]:
    """A JPEG that covers the box, and the row and column at which it starts, or -1 if anything is amiss."""
    jpeg = sample[8 * checkpoints :]
    room = len(jpeg) + 4 * height + 64  # each row of MCUs may grow by three DC codes
    out = np.empty(HEADER_ROOM + 2 * room + SLACK + _READ_AHEAD, np.uint8)
    tables = np.empty((4, TABLE_LENGTH), np.int32)
    components, marks = np.empty((3, 3), np.int64), np.empty((3, 3), np.int64)
    scan, length, size_at, count, mcu_height, mcu_width = copy_header(jpeg, out, tables, components)
    if not (scan and checkpoints > 0 and 0 <= top < bottom <= height and 0 <= left < right <= width):
        return out, -1, -1
    if read_pair(out, size_at) != height or read_pair(out, size_at + 2) != width:
        return out, -1, -1
    components = components[:count]
    first_row, last_row = _span(top, bottom, height, mcu_height)
    first_column, last_column = _span(left, right, width, mcu_width)
    write_pair(out, size_at, min(last_row * mcu_height, height) - first_row * mcu_height)
    write_pair(out, size_at + 2, min(last_column * mcu_width, width) - first_column * mcu_width)

    across = _cover(width, mcu_width)
    spacing = _cover(across * _cover(height, mcu_height), checkpoints)
    bits, joined = np.empty(len(jpeg) + SLACK, np.uint8), np.empty(room + SLACK, np.uint8)
    dc, written_dc = np.zeros(3, np.int64), np.zeros(3, np.int64)
    written = np.int64(0)
    for row in range(first_row, last_row):
        first, stop = row * across + first_column, row * across + last_column
        # The checkpoints before the row's first MCU, before its end, and after its end.
        before, near = first // spacing, min(stop // spacing, checkpoints - 1)
        after = _cover(stop, spacing)
        start, middle = first_bits(load(sample, 8 * before), 31), first_bits(load(sample, 8 * near), 31)
        end = (first_bits(load(sample, 8 * after), 31) >> 3) + 1 if after < checkpoints else len(jpeg)
        if not scan <= start >> 3 <= middle >> 3 < end <= len(jpeg):
            return out, -1, -1
        unstuffed = unstuff(jpeg, start >> 3, middle >> 3, bits, np.int64(0))
        limit = 8 * unstuff(jpeg, middle >> 3, end, bits, unstuffed)

        # The first MCU's DC codes are written anew, as differences from the end of the row above.
        _restore(load(sample, 8 * before), dc)
        position = skip_mcus(bits, start & 7, limit, first + 1 - before * spacing, tables, components, dc, marks)
        if position < 0 or written + position - marks[0, 0] + 128 > 8 * room:
            return out, -1, -1
        for component in range(count):
            difference = marks[component, 2] - written_dc[component]
            if abs(difference) > 2047:
                return out, -1, -1
            written = put_dc(joined, written, difference, tables, components[component, 1])
            following = marks[component + 1, 0] if component + 1 < count else position
            written = copy_bits(bits, marks[component, 1], following, joined, written)

        _restore(load(sample, 8 * near), written_dc)
        finish = 8 * unstuffed + (middle & 7)
        finish = skip_mcus(bits, finish, limit, stop - near * spacing, tables, components, written_dc, marks)
        if finish < position or written + finish - position > 8 * room:
            return out, -1, -1
        written = copy_bits(bits, position, finish, joined, written)

    put(joined, written, np.int64(-1))  # the last byte is filled with ones
    length = stuff(joined, _cover(written, np.int64(8)), out, length)
    write_pair(out, length, np.int64(0xFFD9))
    return out[: length + 2 + _READ_AHEAD], first_row * mcu_height, first_column * mcu_width


@inner
def _cover(length: int, step: int) -> int:
    return (length + step - 1) // step


@inner
def _span(start: int, stop: int, size: int, mcu: int) -> tuple[int, int]:
    """The MCUs that give exact pixels from start to stop.

    Subsampled chroma is interpolated from the next pixel out, and by another rule in an image under five pixels wide.
    """
    margin = 1 if mcu > 8 else 0
    return max(min(start - margin, size - 5), 0) // mcu, _cover(min(stop + margin, size), mcu)


@inner
def _restore(checkpoint: int, dc: np.ndarray) -> None:
    for component in range(3):
        dc[component] = (checkpoint >> (22 - 11 * component) & 2047) - 1024
