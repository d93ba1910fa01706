# Python, and what FFCV needs to compile. The Python packages come from pyproject.toml: see docs/benchmark.md.
name: loaderbench
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - cxx-compiler
  - pkg-config
  - libjpeg-turbo
  - libopencv=4.*=headless*  # FFCV asks pkg-config for opencv4
  - libgl  # FFCV imports the opencv-python wheel, which links to it
