title: Variance reduction
description: >
  SVRG, SCSG and SGD on CIFAR-10, in the first epochs of Defazio and Bottou's recipe, with one seed. LeNet sees all of
  the data, and the other models a subset. The two deepest only show that they train.
notebook: variance_reduction
loaders: [tensorized]
seeds: [0]
time_limit: 900
parameters:
  data: cifar10
  model: lenet-bn
  method: svrg
  epochs: 2
  workers: 0
  variance_epochs: []
  cost_seconds: 0
experiments:
  lenet-variance:
    parameters: {epochs: 3, variance_epochs: [3]}
  lenet-locked:
    loaders: [stock, tensorized, ffcv]
    parameters: {workers: 2, variance_epochs: [2], shares: [0], cost_seconds: 6}
  lenet-unlocked:
    loaders: [stock, tensorized]  # FFCV's run would be the one above
    parameters: {workers: 2, locking: false}
  lenet-scsg:
    parameters: {method: scsg}
  lenet-sgd:
    parameters: {method: sgd, epochs: 4}
  resnet-small:
    parameters: {model: resnet-small, train_images: 5120, val_images: 1000, variance_epochs: [2]}
  resnet110:
    parameters: {model: resnet110, train_images: 128, val_images: 128, batch_size: 16, learning_rate: 0.01}
  densenet-40-36:
    parameters: {model: densenet-40-36, train_images: 128, val_images: 128, batch_size: 16, learning_rate: 0.01}
