"""A toy language for training tests. Each letter is a glide of two tones, and each speaker shifts them."""

import numpy as np
from media import write_audio

WORDS = ["ba", "bad", "dab", "die", "bead", "kid", "oak", "bike", "code", "idea", "deck", "aid"]
TONES = {
    "a": (750, 1300),
    "b": (300, 900),
    "c": (1500, 3000),
    "d": (350, 1750),
    "e": (520, 2050),
    "i": (300, 2500),
    "k": (1100, 2300),
    "o": (500, 950),
}


def speak(words, random, voice=1.0, rate=16000):
    """The samples, and each word's start and end in seconds."""

    def pause(shortest, longest):
        return np.zeros(int(random.uniform(shortest, longest) * rate))

    parts, times = [pause(0.1, 0.3)], []
    for word in words:
        start = sum(map(len, parts)) / rate
        parts += [_letter(letter, random, voice, rate) for letter in word]
        times.append((start, sum(map(len, parts)) / rate))
        parts += [pause(0.15, 0.3)] * (random.random() < 0.3)
    samples = np.concatenate([*parts, pause(0.1, 0.3)])
    return (samples + random.normal(0, 0.003, len(samples))).astype(np.float32), times


def _letter(letter, random, voice, rate):
    glide = np.linspace(0.93, 1.07, int(random.uniform(0.06, 0.13) * rate))
    pitches = np.outer(glide, TONES[letter]) * voice * random.uniform(0.97, 1.03, 2)
    return np.sin(2 * np.pi * pitches.cumsum(axis=0) / rate) @ random.uniform(0.1, 0.2, 2)


def sentence(random, length=5):
    return [str(word) for word in random.choice(WORDS, length)]


def write_corpus(folder, each, voices=(0.92, 1.0, 1.08), length=5, rate=16000, seed=0):
    """`each` sentences for each voice, as a person would type them. Returns the audio files."""
    random, paths = np.random.default_rng(seed), []
    for speaker, voice in enumerate(voices):
        for number in range(each):
            words, path = sentence(random, length), folder / f"s{speaker}" / f"s{speaker}-{number}.wav"
            paths.append(write_audio(path, speak(words, random, voice, rate)[0], rate))
            path.with_suffix(".txt").write_text(f"“{words[0].title()}, {' '.join(words[1:])}!”\n", "utf-8")
    return paths
