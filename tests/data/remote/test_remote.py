"""One file, so that one server does for all of it."""

import copy
import errno
import json
import pickle
import shlex
import traceback
import warnings
from collections import Counter
from contextlib import contextmanager
from itertools import count, islice
from urllib.parse import unquote

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, Dataset, DistributedSampler, Subset

import loaderbench as lb
from loaderbench.cli import main
from loaderbench.data.remote import blocks, credentials, store
from loaderbench.diagnosis.checks.clumping import clumping
from loaderbench.measuring.remote.seaweed import KEY_ID, PRIVATE, SECRET
from loaderbench.sampling.remote import windows
from loaderbench.system import background, limited_folder
from tests.data.pictures import tree
from tests.data.remote.servers import HASTY, LIMIT, RECIPE, TRAIN, assert_same_batches, bytes_under, loader_of, local
from tests.sampling.simulated_ranks import SimulatedRanks

pytestmark = pytest.mark.usefixtures("files")
SOURCES = ["mixed.lbp", "hub"]
COMMIT = "c0ffee" + "0" * 34


@pytest.fixture(autouse=True)
def small_scale(monkeypatch):
    monkeypatch.setattr(blocks, "_FEWEST_BLOCKS", 16)  # so that a block of a tiny cache holds several samples
    monkeypatch.setattr(background, "_IDLE_SECONDS", 0.05)


def size_of(files, key):
    return bytes_under(files / key) if key == "hub" else (files / key).stat().st_size


def order_of(loader):
    return np.concatenate([job.indices for job in loader.begin_epoch()[1]])


@contextmanager
def raises_without_secrets(kind, match):
    with pytest.raises(kind, match=match) as caught:
        yield
    error = caught.value
    while error is not None:
        shown = "".join(traceback.format_exception_only(error))
        assert SECRET not in shown and KEY_ID not in shown
        error = error.__cause__ or error.__context__


@pytest.mark.parametrize("key", SOURCES)
def test_the_batches_are_the_local_files_and_are_fetched_once(bucket, files, key):
    expected = loader_of(local(files, key))
    loader = loader_of(bucket.open(key, cache_limit="8MB"))
    assert loader.explain().fused
    assert_same_batches(loader, expected)
    first = bucket.settled_traffic()
    assert first.bytes <= 1.5 * size_of(files, key)
    assert_same_batches(loader, expected)
    assert bucket.settled_traffic() == first

    bucket.script.seen.clear()
    assert_same_batches(loader_of(bucket.open(key, cache_limit="8MB")), loader_of(local(files, key)))
    assert not [headers for _, _, headers in bucket.script.seen if "range" in headers]


@pytest.mark.parametrize("key", [*SOURCES, "hub/", "hub/data/val-*", "hub/**/val-{00000..00000}-of-00001.parquet"])
def test_a_split_is_the_local_one_under_dataloader(bucket, files, key):
    remote = bucket.open(key, "val")
    expected = local(files, "mixed.lbp", "val")
    assert remote.classes == expected.classes
    remote.transform = expected.transform = np.array
    assert_same_batches(DataLoader(remote, 16), DataLoader(expected, 16))


def test_a_look_at_one_sample_fetches_one_sample(bucket):
    dataset = bucket.open()
    before = bucket.settled_traffic()
    dataset[7]
    assert bucket.settled_traffic().since(before) == (1, pytest.approx(3000, abs=1500))


@pytest.mark.parametrize("key", SOURCES)
def test_a_state_from_the_local_file_resumes_on_three_ranks(bucket, files, key, monkeypatch):
    whole = loader_of(local(files, key), 30)
    batches = iter(whole)
    list(islice(batches, 4))
    state = whole.state_dict()
    ranks = SimulatedRanks(monkeypatch).build(3, lambda: loader_of(bucket.open(key), 10, distributed=True))
    for rank in ranks:
        rank.load_state_dict(state)
    steps = ([torch.cat(field) for field in zip(*step, strict=True)] for step in zip(*ranks, strict=True))
    assert_same_batches(steps, batches)
    assert bucket.settled_traffic().bytes <= 1.5 * size_of(files, key)


def test_the_web_google_and_azure_give_the_same_batches(bucket, files):
    sources = {
        f"{bucket.endpoint}/public/mixed.lbp": None,
        "s3://public/mixed.lbp": {"endpoint_url": bucket.endpoint, "anon": True},
        "gs://public/mixed.lbp": {"base_url": bucket.endpoint, "skip_signature": True},
        "az://public/mixed.lbp": {"account_name": "dummy", "endpoint": bucket.endpoint, "skip_signature": True},
    }
    for url, options in sources.items():
        remote = lb.open_dataset(url, "val", RECIPE, storage_options=options)
        assert_same_batches(loader_of(remote, cache=True), loader_of(local(files, split="val")))


def test_a_dataset_of_the_users_own_may_wrap_a_remote_one(bucket, files):
    assert_same_batches(loader_of(Numbered(bucket.open(split="val"))), loader_of(Numbered(local(files, split="val"))))


class Numbered(Dataset):
    def __init__(self, inner):
        self.inner = inner

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, index):
        return *self.inner[index], index


def test_a_command_that_needs_local_data_keeps_and_shows_no_secret(bucket, tmp_path, capsys):
    url = f"{bucket.endpoint}/public/mixed.lbp?token={SECRET}"
    assert main(["run", "quick", "--data", url, "--out", str(tmp_path / "out")])
    shown = "".join(capsys.readouterr())
    assert "mixed.lbp is a URL" in shown and SECRET not in shown
    assert not (tmp_path / "out").exists()


def test_parquet_on_the_web_is_named_by_a_range_or_a_list(bucket, files):
    pattern = f"{bucket.endpoint}/public/hub/data/train-{{}}-of-00003.parquet"
    for source in (pattern.format("{00000..00002}"), [pattern.format(f"{number:05}") for number in range(3)]):
        assert_same_batches(loader_of(lb.open_dataset(source, transform=RECIPE)), loader_of(local(files, "hub")))


def test_the_hub_is_asked_once_a_file_and_its_token_goes_nowhere_else(bucket, content_server, files, monkeypatch):
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    signature = ["first"]

    def hub(request):
        path = unquote(request.path).partition("?")[0]
        if path == "/api/datasets/owner/name/revision/v1":
            return request.reply(200, json.dumps({"id": "owner/name", "sha": COMMIT}).encode())
        if path == f"/api/datasets/owner/name/tree/{COMMIT}":
            entries = [
                {"type": "file", "path": f"data/{file.name}", "size": file.stat().st_size, "oid": file.name}
                for file in files.glob("hub/data/*")
            ]
            return request.reply(200, json.dumps(entries).encode())
        if path.startswith(f"/datasets/owner/name/resolve/{COMMIT}/"):
            place = f"{content_server}/public/hub/data/{path.rpartition('/')[2]}?s={signature[0]}"
            return request.reply(302, headers=[("Location", place)])
        if not path.startswith("/public/"):
            return request.reply(404)
        return not request.path.endswith(signature[0]) and request.reply(403)

    bucket.script.act = hub
    options = {"endpoint": bucket.endpoint, "token": "hf_dummy_token"}
    remote = lb.open_dataset("hf://datasets/owner/name@v1", transform=RECIPE, storage_options=options)
    signature[0] = "second"
    assert_same_batches(loader_of(remote), loader_of(local(files, "hub")))
    asked = Counter(path for _, path, _ in bucket.script.seen if "/resolve/" in path)
    assert list(asked.values()) == [2, 2, 2]
    assert all(("authorization" in headers) != path.startswith("/public/") for _, path, headers in bucket.script.seen)
    with pytest.raises(FileNotFoundError, match="hf://datasets/owner/other does not exist"):
        lb.open_dataset("hf://datasets/owner/other", storage_options=options)


# Credentials


def test_keys_come_from_the_environment_or_a_profile(bucket, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_ENDPOINT_URL", bucket.endpoint)
    with monkeypatch.context() as patch:
        patch.setenv("AWS_ACCESS_KEY_ID", KEY_ID)
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        assert len(lb.open_dataset("s3://private/mixed.lbp")) == TRAIN
    (tmp_path / "keys").write_text(f"[work]\naws_access_key_id={KEY_ID}\naws_secret_access_key={SECRET}\n")
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", bucket.endpoint)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    monkeypatch.setenv("AWS_PROFILE", "work")
    assert len(lb.open_dataset("s3://private/sorted.lbp")) == TRAIN


@pytest.mark.parametrize("is_signed_url", [False, True])
def test_no_secret_is_kept_or_shown(bucket, tmp_path, monkeypatch, is_signed_url):
    if is_signed_url:
        bucket.script.act = lambda request: request.without("authorization")
        url = f"{bucket.endpoint.replace('//', f'//user:{SECRET}@')}/public/mixed.lbp?token={SECRET}"
        dataset = lb.open_dataset(url, transform=RECIPE)
        assert bucket.script.seen[0][2]["authorization"].startswith("Basic ")
    else:
        dataset = bucket.open()
    loader = loader_of(dataset)
    next(iter(loader))
    bucket.settled_traffic()
    pickled = pickle.dumps(dataset)
    kept = [pickled, f"{loader.state_dict()} {loader.explain()} {dataset!r} {vars(dataset)}".encode()]
    kept += [bytes(path) + path.read_bytes() for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    assert not [one for one in kept if SECRET.encode() in one or KEY_ID.encode() in one]
    assert copy.deepcopy(dataset)[0][1] == 0

    monkeypatch.setattr(credentials, "_known", {})  # as in another program
    monkeypatch.setattr(store, "_clients", {})
    (tmp_path / "cache").rename(tmp_path / "elsewhere")
    with pytest.raises(OSError, match="a pickle holds no credentials"):
        pickle.loads(pickled)


def test_a_missing_object_and_a_refused_key_are_named(bucket):
    with raises_without_secrets(FileNotFoundError, r"s3://private/none\.lbp does not exist"):
        bucket.open("none.lbp")
    with raises_without_secrets(PermissionError, r"s3://private/mixed\.lbp is refused.*AWS_ACCESS_KEY_ID"):
        bucket.open(storage_options={**bucket.options, "secret_access_key": f"{SECRET}-wrong"})
    with raises_without_secrets(PermissionError, r"/private/mixed\.lbp is refused"):
        lb.open_dataset(f"{bucket.endpoint}/private/mixed.lbp?token={SECRET}")
    with raises_without_secrets(PermissionError, "No credentials were found.*skip_signature"):
        bucket.open(storage_options={"endpoint": bucket.endpoint, "metadata_endpoint": bucket.endpoint})
    bucket.script.act = lambda request: request.reset()
    with raises_without_secrets(OSError, r"requests for http\S*/mixed\.lbp failed"):
        lb.open_dataset(f"{bucket.endpoint}/public/mixed.lbp?token={SECRET}", storage_options={"retry_config": HASTY})


def test_bad_arguments_are_refused(bucket, files):
    for kind, match, source, options in [
        (ValueError, "holds credentials", f"s3://{KEY_ID}:{SECRET}/x@private/mixed.lbp", {}),
        (ValueError, "no URL that can be read", f"ftp://user:{SECRET}@127.0.0.1/mixed.lbp", {}),
        (ValueError, "names no dataset", "hf://owner/name", {}),
        (ValueError, "cache_limit is 'lots'", "s3://private/mixed.lbp", {"cache_limit": "lots"}),
        (ValueError, "neither one packed file nor Parquet", "s3://private/ready", {}),
        (ValueError, "classes= does not apply", "s3://private/mixed.lbp", {"classes": ["a"]}),
        (ValueError, "unknown", "s3://private/mixed.lbp", {"storage_options": {**bucket.options, "sekret": SECRET}}),
        (ValueError, "storage_options= applies only to a URL", files / "mixed.lbp", {}),
    ]:
        with raises_without_secrets(kind, match):
            lb.open_dataset(source, **{"storage_options": bucket.options, **options})


# Faults

FAULTS = {
    "429": lambda request: request.reply(429),
    "503": lambda request: request.reply(503),
    "reset": lambda request: request.reset(),
    "short body": lambda request: request.cut_short(),
    "silence": lambda request: request.stall(),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_is_retried(bucket, files, fault):
    numbers = count()
    bucket.script.act = lambda request: next(numbers) in (0, 2, 4, 6, 7) and FAULTS[fault](request)
    dataset = bucket.open(split="val", storage_options={**bucket.options, "client_options": {"read_timeout": "0.3s"}})
    assert_same_batches(loader_of(dataset), loader_of(local(files, split="val")))
    assert next(numbers) > 7


@pytest.mark.parametrize("fault", ["503", "reset", "short body"])
def test_a_lasting_fault_is_an_error_that_skips_nothing_and_passes(bucket, files, fault):
    loader = loader_of(bucket.open(split="val"), 4, skip_bad=True)
    bucket.script.act = FAULTS[fault] if fault != "short body" else broken_off
    with raises_without_secrets(OSError, r"requests for s3://private/mixed\.lbp failed"):
        next(iter(loader))
    assert not loader.skipped
    bucket.settled_traffic()
    bucket.script.act = None
    assert_same_batches(loader_of(loader.dataset), loader_of(local(files, split="val")))


def broken_off(request):
    reply = request.ask(b"")
    request.send_head(reply.status, reply.getheaders())
    request.close_connection = True
    return True


@pytest.mark.parametrize("ignored", [(), ("if-match",)])
def test_a_replaced_object_never_gives_its_new_bytes(bucket, files, tmp_path, ignored):
    """Parquet has no checksums, and the new file has the old one's size."""
    old = files / "hub/data/val-00000-of-00001.parquet"
    content = old.read_bytes()
    (tmp_path / "new").write_bytes(content.replace(b"JFIF", b"JFIG"))
    key = f"{tmp_path.name}/table.parquet"
    bucket.server.upload(old, "public", key)
    bucket.script.act = lambda request: request.without(*ignored)
    dataset = lb.open_dataset(f"{bucket.endpoint}/public/{key}")
    first = dataset.image_bytes(0)
    bucket.settled_traffic()
    bucket.server.upload(tmp_path / "new", "public", key)
    assert dataset.image_bytes(0) == first
    with pytest.raises(OSError, match=r"table\.parquet has been replaced"):
        dataset.image_bytes(39)
    assert lb.open_dataset(f"{bucket.endpoint}/public/{key}").image_bytes(0) == first.replace(b"JFIF", b"JFIG")


def test_a_server_without_ranges_is_named(bucket):
    bucket.script.act = lambda request: request.without("range")
    with pytest.raises(OSError, match="does not serve ranges"):
        lb.open_dataset(f"{bucket.endpoint}/public/mixed.lbp")


@pytest.mark.parametrize("damage", [lambda data: data[:100], lambda data: bytes(len(data))])
def test_a_damaged_cache_is_fetched_again(bucket, files, tmp_path, damage):
    list(loader_of(bucket.open(split="val")))
    bucket.settled_traffic()
    for path in (tmp_path / "cache/remote-ranges").rglob("*"):
        if path.is_file():
            path.write_bytes(damage(path.read_bytes()))
    assert_same_batches(loader_of(bucket.open(split="val")), loader_of(local(files, split="val")))


def test_a_full_disk_costs_only_requests(bucket, files, tmp_path, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(limited_folder, "open", full, raising=False)
    assert_same_batches(loader_of(bucket.open(split="val")), loader_of(local(files, split="val")))
    assert bytes_under(tmp_path / "cache/remote-ranges") < 100


def test_a_cache_that_cannot_be_written_is_named(bucket, files, tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="choose another cache_dir"):
        loader = loader_of(bucket.open(split="val", cache_dir=tmp_path / "file"))
        assert_same_batches(loader, loader_of(local(files, split="val")))


# Windows


@pytest.mark.parametrize("key", SOURCES)
def test_a_set_larger_than_the_cache_streams_within_it(bucket, files, tmp_path, key, monkeypatch):
    held = []
    unmeasured = limited_folder.LimitedFolder._store

    def measured(folder, *arguments):
        unmeasured(folder, *arguments)
        held.append(sum(size for _, size, _ in limited_folder._files_under(folder.path)))
        return True

    monkeypatch.setattr(limited_folder.LimitedFolder, "_store", measured)
    loader = loader_of(bucket.open(key, cache_limit=LIMIT), 5)
    orders = [np.concatenate([job.indices for job in loader.replay(epoch)._jobs]) for epoch in range(2)]
    assert sorted(orders[0]) == sorted(orders[1]) == list(range(TRAIN)) and (orders[0] != orders[1]).any()
    assert_same_batches(loader, loader_of(local(files, key), 5, shuffle=False, sampler=orders[0].tolist()))
    assert bucket.settled_traffic().bytes <= 1.5 * size_of(files, key)
    assert max(held) <= LIMIT < size_of(files, key) / 4
    for order in orders:
        assert clumping(loader.dataset.targets[order], np.arange(TRAIN) // 20) is None


def test_windows_resume_exactly_on_other_ranks_whatever_is_cached(bucket, tmp_path, monkeypatch):
    whole = loader_of(bucket.open(cache_limit=LIMIT), 30)
    batches = iter(whole)
    list(islice(batches, 14))
    state = whole.state_dict()

    def make():
        return loader_of(bucket.open(cache_limit=LIMIT, cache_dir=tmp_path / "other"), 15, distributed=True)

    ranks = SimulatedRanks(monkeypatch).build(2, make)
    for rank in ranks:
        rank.load_state_dict(state)
    steps = ([torch.cat(field) for field in zip(*step, strict=True)] for step in zip(*ranks, strict=True))
    assert_same_batches(steps, batches)
    other = loader_of(bucket.open(), 30)
    other.load_state_dict(state)
    with pytest.raises(ValueError, match="cache_limit"):
        next(iter(other))


def test_windows_keep_a_samplers_samples_and_reach_through_subsets(bucket, files, monkeypatch):
    monkeypatch.setattr("loaderbench.sampling.epochs.reading_ahead", lambda batches, _: batches)
    remote = bucket.open(cache_limit=LIMIT)
    chosen = np.random.default_rng(0).permutation(TRAIN)[:500]
    dataset = ConcatDataset([Subset(remote, chosen.tolist()), local(files, split="val")])
    offsets = np.append(remote.extents().offsets[chosen], np.full(40, -1))
    for sampler in [None, *(DistributedSampler(dataset, 2, rank) for rank in range(2))]:
        order = order_of(loader_of(dataset, shuffle=sampler is None, sampler=sampler))
        assert sorted(order) == sorted(sampler or range(540))
        moments = np.full(540, np.nan)
        moments[order] = np.arange(len(order)) / len(order)
        gaps = np.abs(np.diff(moments[np.argsort(offsets)[40:]]))
        assert np.nanquantile(gaps, 0.25) < 0.07  # between neighbours in the file. A global shuffle has 0.13
        assert 0.3 < np.nanmean(moments[500:]) < 0.7


@pytest.mark.long
def test_a_sorted_file_keeps_the_global_shuffle_and_names_the_command_that_mends_it(bucket, files, monkeypatch):
    with pytest.warns(UserWarning, match="stored in the order of their labels") as caught:
        assert_same_batches(loader_of(bucket.open("sorted.lbp", cache_limit=LIMIT)), loader_of(local(files)))
    assert bucket.settled_traffic().bytes <= 1.5 * size_of(files, "sorted.lbp")
    command = shlex.split(str(caught[0].message).partition("can: ")[2].splitlines()[0])
    assert command == ["loaderbench", "pack", "s3://private/sorted.lbp", "s3://private/sorted-mixed.lbp", "--mix"]
    monkeypatch.setenv("AWS_ENDPOINT_URL", bucket.endpoint)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY_ID)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    assert main(command[1:]) == 0
    with warnings.catch_warnings(action="error"):
        loader = loader_of(bucket.open("sorted-mixed.lbp", cache_limit=LIMIT), 20)
        assert not is_found_clumped(loader)
    monkeypatch.setattr(windows, "obstacle", lambda layout: None)
    with warnings.catch_warnings(action="ignore"):
        assert is_found_clumped(loader_of(bucket.open("sorted.lbp", cache_limit=LIMIT), 20))


def is_found_clumped(loader):
    return "clumped-labels" in [finding.code for finding in lb.diagnose(loader, seconds=3).findings]


# Packing


def test_a_folder_is_packed_into_a_bucket_and_back(bucket, tmp_path):
    folder = tree(tmp_path / "set", *(f"train/{name}/{number}.jpg" for name in "ab" for number in range(5)))
    url = "s3://private/a folder/é+%20.lbp"
    packed = lb.pack(folder, url, storage_options=bucket.options, progress=False)
    assert packed.summary().startswith(f"{url}: 10 train; 2 classes")
    assert not list((tmp_path / "cache/packing").iterdir())
    with pytest.raises(FileExistsError, match="overwrite=True"):
        lb.pack(folder, url, storage_options=bucket.options)
    remote = lb.open_dataset(packed, storage_options=bucket.options)
    assert (np.diff(remote.extents().offsets) < 0).any()
    back = lb.pack(url, tmp_path / "back.lbp", storage_options=bucket.options, progress=False)
    assert list(remote) == list(lb.open_dataset(back)) == list(lb.open_dataset(folder))


def test_remote_parquet_is_packed_with_its_splits(bucket, files, tmp_path):
    packed = lb.pack("s3://private/hub", tmp_path / "a.lbp", storage_options=bucket.options, progress=False)
    assert packed.samples == {"train": TRAIN, "val": 40}
    assert list(lb.open_dataset(packed, "val")) == list(lb.open_dataset(files / "hub", "val"))


def test_a_large_upload_appears_whole_or_not_at_all(bucket, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (12, 700, 700, 3), dtype=np.uint8)
    source = lb.pack(lb.ArrayDataset(pixels, np.arange(12)), tmp_path / "a.lbp", raw=True, progress=False).path
    bucket.script.act = lambda request: "partNumber=2" in request.path and request.reply(500)
    with raises_without_secrets(OSError, "large.lbp failed"):
        lb.pack(source, "s3://private/large.lbp", storage_options=bucket.options)
    bucket.script.act = None
    lb.pack(source, "s3://private/large.lbp", storage_options=bucket.options)
    remote = lb.open_dataset("s3://private/large.lbp", storage_options=bucket.options)
    np.testing.assert_array_equal([image for image, _ in remote], pixels)

    with source.open("r+b") as file:
        file.seek(1000)
        file.write(b"damage")
    with pytest.raises(OSError, match=r"^Sample 0 of .*a\.lbp is damaged"):
        lb.pack(source, "s3://private/damaged.lbp", storage_options=bucket.options)
    with pytest.raises(FileNotFoundError):
        bucket.open("damaged.lbp")


def test_unpacked_parquet_stays_within_the_limit(server, bucket, files, tmp_path):
    table = pq.read_table(sorted((files / "hub/data").glob("train-*")))
    for name, rows in [("small", 8), ("whole", TRAIN)]:
        pq.write_table(table, tmp_path / name, row_group_size=rows, compression="zstd")
        server.upload(tmp_path / name, PRIVATE, f"zstd/{name}.parquet")
    options = {"cache_limit": LIMIT, "cache_dir": tmp_path / "cache"}
    remote = bucket.open("zstd/small.parquet", **options)
    expected = local(files, "hub")
    for index in [*range(0, TRAIN, 5), 0]:
        assert remote.image_bytes(index) == expected.image_bytes(index)
        assert 0 < bytes_under(tmp_path / "cache/remote-unpacked") <= LIMIT
    with pytest.raises(OSError, match=r"whole.parquet has to be unpacked .* larger cache_limit"):
        bucket.open("zstd/whole.parquet", **options)[0]
    assert bytes_under(tmp_path / "cache/remote-unpacked") <= LIMIT
