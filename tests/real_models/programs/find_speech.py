import json

import torch
from silero_vad import get_speech_timestamps, load_silero_vad

# A vowel whose pitch wavers, between two silences.
time = torch.arange(12000) / 16000
phase = 2 * torch.pi * (120 * time + 3 * torch.sin(9 * time))
formants = {5: 0.7, 6: 1, 7: 0.5, 9: 0.4, 10: 0.5, 21: 0.1}
vowel = sum(formants.get(n, 0.3 / n) * torch.sin(n * phase) for n in range(1, 30)) / 8
sound = torch.cat([torch.zeros(4000), vowel * torch.hann_window(len(time)), torch.zeros(6000)])

model = load_silero_vad(onnx=True)
chances = [model.audio_forward(sound, 16000), model.audio_forward(sound[::2], 8000)]
print(json.dumps([get_speech_timestamps(sound, model), torch.cat(chances).tolist()]))
