"""The part of a JPEG's header that a splice needs. Every length in it is checked before it is used."""

import numpy as np

from loaderbench.data.packed.bits import inner
from loaderbench.data.packed.huffman import build_table, complete_dc_table

HEADER_ROOM = 4096
_SOF0, _SOF1, _DHT, _SOS, _DQT, _DRI, _JFIF, _ADOBE, _COMMENT = 0xC0, 0xC1, 0xC4, 0xDA, 0xDB, 0xDD, 0xE0, 0xEE, 0xFE


@inner
def read_pair(data: np.ndarray, position: int) -> int:
    return int(np.int64(data[position]) << 8 | np.int64(data[position + 1]))


@inner
def write_pair(data: np.ndarray, position: int, value: int) -> None:
    data[position] = value >> 8
    data[position + 1] = value & 255


@inner
def _append_segment(jpeg: np.ndarray, marker: int, start: int, stop: int, header: np.ndarray, length: int) -> int:
    write_pair(header, length, 0xFF00 + marker)
    write_pair(header, length + 2, stop - start + 2)
    for offset in range(stop - start):
        header[np.uint64(length + 4 + offset)] = jpeg[np.uint64(start + offset)]
    return length + 4 + stop - start


@inner
def copy_header(
    jpeg: np.ndarray, header: np.ndarray, tables: np.ndarray, components: np.ndarray
) -> tuple[int, int, int, int, int, int]:
    """Copy what a decoder needs into `header`, and fill `tables` and `components`.

    Returns where the scan starts in `jpeg`, the length of the copy, where the size stands in it, the number of
    components, and an MCU's height and width. All are 0 unless this is a baseline JPEG with one scan and no restarts.
    """
    refused = 0, 0, 0, 0, 0, 0
    position = length = np.int64(2)
    frame = defined = 0
    write_pair(header, length - 2, np.int64(0xFFD8))
    while position + 4 <= len(jpeg) and jpeg[position] == 0xFF:
        marker = np.int64(jpeg[position + 1])
        start, stop = position + 4, position + 2 + read_pair(jpeg, position + 2)
        position = stop
        if not start <= stop <= len(jpeg):
            break
        if marker in (_JFIF, _ADOBE):  # their first bytes name the colour space
            stop = min(stop, start + 14)
        elif _JFIF < marker <= _COMMENT or (marker == _DRI and stop - start == 2 and not read_pair(jpeg, start)):
            continue
        if length + 2 * (stop - start) + 32 > HEADER_ROOM:
            break
        if marker == _DHT:
            while start + 17 <= stop:
                kind, end = np.int64(jpeg[start]), start + 17
                for count in range(start + 1, start + 17):
                    end += jpeg[count]
                if end > stop or kind & 0xEE:
                    return refused
                row, segment = kind >> 3 | kind & 1, length
                length = _append_segment(jpeg, marker, start, end, header, length)
                if row < 2:
                    length = complete_dc_table(header, segment + 5, length)
                    write_pair(header, segment + 2, length - segment - 2)
                if not build_table(header, segment + 5, length, tables, row):
                    return refused
                defined |= 1 << row
                start = end
            continue
        if marker in (_SOF0, _SOF1) and not frame:
            if stop - start < 9 or jpeg[start] != 8 or stop - start != 6 + 3 * np.int64(jpeg[start + 5]):
                break
            frame = length + 4
        elif marker not in (_DQT, _JFIF, _ADOBE, _SOS):
            break
        length = _append_segment(jpeg, marker, start, stop, header, length)
        if marker == _SOS:
            count = np.int64(header[frame + 5]) if frame else 0
            if (count != 1 and count != 3) or stop - start != 4 + 2 * count or jpeg[start] != count:
                break
            tallest = widest = 1
            for component in range(count):
                sampling = np.int64(header[frame + 7 + 3 * component]) if count > 1 else 0x11
                across, down, choice = sampling >> 4, sampling & 15, np.int64(jpeg[start + 2 + 2 * component])
                dc_row, ac_row = choice >> 4 & 1, 2 + (choice & 1)
                same = jpeg[start + 1 + 2 * component] == header[frame + 6 + 3 * component]
                if not (same and 1 <= across <= 4 and 1 <= down <= 4) or choice & 0xEE:
                    return refused
                if not defined >> dc_row & defined >> ac_row & 1:
                    return refused
                components[component, 0] = across * down
                components[component, 1] = dc_row
                components[component, 2] = ac_row
                tallest, widest = max(tallest, down), max(widest, across)
            return stop, length, frame + 1, count, 8 * tallest, 8 * widest
    return refused
