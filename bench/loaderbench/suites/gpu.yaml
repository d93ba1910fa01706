title: On a GPU
description: >
  With mixed precision: ResNet-9 on CIFAR-10 by FFCV's recipe, which its authors report to reach 92.6%, and ResNet-18
  at 224 on Imagenette. The photos are decoded on the CPU by every loader but nvjpeg.
time_limit: 7200
parameters:
  device: cuda
  precision: float16
  label_smoothing: 0.1
  mirror_test: true
  paired_seconds: 20
experiments:
  resnet9:
    notebook: compare_loaders
    loaders: [stock, tensorized, plain-torch, ffcv, replay]
    seeds: [0, 1, 2]
    target_accuracy: 0.926
    parameters:
      data: cifar10
      model: resnet9
      augmentation: flip-shift-cutout
      epochs: 24
      batch_size: 512
      learning_rate: 0.5
  resnet18:
    notebook: imagenet_224
    loaders: [stock, tensorized, nvjpeg, ffcv]
    seeds: [0]
    parameters: {data: imagenette, model: resnet18, epochs: 16, batch_size: 128}
floors:
  - {experiments: resnet9, versus: plain-torch, at_least: 2}
  - {measure: training, versus: replay, at_least: 0.97}
  - {experiments: resnet18, measure: training, versus: nvjpeg, at_least: 1}
