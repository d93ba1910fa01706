title: An own class with timm's recipe
description: >
  A dataset class of the script's own with timm's create_transform (RandAugment, bicubic crops, erasing) at 48 pixels,
  and the script's two workers. LeNet is trained from each loader with the same first weights for each seed, to compare
  their accuracy. The recipe and the number of seeds were fixed beforehand, from the spread of one loader alone. The
  cache is off.
loaders: [stock, tensorized]
seeds: [0, 1, 2, 3, 4, 5, 6, 7]
accuracy_margin: 0.03
parameters:
  data: imagenette
  script: own-timm
  model: lenet-bn
  optimizer: adamw
  learning_rate: 0.001
  batch_size: 32
  epochs: 8
  workers: 2
  alone_epochs: null
  paired_seconds: 0
floors:
  - {measure: accuracy, versus: stock}
