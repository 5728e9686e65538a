"""Prints docs/settings.md, from the settings' declarations."""

import dataclasses

from tfaudio_input import HParams
from tfaudio_input.settings.declarations import Settings
from tfaudio_input.settings.presets import PRESETS
from tfaudio_input.settings.values import as_flag_text, describe_type

INTRODUCTION = """\
# Settings

<!-- Made by `make docs` from tfaudio_input/settings/declarations.py. -->

Settings are typed, validated and immutable. A preset comes first, then a TOML file, then flags or keyword arguments.

```python
from tfaudio_input import HParams

hp = HParams.load("tacotron2", batch_size=16)  # A preset, a TOML file or a records folder.
hp = hp.replace(max_frames=None)
```

A file names its preset and lists what differs; `"none"` stands for `None`. [hparams/](../hparams) has files to copy,
and `hp.save(path)` writes one.

```toml
preset = "tacotron2"
batch_size = 16
max_frames = "none"
```

Every setting is a flag of `tfaudio convert` and `tfaudio describe`, and of your own script after `define_flags()`.
Lists take commas (`--store=mel,waveform`), and mappings take pairs (`--mix_audio=vocals=2`). Where a name clashes with
one of your flags, give both calls a prefix:

```python
from absl import flags
from tfaudio_input import define_flags

define_flags(prefix="data_")
flags.FLAGS(["train.py", "--data_hparams=hifigan", "--data_batch_size=8"])  # absl.app.run does this for you.
hp = HParams.from_flags(prefix="data_")
```

The groups from Storage to Text shape the records. A dataset refuses settings that contradict those of the fields it
reads, unless it can [compute the field](transforms.md#computed-features). `HParams.load(folder)` gives the records'
own. The other groups can change from run to run.

A dataset honours each setting that you gave, or logs a warning that names it and says why it does nothing for this job.
A preset's own values raise none. Records remember which settings you gave when you converted them.

If a records folder here is named like a preset and has other settings, `HParams.load("speaker")` asks which you mean:
write `"./speaker"` or `"preset:speaker"`.
"""
TITLES = {"asr": "ASRDataSet", "bucket": "Buckets", "tts": "TFDataSet", "wavenet": "WaveNetDataSet", "batch": "Batches"}
TITLES |= {job: f"{job.capitalize()}DataSet" for job in ("emotion", "speaker", "separation", "vocoder")}


def code(value):
    return f"`{text}`" if (text := as_flag_text(value)) else "empty"


def page():
    defaults = HParams()
    lines = [INTRODUCTION, "## Presets\n", "| Preset | Differs from the defaults in |", "|---|---|"]
    for name in PRESETS:
        hp = HParams.load(name)
        changed = [key for key in hp.to_dict() if getattr(hp, key) != getattr(defaults, key)]
        listed = " ".join(f"`{key}={as_flag_text(getattr(hp, key))}`" for key in changed)
        lines.append(f"| `{name}` | {listed or 'nothing'} |")
    group = None
    for setting in dataclasses.fields(Settings):
        if group != (group := setting.metadata["group"]):
            title = TITLES.get(group, group.capitalize())
            lines += [f"\n## {title}\n", "| Setting | Default | Takes | Meaning |", "|---|---|---|---|"]
        meaning = setting.metadata["help"].replace("*", r"\*")
        default = code(getattr(defaults, setting.name))
        lines.append(f"| `{setting.name}` | {default} | {describe_type(setting.type)} | {meaning} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(page())
