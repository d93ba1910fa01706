title: Graph loaders
description: >
  Each loader alone: neighbour sampling on generated power-law graphs of a million nodes and of Cora's size, and batching
  a million ids. With features, a batch gathers 100 floats a node (1,433 in the small graph), and labels.
  docs/benchmark.md says how to install the compiled peers.
notebook: graph_speed
loaders: [stock, tensorized, pyg, dgl, graphbolt]
seeds: [0, 1, 2]
time_limit: 900
parameters:
  nodes: 1000000
  cases: "*"
  window: 0.1
floors:
  - {cases: "large graph with features*", versus: peers, at_least: 5}
  - {cases: "ids in a tensor*", versus: stock, at_least: 30}
  - {cases: "ids in a dict*", versus: stock, at_least: 10}
  - {cases: "large graph without features*", versus: peers, at_least: 2}
  - {cases: "large graph without features*", versus: stock, at_least: 20}
