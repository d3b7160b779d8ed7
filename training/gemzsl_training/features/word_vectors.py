"""Embeds attribute names, so that related ones such as `red wing` and `red breast` share data."""

from collections.abc import Sequence
from itertools import batched

import torch
from torch import Tensor
from torch.nn import functional as F

from gemzsl.artifacts.hub import guard_download
from gemzsl.descriptions.normalization import normalize_attribute_name
from gemzsl.errors import ErrorCode
from gemzsl_training.data.dataset import Dataset
from gemzsl_training.engine.step_cache import StepCache
from gemzsl_training.layers.attribute_bins import AttributeBins

_WORDS_STEP = "words"  # A step's name seeds its RNG: renaming it can change the trained weights.
_BATCH_SIZE = 256


def get_bin_word_vectors(
    dataset: Dataset, bins: AttributeBins, encoder_name: str, cache: StepCache
) -> Tensor:
    """Return a vector for each bin, [S, W]: from the dataset's word vectors, or a text encoder.

    With neither, a bin is the one-hot encoding of its group and of its value.
    """
    if dataset.word_vectors is not None:
        vectors = torch.from_numpy(dataset.word_vectors)[bins.attribute_indices]
        if bins.is_identity:
            return vectors
        return torch.cat([F.normalize(vectors, dim=1), _encode_one_hot(bins.levels)], 1)
    groups, values = [], []
    for index, level in zip(bins.attribute_indices.tolist(), bins.levels, strict=True):
        attribute = dataset.vocabulary.attributes[index]
        groups.append(normalize_attribute_name(attribute.group))
        values.append(normalize_attribute_name(attribute.value) or level)
    if not encoder_name:
        return torch.cat([_encode_one_hot(groups), _encode_one_hot(values)], 1)
    texts = sorted({*groups, *values})
    vectors = cache.with_key(encoder_name, texts).get_or_compute(
        _WORDS_STEP, lambda: {"vectors": embed_texts(texts, encoder_name)}
    )["vectors"]
    rows = {text: row for row, text in enumerate(texts)}
    return torch.cat([vectors[[rows[name] for name in names]] for names in (groups, values)], 1)


def embed_texts(texts: Sequence[str], encoder_name: str) -> Tensor:
    """Return a Hugging Face text encoder's mean-pooled, L2-normalized embeddings [T, W]."""
    from transformers import AutoModel, AutoTokenizer
    from transformers.utils import logging

    logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    subject = f"the text encoder {encoder_name}"
    alternative = "pass a local copy with --set attention.text_encoder=DIRECTORY"
    with guard_download(subject, ErrorCode.TEXT_ENCODER_UNAVAILABLE, alternative):
        tokenizer = AutoTokenizer.from_pretrained(encoder_name)
        model = AutoModel.from_pretrained(encoder_name, use_safetensors=True)
    sums = []
    for batch in batched(texts, _BATCH_SIZE, strict=False):
        tokens = tokenizer(list(batch), padding=True, truncation=True, return_tensors="pt")
        with torch.no_grad():
            states = model(**tokens).last_hidden_state
        sums.append((states * tokens["attention_mask"][:, :, None]).sum(1))
    return F.normalize(torch.cat(sums), dim=1)


def _encode_one_hot(texts: Sequence[str]) -> Tensor:
    indices = {text: index for index, text in enumerate(dict.fromkeys(texts))}
    return F.one_hot(torch.tensor([indices[text] for text in texts])).float()
