"""Each test fails when a release of torch or torchvision changes the private API that it names."""

import ctypes
import sys

import pytest
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, default_collate, get_worker_info
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

from loaderbench import torch_internals as internals


def test_pytree_walks_dicts_lists_and_tuples():
    tree = {"a": [1, (2, "x")]}
    leaves, structure = internals.tree_flatten(tree)
    assert leaves == internals.tree_leaves(tree) == [1, 2, "x"]
    assert internals.tree_unflatten(leaves, structure) == tree
    assert internals.tree_map(str, tree) == {"a": ["1", ("2", "x")]}
    assert internals.tree_map_only(int, abs, [-1, "x"]) == [1, "x"]


def test_pin_memory_walks_containers():
    class Pinnable:
        def pin_memory(self):
            return "pinned"

    assert internals.pin_memory({"a": [Pinnable(), 1]}) == {"a": ["pinned", 1]}


def test_default_collate_reads_the_table_and_the_function_of_its_module(monkeypatch):
    monkeypatch.setitem(internals.collate_module.default_collate_fn_map, int, lambda batch, **_: "table")
    assert default_collate([1]) == "table"
    monkeypatch.setattr(internals.collate_module, "collate", lambda batch, **_: "function")
    assert default_collate([1]) == "function"


def test_dataloader_iterates_its_index_sampler():
    class Reversed(DataLoader):
        _index_sampler = ([1], [0])

    assert list(internals.index_sampler(DataLoader(range(3), 2))) == [[0, 1], [2]]
    assert list(internals.index_sampler(DataLoader(range(3), None))) == [0, 1, 2]
    assert [batch.item() for batch in Reversed(range(2))] == [1, 0]


def test_dataloader_sets_its_dataset_kind():
    assert internals.DATASET_KIND in vars(DataLoader(range(3)))


def test_dataloader_keeps_its_persistent_iterator():
    loader = DataLoader(range(2), num_workers=1, persistent_workers=True)
    assert vars(loader)[internals.PERSISTENT_ITERATOR] is None
    assert iter(loader) is vars(loader)[internals.PERSISTENT_ITERATOR]


def as_a_worker():
    storage = torch.UntypedStorage(24)
    internals.become_worker(1, 3, 7, "dataset")
    internals.collate_into({24: storage}.get)
    info = get_worker_info()
    assert (info.id, info.num_workers, info.seed, info.dataset) == (1, 3, 7, "dataset")
    assert default_collate([torch.ones(3)] * 2).data_ptr() == storage.data_ptr()
    assert internals.ManagerWatchdog().is_alive()


@pytest.mark.fork
def test_a_process_can_pass_for_a_worker():
    child = torch.multiprocessing.Process(target=as_a_worker)
    child.start()
    child.join()
    assert child.exitcode == 0


def test_a_wrapped_error_is_raised_again_with_its_type():
    try:
        raise KeyError("gone")
    except KeyError:
        wrapped = internals.ExceptionWrapper(where="far away")
    assert wrapped.exc_type is KeyError
    with pytest.raises(KeyError, match=r"(?s)far away.*gone"):
        wrapped.reraise()


def test_subclass_dispatch_can_be_skipped():
    class Refusing(torch.Tensor):
        @classmethod
        def __torch_function__(cls, *args, **kwargs):
            raise AssertionError("dispatched")

    tensor = torch.ones(2).as_subclass(Refusing)
    with internals.without_subclass_dispatch():
        assert tensor.numpy().tolist() == [1, 1]


def test_where_a_module_keeps_its_hooks():
    module = torch.nn.Identity()
    module.register_forward_hook(print)
    module.register_forward_pre_hook(print)
    assert [len(vars(module)[name]) for name in internals.FORWARD_HOOKS] == [1, 1]
    hooks = torch.nn.modules.module
    with hooks.register_module_forward_hook(print), hooks.register_module_forward_pre_hook(print):
        assert [len(table) for table in internals.GLOBAL_FORWARD_HOOKS] == [1, 1]


@pytest.mark.parametrize("name", [internals.MODULE_CALL, internals.COMPILED_CALL])
def test_what_calling_a_module_runs(name):
    module = torch.nn.Identity()
    setattr(module, name, lambda value: name)
    assert module(0) == name


def test_sparse_values_are_the_tensors_memory():
    tensor = torch.sparse_coo_tensor([[0, 0]], [1.0, 2.0], (1,), check_invariants=True)
    internals.sparse_values(tensor).mul_(2)
    assert tensor.to_dense().tolist() == [6]


def test_the_default_store_and_the_count_of_collectives():
    assert internals.collectives_run() == 0
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    try:
        assert internals.default_store().add("count", 2) == 2
        before = internals.collectives_run()
        dist.all_reduce(torch.ones(1))
        assert internals.collectives_run() == before + 1
    finally:
        dist.destroy_process_group()


def test_a_functional_dispatches_through_its_registered_kernels(monkeypatch):
    kernels = internals.registered_kernels(v2.functional.horizontal_flip)
    assert tv_tensors.Image in kernels
    monkeypatch.setitem(kernels, torch.Tensor, lambda image: "replaced")
    assert v2.functional.horizontal_flip(torch.ones(1, 2, 2)) == "replaced"
    assert not internals.registered_kernels(print)


def test_each_new_transform_is_announced(monkeypatch):
    announced = []
    for module, name in internals.transform_announcers():
        monkeypatch.setattr(module, name, announced.append)
    made = [v1.Compose([]), v1.ToTensor(), v1.RandomRotation(5), v2.RandomRotation(5)]
    assert announced == made


def test_the_default_labels_getter_is_told_from_another():
    assert internals.finds_labels_by_default(v2.MixUp(num_classes=2))
    assert not internals.finds_labels_by_default(v2.CutMix(num_classes=2, labels_getter=len))


@pytest.mark.parametrize("version", [v1, v2])
def test_the_levels_of_a_policy(version):
    levels = internals.augmentation_levels(version.RandAugment(num_magnitude_bins=3), 3, 331, 662)
    assert levels["TranslateX"].tolist() == pytest.approx([0, 150, 300])
    assert internals.augmentation_levels(version.TrivialAugmentWide(3), 3, 1, 1)["Rotate"].tolist() == [0, 67.5, 135]
    assert internals.sub_policies(version.AutoAugment())[0] == (("Posterize", 0.4, 8), ("Rotate", 0.6, 9))


def test_the_imagenette_archive():
    address, md5 = internals.imagenette_archive("320px")
    assert address.endswith("imagenette2-320.tgz") and len(md5) == 32


def test_a_generators_address_leads_to_its_seed():
    generator = torch.Generator().manual_seed(int.from_bytes(b"one seed", sys.byteorder))
    assert b"one seed" in ctypes.string_at(internals.generator_address(generator), 256)
