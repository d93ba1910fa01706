"""Every check by name, in the order in which they start. Those of the kernels come last, since they compile most."""

from loaderbench.gpu_check.checks import clients, kernels, loaders, ranks, streams

CHECKS = loaders.CHECKS | streams.CHECKS | clients.CHECKS | ranks.CHECKS | kernels.CHECKS
