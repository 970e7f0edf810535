import json

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from rapidocr import RapidOCR

image = Image.new("RGB", (256, 96), "white")
ImageDraw.Draw(image).text(
    (8, 12), "Invoice 2041\nTotal: $318.50", "black", ImageFont.load_default(24), spacing=16
)

found = RapidOCR(params={"Det.limit_side_len": 96})(np.array(image))
print(json.dumps([found.txts, [*found.scores, *found.boxes.ravel().tolist()]]))
