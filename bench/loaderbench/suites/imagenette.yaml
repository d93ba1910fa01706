title: Imagenette at 224
description: >
  ResNet-18 from scratch with the ImageNet recipe, for three epochs and one seed, which two CPU cores can afford.
  It shows that the whole example runs with each loader. It is too short to rank them by accuracy.
notebook: imagenet_224
loaders: [stock, tensorized, ffcv]
seeds: [0]
time_limit: 86400
parameters:
  data: imagenette
  model: resnet18
  epochs: 3
  warmup_epochs: 0.5
  batch_size: 16
  precision: bfloat16
  mirror_test: false
  alone_epochs: 2
