"""A second implementation of `packed`: a client, and a daemon's answer.

It follows docs/formats.md and shares no code with Sotto, so it shows that the page is enough. Change it only as that
page changes. It is slow, checks no signature, and its secrets are not fit for real use.
"""

import json
import math
import struct
import zlib
from enum import IntEnum
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np
from blake3 import blake3
from randomgen import ChaCha
from xxhash import xxh3_64_intdigest, xxh3_128_intdigest

D = 2_048
Q = 33_538_049 * 33_533_953
STEP = Q // 2**24 | 1
# In how many bits each kind of number is sent.
HINT_BITS = 17
KEY_BITS = 48
ANSWER_BITS = 11
# An error is the sum of this many random bits, less that of as many more.
ERROR_BITS = 21
HEADER_BYTES = 64
PANEL_ROWS = 16
GROUP_COLUMNS = 4


class RecordKind(IntEnum):
    VALUE = 0
    NULL = 1
    DELETED = 2


class Record(NamedTuple):
    kind: RecordKind
    value: bytes
    # Where it was found. The base is layer 0.
    layer: int
    is_in_spill: bool


# Streams, numbers and polynomials


def chacha12(key: bytes, nonce: int, length: int) -> bytes:
    """The start of the stream."""
    # The library's counter holds the place of a word in its block (4 bits), the block's number (64) and the nonce.
    generator = ChaCha(key=int.from_bytes(key, "little"), counter=nonce << 68, rounds=12)
    return generator.random_raw(math.ceil(length / 8)).astype("<u8").tobytes()[:length]


def rescale(numbers, modulus: int, bits: int) -> list[int]:
    """The integers that stand for numbers modulo `modulus`, when those are sent in `bits` bits."""
    # `round` takes a tie to the even integer.
    return [round(Fraction(int(number) << bits, modulus)) % 2**bits for number in numbers]


def send(numbers, modulus: int, bits: int) -> bytes:
    integers = np.array(rescale(numbers, modulus, bits))
    bit_rows = integers[:, None] >> np.arange(bits) & 1
    return np.packbits(bit_rows, bitorder="little").tobytes()


def read_integers(data: bytes, bits: int, count: int) -> np.ndarray:
    """The first `count` integers of `bits` bits each."""
    assert len(data) == math.ceil(count * bits / 8)
    bit_rows = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")[: count * bits].reshape(count, bits)
    return bit_rows @ 2 ** np.arange(bits)


def read_back(data: bytes, bits: int, count: int) -> np.ndarray:
    """Numbers that were sent in `bits` bits, as numbers modulo 2^32."""
    return read_integers(data, bits, count) << (32 - bits)


def multiply(polynomial: np.ndarray, secret: np.ndarray) -> np.ndarray:
    """The product modulo X^D + 1. D coefficients below 2^50, each times -1, 0 or 1, add up within 64 bits."""
    product = np.append(np.convolve(polynomial, secret), 0)
    return product[:D] - product[D:]


def substitute(polynomial: np.ndarray, power: int) -> np.ndarray:
    """p(X^power), for an odd power."""
    exponents = np.arange(D) * power % (2 * D)
    result = np.zeros(D, np.int64)
    result[exponents % D] = np.where(exponents < D, polynomial, -polynomial)
    return result


def draw(state: int, bound: int) -> tuple[int, int]:
    """A number below `bound`, and the 64-bit state that drawing it leaves."""
    return divmod(state * bound, 2**64)


# The store


class Version:
    """The newest version of a store that has one partition."""

    def __init__(self, store: Path):
        self._store = store
        file = max((store / "public/versions").iterdir()).read_bytes()
        self.digest = blake3(file).digest()
        self.manifest = json.loads(file)
        self.partition = self.manifest["partition"]
        self.layers = self.partition["layers"]
        self.columns = self.partition["segment_length"] * self.partition["segments"]
        self.query_bits = self.manifest["scheme"]["query_bits"]
        # Both parts of a query start on a byte.
        self.first_part_bytes = math.ceil(self.columns * self.query_bits / 8)
        self.query_bytes = self.first_part_bytes + D * KEY_BITS // 8

    def public_stream(self, label: str, nonce: int, length: int) -> bytes:
        key = blake3(bytes.fromhex(self.manifest["scheme"]["seed"]), derive_key_context=label).digest()
        return chacha12(key, nonce, length)

    def hint(self, shard) -> tuple[list[bytes], list[bytes]]:
        """The rows of a shard's hint, and the masked records of its spill."""
        if "hint" not in shard:
            return [], []
        row_count, row_bytes, body = self._object("public/hints", b"SOTTOHNT", shard["hint"])
        rows = [body[row * row_bytes :][:row_bytes] for row in range(row_count)]
        spill = body[row_count * row_bytes :]
        records = []
        while spill:
            end = 4 + int.from_bytes(spill[:4], "little")
            records.append(spill[4:end])
            spill = spill[end:]
        return rows, records

    def table(self, shard) -> np.ndarray:
        """A shard's signed bytes, by row and column."""
        rows, columns, body = self._object("private/shards", b"SOTTOTBL", shard["table"])
        panels = math.ceil(rows / PANEL_ROWS)
        blocks = np.frombuffer(body, np.int8).reshape(panels, columns // GROUP_COLUMNS, PANEL_ROWS, GROUP_COLUMNS)
        return blocks.transpose(0, 2, 1, 3).reshape(panels * PANEL_ROWS, columns)[:rows].astype(np.int64)

    def _object(self, folder: str, magic: bytes, entry) -> tuple[int, int, bytes]:
        """An object's number of rows, the bytes in a row, and all that follows its header."""
        data = (self._store / folder / entry["digest"]).read_bytes()
        assert (len(data), blake3(data).hexdigest()) == (entry["bytes"], entry["digest"])
        own_magic, format_, rows, row_bytes = struct.unpack_from("<8sIII", data)
        assert (own_magic, format_) == (magic, 1)
        return rows, row_bytes, data[HEADER_BYTES:]


def band_seeds(layer) -> list[int]:
    return [seed for shard in layer["shards"] for seed in shard["band_seeds"]]


def band_rows(layer) -> int:
    return layer["band_lanes"] * layer["lane_width"]


def layer_rows(layer) -> int:
    return len(band_seeds(layer)) * band_rows(layer)


# The daemon


def row_sums(version: Version, query: bytes) -> np.ndarray:
    """The answer's number for each row, modulo 2^32, before it is rounded."""
    first_part = read_back(query[: version.first_part_bytes], version.query_bits, version.columns)
    packing_key = read_integers(query[version.first_part_bytes :], KEY_BITS, D)
    shifted_key = [int(number) * 256**place % 2**KEY_BITS for number in packing_key for place in range(4)]
    windows = np.array(rescale(shifted_key, 2**KEY_BITS, 32))

    layers = version.layers
    of_bands = [version.table(shard) @ first_part for layer in layers for shard in layer["shards"]]
    of_packs = [version.table(pack) @ windows for layer in layers for pack in layer.get("derived", [])]
    return (np.concatenate(of_bands) + np.concatenate(of_packs)) % 2**32


def answer(version: Version, query: bytes) -> bytes:
    return send(row_sums(version, query), 2**32, ANSWER_BITS)


# The client


class Lookup:
    """One lookup of a key in its normal form. It reads only what a store has under `public/`."""

    def __init__(self, version: Version, key: bytes, random: np.random.Generator):
        self._version = version
        self._hash = blake3(key, key=bytes.fromhex(version.manifest["hash_seed"])).digest(16)
        self._secret = random.integers(-1, 2, D)
        self.query = self._first_part(random) + self._packing_key(random)

    def read(self, answer: bytes) -> Record | None:
        """The key's newest record, if it has any."""
        layers = self._version.layers
        row_counts = [layer_rows(layer) for layer in layers]
        numbers = read_back(answer, ANSWER_BITS, sum(row_counts))
        numbers_by_layer = np.split(numbers, np.cumsum(row_counts)[:-1])
        for index, layer in reversed(list(enumerate(layers))):
            for shard in layer["shards"]:
                for masked in self._version.hint(shard)[1]:
                    if content := self._unmask(masked):
                        return Record(*content, layer=index, is_in_spill=True)
            if row_counts[index]:
                column_sum = self._decrypt(layer, numbers_by_layer[index])
                if content := self._unmask(self._from_first_lane(layer, column_sum)):
                    return Record(*content, layer=index, is_in_spill=False)
        return None

    def _first_part(self, random: np.random.Generator) -> bytes:
        version = self._version
        products = []
        for number in range(math.ceil(version.columns / D)):
            mask = np.frombuffer(version.public_stream("sotto packed query mask v1", number, 4 * D), "<u4")
            products.append(multiply(mask.astype(np.int64), self._secret))
        numbers = np.concatenate(products)[: version.columns] + errors(random, version.columns)
        numbers[self._columns()] += 2**24
        return send(numbers % 2**32, 2**32, version.query_bits)

    def _packing_key(self, random: np.random.Generator) -> bytes:
        stream = self._version.public_stream("sotto packed key mask v1", 0, 16 * D)
        mask = np.array([int.from_bytes(stream[16 * index :][:16], "little") % Q for index in range(D)])
        numbers = STEP * substitute(self._secret, 5) - multiply(mask, self._secret) + errors(random, D)
        return send(numbers % Q, Q, KEY_BITS)

    def _band(self, layer) -> tuple[int, int]:
        """The number and the seed of the key's band in a layer."""
        seeds = band_seeds(layer)
        band, _ = draw(int.from_bytes(self._hash[:8], "big"), len(seeds))
        return band, seeds[band]

    def _columns(self) -> list[int]:
        partition = self._version.partition
        _, seed = self._band(partition["layers"][0])
        states = dict(zip(["hi", "lo"], divmod(xxh3_128_intdigest(self._hash, seed), 2**64), strict=True))
        first_segment, states["hi"] = draw(states["hi"], partition["segments"] - partition["arity"] + 1)
        columns = []
        for segment, half in enumerate(["lo", "lo", "hi", "hi"][: partition["arity"]], start=first_segment):
            place, states[half] = draw(states[half], partition["segment_length"])
            columns.append(segment * partition["segment_length"] + place)
        return columns

    def _decrypt(self, layer, numbers: np.ndarray) -> bytes:
        """The sum of the key's columns in each row of a layer, from the answer's numbers for those rows."""
        masks = []
        for pack in layer["derived"]:
            plus, minus = (read_back(row, HINT_BITS, D) for row in self._version.hint(pack)[0])
            masks.append(multiply(plus, self._secret) + multiply(minus, substitute(self._secret, -1)))
        noisy = numbers - np.concatenate(masks)[: len(numbers)]
        return ((noisy + 2**23) // 2**24 % 256).astype(np.uint8).tobytes()

    def _from_first_lane(self, layer, column_sum: bytes) -> bytes:
        """The key's band of a layer, read from its first lane on."""
        band, seed = self._band(layer)
        rows = column_sum[band * band_rows(layer) :][: band_rows(layer)]
        first_lane, _ = draw(xxh3_64_intdigest(self._hash, 2**32 + seed), layer["band_lanes"])
        start = first_lane * layer["lane_width"]
        return rows[start:] + rows[:start]

    def _unmask(self, masked: bytes) -> tuple[RecordKind, bytes] | None:
        """The kind and the value of the record that these bytes start with, if it is this key's."""
        stream = chacha12(self._hash + b"sotto record v1\0", 0, len(masked))
        record = bytes(byte ^ mask for byte, mask in zip(masked, stream, strict=True))
        if record[:8] != self._hash[8:]:
            return None
        tag, tag_bytes = read_leb128(record[8:])
        length, kind = divmod(tag, 4)
        head, rest = record[: 8 + tag_bytes], record[8 + tag_bytes :]
        value = rest[4:][:length]
        assert int.from_bytes(rest[:4], "little") == zlib.crc32(head + value)
        return RecordKind(kind), value


def errors(random: np.random.Generator, count: int) -> np.ndarray:
    return random.binomial(ERROR_BITS, 0.5, count) - random.binomial(ERROR_BITS, 0.5, count)


def read_leb128(data: bytes) -> tuple[int, int]:
    """The number that these bytes start with, and how many of them it takes."""
    length = next(index for index, byte in enumerate(data) if byte < 0x80) + 1
    return sum((byte & 0x7F) << (7 * index) for index, byte in enumerate(data[:length])), length
