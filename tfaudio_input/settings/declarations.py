"""Every setting, declared once with its type, default and help. The defaults are the `emotion_tts` preset.

A default never changes, and a new setting's default is the behaviour before it: fingerprints leave defaults out.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from tfaudio_input.settings.values import TomlTables


def _setting(group: str, default: Any, help: str, *, low: float | None = None, high: float | None = None) -> Any:
    return field(default_factory=lambda: default, metadata={"group": group, "help": help, "low": low, "high": high})


_storage = partial(_setting, "storage")
_audio = partial(_setting, "audio")
_level = partial(_setting, "level")
_spectrogram = partial(_setting, "spectrogram")
_pitch = partial(_setting, "pitch")
_text = partial(_setting, "text")
_subset = partial(_setting, "subset")
_split = partial(_setting, "split")
_batch = partial(_setting, "batch")
_bucket = partial(_setting, "bucket")
_tts = partial(_setting, "tts")
_asr = partial(_setting, "asr")
_wavenet = partial(_setting, "wavenet")
_emotion = partial(_setting, "emotion")
_speaker = partial(_setting, "speaker")
_separation = partial(_setting, "separation")
_vocoder = partial(_setting, "vocoder")
_transforms = partial(_setting, "transforms")
_reading = partial(_setting, "reading")


@dataclass(frozen=True, kw_only=True, repr=False)
class Settings:
    store: tuple[Literal["mel", "linear", "waveform", "pitch", "energy"], ...] = _storage(
        ("mel", "linear"), "What to store of the audio."
    )
    spectrogram_dtype: Literal["float32", "float16"] = _storage(
        "float32", "How spectrograms are stored. float16 halves disk and reads; batches stay float32."
    )
    waveform_dtype: Literal["int16", "float32"] = _storage(
        "int16", "How waveforms are stored. int16 is exact for 16-bit audio and clips at ±1; batches stay float32."
    )
    records_per_shard: int | None = _storage(None, "Records per shard. None sizes shards by the corpus.", low=1)
    soft_labels_from_emotion: bool = _storage(True, "Give utterances that have only a hard emotion a soft label too.")
    label_smoothing: float = _storage(
        0.0, "Share of a soft label made from a hard one that is spread over all classes.", low=0, high=1
    )

    sample_rate: int = _audio(16000, "Audio is resampled to this rate, in Hz.", low=1000, high=384000)
    channels: int = _audio(1, "Channels of stored waveforms: 1 mixes down, 2 is stereo.", low=1, high=2)

    trim_db: float | None = _level(None, "Trim both ends where they are this many dB below the loudest frame.", low=1)
    trim_frame_length: int = _level(2048, "Samples per frame when trimming silence.", low=1, high=65536)
    trim_hop_length: int = _level(512, "Samples between frames when trimming silence.", low=1, high=65536)
    peak: float | None = _level(0.999, "Scale each utterance to this peak.", low=0.001, high=1)
    loudness_lufs: float | None = _level(
        None, "Scale each utterance to this loudness (ITU-R BS.1770), but never past `peak` or 1.", low=-70, high=0
    )

    min_rms_db: float | None = _spectrogram(
        None, "Raise the spectrogram's input to this RMS level, in dB full scale, if it is quieter.", low=-100, high=0
    )
    waveform_scale: float = _spectrogram(
        1.0, "Samples are multiplied by this for the spectrogram. Kaldi's is 32768.", low=1e-6, high=2**31
    )
    dither: float = _spectrogram(0.0, "Deviation of the noise added to each frame, after `waveform_scale`.", low=0)
    remove_dc: bool = _spectrogram(False, "Subtract each frame's mean.")
    preemphasis: float = _spectrogram(0.97, "k in y[n] = x[n] - k x[n-1], before the spectrogram.", low=0, high=1)
    preemphasis_per_frame: bool = _spectrogram(False, "Pre-emphasise within each frame, with x[-1] = x[0], like Kaldi.")
    peak_after_preemphasis: bool = _spectrogram(False, "The spectrogram's input meets `peak` after pre-emphasis.")
    n_fft: int = _spectrogram(2048, "FFT size, in samples.", low=4, high=65536)
    win_length: int = _spectrogram(800, "Length of the window, in samples.", low=2)
    window: Literal["hann", "povey", "hamming", "symmetric_hann", "blackman", "rectangular"] = _spectrogram(
        "hann", "The window's shape. hann is periodic, as in librosa; the others are symmetric, as in Kaldi."
    )
    hop_length: int = _spectrogram(200, "Samples between frames.", low=1, high=65536)
    framing: Literal["centered", "centered_drop_last", "hifigan", "kaldi", "kaldi_centered"] = _spectrogram(
        "centered",
        "centered gives 1 + N // hop frames; centered_drop_last and hifigan N // hop, and hifigan pads "
        "(n_fft - hop) / 2 a side. kaldi keeps the frames that fit whole; kaldi_centered is its snip_edges=false.",
    )
    pad_mode: Literal["reflect", "symmetric", "constant"] = _spectrogram(
        "reflect", "What lies beyond the ends: a mirror, a mirror that repeats the edge sample, or zeros."
    )
    spectrum: Literal["magnitude", "power"] = _spectrogram("magnitude", "What is taken of each FFT bin.")
    power_epsilon: float = _spectrogram(0.0, "Added to re² + im² before the square root.", low=0)
    num_mels: int = _spectrogram(80, "Mel bands.", low=1, high=4096)
    fmin: float = _spectrogram(0.0, "Lower edge of the mel bands, in Hz.", low=0)
    fmax: float | None = _spectrogram(None, "Upper edge of the mel bands, in Hz. None is half the sample rate.", low=1)
    mel_scale: Literal["slaney", "htk", "kaldi"] = _spectrogram(
        "slaney", "The formula from Hz to mels. kaldi is htk's, with triangles that are straight over mels."
    )
    mel_area_norm: bool = _spectrogram(True, "Give all mel filters the same area.")
    compression: Literal["db", "ln", "whisper", "none"] = _spectrogram(
        "db", "db maps 20 log10 x from -80..20 dB onto `db_output_range`; whisper is Whisper's clamped log10."
    )
    log_floor: float = _spectrogram(1e-4, "Smaller values are raised to this before the logarithm.", low=1e-30)
    db_output_range: tuple[float, ...] = _spectrogram((0.0, 1.0), "Lowest and highest value of db compression.")
    num_cepstra: int | None = _spectrogram(None, "Serve this many MFCCs in place of the mel bands.", low=1)
    cepstral_lifter: float = _spectrogram(22.0, "Q in the factor 1 + Q/2 sin(πk/Q) of cepstrum k. 0 is none.", low=0)
    log_energy: bool = _spectrogram(
        False, "Put the frame's log energy before the mel bands, or in place of cepstrum 0."
    )
    energy_floor: float = _spectrogram(0.0, "A smaller energy is raised to this before the logarithm.", low=0)

    pitch_method: Literal["yin", "pyin"] = _pitch("yin", "How pitch is tracked. pyin is many times slower.")
    min_pitch: float = _pitch(65.0, "Lowest pitch that is looked for, in Hz.", low=20, high=2000)
    max_pitch: float = _pitch(800.0, "Highest pitch that is looked for, in Hz.", low=40, high=4000)

    cleaner: Literal["english", "english_cased", "basic", "none"] = _text(
        "english",
        "english transliterates, lower-cases and spells out numbers and abbreviations; english_cased keeps case; "
        "basic lower-cases any language; none only normalises Unicode and spaces.",
    )
    unicode_form: Literal["NFC", "NFD", "NFKC", "NFKD"] = _text("NFC", "Unicode normal form of the text.")
    symbols: str = _text(
        "emotion_tts", "emotion_tts, tacotron2, latin, corpus (learn them), or a file with one per line."
    )
    phoneme_language: str | None = _text(None, "Turn text into phonemes with this espeak-ng language, such as en-us.")

    exclude: str | None = _subset(None, "A file of uids to leave out: one per line, or a table with a uid column.")
    speakers: tuple[str, ...] = _subset((), "Keep only these speakers. Empty keeps all.")
    emotions: tuple[str, ...] = _subset((), "Keep only the records with these stored emotions. Empty keeps all.")
    min_seconds: float = _subset(0.0, "Leave out shorter records.", low=0)
    max_seconds: float | None = _subset(None, "Leave out longer records.", low=0.001)
    max_hours: float | None = _subset(
        None, "Train on at most this much. A smaller amount lies within a larger.", low=1e-6
    )

    official_splits: bool = _split(True, "Keep the corpus's own splits. False pools them all, test data included.")
    valid_fraction: float = _split(0.05, "Share held out when the corpus has no validation split.", low=0, high=0.9)
    split_by: Literal["uid", "speaker"] = _split("uid", "What our own splits keep whole: each record, or each speaker.")
    num_folds: int | None = _split(None, "Cross-validate: cut all but the test split into this many folds.", low=2)
    fold: int = _split(0, "The fold that validates, counted from 0.", low=0)

    batch_size: int = _batch(32, "Rows per batch, over all ranks together.", low=1, high=1 << 20)
    batch_multiple: int = _batch(1, "Batch sizes that vary are multiples of this. world_size must divide it.", low=1)
    seed: int = _batch(0, "Changes the order, crops and augmentations, never the split.", low=0)
    features: str | None = _batch(
        None,
        "The field that recognition, emotion, speaker and vocoder batches serve. None is the first of `store` that "
        "the records hold, or a vocoder's mel.",
    )

    bucket_by: Literal["frames", "text"] = _bucket("frames", "The length that batch mates share.")
    bucket_boundaries: tuple[int, ...] = _bucket((), "Lengths at which a new bucket starts. Empty chooses them.", low=1)
    max_batch_frames: int | None = _bucket(
        None, "Replaces batch_size: rows × padded frames (samples, for waveforms) stay within this.", low=1
    )
    max_shapes: int | None = _bucket(
        None, "Serve at most this many distinct batch shapes, for XLA. Every job honours it.", low=1
    )

    min_frames: int = _tts(80, "Drop utterances with fewer frames. EmotionDataSet does so if you set it.", low=0)
    max_frames: int | None = _tts(800, "Drop utterances with more frames. EmotionDataSet does so if you set it.", low=1)
    outputs_per_step: int = _tts(3, "Frames per decoder step (r). Lengths become multiples of it.", low=1)
    length_rounding: Literal["trim", "pad"] = _tts("trim", "How lengths become multiples of outputs_per_step.")
    short_text_symbols: int = _tts(70, "Drop text under this many symbols whose audio is long. 0 keeps it.", low=0)
    short_text_max_frames: int = _tts(700, "The most frames that such short text may have.", low=0)
    interpolate_pitch: bool = _tts(False, "Fill unvoiced frames of `pitch` linearly, holding both ends.")
    log_pitch: bool = _tts(False, "Serve the natural logarithm of `pitch`. Unvoiced frames stay 0.")
    average_per_phone: bool = _tts(False, "Serve `pitch` and `energy` as each phone's mean, by `durations`.")
    normalize_prosody: bool = _tts(False, "Give `pitch` and `energy` mean 0 and deviation 1 over the training split.")
    intersperse_blanks: bool = _tts(False, "Put id 0 around and between the symbols of `inputs`, as VITS does.")
    guided_attention_sigma: float = _tts(
        0.2, "Width of the diagonal that `guided_attention` leaves free.", low=0.05, high=1
    )

    pad_id: int = _asr(0, "The id that pads `tokens`. Transformers' losses ignore -100.", low=-(2**31), high=2**31 - 1)
    pad_to_seconds: float | None = _asr(
        None,
        "Pad every row to this length, and drop longer ones. None pads to a batch's longest.",
        low=0.001,
        high=3600,
    )
    subsampling: int | None = _asr(
        None, "Frames (samples, for waveforms) per output of a CTC model. Drops what it can't align.", low=1
    )

    quantization: Literal["mu_law", "linear"] = _wavenet("mu_law", "How samples become codes.")
    output_bins: int = _wavenet(256, "Number of codes. μ is one less.", low=2, high=65536)
    fragment_length: int = _wavenet(1152, "Samples per fragment.", low=1)
    fragment_stride: int = _wavenet(128, "Samples between the fragments of the grid.", low=1)
    shuffle_fragments: bool = _wavenet(True, "Serve the grid in a new order each epoch, rather than in order.")
    random_train_batches: bool = _wavenet(False, "Train on fragments at random positions, off the grid.")
    one_hot: bool = _wavenet(True, "Serve one-hot vectors rather than integer codes.")
    soft_target_stdev: float | None = _wavenet(
        None, "Blur targets with a 9-tap Gaussian this many bins wide.", low=0.01
    )
    receptive_field: int = _wavenet(1024, "`loss_mask` is 0 until the model has seen this many samples.", low=1)

    label_pattern: str | None = _emotion(None, "Label by this regular expression's first group in the file name.")
    label_chars: tuple[int, ...] = _emotion((), "Label by the file name's characters start,stop, as a Python slice.")
    label_map: Mapping[str, str] = _emotion({}, "Label to class, as in W=angry,F=happy. Labels left out are dropped.")
    balance_classes: bool = _emotion(False, "Repeat the rarer classes until all are served equally often.")

    min_chunk_seconds: float = _speaker(4.0, "Shortest chunk.", low=0.001)
    max_chunk_seconds: float = _speaker(4.0, "Longest chunk. Each batch draws one length between the two.", low=0.001)
    num_egs_per_class: int = _speaker(1, "Utterances per drawn speaker.", low=1)
    num_egs_per_utt: int = _speaker(1, "Chunks per drawn utterance.", low=1)
    var_batch_size: bool = _speaker(False, "Grow the batch by max_chunk / chunk, so that it holds as much audio.")
    iters_per_epoch: float | Literal["auto"] = _speaker(
        "auto", "Chunks per utterance and epoch. auto is ceil(mean length / mean chunk).", low=0.001
    )
    class_weights: Literal["uniform", "duration"] | Mapping[str, float] = _speaker(
        "uniform", "How often speakers are drawn: uniform, duration, or weights as in anna=2,ben=1.", low=0
    )
    weight_exponent: float = _speaker(1.0, "Duration weights are raised to this power.", low=-4, high=4)
    feature_rate: float | None = _speaker(
        None, "Frames per second of stored features of your own. None finds it from their lengths.", low=0.001
    )

    sources: Mapping[str, str] = _separation(
        {}, "Source to stems, as in vocals=vocals,rhythm=drums+bass,rest=*. Empty makes each stem a source."
    )
    mix_audio: Mapping[str, int] = _separation({}, "Segments summed per source, as in vocals=2. Others get 1.", low=1)
    remix: bool = _separation(True, "Draw sources independently. False serves one aligned segment of one song.")
    segment_seconds: float = _separation(3.0, "Length of a segment.", low=0.001)
    segment_hop_seconds: float = _separation(0.1, "Distance between the segments of the grid.", low=0.001)
    steps_per_epoch: int = _separation(10000, "Batches per epoch. Every job honours it if you set it.", low=1)
    skip_silent_db: float | None = _separation(None, "Skip segments that peak below this, in dB full scale.", high=0)
    augment_pitch_semitones: float = _separation(0.0, "Resample by 2^(n/12), n uniform within ± this.", low=0, high=24)
    augment_gain_db: float = _separation(0.0, "Apply a gain that is uniform within ± this.", low=0, high=60)
    augment_swap_channels: bool = _separation(False, "Swap left and right in half of the segments.")
    augment_flip_sign: bool = _separation(False, "Negate half of the segments.")

    segment_samples: int = _vocoder(8192, "Samples per segment, a multiple of hop_length.", low=1)

    transforms: TomlTables = _transforms(  # noqa: RUF009 (TomlTables is immutable)
        (), "Augmentation and normalisation, as [[transforms]] tables in a settings file."
    )

    read_threads: int | None = _reading(None, "Batches read at once. None suits the machine and the storage.", low=1)
