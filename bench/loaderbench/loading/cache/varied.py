"""Telling first steps that follow from the photo, such as padding to a square, from those drawn for each sample.

Both look steady, and both come in many forms. But only the first kind meets a photo in the same form again.
"""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from loaderbench.data.photos import PhotoKey
from loaderbench.loading.cache.index import EPOCH
from loaderbench.loading.cache.photo_cache import PhotoCache
from loaderbench.loading.cache.store import Store

_MOST_FORMS = 8  # in an epoch. Up to here, a photo may have a result for each
_FIRST_STEPS = (0, 0, 0, -1)  # after a photo's key, they make a stamp that no file has
_forms: WeakKeyDictionary[Store, tuple[int, set[PhotoKey]]] = WeakKeyDictionary()  # of the latest epoch


def may_come_again(cache: PhotoCache, store: Store, steps: PhotoKey, photos: Sequence[PhotoKey]) -> bool:
    """Whether these steps' results are worth keeping. Among many forms, only a photo's first is."""
    epoch = store.count(EPOCH)
    counted, forms = _forms.get(store, (None, set()))
    if counted != epoch:
        forms = set()
        _forms[store] = epoch, forms
    if len(forms) <= _MOST_FORMS:
        forms.add(steps)
        return True
    stamps = [(*photo, *_FIRST_STEPS) for photo in photos]
    firsts = [tuple(words) for words in cache.recall(np.array(stamps, np.int64))[:, :2].tolist()]
    for stamp, first in zip(stamps, firsts, strict=True):
        if not any(first):
            cache.note(stamp, steps)
    return all(first == steps or not any(first) for first in firsts)
