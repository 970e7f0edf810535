import json
import struct

from magika import Magika

FILES = [
    b"<html><body><p>hello there</p></body></html>" * 9,
    b"import sys\n\n\ndef main():\n    for line in sys.stdin:\n        print(line.upper())\n\n\nmain()\n",
    b"\x7fELF\x02\x01\x01" + struct.pack("<9x2HI3Q", 3, 62, 1, 4096, 64, 9000) + bytes(range(256)) * 9,
]

magika = Magika()
found = [magika.identify_bytes(content) for content in FILES]
print(json.dumps([[each.dl.label.value for each in found], [each.score for each in found]]))
