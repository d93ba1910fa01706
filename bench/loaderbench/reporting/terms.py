"""The words of a report that a new reader cannot know, and which of them a text uses."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from loaderbench.markdown import Bullets, Heading, Table, shown_columns
from loaderbench.reporting.rows import CaseRows, every_row
from loaderbench.results.manifest import OURS, REPLAY, STOCK

LOADERS = {
    OURS: "this library's loader; for images, lb.TensorizedLoader, which takes DataLoader's place",
    STOCK: "PyTorch's own DataLoader",
    REPLAY: "training on a few batches that were loaded beforehand, so as fast as the model can go",
    "copy": "no loader, only the copying of pixels into batches: a yardstick for what memory allows, and no hard limit",
    "ffcv": "the FFCV library, on its own file",
    "ffcv-raw": "FFCV on a file of decoded pixels",
    "hand-cache": "DataLoader over a list of images that were decoded beforehand",
    "turboloader": "the TurboLoader library, on a tar of the JPEGs",
    "spdl": "Meta's SPDL library, which decodes in threads",
    "dali": "NVIDIA's DALI library",
    "plain-torch": "the whole dataset on the device, shuffled and augmented with plain tensor operations",
    "nvjpeg": "torchvision's JPEG decoder for the GPU",
    "pyg": "PyTorch Geometric's NeighborLoader",
    "dgl": "the Deep Graph Library's loader",
    "graphbolt": "DGL's newer loader, GraphBolt",
    "litdata": "Lightning's LitData, on its own chunks",
    "webdataset": "the WebDataset library, on tar shards",
    "huggingface": "Hugging Face's datasets library",
}
# These are the bundled notebooks' names for their cases. A user's own notebook may mean something else by them.
STORAGE_NOTEBOOKS = ("loader_speed",)
STORAGE = {
    "packed": "each loader reads the photos from its own file format, where it has one; stock reads a folder",
    "raw": "from a file of decoded pixels, which is several times as large and needs no decoding",
    "folder": "from ordinary image files, one a photo",
    "cold": "with the files dropped from the system's page cache before each epoch, so read from the disk",
    "validation": "with a fixed resize and centre crop, in place of random augmentation",
}
WORDS = {
    "alone": "the loader is timed with no model behind it",
    "fused": "the dataset is read directly, and all of its transforms run as compiled code on whole batches",
    "unfused": "some of the script's own Python still runs for each sample, so the gain is smaller",
    "fallback": "the dataset's own __getitem__ runs for each sample; its work on images is batched where that is safe",
    "peer": "any loader but stock and tensorized",
    "later epochs": "those after the first, which can use what the first has cached",
    "checkpoints": "places inside a JPEG from which decoding can start, so that a crop skips the rest",
    "cold start": "seconds for a new process to import the loader, build it and get a batch, with no compile cache",
    "warm start": "the same as a cold start, with the compile cache that it left",
    "as found": "with the compile cache as it happened to be, so not comparable between loaders; see the suite starts",
    "preparation": "writing a loader's own file or store, before its first epoch",
    "stock's folder": "the photos as JPEGs of the size and quality that all loaders get; nobody is charged for it",
    "too noisy": "other load, drift or an impossible result disturbed the timing, so it supports no claim",
    "round": "one run of each loader, with one seed, each in a process of its own",
    "straggler": "the rank that the others wait for",
    "rank": "one of the processes of distributed training",
    "fan-out": "how many neighbours are sampled for each node, hop by hop",
    "seed nodes": "the nodes of a batch, whose neighbours are sampled",
    "points": "percentage points of accuracy",
    "SVRG": "SGD that corrects each gradient by that of the same batch at earlier weights, so it takes two passes",
    "SCSG": "SVRG with a large batch in place of the whole dataset",
    "locked": "both of SVRG's passes over a batch see the same random augmentation",
    "GIL": "Python's global interpreter lock, which one thread holds at a time",
}
# Where the word has an everyday sense too.
PATTERNS = {
    "cold": r"cold(?! start)",
    "validation": r"validation(?! accuracy)",
    "rank": r"rank \d+|ranks(?! = 1\b)",
    "copy": r"(?<!Arrow )copy",
    "peer": "peers?",
    "points": r"[\d.]+ points?",
    "locked": r"\w+-(?:un)?locked",
    "round": "rounds?",
}


class Glossary:
    """Gives each term of a suite once, where it is first met."""

    def __init__(self, comparisons: Sequence[CaseRows]) -> None:
        rows = list(every_row(comparisons))
        loaders = {row.loader for row in rows} | {OURS, STOCK, REPLAY}
        has_storage = any(row.record.notebook in STORAGE_NOTEBOOKS for row in rows if row.records)
        self._left = {name: text for name, text in LOADERS.items() if name in loaders}
        self._left |= (STORAGE if has_storage else {}) | WORDS
        self.given: dict[str, str] = {}

    def first_met(self, *parts: object) -> dict[str, str]:
        """The new terms of these texts and blocks, and those that their definitions use."""
        text = "\n".join(texts(parts))
        found = {term: self._left.pop(term) for term in list(self._left) if _uses(text, term)}
        self.given |= found
        return found | (self.first_met(*found.values()) if found else {})


def as_bullets(terms: Mapping[str, str]) -> Bullets:
    return Bullets([f"{term}: {definition}." for term, definition in terms.items()])


def texts(parts: Iterable[object]) -> Iterator[str]:
    """What a reader sees of texts, blocks and lists of them."""
    for part in parts:
        if isinstance(part, str):
            yield part
        elif isinstance(part, Heading):
            yield part.text
        elif isinstance(part, Bullets):
            yield from part.items
        elif isinstance(part, Table):
            yield from {line[index] for index in shown_columns(part) for line in (part.header, *part.rows)}
        elif isinstance(part, Iterable):
            yield from texts(part)


def _uses(text: str, term: str) -> bool:
    return bool(re.search(rf"(?<![\w-])(?:{PATTERNS.get(term, re.escape(term))})(?![\w-])", text, re.IGNORECASE))
