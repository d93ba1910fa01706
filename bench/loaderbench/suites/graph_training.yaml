title: Training on graphs
description: >
  GCN on the full graph and GraphSAGE on sampled neighbours, on the public splits. The first four experiments train ten
  seeds in one process, and their mean test accuracy is held to the published figures. The training tables show each
  process's first seed, up to its best epoch. FFCV has no graph support.
notebook: graph_training
loaders: [tensorized]
time_limit: 900
parameters: {stages: 1, adversarial: false, progress: null}
experiments:
  gcn-cora:
    parameters: {model: gcn, graph: cora, repeats: 10}
  gcn-citeseer:
    parameters: {model: gcn, graph: citeseer, repeats: 10}
  graphsage-cora:
    parameters: {model: graphsage, graph: cora, repeats: 10}
  graphsage-citeseer:
    parameters: {model: graphsage, graph: citeseer, repeats: 10}
  loaders:
    loaders: [stock, tensorized, ffcv]
    seeds: [0, 1, 2]
    parameters: {model: graphsage, graph: cora}
  self-training:
    parameters: {model: gcn, graph: citeseer, repeats: 3, stages: 3}
  attack:
    parameters: {model: gcn, graph: cora, repeats: 3, adversarial: true}
