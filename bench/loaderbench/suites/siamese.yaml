title: The starved Siamese network
description: >
  A triplet network with a LeNet backbone, for one epoch. "starved" profiles the slow dataset and asks the doctor;
  "repaired" compares the loaders on the same triplets. Speeds count images, three to a triplet. Accuracy is the share
  of triplets whose positive is the nearer.
notebook: siamese
loaders: [stock, tensorized, ffcv]
time_limit: 900
parameters:
  data: cifar10
  backbone: lenet-bn
  epochs: 1
experiments:
  starved:
    loaders: [tensorized]
    parameters: {slow_batches: 8, workers: 0, alone_epochs: 0, paired_seconds: 0}
  repaired:
    seeds: [0, 1, 2]
    parameters: {slow_batches: 0, alone_epochs: 2, paired_seconds: 2}
floors:
  - {experiments: repaired, versus: stock, at_least: 10}
