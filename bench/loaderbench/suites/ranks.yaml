title: Two ranks
description: >
  LeNet on all of CIFAR-10, on two gloo ranks that share batches of 128. It shows that every loader splits its data and
  trains the same model, and keeps each rank's time profile. One seed and fixed workers, so its speeds are rough.
notebook: compare_loaders
loaders: [stock, tensorized, ffcv, replay]
seeds: [0]
time_limit: 600
parameters:
  data: cifar10
  model: lenet
  augmentation: flip-crop
  batch_size: 128
  ranks: 2
  device: cpu
  epochs: 2
  workers: 0
  alone_epochs: 0
  paired_seconds: 0
