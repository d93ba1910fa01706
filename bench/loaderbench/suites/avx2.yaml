title: With AVX2 only
description: >
  Each loader alone, with Numba, torch, NumPy, OpenCV and the C library held to AVX2, as on a CPU without AVX-512.
  The work is that of the suites cifar10 and photos: CIFAR's recipe on 50,000 images of 32 pixels, here made from the
  photos, and ImageNet's at 224 from a packed file and from a folder. Give a folder of photos with --data.
notebook: loader_speed
avx2_only: true
seeds: [0, 1]
time_limit: 900
parameters:
  data: imagenette
experiments:
  small-images:
    loaders: [stock, tensorized, ffcv]
    parameters: {study: transforms, images: 50000, cases: [scale 1x]}
  photos:
    loaders: [stock, tensorized, ffcv, turboloader]
    parameters: {study: photos, images: 5000, cases: [packed, folder]}
