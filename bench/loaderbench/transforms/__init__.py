"""torchvision transforms, translated into stages that run on whole batches."""

from importlib import import_module
from pkgutil import iter_modules

from loaderbench.transforms import families

for _family in iter_modules(families.__path__):  # each registers its transforms
    import_module(f"{families.__name__}.{_family.name}")
