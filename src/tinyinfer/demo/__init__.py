"""A digit classifier and ten images, for `tinyinfer demo`."""
