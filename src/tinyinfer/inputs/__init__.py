"""Reads the files that users feed a model and its labels, and makes up the inputs they leave out."""
