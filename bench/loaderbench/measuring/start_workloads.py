"""The `starts` study: cold and warm starts on small images and on photos."""

from loaderbench.contenders.contender import Job
from loaderbench.measuring import synthetic
from loaderbench.measuring.alone import Effort
from loaderbench.measuring.photo_set import photo_set
from loaderbench.measuring.photo_workloads import photo_workloads
from loaderbench.measuring.scripts.own_classes import file_list
from loaderbench.measuring.starts import measure_starts
from loaderbench.measuring.workload import Workload

SMALL_IMAGES_A_PHOTO = 10  # so that 5,000 photos stand beside as many small images as CIFAR-10 has


def start_workloads(data: str, images: int, seed: int, window: float) -> list[Workload]:
    """CIFAR's recipe on generated images, and ImageNet's on the files of the `photos` study."""

    def small_images() -> Job:
        return Job(synthetic.array_dataset(SMALL_IMAGES_A_PHOTO * images, 32, 32), 128, shuffle=True, seed=seed)

    def own_class() -> Job:
        return Job(**file_list(photo_set(data, images)).arguments, seed=seed)

    photos = {workload.name: workload.job for workload in photo_workloads(data, images, seed, window)}
    jobs = {
        "small images": small_images,
        "photos, packed": photos["packed"],
        "photos, folder": photos["folder"],
        "photos, own class": own_class,
    }
    effort = Effort(window * 10, windows=2, epochs=0, memory=0, first_batch=False)
    return [Workload(name, job, effort, measure=measure_starts) for name, job in jobs.items()]
