title: Predicted and real gain
description: >
  The gain that diagnose predicts, against that over whole epochs. A gain is training speed over that with a stock
  DataLoader without workers, at batch 64. A real gain is the median of three interleaved rounds.
notebook: gain.ipynb
loaders: [tensorized]
seeds: [0, 1, 2]
experiments:
  loader-bound: {parameters: {model: lenet, jitter: 0.4, batches: 40}}
  model-bound: {parameters: {model: resnet-small, jitter: 0.0, batches: 10}}
