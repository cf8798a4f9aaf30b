"""Counts the n-grams in $CORPUS_DIR until the deadline, and saves the counts in $OUTPUT_DIR."""

import os
import pickle
import random
import time
from collections import Counter
from pathlib import Path

from model import COUNTS_FILE, iterate_ngrams

CHUNK_BYTES = 1 << 16

# Reserves half of the budget for saving, which can be slow under load.
deadline = time.monotonic() + float(os.environ.get("TRAIN_BUDGET_SECONDS", "3600")) / 2

chunks: list[bytes] = []
for path in sorted(Path(os.environ["CORPUS_DIR"]).rglob("*")):
    if path.is_file():
        data = path.read_bytes()
        chunks += [data[offset : offset + CHUNK_BYTES] for offset in range(0, len(data), CHUNK_BYTES)]
# Shuffled, so that a short budget still samples every genre.
random.Random(0).shuffle(chunks)

counts: Counter[bytes] = Counter()
for done_count, chunk in enumerate(chunks, 1):
    counts.update(iterate_ngrams(chunk))
    is_past_deadline = time.monotonic() > deadline
    if is_past_deadline or done_count == len(chunks) or done_count % 100 == 0:
        print(f"counted {done_count} of {len(chunks)} chunks", flush=True)
    if is_past_deadline:
        break

Path(os.environ["OUTPUT_DIR"], COUNTS_FILE).write_bytes(pickle.dumps(counts))
