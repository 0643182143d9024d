import asyncio
from concurrent.futures import ThreadPoolExecutor

from vrcda_tf.inference.servable import InvalidInputError
from vrcda_tf.serving.captioning import Batcher


def test_batches_share_a_signature_and_a_failure_or_a_cancelled_request_stops_no_other():
    batches = []

    def predict(signature, batch):
        batches.append((signature, *batch))
        if signature == "broken":
            raise RuntimeError("broken")
        if 0 in batch:
            raise InvalidInputError("zero")
        return [{"twice": 2 * item} for item in batch]

    async def ask():
        batcher = Batcher(2, lambda size: None)
        asked = [("a", 1), ("broken", 2), ("a", 3), ("a", 0), ("broken", 4), ("a", 5)]
        answers = [batcher.submit(predict, *one) for one in asked]
        answers[2].cancel(), answers[4].cancel()
        return await asyncio.gather(*answers[:2], answers[3], answers[5], return_exceptions=True)

    with ThreadPoolExecutor() as own:  # Playwright may keep an event loop running in this thread.
        first, failed, invalid, last = own.submit(asyncio.run, ask()).result()
    assert (first, last) == ({"twice": 2}, {"twice": 10})
    assert (type(failed), type(invalid)) == (RuntimeError, InvalidInputError)
    assert batches[:3] == [("a", 1, 3), ("broken", 2, 4), ("a", 0, 5)]
