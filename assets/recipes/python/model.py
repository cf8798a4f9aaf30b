"""A byte n-gram model with Witten-Bell smoothing, using only the standard library."""

import math
from collections import Counter
from collections.abc import Iterator

CONTEXT_BYTES = 4
COUNTS_FILE = "counts.pickle"

# Padding for the first bytes: a document is scored as if it followed a newline.
START = b"\n" * CONTEXT_BYTES


def iterate_ngrams(data: bytes) -> Iterator[bytes]:
    """Yields each byte of `data`, preceded by its `CONTEXT_BYTES` of context."""
    padded = START + data
    return (padded[offset : offset + CONTEXT_BYTES + 1] for offset in range(len(data)))


class Model:
    def __init__(self, max_order_counts: Counter[bytes]) -> None:
        self.counts: Counter[bytes] = Counter()
        for ngram, count in max_order_counts.items():
            for start in range(len(ngram)):
                self.counts[ngram[start:]] += count
        # Maps a context to its total count and the number of distinct bytes that follow it.
        self.contexts: dict[bytes, tuple[int, int]] = {}
        for ngram, count in self.counts.items():
            total_count, distinct_count = self.contexts.get(ngram[:-1], (0, 0))
            self.contexts[ngram[:-1]] = (total_count + count, distinct_count + 1)

    def compute_logprob(self, ngram: bytes) -> float:
        """Returns log P(last byte | context). Each order interpolates two distributions, so P sums to 1."""
        probability = 1 / 256
        for start in reversed(range(len(ngram))):
            if ngram[start:-1] not in self.contexts:
                break
            total_count, distinct_count = self.contexts[ngram[start:-1]]
            probability = (self.counts.get(ngram[start:], 0) + distinct_count * probability) / (
                total_count + distinct_count
            )
        return math.log(probability)

    def score_bytes(self, data: bytes) -> list[float]:
        return [self.compute_logprob(ngram) for ngram in iterate_ngrams(data)]

    def compute_distribution(self, prefix: bytes) -> list[float]:
        context = (START + prefix)[-CONTEXT_BYTES:]
        return [self.compute_logprob(context + bytes([byte])) for byte in range(256)]
