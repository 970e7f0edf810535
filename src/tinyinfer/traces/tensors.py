"""The sizes of tensors, from the ways that PyTorch describes them."""

import math

_ELEMENT_BYTES = {
    name: size
    for size, names in {
        1: "bool,byte,char,signed char,unsigned char",
        2: "half,bfloat16,short,short int,short unsigned int,uint16",
        4: "float,int,unsigned int,uint32",
        8: "double,long,long int,long long,__int64,long unsigned int,uint64,complexfloat,complex<float>",
        16: "complexdouble,complex<double>",
    }.items()
    for name in names.split(",")
}
_MAX_ELEMENTS = 1 << 60


def element_bytes(type_name: object) -> int:
    """Of a C++ type or a `ScalarType`; 0 if it is unknown."""
    name = str(type_name).removeprefix("c10::").lower()
    return 1 if name.startswith("float8") else _ELEMENT_BYTES.get(name, 0)


def shape_of(entry: object) -> list[int]:
    """One entry of `Input Dims`, if it is a single tensor's shape; otherwise empty."""
    is_shape = isinstance(entry, list) and all(isinstance(size, int) and size >= 0 for size in entry)
    return entry if isinstance(entry, list) and is_shape and math.prod(entry) < _MAX_ELEMENTS else []


def input_bytes(dims: object, types: object) -> int:
    if not (isinstance(dims, list) and isinstance(types, list)):
        return 0
    return sum(
        math.prod(shape_of(entry)) * element_bytes(name) for entry, name in zip(dims, types, strict=False)
    )
