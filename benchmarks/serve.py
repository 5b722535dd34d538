"""`latticework serve` beside the calls in Python. `python serve.py [latency] [throughput] [memory]`.

Memory is measured with a network of one layer, since a large one would only make it slow. Set MODEL to
measure the other two with another model than the default.
"""

import contextlib
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import httpx2
import numpy as np
import onnx
import psutil
from common import DATA, report

import latticework as lw
from latticework.io.corpus import read_corpus

PATH = "/v1/audio/transcriptions"
MODEL = os.environ.get("MODEL")
CLIPS = [item.audio.path for item in read_corpus(DATA / "commonvoice" / "en")]


@contextlib.contextmanager
def server(model, aligns=False):
    command = [sys.executable, "-m", "latticework", "serve", "--port", "0"]
    command += [] if aligns else ["--alignment-model", "none"]
    with subprocess.Popen(
        command + ["--model", model] * bool(model), stderr=subprocess.PIPE, text=True
    ) as child:
        try:
            address = next(found[0] for line in child.stderr if (found := re.search(r"http://[^/]+", line)))
            ThreadPoolExecutor(1).submit(child.stderr.read)
            with httpx2.Client(base_url=address, trust_env=False, timeout=600) as client:
                yield client, psutil.Process(child.pid)
        finally:
            child.terminate()


def text_of(client, clip):
    return client.post(PATH, files={"file": clip.read_bytes()}).raise_for_status().json()["text"]


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def latency():
    with server(MODEL) as (client, _):
        for _ in range(2):
            lw.transcribe(CLIPS[0], MODEL)
        added = []
        for clip in CLIPS[:12]:
            pairs = [
                (timed(text_of, client, clip)[1], timed(lw.transcribe, clip, MODEL)[1]) for _ in range(3)
            ]
            added.append(1000 * np.subtract(*np.min(pairs, axis=0)))
    median = statistics.median(added)
    report(
        "a request beyond lw.transcribe", f"{median:.1f} ms, at most {max(added):.1f}", "20 ms", median <= 20
    )


def throughput():
    with server(MODEL) as (client, process), tempfile.TemporaryDirectory() as folder:
        corpus = DATA / "commonvoice" / "en"
        (few := Path(folder, "few.csv")).write_text("\n".join(["file_name", *map(str, CLIPS[:4])]))
        lw.transcribe_corpus(few, Path(folder, "warm"), model=MODEL)
        start = time.process_time()
        _, alone = timed(lambda: lw.transcribe_corpus(corpus, folder, model=MODEL))
        cpu, start = time.process_time() - start, sum(process.cpu_times()[:2])
        with ThreadPoolExecutor(16) as clients:
            texts, served = timed(lambda: list(clients.map(lambda clip: text_of(client, clip), CLIPS)))
        cpu /= sum(process.cpu_times()[:2]) - start
        same = sum(
            lw.load(Path(folder, f"{c.stem}.json")).text == t for c, t in zip(CLIPS, texts, strict=True)
        )
    share = alone / served
    report("16 clients beside a corpus run", f"{share:.0%}; by CPU time {cpu:.0%}", "90%", share >= 0.9)
    report("the same texts", f"{same} of {len(CLIPS)}", "all", same == len(CLIPS))


def tiny_model(folder):
    """As NeMo would export it: one strided convolution."""
    graph = onnx.parser.parse_model(
        """<ir_version: 9, opset_import: ["": 17]> tiny (float[1, 80, T] audio_signal) => (float[1, U, 4] y) {
            x = Conv <strides = [8]> (audio_signal, w)
            y = Transpose <perm = [0, 2, 1]> (x) }"""
    )
    weights = np.random.default_rng(0).normal(0, 0.1, (4, 80, 8)).astype(np.float32)
    graph.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(graph, Path(folder, "model.onnx"))
    Path(folder, "tokens.txt").write_text("a 0\nb 1\n| 2\n<blk> 3\n")
    return folder


def memory(requests=2000):
    chance, sizes, statuses = random.Random(0), [], {}
    with tempfile.TemporaryDirectory() as folder, server(tiny_model(folder)) as (client, process):
        for number in range(requests):
            content = CLIPS[number % len(CLIPS)].read_bytes()
            middle = chance.randrange(len(content))
            if number % 10 == 1:
                content = content[:middle]
            elif number % 10 == 3:
                content = content[:middle] + chance.randbytes(2000) + content[middle + 2000 :]
            elif number % 10 == 5:
                content = chance.randbytes(middle)
            request = client.build_request("POST", PATH, files={"file": content})
            if number % 10 == 7:  # the client leaves in mid-upload
                with contextlib.closing(HTTPConnection(request.url.host, request.url.port)) as leaver:
                    leaver.request("POST", PATH, request.read()[:middle], dict(request.headers))
            else:
                status = client.send(request).status_code
                statuses[status] = statuses.get(status, 0) + 1
            if number % (requests // 10) == requests // 10 - 1:
                sizes.append(round(process.memory_info().rss / 1e6))
    report(f"MB over {requests} requests {statuses}", sizes, "flat", sizes[-1] <= 1.03 * sizes[1])


if __name__ == "__main__":
    for name in sys.argv[1:] or ["latency", "throughput", "memory"]:
        globals()[name]()
