"""Images become the inputs that Pillow makes of them."""

import numpy as np
import pytest
from PIL import Image, ImageOps
from tiny_models import echo, output_of


def noise(width, height, channels=3):
    random = np.random.default_rng(width * height)
    return Image.fromarray(random.integers(0, 256, (height, width, channels), np.uint8))


def pixels_of(dunnock, folder, files, size, *flags, channels=3):
    model = echo(folder, [1, size[1], size[0], channels], np.uint8)
    return output_of(dunnock, model, *files, *flags)


def scaled_centre(image, scaled, kept):
    left, top = (scaled[0] - kept[0]) // 2, (scaled[1] - kept[1]) // 2
    # Across and then down. Newer Pillows choose the order by size, which moves some pixels by 1.
    image = image.resize((scaled[0], image.height), Image.BILINEAR)
    return image.resize(scaled, Image.BILINEAR).crop((left, top, left + kept[0], top + kept[1]))


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("a.jpg", "RGB", {}),
        ("a.JPEG", "RGB", {"subsampling": 0, "progressive": True}),
        ("a.jpg", "L", {}),
        ("a.jpg", "CMYK", {}),
        ("a.png", "RGB", {}),
        ("a.png", "RGBA", {}),
        ("a.png", "LA", {}),
        ("a.png", "P", {"transparency": 3}),
        ("a.png", "1", {}),
        ("a.bmp", "RGB", {}),
        ("a.bmp", "P", {}),
        ("a.bmp", "L", {}),
        ("a.gif", "P", {}),
        ("a.ppm", "RGB", {}),
        ("a.pgm", "L", {}),
        ("really_png.jpg", "RGB", {"format": "PNG"}),
    ],
)
def test_decoding(dunnock, tmp_path, name, mode, options):
    path = tmp_path / name
    noise(21, 14).convert(mode).save(path, **options)
    for channels, wanted in [(3, "RGB"), (1, "L")]:
        found = pixels_of(dunnock, tmp_path, [path], (21, 14), channels=channels)
        expected = np.asarray(Image.open(path).convert("RGB").convert(wanted))
        np.testing.assert_array_equal(found.reshape(expected.shape), expected)


def test_16_bits_keep_their_upper_8(dunnock, tmp_path):
    deep = np.random.default_rng(0).integers(0, 65536, (5, 7), np.uint16)
    Image.fromarray(deep).save(tmp_path / "deep.png")
    found = pixels_of(dunnock, tmp_path, [tmp_path / "deep.png"], (7, 5), channels=1)
    np.testing.assert_array_equal(found[0, ..., 0], deep >> 8)


@pytest.mark.parametrize("extension", ["jpg", "png"])
def test_exif_turns_images_upright(dunnock, tmp_path, extension):
    files = [tmp_path / f"{orientation}.{extension}" for orientation in range(1, 9)]
    for orientation, path in enumerate(files, 1):
        exif = Image.Exif()
        exif[0x0112] = orientation
        (noise(12, 9) if orientation < 5 else noise(9, 12)).save(path, exif=exif)
    expected = [np.asarray(ImageOps.exif_transpose(Image.open(path))) for path in files]
    np.testing.assert_array_equal(pixels_of(dunnock, tmp_path, files, (12, 9)), expected)


@pytest.mark.parametrize("kept", [(16, 16), (24, 10)])
@pytest.mark.parametrize("mode", ["crop", "squash", "none", "resize-to"])
def test_resizing_gives_pillows_bytes(dunnock, tmp_path, kept, mode):
    sizes = [(1, 1), (400, 3), kept, *np.random.default_rng(1).integers(2, 150, (30, 2)).tolist()]
    files, expected = [], []
    for index, (width, height) in enumerate(sizes):
        image = noise(width, height).convert("L" if index % 4 == 3 else "RGB")
        files.append(tmp_path / f"{index}.png")
        image.save(files[-1])
        scale = max(kept[0] / width, kept[1] / height)
        scale = max(scale, {"none": 1, "resize-to": 19 / min(width, height)}.get(mode, 0))
        scaled = kept if mode == "squash" else (round(width * scale), round(height * scale))
        expected.append(np.asarray(scaled_centre(image.convert("RGB"), scaled, kept)))
    flags = ["--resize-to", 19] if mode == "resize-to" else ["--resize", mode]
    np.testing.assert_array_equal(pixels_of(dunnock, tmp_path, files, kept, *flags), expected)


def test_mean_and_std_follow_the_models_channels(dunnock, tmp_path):
    noise(6, 5).save(tmp_path / "a.png")
    flags = ["--mean", "10,20,-30", "--std", "2,4,8", "--bgr"]
    found = output_of(dunnock, echo(tmp_path, [1, 3, 5, 6]), tmp_path / "a.png", *flags)
    expected = (np.asarray(noise(6, 5))[..., ::-1] - np.array([10, 20, -30])) / [2, 4, 8]
    np.testing.assert_array_equal(found[0], expected.transpose(2, 0, 1))


def test_an_array_of_pixels_is_an_image(dunnock, tmp_path):
    noise(30, 20).save(tmp_path / "a.png")
    np.save(tmp_path / "a.npy", np.asarray(noise(30, 20)))
    files = [tmp_path / "a.png", tmp_path / "a.npy"]
    found = output_of(dunnock, echo(tmp_path, [1, 3, 8, 8]), *files, "--std", 255)
    np.testing.assert_array_equal(found[0], found[1])


@pytest.mark.parametrize(
    ("shape", "flags", "words"),
    [
        ([1, 3, 8, 8], [], "give --mean and --std"),
        ([1, 3, 8, 8], ["--mean", 0.5, "--std", 0.25], "--mean 127.5 --std 63.75"),
        ([1, 3, 8, 8], ["--mean", "1,2"], "for 2 channels"),
        ([1, 3, 8, 8], ["--std", 1, "--resize-to", 7], "less than the short side"),
        ([1, 3, 8, 3], ["--std", 1], "--layout"),
        ([1, 64], ["--std", 1], "is an image"),
    ],
)
def test_unclear_settings_are_refused(dunnock, tmp_path, shape, flags, words):
    noise(8, 8).save(tmp_path / "a.png")
    assert words in dunnock.refusal("run", echo(tmp_path, shape), tmp_path / "a.png", *flags)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.bmp", "a.gif", "a.ppm", "a.tiff"])
def test_an_image_cut_short_is_refused_by_name(dunnock, tmp_path, name):
    path = tmp_path / name
    noise(40, 40).save(path)
    whole = path.read_bytes()
    for size in [0, 10, len(whole) * 3 // 4]:
        path.write_bytes(whole[:size])
        assert name in dunnock.refusal("run", echo(tmp_path, [1, 3, 8, 8]), path, "--std", 1)
