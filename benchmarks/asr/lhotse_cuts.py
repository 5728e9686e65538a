"""Recognition batches from Lhotse's K2SpeechRecognitionDataset, with fbank on the fly and characters as tokens."""

from pathlib import Path

from lhotse import CutSet, Recording, SupervisionSegment
from lhotse.dataset import DynamicBucketingSampler, K2SpeechRecognitionDataset, OnTheFlyFeatures
from lhotse.dataset.collation import TokenCollater
from threadpoolctl import threadpool_limits
from torch.utils.data import DataLoader

from benchmarks import measuring
from benchmarks.asr.loader import read_table
from benchmarks.augmented import recipe
from benchmarks.augmented.lhotse_cuts import EXTRACTOR, scaled


class WithTokens(K2SpeechRecognitionDataset):
    def __init__(self, cuts):
        # Row by row is faster than the whole batch at once, which doesn't fit in the processor's cache.
        super().__init__(input_strategy=OnTheFlyFeatures(EXTRACTOR, [scaled], use_batch_extract=False))
        self.collate = TokenCollater(cuts, add_eos=False, add_bos=False)

    def __getitem__(self, cuts):
        cuts = cuts.sort_by_duration()
        batch, (tokens, token_lengths) = super().__getitem__(cuts), self.collate(cuts)
        lengths = batch["supervisions"]["num_frames"]
        return {"features": batch["inputs"], "lengths": lengths, "tokens": tokens, "token_lengths": token_lengths}


def transcribed_cut(path, text):
    cut = Recording.from_file(path, Path(path).stem).to_cut()
    cut.supervisions = [SupervisionSegment(cut.id, cut.recording_id, 0, cut.duration, text=text.lower())]
    return cut


def batches(table, audio, reference, workers):
    threadpool_limits(1)
    recipe.check_fbank(lambda samples: EXTRACTOR.extract(scaled(samples), recipe.RATE), reference)
    cuts = CutSet([transcribed_cut(path, text) for path, text in read_table(table).items()])
    bins = [frames * recipe.HOP / recipe.RATE for frames in recipe.BUCKET_FRAMES]

    def start():
        sampler = DynamicBucketingSampler(
            cuts.repeat(), max_cuts=recipe.WHOLE_BATCH, duration_bins=bins, shuffle=True, buffer_size=2000
        )
        return iter(DataLoader(WithTokens(cuts), None, sampler=sampler, num_workers=workers))

    return recipe.measure(start, crops=False)


if __name__ == "__main__":
    measuring.serve(globals())
