title: Training on graphs
description: >
  GCN on the full graph and GraphSAGE on sampled neighbours, on the public splits. The first four experiments train ten
  seeds in one process, and their mean test accuracy is held to the published figures. The validation accuracy in the
  training tables is that of the first seed's last epoch, not of its best. FFCV has no graph support.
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
    parameters: {model: graphsage, graph: cora, repeats: 3}
  self-training:
    parameters: {model: gcn, graph: citeseer, repeats: 3, stages: 3}
  attack:
    parameters: {model: gcn, graph: cora, repeats: 3, adversarial: true}
