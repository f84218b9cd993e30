"""Tables, lists and sound as people's programs save them, and sets that outgrow memory."""

import struct
import subprocess
import sys
import tarfile
import unicodedata
import wave

import numpy as np
import pytest
from tiny_models import dense, echo, output_of

TABLE = "größe\tb\tlabel\r\n1\t0\tété\r\n0\t1\tŒuf\r\n2\t0\tÉTÉ\r\n0\t3\tŒuf\r\n1\t0\tété\r\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_text_in_any_unicode_form(dunnock, tmp_path, encoding, form):
    def write(name, text):
        (tmp_path / name).write_bytes(f"\ufeff{text}".encode(encoding))
        return tmp_path / name

    table = write("set.csv", TABLE.replace("été", unicodedata.normalize(form, "été"), 1))
    classes = write("classes.txt", unicodedata.normalize(form, "été\r\nœuf\r\n"))
    arguments = ["eval", dense(tmp_path, np.eye(2)), "--data", table]
    assert dunnock.json(*arguments)["accuracy"] == 100
    columns = unicodedata.normalize(form, "größe,b")
    assert dunnock.json(*arguments, "--classes", classes, "--columns", columns)["accuracy"] == 100


def test_a_model_fitted_to_a_table_finds_its_columns_again(dunnock, tmp_path):
    model, small = dense(tmp_path, np.eye(2)), tmp_path / "small.onnx"
    (tmp_path / "ab.csv").write_text("a,b\n" + "0,1\n1,0\n" * 5)
    (tmp_path / "ba.csv").write_text("b,a\n0,1\n")
    assert "b, a in the file's order" in dunnock("run", model, tmp_path / "ba.csv").stderr
    dunnock("quantize", model, "--data", tmp_path / "ab.csv", "-o", small)
    assert output_of(dunnock, small, tmp_path / "ba.csv").argmax() == 0


def test_a_recording_is_read_without_its_times(dunnock, tmp_path):
    # With the times, the rows would also fit the input's other axis.
    (tmp_path / "walk.csv").write_text("Time (s),x,y,label\n0,1,2,walk\n1,3,4,Walk\n2,5,6,walk\n")
    result = output_of(dunnock, echo(tmp_path, [1, 3, 2]), tmp_path / "walk.csv")
    assert result.ravel().tolist() == [1, 2, 3, 4, 5, 6]


def write_wav(path, sound, size=2, rate=16000):
    codes = (sound * 2.0 ** (8 * size - 1) + (128 if size == 1 else 0)).astype("<i4")
    with wave.open(str(path), "wb") as file:
        file.setparams((sound.shape[1], size, rate, 0, "NONE", ""))
        file.writeframes(codes.view(np.uint8).reshape(-1, 4)[:, :size].tobytes())
    return path


STEREO = np.arange(-8, 8).reshape(8, 2) / 8


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_sound_of_every_depth(dunnock, tmp_path, size):
    path = write_wav(tmp_path / "sound.WAV", STEREO, size)
    windows = output_of(dunnock, echo(tmp_path, [1, 2, 4]), path)
    np.testing.assert_array_equal(windows, STEREO.reshape(2, 4, 2).transpose(0, 2, 1))
    mono = output_of(dunnock, echo(tmp_path, [1, 8]), path)
    np.testing.assert_array_equal(mono[0], STEREO.mean(axis=1))


def test_sound_in_floats_after_a_chunk_of_odd_size(dunnock, tmp_path):
    def chunk(name, contents):
        return name + struct.pack("<I", len(contents)) + contents + bytes(len(contents) % 2)

    extensible = struct.pack("<HHIIHHHHIH14x", 0xFFFE, 2, 8000, 64000, 8, 32, 22, 32, 3, 3)
    body = chunk(b"fmt ", extensible) + chunk(b"LIST", b"odd")
    path = tmp_path / "sound.wav"
    path.write_bytes(
        chunk(b"RIFF", b"WAVE" + body + chunk(b"data", STEREO.astype("<f4").tobytes()))
    )
    model = echo(tmp_path, [1, 8, 2])
    np.testing.assert_array_equal(output_of(dunnock, model, path)[0], STEREO)
    path.write_bytes(path.read_bytes()[:-4])
    assert "cut short" in dunnock.refusal("run", model, path)


def test_sound_that_may_not_be_what_the_model_takes(dunnock, tmp_path):
    model, small = dense(tmp_path, np.eye(2)), tmp_path / "small.onnx"
    sound = write_wav(tmp_path / "sound.wav", STEREO)
    assert "spectrogram" in dunnock.refusal("run", model, sound)
    dunnock("quantize", model, "--data", sound, "--sample-rate", 16000, "-o", small)
    assert output_of(dunnock, small, sound).shape == (4, 2)
    faster = write_wav(tmp_path / "faster.wav", STEREO, rate=44100)
    assert "44100 Hz" in dunnock.refusal("run", small, faster)


@pytest.mark.parametrize("form", ["npz", "compressed npz", "tar", "csv"])
def test_a_large_set_is_never_in_memory_whole(dunnock, tmp_path, form):
    width, each = 1 << 12, 1 << 11
    x = np.zeros((3 * each, width), np.float32)
    y = np.arange(len(x)) // each % 2
    x[np.arange(len(x)), y] = 1
    path = tmp_path / f"set.{form.split()[-1]}"
    if form == "csv":
        rows = [
            ",".join(["0"] * (width + 1)).replace("0", "1", 1),
            "0,1" + ",0" * (width - 2) + ",1",
        ]
        path.write_text("f," * width + "label\n" + "".join(f"{rows[label]}\n" for label in y))
    elif form == "tar":
        with tarfile.open(path, "w") as archive:
            for part in range(3):
                np.save(tmp_path / "part.npy", x[part * each :][:each])
                archive.add(tmp_path / "part.npy", f"{part % 2}/{part}.npy")
    else:
        (np.savez if form == "npz" else np.savez_compressed)(path, x=x, y=y)
    # A child's peak starts at its parent's size, so a small process stands between.
    measure = "import subprocess, sys, resource as r; subprocess.run(sys.argv[1:], check=True); "
    measure += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    command = [dunnock.path, "eval", dense(tmp_path, np.eye(width, 2)), "--data", path]
    output = subprocess.check_output([sys.executable, "-c", measure, *command], text=True)
    path.unlink()
    assert "100.0" in output
    assert int(output.split()[-1]) * 1024 < 0.75 * x.nbytes
