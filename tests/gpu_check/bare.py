"""Imported by every process of a rehearsal. It leaves only the library's dependencies, and no network."""

import json
import os
import sys
from importlib import machinery, metadata

DISTRIBUTIONS, MODULES = json.loads(os.environ["REHEARSAL_PACKAGES"])


class BarePathFinder(machinery.PathFinder):
    """What is refused looks as if it were not installed, also to `find_spec`."""

    @classmethod
    def find_spec(cls, name, path=None, target=None):
        spec = super().find_spec(name, path, target)
        places = [] if spec is None or path else [spec.origin or "", *(spec.submodule_search_locations or ())]
        return None if name not in MODULES and any("site-packages" in place for place in places) else spec

    @staticmethod
    def find_distributions(*arguments):
        found = metadata.MetadataPathFinder.find_distributions(*arguments)
        return (one for one in found if one._normalized_name.replace("_", "-") in DISTRIBUTIONS)


def refuse_network(event, arguments):
    if event == "socket.getaddrinfo" or (event == "socket.connect" and isinstance(arguments[1], tuple)):
        os.abort()  # nothing can catch this


sys.meta_path[sys.meta_path.index(machinery.PathFinder)] = BarePathFinder
sys.addaudithook(refuse_network)
