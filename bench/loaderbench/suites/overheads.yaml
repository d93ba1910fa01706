title: Overheads
description: >
  Seconds for opening, packing, diagnosing and the commands, on generated data. Each is one timing.
notebook: overheads.ipynb
loaders: [tensorized]
