import sys

import numpy as np
import pytest
from torchvision import transforms

from loaderbench.measuring.array_workloads import TRANSFORMS, ArrayStudy
from loaderbench.measuring.photo_workloads import photo_workloads
from loaderbench.measuring.workload import measure_workload, select
from tests.contenders.jobs import photo_job


@pytest.fixture(scope="module")
def arrays(tmp_path_factory):
    path = tmp_path_factory.mktemp("arrays") / "tiny.npz"
    np.savez(path, x_train=np.random.default_rng(0).integers(0, 256, (20, 8, 8), np.uint8), y_train=np.arange(20) % 4)
    return ArrayStudy(str(path), images=16, sizes=[28, 64], batch_sizes=[2, 4], seed=0).workloads(window=0.001)


def test_the_grid_has_every_transform_at_every_size_and_batch(arrays):
    grid = select(arrays, "* px, batch *")
    assert len({each.name for each in grid}) == len(TRANSFORMS) * 2 * 2
    for workload in select(grid, "*, 28 px, batch 4"):
        job = workload.job()
        assert (job.dataset.data.shape[1:], job.batch_size) == ((28, 28, 3), 4)
        assert job.dataset[0][0].ndim == 3
        assert (job.batch_transform is not None) == workload.name.startswith(("MixUp", "CutMix"))


def test_a_pattern_that_matches_nothing_is_refused(arrays):
    with pytest.raises(ValueError, match="'Flip\\*', which matches no case"):
        select(arrays, ["Pad*", "Flip*"])


def test_the_scale_cases_hold_ten_times_the_data_and_report_memory(arrays):
    jobs = [workload.job() for workload in select(arrays, "scale*")]
    assert [len(job.dataset) for job in jobs] == [16, 160, 160]
    assert isinstance(jobs[2].dataset.data, np.memmap) and np.array_equal(jobs[1].dataset.data, jobs[2].dataset.data)
    case = measure_workload("stock", select(arrays, "scale 10x")[0], workers=0)
    assert case.data_bytes == 160 * 32 * 32 * 3 and case.peak_memory_bytes > case.extra_memory_bytes


def test_a_contender_that_lacks_the_operation_gives_a_row_that_says_so(arrays):
    case = measure_workload("copy", select(arrays, "TensorDataset, batch 2")[0])
    assert case.status == "unavailable" and "array" in case.message


def test_only_the_tensorized_row_is_tagged_as_fused(arrays):
    workload = select(arrays, "recipe flip-crop, 28 px, batch 4")[0]
    assert [measure_workload(name, workload, 0).tags for name in ("tensorized", "stock")] == [("fused",), ()]


@pytest.mark.skipif(sys.platform != "linux", reason="cold reads need Linux")
def test_photo_cases_repeat_the_folder_and_pack_again_in_each_round(tmp_path):
    photo_job(tmp_path, None)
    workloads = {each.name: each for each in photo_workloads(str(tmp_path), images=12, seed=0, window=0.001)}
    validation = workloads["validation"].job()
    assert validation.dataset.targets.tolist() == [0, 1, 2, 3, 4, 0, 1, 2, 3, 4, 0, 1]
    assert isinstance(validation.dataset.transform.transforms[1], transforms.CenterCrop) and not validation.shuffle
    first, again, cold = (measure_workload("tensorized", workloads[name], 1) for name in ("packed", "packed", "cold"))
    assert first.images == cold.images == 12 and first.file_bytes == cold.file_bytes > 0
    assert first.preparation_seconds != again.preparation_seconds == cold.preparation_seconds


def test_the_photos_study_refuses_arrays():
    with pytest.raises(ValueError, match="needs a folder or a CSV"):
        photo_workloads("mnist-5k", 10, 0, 0.001)
