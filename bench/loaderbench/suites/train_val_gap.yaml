title: The train/validation gap
description: >
  One network trained three times through FFCV: in quasi-random order from a class-sorted file, then with each fix.
  "Doctor finds clumps" is the share of seeds in which lb.diagnose reported clumped-labels before any training.
notebook: train_val_gap
loaders: [ffcv]
seeds: [0, 1, 2]
time_limit: 1800
parameters:
  data: cifar100
  epochs: 3
