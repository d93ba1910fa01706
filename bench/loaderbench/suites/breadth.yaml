title: Untuned inputs
description: >
  Each loader alone on generated arrays and image files of odd, tiny and large sizes. Arrays are padded, cropped, flipped
  and normalised. Files get a random resized crop to 177 pixels, or the smallest to 32. The timings are short, so only a
  gap of several times means something.
notebook: loader_speed
loaders: [stock, tensorized]
parameters: {study: breadth, cases: "*"}
floors:
  - {versus: stock, at_least: 1}
