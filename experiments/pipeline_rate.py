"""The training pipeline's rate and memory, with no model behind it.

python -m experiments.pipeline_rate --data_dir=DATA [--epochs=10]
"""

import argparse
import time

import psutil
import tensorflow as tf

from tfrecords_tools.records import pipeline
from tfrecords_tools.records.data_folder import DataFolder
from tfrecords_tools.text.vocabulary import Vocabulary
from vrcda_tf.training import corpus

BATCH_SIZE = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data_dir", required=True)
    parser.add_argument("--epochs", type=int, default=10)
    args = parser.parse_args()

    data = DataFolder.open(args.data_dir)
    words = corpus.tokenize(data.images("train"), Vocabulary())
    captions = corpus.encode(words, Vocabulary.build([caption for image in words for caption in image]))
    batches, steps = (
        iter(pipeline.TrainingSet([data], captions).batches(BATCH_SIZE, 0)),
        pipeline.TrainingSet([data], captions).steps_per_epoch(BATCH_SIZE),
    )
    for epoch in range(1, args.epochs + 1):
        start = time.perf_counter()
        for _ in range(steps):
            next(batches)
        rate, memory = steps * BATCH_SIZE / (time.perf_counter() - start), psutil.Process().memory_info().rss
        print(f"epoch {epoch}: {rate:,.0f} images/s, {memory / 1e9:.2f} GB")
    start = time.perf_counter()
    records = sum(len(batch) for batch in tf.data.TFRecordDataset(data.shards("train")).batch(BATCH_SIZE))
    print(f"reading the records alone: {records / (time.perf_counter() - start):,.0f} images/s")


if __name__ == "__main__":
    main()
