title: Photos at 224
description: >
  Each loader alone on photos stored at 500 pixels and quality 90, all different: random resized crop to 224, flip, normalise to
  float32, batch 64. Only the experiments checkpoints and cache keep anything between epochs.
  Give a folder of photos with --data.
notebook: loader_speed
seeds: [0, 1]
time_limit: 900
parameters:
  study: photos
  data: imagenette
  images: 5000
experiments:
  packed:
    loaders: [stock, tensorized, ffcv, turboloader, spdl, dali]
    parameters: {cases: [packed]}
  folder:
    loaders: [stock, tensorized, ffcv, dali]  # DALI is the fastest peer that reads the files as they are
    parameters: {cases: [folder]}
  storage:
    loaders: [stock, tensorized, ffcv, turboloader]
    seeds: [0]
    parameters: {cases: [raw, validation, cold]}
  checkpoints:
    loaders: [tensorized]
    seeds: [0]
    parameters: {cases: ["folder, checkpoints alone"]}
  cache:
    loaders: [stock, tensorized, hand-cache, ffcv-raw]
    seeds: [0]
    parameters: {cases: ["folder, default cache"]}
floors:
  - {cases: packed, versus: peers, at_least: 2.5}
  - {cases: packed, measure: file_bytes, versus: ffcv, at_most: 1.1}
  - {cases: packed, measure: preparation_seconds, versus: ffcv, at_most: 1.1}
  - {cases: packed, measure: peak_memory_bytes, versus: ffcv, at_most: 1}
  - {cases: folder, versus: ffcv, at_least: 1.3}
  - {cases: folder, versus: stock, at_least: 2.5}
  - {cases: raw, versus: ffcv, at_least: 2}
  - {cases: validation, versus: ffcv, at_least: 2}
  - {experiments: checkpoints, versus: tensorized, versus_case: packed, at_least: 0.8}
  - {cases: "folder, *", measure: first_epoch, versus: uncached, at_least: 0.91}
