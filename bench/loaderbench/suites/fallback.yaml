title: Own code for each sample
description: >
  Each loader alone on pipelines that run the user's own code for each sample, without workers and with two.
  In the cases with NumPy that code reads every pixel, so the tensorized loader can only add its own cost. That cost
  shows most at batch size 1, and where an image is read after one cheap step.
notebook: loader_speed
loaders: [stock, tensorized]
seeds: [0, 1]
parameters: {study: fallback, cases: "*"}
experiments:
  no-workers: {parameters: {workers: 0}}
  two-workers: {parameters: {workers: 2}}
floors:
  - {versus: stock, at_least: 0.95}
