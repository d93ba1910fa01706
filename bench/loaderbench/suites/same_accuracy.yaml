title: The same accuracy on CIFAR-10
description: >
  LeNet with batch norm on all of CIFAR-10, trained from each loader with the same first weights for each seed, until the
  rate has decayed to zero. The recipe and the number of seeds were fixed beforehand, from the spread of one loader alone.
  A gap in either direction fails: in so short a run, a loader that left out the augmentation would score higher.
loaders: [stock, tensorized]
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
accuracy_margin: 0.01
parameters:
  data: cifar10
  augmentation: flip-crop
  model: lenet-bn
  learning_rate: 0.1
  batch_size: 128
  epochs: 2
  mirror_test: true
  workers: 2
  alone_epochs: null
  paired_seconds: 0
floors:
  - {measure: accuracy, versus: stock}
