"""The quickstart assumes no names, so this only stands in for its download."""


def write_mnist():
    from pathlib import Path

    import numpy as np

    raw = Path("cache/datasets/mnist/MNIST/raw")
    raw.mkdir(parents=True)
    random = np.random.default_rng(0)
    for split in ("train", "t10k"):
        arrays = {"images": random.integers(0, 256, (256, 28, 28)), "labels": np.arange(256) % 10}
        for kind, array in arrays.items():
            header = np.array([0x800 + array.ndim, *array.shape], ">u4").tobytes()
            (raw / f"{split}-{kind}-idx{array.ndim}-ubyte").write_bytes(header + array.astype(np.uint8).tobytes())


write_mnist()
