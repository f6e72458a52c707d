import einops
import jieba
import librosa
import matplotlib.pyplot as plt
import torch

mel = librosa.filters.mel(sr=16000, n_fft=512, n_mels=80)
plt.imshow(mel)
plt.savefig("plot.png")
turned = einops.rearrange(torch.zeros(2, 3), "a b -> b a")
print("/".join(jieba.cut("语音识别")), mel.shape, tuple(turned.shape))
