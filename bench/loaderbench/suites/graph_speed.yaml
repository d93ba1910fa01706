title: Graph loaders
description: >
  Each loader alone: batching a million ids, and neighbour sampling on generated power-law graphs of a million nodes and
  of Cora's size. docs/benchmark.md says how to install the compiled peers.
notebook: graph_speed
loaders: [stock, tensorized, pyg, dgl, graphbolt]
seeds: [0, 1]
time_limit: 600
parameters:
  nodes: 1000000
  cases: "*"
  window: 0.1
floors:
  - {cases: "ids in a tensor*", versus: stock, at_least: 30}
  - {cases: "ids in a dict*", versus: stock, at_least: 10}
  - {cases: "large graph*", versus: peers, at_least: 2}
  - {cases: "large graph,*", versus: stock, at_least: 20}
