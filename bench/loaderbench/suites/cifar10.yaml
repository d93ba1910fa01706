title: CIFAR-10
description: >
  All of CIFAR-10: flip, a crop from 4 pixels of padding, normalise to float32, batch 128. Every loader gets its best
  worker count from a sweep.
notebook: compare_loaders
loaders: [stock, tensorized, ffcv, replay]
time_limit: 1800
parameters:
  data: cifar10
  augmentation: flip-crop
  batch_size: 128
experiments:
  lenet:
    seeds: [0, 1, 2]
    target_accuracy: 0.5
    parameters: {model: lenet, epochs: 4}
  resnet-small:
    seeds: [0]
    loaders: [stock, tensorized, ffcv]  # each is paired with replay in its own process
    parameters: {model: resnet-small, epochs: 1, alone_epochs: null}  # alone, they are as in lenet
floors:
  - {experiments: lenet, versus: ffcv, at_least: 5}
  - {experiments: lenet, measure: training, versus: replay, at_least: 0.9}
