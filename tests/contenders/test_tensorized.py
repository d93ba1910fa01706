import pytest
from torch.utils.data import Dataset
from torchvision import transforms

from loaderbench.contenders.contender import Job
from loaderbench.contenders.tensorized import TensorizedContender
from tests.contenders.jobs import array_job, normalised

FALLBACK = "Runs on its fallback: the dataset's own __getitem__ runs for each sample, and nothing is fused."


class Squares(Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return index**2, 0


class Brighter:
    def __call__(self, image):
        return image + 1


@pytest.mark.parametrize(
    ("job", "notes"),
    [
        (array_job(normalised()), []),
        (array_job(transforms.Compose([transforms.ToTensor(), Brighter()])), ["Unfused: Brighter."]),
        (Job(Squares(), 2), [FALLBACK]),
    ],
)
def test_a_row_that_is_not_fused_says_what_is_not(job, notes):
    contender = TensorizedContender(job)
    assert contender.fused(contender.loader(0)) == (not notes)
    assert contender.notes == notes
