title: A small network on full-size photos
description: >
  LeNet on 5,000 photos of 500 pixels, through Resize, CenterCrop to 48 and a flip. In decode_once the cache is on, beside
  peers that keep pixels too. In cache-off every loader decodes each photo in each epoch. Where the data has fewer photos,
  they are repeated with a shift; validation then holds copies of training photos, and accuracy shows only that the right
  pixels reach the model with the right labels.
seeds: [0, 1]
parameters:
  data: imagenette
  script: resize-first
  model: lenet-bn
  batch_size: 64
  alone_epochs: 0
  paired_seconds: 0
experiments:
  decode_once:
    loaders: [stock, tensorized, ffcv-raw, hand-cache]
    parameters: {cache: true, epochs: 5}
  cache-off:
    loaders: [stock, tensorized, ffcv]
    parameters: {epochs: 3}
