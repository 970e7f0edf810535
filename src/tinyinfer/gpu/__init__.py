"""Devices, buffers and the replay of plans. No other package imports wgpu."""

from tinyinfer.gpu.adapters import AdapterInfo, install_advice, list_adapters
from tinyinfer.gpu.arrays import DeviceArray
from tinyinfer.gpu.buffers import DeviceBuffer
from tinyinfer.gpu.context import GPUContext, device_of
from tinyinfer.gpu.device import Device
from tinyinfer.gpu.program import Program
from tinyinfer.gpu.resource import Resource
