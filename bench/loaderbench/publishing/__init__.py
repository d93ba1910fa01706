"""The notebooks outside this repository: on Colab, and as contributions to pytorch-ignite/examples."""
