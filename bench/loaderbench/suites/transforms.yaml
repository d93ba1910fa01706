title: Transforms
description: >
  Each loader alone on each torchvision transform and three recipes, at 28, 32, 64 and 96 pixels and batches of 16, 128
  and 1,024, beside the copy ceiling. Then TensorDataset, and ten times CIFAR's size in memory and memory-mapped.
notebook: loader_speed
loaders: [stock, tensorized, ffcv, copy]
seeds: [0, 1]
time_limit: 1800
parameters:
  study: transforms
  data: cifar10
  images: 50000
  cases: "*"
floors:
  - {versus: stock, at_least: 1}
  - {tag: fused, except_cases: "*batch 16", versus: stock, at_least: 10, or_ceiling: 0.8}
  - {tag: fused, except_cases: "*batch 16", versus: ffcv, at_least: 2, or_ceiling: 0.8}
  - {cases: "recipe flip-crop, 32 px, batch 128", versus: ffcv, at_least: 8}
  - {cases: "TensorDataset, batch 1024", versus: stock, at_least: 20}
