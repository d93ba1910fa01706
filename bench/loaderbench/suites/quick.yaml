title: Quick smoke run
description: >
  A smoke run: one seed, fixed workers, no sweep. It shows that every loader works and trains the same model.
  Its speeds are rough, so quote the cifar10 suite instead.
notebook: compare_loaders
loaders: [stock, tensorized, ffcv, replay]
seeds: [0]
time_limit: 600
parameters:
  data: mnist-5k
  model: lenet
  epochs: 8
  workers: 2
  paired_seconds: 3
