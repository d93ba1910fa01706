"""Damage packed files and JPEGs, repair their checksums, and read them, under a cap on time and memory.

`python -m tests.data.packed.fuzz SEED ROUNDS` prints what came of each kind of damage. Every array that a kernel reads
or allocates lies against a forbidden page, so one byte out of bounds ends the process.
"""

import ctypes
import json
import mmap
import random
import resource
import struct
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
import simplejpeg
import xxhash
from numba.core.runtime import _nrt_python

import loaderbench as lb
from loaderbench.data.image_file import MAX_PIXELS
from loaderbench.data.jpeg.tiles import find_checkpoints
from loaderbench.data.packed import layout
from loaderbench.data.packed.reader import PackedDataset, TiledPhoto
from loaderbench.data.photos import UnreadableImageError
from tests.data.pictures import box_of, encoded, picture, turned

SPARE_MEMORY = 2 << 30
EDGES = [0, 1, 2, 3, 4, 8, 9, 15, 16, 17, 0x21, 0x22, 63, 64, 127, 128, 254, 255]
ODD_JSON = [None, True, -1, 0.5, 10**30, "", "abc", [], [[]], {}, [0], [1, 0], [0, 99], [0, 2, -1], [0, 2, 2], [0.0, 1]]
rng = random.Random()
protect = ctypes.CDLL(None).mprotect
protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
live = []


def fenced(size):
    """Bytes that begin or end at a forbidden page, until `live` is cleared."""
    inside = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, inside + 2 * mmap.PAGESIZE), np.uint8)
    for start in (0, mmap.PAGESIZE + inside):
        assert protect(pages.ctypes.data + start, mmap.PAGESIZE, 0) == 0
    live.append(pages)
    return pages[mmap.PAGESIZE + rng.choice([0, inside - size, inside - size]) :][:size]


def fenced_copy(data):
    array = fenced(len(data))
    array[:] = np.frombuffer(data, np.uint8)
    array.flags.writeable = False
    return array


# The third function of the table in Numba's nrt_external.h, which makes an array's owner from memory and a destructor.
api = ctypes.CFUNCTYPE(ctypes.POINTER(ctypes.c_void_p))(_nrt_python.c_helpers["get_api"])()
manage_memory = ctypes.CFUNCTYPE(*[ctypes.c_void_p] * 3)(api[2])
keep = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)


@ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_uint)
def allocate(size, _alignment):
    return manage_memory(fenced(size).ctypes.data, keep)


def jpegs():
    for seed, (height, width) in enumerate([(1, 5), (9, 17), (33, 47), (64, 64), (90, 120), (300, 8), (8, 300)]):
        image, quality = picture(height, width, seed), rng.choice([5, 75, 100])
        yield encoded(image.convert("L"), quality=quality)
        yield encoded(image, quality=quality, optimize=True)
        for sampling in ("444", "422", "420"):
            yield simplejpeg.encode_jpeg(np.asarray(image), quality, colorsubsampling=sampling)


def scribble(data, start, stop):
    for _ in range(rng.choice([1, 1, 2, 8]) if start < stop else 0):
        at = rng.randrange(start, stop)
        data[at] = rng.choice([rng.choice(EDGES), rng.randrange(256), data[at] ^ 1 << rng.randrange(8)])


def damage_jpeg(jpeg, how):
    def segment(marker):
        start = rng.choice([jpeg.index, jpeg.rindex])(bytes([0xFF, marker]))
        return start, start + 2 + int.from_bytes(jpeg[start + 2 : start + 4])

    scan = segment(0xDA)[1]
    if marker := {"frame": 0xC0, "huffman": 0xC4, "quantiser": 0xDB, "scan header": 0xDA}.get(how):
        scribble(jpeg, *segment(marker))
    elif how == "code lengths":  # the same number of codes, so the table still fits its segment
        counts = segment(0xC4)[0] + 5
        lengths = [rng.randint(rng.choice([1, 8, 11]), 16) for _ in range(sum(jpeg[counts : counts + 16]))]
        jpeg[counts : counts + 16] = bytes(lengths.count(length) for length in range(1, 17))
    elif how == "size":
        struct.pack_into(">H", jpeg, segment(0xC0)[0] + rng.choice([5, 7]), rng.choice([*EDGES, 2048, 65535]))
    elif how == "entropy":
        scribble(jpeg, scan, len(jpeg))
    elif how == "run":
        start = rng.randrange(scan, len(jpeg))
        jpeg[start:] = rng.choice([b"\0", b"\xff", b"\xff\0", b"\xfe", rng.randbytes(9)]) * (len(jpeg) - start)
    elif how == "cut":
        del jpeg[rng.randrange(len(jpeg)) :]


def read(photo):
    top, bottom = sorted(rng.sample(range(photo.height + 1), 2))
    left, right = sorted(rng.sample(range(photo.width + 1), 2))
    box_of(photo, *rng.choice([(), (top, left, bottom, right), (top, left)])).max()


def tiles_round(sound):
    """The checkpoints are the sound JPEG's, those that the writer finds in the damaged one, or damaged themselves."""
    jpeg = bytearray(sound)
    checkpoints = bytearray(find_checkpoints(fenced_copy(sound)))
    frame = sound.index(b"\xff\xc0")
    kinds = ["frame", "huffman", "quantiser", "scan header", "code lengths", "size", "entropy", "run", "cut"]
    how = rng.choice([*kinds, "checkpoints", "checkpoint count"])
    damage_jpeg(jpeg, how)
    found = bytearray(find_checkpoints(fenced_copy(jpeg)))
    if how == "checkpoints":
        scribble(checkpoints, 0, len(checkpoints))
    elif how == "checkpoint count":
        checkpoints = (checkpoints * 3)[: 8 * rng.randrange(3 * len(checkpoints) // 8)]
    elif found and rng.random() < 0.5:
        checkpoints = found
    height, width = struct.unpack_from(">HH", jpeg if how != "cut" else sound, frame + 5)
    if not 0 < height * width <= MAX_PIXELS:
        return how, "refused"
    try:
        read(TiledPhoto(fenced_copy(checkpoints + jpeg), len(checkpoints) // 8, height, width, 0, "a.lbp"))
    except UnreadableImageError:
        return how, "refused"
    return how, "read"


def file_round(sound, path):
    _, _, _, start, count, _ = header = list(layout.HEADER.unpack_from(sound))
    end = start + count * (layout.RECORD.size + 8)
    data, description = bytearray(sound[:end]), json.loads(sound[end:])
    how = rng.choice(["header", "record", "sample", "labels", "description", "nesting"])
    at = start + rng.randrange(count) * layout.RECORD.size
    record = list(layout.RECORD.unpack_from(data, at))
    if how == "header":
        field = rng.choice([3, 4])
        header[field] = rng.choice([*EDGES, header[field] - 1, header[field] + 1, 2**63, 2**64 - 1])
    elif how == "record":
        field = rng.choice([0, 2, 3, 4, 5, 6, 7])
        record[field] = rng.choice([*EDGES, record[field] - 1, record[field] + 1, -1]) % 256 ** int("88444411"[field])
    elif how == "sample":
        scribble(data, record[0], record[0] + rng.choice([min(record[2], 200), record[2]]))
    elif how == "labels":
        scribble(data, end - 8 * count, end)
    elif how == "description":
        owner = rng.choice([description, description["splits"], description["classes"]])
        owner[rng.choice(list(owner)) if isinstance(owner, dict) else 0] = rng.choice(ODD_JSON)
    record[1] = xxhash.xxh3_64_intdigest(data[record[0] : record[0] + 8 * record[3] + record[2]])
    layout.RECORD.pack_into(data, at, *record)
    data += b"[" * 100_000 if how == "nesting" else json.dumps(description).encode()
    header[2], header[5] = len(data), xxhash.xxh3_64_intdigest(data[header[3] :], seed=header[4])
    layout.HEADER.pack_into(data, 0, *header)
    path.unlink(missing_ok=True)
    path.write_bytes(data)
    try:
        dataset = PackedDataset(path)
        assert all(isinstance(name, str) for name in dataset.classes) and isinstance(dataset.classes, list)
        assert len(dataset) == len(dataset.file.splits[dataset.split])
        dataset.read_ahead(np.arange(len(dataset)))
        for index in range(len(dataset)):
            read(dataset.photo(index))
    except (layout.PackedFileError, UnreadableImageError) as error:
        assert path.name in str(error)
        return how, "refused"
    return how, "read"


def packed_files(folder):
    (folder / "set").mkdir()
    image = picture(24, 40)
    kinds = [{}, {"exif": turned(6)}, {"progressive": True}, *({"kind": kind} for kind in ("PNG", "GIF", "WEBP"))]
    for number, options in enumerate(kinds):
        (folder / "set" / f"{number}.jpg").write_bytes(encoded(image, **options))
    for raw in (False, True):
        yield lb.pack(folder / "set", folder / f"{raw}.lbp", raw=raw, num_workers=1, progress=False).path.read_bytes()


def main(seed, rounds):
    _nrt_python.c_helpers["MemInfo_alloc_aligned"] = ctypes.cast(allocate, ctypes.c_void_p).value
    with tempfile.TemporaryDirectory() as name:
        files = list(packed_files(Path(name)))
        assert live, "Numba no longer allocates through MemInfo_alloc_aligned"
        rng.seed(seed)
        sound, outcomes, me = list(jpegs()), Counter(), psutil.Process()
        caps = {
            resource.RLIMIT_AS: me.memory_info().vms + SPARE_MEMORY,
            resource.RLIMIT_CPU: int(sum(me.cpu_times()[:2])) + 30 + rounds // 200,
        }
        for which, cap in caps.items():
            resource.setrlimit(which, (cap, resource.getrlimit(which)[1]))
        for number in range(rounds):
            live.clear()
            if number % 4:
                outcomes[tiles_round(rng.choice(sound))] += 1
            else:
                outcomes[file_round(rng.choice(files), Path(name, "a.lbp"))] += 1
    print(json.dumps({f"{how}: {outcome}": count for (how, outcome), count in sorted(outcomes.items())}))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
