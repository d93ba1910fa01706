"""The studies of the `loader_speed` notebook, by name."""

from collections.abc import Sequence

from loaderbench.measuring.array_workloads import ArrayStudy
from loaderbench.measuring.generated_workloads import breadth_workloads, fallback_workloads
from loaderbench.measuring.photo_workloads import photo_workloads
from loaderbench.measuring.script_workloads import cache_workloads, gil_workloads, pipeline_workloads
from loaderbench.measuring.start_workloads import start_workloads
from loaderbench.measuring.workload import Workload


def study_workloads(
    study: str,
    data: str,
    images: int,
    sizes: Sequence[int],
    batch_sizes: Sequence[int],
    seed: int,
    window: float,
    cifar: str = "cifar10",
) -> tuple[list[Workload], dict[str, object]]:
    """The study's workloads, and those of the other parameters that it reads."""
    match study:
        case "transforms":
            used = {"data": data, "images": images, "sizes": sizes, "batch_sizes": batch_sizes}
            return ArrayStudy(data, images, sizes, batch_sizes, seed).workloads(window), used
        case "photos":
            return photo_workloads(data, images, seed, window), {"data": data, "images": images}
        case "pipelines":
            used = {"data": data, "images": images, "cifar": cifar}
            return pipeline_workloads(data, images, cifar, seed, window), used
        case "cache":
            return cache_workloads(data, images, seed, window), {"data": data, "images": images}
        case "gil":
            return gil_workloads(data, images, seed, window), {"data": data, "images": images}
        case "starts":
            return start_workloads(data, images, seed, window), {"data": data, "images": images}
        case "breadth":
            return breadth_workloads(seed, window), {}
        case "fallback":
            return fallback_workloads(seed, window), {}
    known = "transforms, photos, pipelines, cache, gil, starts, breadth, fallback"
    raise ValueError(f"study is {study!r}. Choose from {known}.")
