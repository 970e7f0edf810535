import json

from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", VOICE + end) for end in ("", ".json")))
without_noise = SynthesisConfig(noise_scale=0, noise_w_scale=0)
sounds = [chunk.audio_float_array.tolist() for chunk in voice.synthesize("Hi. No.", without_noise)]
print(json.dumps([[len(sound) for sound in sounds], [sample for sound in sounds for sample in sound]]))
