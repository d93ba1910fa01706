title: Overheads
description: >
  Seconds for the first batch of the CIFAR recipe in a new process, with importing the loader and Numba; and for opening,
  packing, diagnosing and the commands, on generated data. Each is one timing.
notebook: overheads.ipynb
loaders: [tensorized]
