"""Runs tinyinfer behind other libraries' interfaces."""
