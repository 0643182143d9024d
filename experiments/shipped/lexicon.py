"""Builds the shipped lexicon from WordNet 3.0 and wordfreq's English word frequencies.

A noun is taken if one of its first three senses is an animal, a plant, a food, an artifact or a natural
object, and it is a word that people use, in one of these ways:

- It follows an article 20 times in the training captions, and in a tenth of its uses there.
- It is one word, first of all an animal or else with those senses in about half of its uses in SemCor. Its
  Zipf frequency is 2.4 or more if it is the usual name of its sense, and else 3.2 or more.
- It is several words that are the usual name of a sense, other than a plant, and that a gloss mentions.

In the last two cases it must also pass `_is_plain_name`. People, drugs, slang, trade names and words with an
obscene or insulting sense are never written. `PICTURES` and `ARTWORKS` add the kinds of picture.
"""

import collections
import dataclasses
import math
import pathlib
import re
from collections.abc import Iterator, Sequence

import inflect
import numpy as np
from wordfreq import word_frequency, zipf_frequency

from experiments.shipped.wordnet import WordNet
from tfrecords_tools.encoders import siglip_text
from vrcda_tf.naming.lexicon import Lexicon, Name, prompt

# Pictures that show no thing to describe, each with the texts that it is matched by.
PICTURES = {
    "blank picture": ["a blank white image", "a completely black image", "a plain solid color background"],
    "picture of random noise": ["random noise", "an image of static noise made of random pixels"],
    "page of text": [
        "a page of printed text",
        "a scanned page of a book",
        "black text on a white background",
        "lines of words in large type",
        "a picture of nothing but text",
    ],
    "document": ["a scanned document", "a printed form"],
    "screenshot": ["a screenshot", "a screenshot of a web page", "a screenshot of a computer program"],
    "chart": ["a chart", "a bar chart", "a line graph"],
    "diagram": ["a diagram"],
}
ARTWORKS = ("painting", "drawing", "cartoon", "map", "logo")
# A name may take the place of these, where the photo shows nobody.
PEOPLE = ("person", "man", "woman", "boy", "girl", "child", "baby", "kid", "lady", "guy", "player", "hand")

# The terms of a name's prior, in logits. They are chosen on validation photos.
FREQUENCY_WEIGHT = 1.0  # For each power of ten in the word's frequency.
BREADTH_WEIGHT = -1.0  # For each power of ten in the number of its kinds, unless it is an animal.
SPECIES_PRIOR = -1.5  # For an animal of several words, since SigLIP often has the species wrong.
PLACE_PRIOR = -2.0  # A thing says more than the place that it is in.
BASELINE_WEIGHT = -0.5  # Times its usual logit, since SigLIP finds some names in every photo.

_CONCRETE = ("animal", "artifact", "food", "object", "plant")
_PLACES = ("structure.1", "way.6", "facility.1", "geological formation.1", "body of water.1", "land.4")
_PAIRED = ("clothing.1", "optical instrument.1", "tool.1")
_OFFENSIVE = ("obscenity.2", "ethnic slur.1", "disparagement.1")
# WordNet does not mark these as unfit for a caption.
_UNFIT = re.compile(r"\b(blackface|booby|brothel|dildo|gypsy|negro|sex|tit|vibrator|whorehouse)\b")
_COMMON = 4.0  # The Zipf frequency above which a word gains nothing more.
_MEASURES = {"food": "serving", "artifact": "piece", "object": "patch"}  # These make a mass noun countable.
_ENGLISH = inflect.engine()


def build(captions: Sequence[str], cache: pathlib.Path) -> Lexicon:
    """The lexicon of a model that was trained on these captions. `cache` lets a stopped build resume."""
    names = [Name.of(noun, "person") for noun in PEOPLE]
    names += [name for name in nouns(WordNet(), captions) if name.noun not in PEOPLE]
    names += [Name.of(noun) for noun in ARTWORKS if noun not in {name.noun for name in names}]
    texts = [*map(prompt, names)]
    for noun, descriptions in PICTURES.items():
        names += [Name.of(noun, "picture")] * len(descriptions)
        texts += descriptions
    return Lexicon(names, _embedded(texts, cache))


def with_baselines(lexicon: Lexicon, logits: np.ndarray) -> Lexicon:
    """Corrects each name's prior by the 90th percentile of its logits [photos, N] on everyday photos."""
    usual = np.quantile(logits, 0.9, axis=0)
    changes = BASELINE_WEIGHT * (usual - np.median(usual))
    names = [name._replace(prior=name.prior + x) for name, x in zip(lexicon.names, changes, strict=True)]
    return dataclasses.replace(lexicon, names=names)


def nouns(wordnet: WordNet, captions: Sequence[str]) -> Iterator[Name]:
    in_glosses = _phrase_counts([synset.gloss for synset in wordnet.synsets.values()])
    in_captions = _phrase_counts(captions)
    words = {word for synset in wordnet.synsets.values() for word in synset.words}
    for word in sorted(filter(re.compile(r"[a-z]{2,}|[A-Za-z][a-z]+([ -][a-z]+){1,2}").fullmatch, words)):
        if word in PICTURES or _UNFIT.search(word) or not (sense := _concrete_sense(wordnet, word)):
            continue
        synset, zipf, key = wordnet.synsets[sense], zipf_frequency(word, "en"), word.lower().removesuffix("s")
        after_article = sum(in_captions[f"{article} {key}"] for article in ("a", "an", "the", "pair of"))
        if is_common := after_article >= max(20, in_captions[key] / 10) and _is_mostly_a_noun(
            wordnet, word.split()[-1]
        ):
            is_used, zipf = True, _COMMON
        elif word.isalpha():
            is_used = zipf >= (2.4 if synset.words[0] == word else 3.2) and _is_mostly_concrete(wordnet, word)
        else:  # wordfreq knows no phrases, so the glosses stand in for it.
            is_used = in_glosses[key] > 0 and synset.words[0] == word and synset.category != "plant"
            is_used, zipf = is_used and zipf >= 2.8, 2.5 + math.log10(max(in_glosses[key], 1))
        is_used = is_used and (is_common or _is_plain_name(wordnet, word, sense))
        counted_as = is_used and (word if in_captions[f"a {key}"] >= 20 else _countable(wordnet, word, sense))
        if counted_as:
            is_place = wordnet.is_a(sense, *_PLACES)
            prior = FREQUENCY_WEIGHT * min(zipf - _COMMON, 0) + PLACE_PRIOR * is_place
            if synset.category == "animal":
                prior += SPECIES_PRIOR * (not word.isalpha())
            else:
                prior += BREADTH_WEIGHT * math.log10(wordnet.kinds[sense])
            name = Name.of(word, "place" if is_place else "thing", prior, counted_as)
            yield name._replace(plural=_plural(counted_as), is_common=is_common)


def _is_plain_name(wordnet: WordNet, word: str, sense: str) -> bool:
    """Whether this is the word's main sense, can be counted or eaten, and is neither broad nor abstract."""
    counts, category, head = wordnet.counts[word], wordnet.synsets[sense].category, word.split()[-1]
    # A toaster is a machine, though WordNet lists the speaker first.
    is_device = wordnet.is_a(sense, "appliance.2", "implement.1") and wordnet.synsets[sense].words[0] == word
    senses = (
        s for s in wordnet.senses[word.lower()] if not is_device or wordnet.synsets[s].category != "person"
    )
    is_main = sense == next(senses) or 3 * counts[sense] >= max(counts.total(), 3)
    is_counted = word_frequency(_plural(head), "en") > 0.04 * word_frequency(head, "en")
    is_narrow = wordnet.kinds[sense] < 60 or (
        word.isalpha() and zipf_frequency(word, "en") > 3.3 and category == "animal"
    )
    is_abstract = category != "animal" and bool(re.search(r"(tion|ment|ness|ity)$| of ", word))
    return (
        is_main
        and is_narrow
        and not is_abstract
        and (is_counted or head.endswith("s") or category in ("food", "animal"))
    )


def _plural(noun: str) -> str:
    """inflect's, unless a plain -s is the commoner, as in "burritos"."""
    forms = _ENGLISH.plural_noun(noun), f"{noun}s"
    is_regular = noun.endswith("o") and " of " not in noun
    return max(forms, key=lambda form: word_frequency(form, "en")) if is_regular else forms[0]


def _concrete_sense(wordnet: WordNet, word: str) -> str | None:
    """The word's first concrete sense, unless the word is left out."""
    senses, synsets = wordnet.senses[word.lower()], wordnet.synsets
    usages = (usage for sense in senses for usage in synsets[sense].usages)
    concrete = [s for s in senses[:3] if synsets[s].category in _CONCRETE and word in synsets[s].words]
    if not concrete or any(wordnet.is_a(usage, *_OFFENSIVE) for usage in usages):
        return None
    synset = synsets[sense := concrete[0]]
    is_also_a_person = wordnet.senses["animal"][0] in synset.hypernyms  # Such as "adult" and "female".
    is_marked = synset.is_individual or any(not wordnet.is_a(usage, "plural.1") for usage in synset.usages)
    return None if is_marked or is_also_a_person or wordnet.is_a(sense, "drug.1") else sense


def _is_mostly_a_noun(wordnet: WordNet, word: str) -> bool:
    """Whether a word is a noun more than an adjective, and is first of all no person or part of one."""
    counts, first = wordnet.counts[word], (wordnet.synsets[s].category for s in wordnet.senses[word])
    return (
        next(first, None) not in ("person", "body")
        and 2 * counts["modifier"] <= counts.total() - counts["verb"]
    )


def _is_mostly_concrete(wordnet: WordNet, word: str) -> bool:
    counts = wordnet.counts[word]
    concrete = sum(counts[s] for s in wordnet.senses[word] if wordnet.synsets[s].category in _CONCRETE)
    stems = (word.removesuffix("ing"), word.removesuffix("ing") + "e", word[:-4])
    is_participle = word.endswith("ing") and any(wordnet.counts[stem]["verb"] for stem in stems)
    is_animal = wordnet.synsets[wordnet.senses[word][0]].category == "animal"  # "Bear" is mostly a verb.
    return (is_animal or 2 * concrete + 3 >= counts.total()) and (concrete > 2 or not is_participle)


def _countable(wordnet: WordNet, noun: str, sense: str) -> str | None:
    """What can follow "a": the noun, "serving of rice" or "pair of jeans". None for any other plural."""
    head = noun.split()[-1]
    if re.search("[^sui]s$", head) and _ENGLISH.singular_noun(head) in wordnet.counts:
        return f"pair of {noun}" if noun != "clothes" and wordnet.is_a(sense, *_PAIRED) else None
    is_mass = word_frequency(_plural(head), "en") < 0.02 * word_frequency(head, "en")
    synset = wordnet.synsets[sense]
    is_mass &= synset.category == "food" or not synset.gloss.startswith(("a ", "an "))
    measure = _MEASURES.get(synset.category or "")
    return f"{measure} of {noun}" if is_mass and measure and not wordnet.is_a(sense, *_PLACES) else noun


def _phrase_counts(texts: Sequence[str]) -> collections.Counter[str]:
    """How often each run of one to four words occurs, singular or plural."""
    tokens = re.findall(r"[a-z-]+|\S", " ; ".join(texts).lower())
    runs = (tokens[start : start + length] for length in (1, 2, 3, 4) for start in range(len(tokens)))
    return collections.Counter(" ".join(run).removesuffix("s") for run in runs)


def _embedded(texts: Sequence[str], cache: pathlib.Path) -> np.ndarray:
    known: dict[str, np.ndarray] = {}
    if cache.exists():
        with np.load(cache) as stored:
            known = dict(zip(stored["texts"].tolist(), stored["vectors"], strict=True))
    while missing := [text for text in texts if text not in known][:512]:
        known |= zip(missing, siglip_text.embed(missing), strict=True)
        np.savez(cache, texts=[*known], vectors=[*known.values()])
    return np.stack([known[text] for text in texts])
