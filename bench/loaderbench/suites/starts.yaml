title: Cold and warm starts
description: >
  Seconds for a new process to import a loader, build it with a worker for each core, and get one batch. A cold start
  has every compile cache empty, and a warm one has what that left. Python, torch, torchvision and the dataset are loaded
  before the clock starts, and prepared files are written beforehand. FFCV has no compile cache, so it compiles in every
  process. Give a folder of photos with --data.
notebook: loader_speed
seeds: [0, 1]
time_limit: 900
parameters:
  study: starts
  data: imagenette
  images: 5000
experiments:
  small-images:
    loaders: [stock, tensorized, ffcv]
    parameters: {cases: [small images]}
  packed:
    loaders: [stock, tensorized, ffcv, turboloader, spdl, dali]
    parameters: {cases: ["photos, packed"]}
  own-class:
    loaders: [stock, tensorized]
    parameters: {cases: ["photos, own class"]}
