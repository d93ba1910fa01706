"""Compiled loops over pixels. Images are N x C x H x W arrays, whatever their order in memory."""
