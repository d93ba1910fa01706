"""Shared memory in pages of 2 MiB, which take a fifth of the time to fill and almost none for a new worker to map.

Linux gives shared memory such pages only on request (MADV_COLLAPSE, since 6.1), which Python's mmap cannot make
without holding the GIL. Elsewhere the pages stay small.
"""

import ctypes
import errno
import mmap
import os
import sys

import numpy as np

HUGE_PAGE = 2**21
_MAP_FIXED = 0x10
_MADV_COLLAPSE = 25

if sys.platform == "linux":
    _libc = ctypes.CDLL(None, use_errno=True)
    _libc.mmap.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long
    _libc.mmap.restype = ctypes.c_void_p
    _libc.madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def map_file(descriptor: int) -> np.ndarray:
    """All of its bytes, on Linux at an address where a huge page can begin."""
    if sys.platform != "linux":
        return np.frombuffer(mmap.mmap(descriptor, 0), np.uint8)
    size = os.fstat(descriptor).st_size
    # A read-only mapping costs no memory. The file takes the place of most of it, and is unmapped with it.
    space = mmap.mmap(-1, size + HUGE_PAGE, mmap.MAP_PRIVATE, mmap.PROT_READ)
    address = np.frombuffer(space, np.uint8).ctypes.data
    address += -address % HUGE_PAGE
    access = mmap.PROT_READ | mmap.PROT_WRITE
    if _libc.mmap(address, size, access, mmap.MAP_SHARED | _MAP_FIXED, descriptor, 0) != address:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    mapped = (ctypes.c_uint8 * size).from_address(address)
    vars(mapped)["space"] = space
    return np.ctypeslib.as_array(mapped)


def make_huge(descriptor: int, mapped: np.ndarray, offset: int) -> bool:
    """Ask for one huge page from `offset` on. What is there stays. False if asking again would be of no use."""
    if sys.platform != "linux":
        return False
    try:
        os.posix_fallocate(descriptor, offset, 1)  # the system refuses a range without any page
    except OSError:
        return False
    failed = _libc.madvise(mapped.ctypes.data + offset, HUGE_PAGE, _MADV_COLLAPSE)
    return not failed or ctypes.get_errno() == errno.EAGAIN  # another thread was writing there
