#!/usr/bin/env python3
"""Writes tests/data/images.safetensors and tests/data/images/: what PyTorch, timm, transformers and Pillow give.

With folders as arguments, it instead opens each in the library that it is for, and prints its scores for photo.jpg.
"""

import copy
import io
import json
import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import timm
import torch
import torch.nn.functional as F
import transformers
from make_training import sequence
from PIL import Image, ImageOps
from safetensors.torch import save_file
from timm.layers import AvgPool2dSame, pad_same
from timm.models.efficientnet import _gen_efficientnet

DATA = Path(__file__).parents[1] / "data"
FILES = DATA / "images"
# Size, stride, and the padding above, left, below and right, or None for "same".
WINDOWS = [(3, 1, (1, 1, 1, 1)), (3, 2, None), (3, 2, (1, 1, 1, 1)), (5, 1, None), (5, 2, (1, 2, 2, 1)), (5, 2, None)]
WINDOWS += [(1, 1, (0, 0, 0, 0)), (1, 2, (0, 0, 0, 0)), (4, 3, (0, 3, 1, 2))]


def nhwc(x):
    return x.permute(0, 2, 3, 1)


def results(name, function, *inputs):
    """Inputs are NHWC, and the loss is the sum of the outputs by a fixed pattern."""
    inputs = [x.requires_grad_() for x in inputs]
    y = function(inputs[0].permute(0, 3, 1, 2), *inputs[1:])
    y = nhwc(y) if y.ndim == 4 else y
    (y * sequence(*y.shape, seed=5)).sum().backward()
    parts = [y] + [x.grad for x in inputs]
    return {f"{name}.{i}": part.flatten()[:: 1 + part.numel() // 100] for i, part in enumerate(parts)}


def layers():
    out = {}
    for i, (size, stride, pad) in enumerate(WINDOWS):

        def convolve(x, weight, bias, size=size, stride=stride, pad=pad):
            padded = F.pad(x, (pad[1], pad[3], pad[0], pad[2])) if pad else pad_same(x, (size, size), (stride, stride))
            return F.conv2d(padded, weight, bias, stride, groups=x.shape[1] // weight.shape[1])

        for name, channels, outputs, inputs in [("general", 5, 19, 5), ("depthwise", 299, 299, 1)]:
            weight, bias = sequence(outputs, inputs, size, size, seed=2), sequence(outputs, seed=3)
            out |= results(f"{name}{i}", convolve, sequence(2, 6, 19, channels, seed=1), weight, bias)
    pools = {
        "max": lambda x: F.max_pool2d(x, 3, 2, 1),
        "average": lambda x: F.avg_pool2d(x, 3, 2, 1),
        # Divided by the share of real pixels, as in TensorFlow.
        "same_average": lambda x: AvgPool2dSame(3, 2)(x) / AvgPool2dSame(3, 2)(torch.ones_like(x)),
        "global_average": lambda x: x.mean((2, 3)),
        "global_max": lambda x: F.adaptive_max_pool2d(x, 1).flatten(1),
    }
    for name, pool in pools.items():
        out |= results(name, pool, sequence(2, 8, 11, 43, seed=1))
    for name, function in {"none": lambda x: x, "relu": F.relu, "silu": F.silu, "gelu": F.gelu}.items():
        for adds in (0, 1):

            def normalize(x, weight, bias, shortcut, function=function, adds=adds):
                return function(F.batch_norm(x, None, None, weight, bias, True) + adds * shortcut.permute(0, 3, 1, 2))

            x, shortcut = sequence(3, 40, 37, 11, seed=1), sequence(3, 40, 37, 11, seed=4)
            out |= results(f"norm_{name}{adds}", normalize, x, sequence(11, seed=2), sequence(11, seed=3), shortcut)
    return out


def fill(model):
    """Each tensor's values follow from its name, so none are stored, and a wrong name gives wrong results."""
    for name, tensor in model.state_dict().items():
        values = sequence(*tensor.shape, seed=sum(i * ord(c) for i, c in enumerate(name)) % 1000)
        if tensor.ndim > 1:
            tensor.copy_(values / 2 ** (tensor[0].numel().bit_length() // 2))
        elif tensor.ndim == 1:
            tensor.copy_(values / 8 + name.endswith(("weight", "var")))
    return model


def small_models():
    options = {"num_classes": 3, "channel_multiplier": 0.125, "depth_multiplier": 0.5}
    yield "efficientnet", _gen_efficientnet("efficientnet_b0", **options)
    yield "tf_efficientnet", _gen_efficientnet("tf_efficientnet_b0", pad_type="same", bn_eps=1e-3, **options)
    for name in ("resnet18", "resnet50"):
        arguments = {"layers": [1, 2, 1, 1], "channels": [8, 8, 16, 16]}
        model = timm.create_model(name, num_classes=3, **arguments)
        (FILES / name).mkdir(exist_ok=True)
        timm.models._hub.save_config_for_hf(model, FILES / name / "config.json", model_args=arguments)
        yield name, model
    efficientnet = transformers.EfficientNetConfig(
        width_coefficient=0.125, depth_coefficient=0.5, hidden_dim=160, depthwise_padding=[3], num_labels=3
    )
    efficientnet.dropout_rate = efficientnet.drop_connect_rate = 0.0
    resnet = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 2], num_labels=3)
    square = {"height": 40, "width": 40}
    for config, processor in [
        (efficientnet, transformers.EfficientNetImageProcessorPil(size=square, resample=0, image_std=[0.3, 0.4, 0.5])),
        (resnet, transformers.ConvNextImageProcessorPil(size={"shortest_edge": 40}, crop_pct=0.85)),
    ]:
        model = transformers.AutoModelForImageClassification.from_config(config)
        config.architectures = [type(model).__name__]
        config.save_pretrained(FILES / f"hf_{config.model_type}")
        processor.save_pretrained(FILES / f"hf_{config.model_type}")
        # transformers hands Keras's momentum, the old value's weight, to PyTorch as the new one's.
        for layer in model.modules():
            if config is efficientnet and isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1 - config.batch_norm_momentum
        yield f"hf_{config.model_type}", model


def logits_of(model, images):
    out = model(images)
    return getattr(out, "logits", out)


def train_step(model, dtype):
    model, out = copy.deepcopy(model).to(dtype), {}
    images = sequence(4, 64, 66, 3, seed=1).permute(0, 3, 1, 2).to(dtype)
    for mode in ("eval", "train"):
        model.train(mode == "train").zero_grad()
        logits = out[f"{mode}.logits"] = logits_of(model, images).double()
        (64 * F.cross_entropy(logits, torch.tensor([0, 1, 2, 1]))).backward()
        gradients = [parameter.grad.flatten() for _, parameter in sorted(model.named_parameters())]
        out[f"{mode}.gradients"] = torch.cat(gradients)[::61].double() / 64
    return out | {"statistics": torch.cat([b for n, b in sorted(model.named_buffers()) if "running" in n])[::7]}


def models():
    out = {}
    for name, model in small_models():
        exact = train_step(fill(model.double()), torch.float64)
        out |= {f"{name}.{part}": values for part, values in exact.items()}
        for precision, dtype in [("fp16", torch.float16), ("bf16", torch.bfloat16)]:
            errors = [(x - exact[part]).norm() / exact[part].norm() for part, x in train_step(model, dtype).items()]
            out[f"{name}.{precision}"] = torch.stack(errors)
    for name in [f"{prefix}efficientnet_b{i}" for prefix in ("", "tf_") for i in range(8)] + ["resnet18", "resnet50"]:
        with torch.device("meta"):
            sizes = {n: t.numel() for n, t in timm.create_model(name).state_dict().items() if t.ndim > 0}
        out[f"{name}.sizes"] = torch.tensor(
            [len(sizes), sum(sizes.values()), sum(len(n) * s for n, s in sizes.items())]
        )
    rates = [
        getattr(b.drop_path, "drop_prob", 0)
        for s in timm.create_model("efficientnet_b3", drop_path_rate=0.2).blocks
        for b in s
    ]
    return out | {"b3.drop_rates": torch.tensor(rates, dtype=torch.float64)}


def picture(width, height):
    y, x = np.mgrid[:height, :width]
    planes = [
        128 + 120 * np.sin(x / 5 + y / 9),
        (x * y) % 256,
        255.0 * ((x - width / 3) ** 2 + (y - height / 2) ** 2 < width**2 / 16),
    ]
    return Image.fromarray(np.stack(planes, -1).astype(np.uint8))


def png(width, height, depth, colour, interlace, rows):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlace)
    body = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows if row.size))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", body) + chunk(b"IEND", b"")


def bmp(header_size, bits, rows, masks=(), palette=b"", top_down=False):
    """The kinds that Pillow reads but does not write. A gap comes before the pixels, as in files from some scanners."""
    if header_size == 12:
        header = struct.pack("<IHHHH", 12, 13, 9, 1, bits)
    else:
        height, compression = -9 if top_down else 9, 3 if masks else 0
        header = struct.pack("<IiiHHI12xI4x", header_size, 13, height, 1, bits, compression, len(palette) // 4)
        header = (header + struct.pack(f"<{len(masks)}I", *masks)).ljust(header_size, b"\0")
    front = header + palette + bytes(6)
    body = b"".join(row.tobytes() + bytes(-row.nbytes % 4) for row in (rows if top_down else rows[::-1]))
    return b"BM" + struct.pack("<I4xI", 14 + len(front) + len(body), 14 + len(front)) + front + body


def rarer_formats(image, faded):
    """Files by name: WebP, GIF and BMP."""

    def saved(source, kind, **options):
        source.save(buffer := io.BytesIO(), kind, **options)
        return buffer.getvalue()

    exif = Image.Exif()
    exif[0x112] = 6
    animated = {"save_all": True, "append_images": [ImageOps.mirror(image)]}
    # The same frame, at (2, 1) on a canvas of 16 x 12.
    inset = bytearray(saved(image.quantize(12), "GIF", transparency=3, optimize=False))
    frame = inset.index(b",\0\0\0\0")
    inset[6:10], inset[frame + 1 : frame + 5] = struct.pack("<HH", 16, 12), struct.pack("<HH", 2, 1)
    red, green, blue = np.asarray(image).astype("<u2").transpose(2, 0, 1)
    indices = np.asarray(image.quantize(12))
    nibbles = np.pad(indices, ((0, 0), (0, 1)))
    colours = bytes(range(256)) * 3
    return {
        "lossy.webp": saved(image, "WEBP"),
        "alpha.webp": saved(faded, "WEBP", lossless=True),
        "turned6.webp": saved(image, "WEBP", exif=exif),
        "animated.webp": saved(image, "WEBP", **animated),
        "interlaced.gif": saved(image.resize((16, 17)).quantize(12), "GIF", interlace=True),
        "animated.gif": saved(image, "GIF", **animated),
        "inset.gif": inset,
        "plain.bmp": saved(image, "BMP"),
        "bits.bmp": saved(image.convert("1"), "BMP"),
        "palette.bmp": saved(image.quantize(12), "BMP"),
        "padded.bmp": saved(faded, "BMP"),
        "nibbles.bmp": bmp(108, 4, nibbles[:, ::2] << 4 | nibbles[:, 1::2], palette=colours[:48]),
        "os2.bmp": bmp(12, 8, 255 - indices, palette=colours),
        "555.bmp": bmp(40, 16, red >> 3 << 10 | green >> 3 << 5 | blue >> 3, top_down=True),
        "565.bmp": bmp(56, 16, red >> 3 << 11 | green >> 2 << 5 | blue >> 3, (0xF800, 0x7E0, 0x1F)),
        "alpha.bmp": bmp(124, 32, np.asarray(faded), (0xFF, 0xFF00, 0xFF0000, 0xFF000000)),
    }


def files():
    image = picture(13, 9)
    pixels = np.asarray(image)
    faded = image.copy()
    faded.putalpha(image.getchannel(1))
    inked = Image.merge("CMYK", [*ImageOps.invert(image).split(), image.getchannel(1)])
    saved = {"plain.jpg": (image, {}), "progressive.jpg": (image, {"progressive": True}), "cmyk.jpg": (inked, {})}
    saved |= {
        "grey.jpg": (image.convert("L"), {}),
        "alpha.png": (faded, {}),
        "grey_alpha.png": (faded.convert("LA"), {}),
    }
    saved |= {"bits.png": (image.convert("1"), {}), "palette.png": (image.quantize(12), {"transparency": 3})}
    saved |= {"png_named.JPEG": (image, {"format": "PNG"})}
    for orientation in range(2, 9):
        exif = Image.Exif()
        exif[0x10F], exif[0x112], exif.endian = "maker", orientation, "<>"[orientation % 2]
        saved[f"turned{orientation}.{'png' if orientation == 5 else 'jpg'}"] = (image, {"exif": exif, "optimize": True})
    (FILES / "formats").mkdir(exist_ok=True)
    for name, (source, options) in saved.items():
        source.save(FILES / "formats" / name, **options)
    for name, contents in rarer_formats(image, faded).items():
        (FILES / "formats" / name).write_bytes(contents)
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    interlaced = [row for y, x, down, across in passes for row in pixels[y::down, x::across]]
    (FILES / "formats" / "interlaced.png").write_bytes(png(13, 9, 8, 2, 1, interlaced))
    (FILES / "formats" / "deep.png").write_bytes(png(13, 9, 16, 2, 0, (pixels.astype(int) * 256 + 77).astype(">u2")))
    out = {
        f.name: np.array(ImageOps.exif_transpose(Image.open(f)).convert("RGB")) for f in (FILES / "formats").iterdir()
    }
    # Pillow clips 16-bit grey instead of scaling it.
    (FILES / "formats" / "deep_grey.png").write_bytes(
        png(13, 9, 16, 0, 0, (pixels[..., 0].astype(int) * 257).astype(">u2"))
    )
    out["deep_grey.png"] = pixels[..., [0, 0, 0]]
    (FILES / "huge.png").write_bytes(png(100000, 100000, 8, 2, 0, pixels))

    picture(301, 203).save(FILES / "photo.jpg", quality=60)
    photo = Image.open(FILES / "photo.jpg")
    for name in ("nearest", "bilinear", "bicubic", "lanczos"):
        for width, height in [(37, 211), (330, 50)]:
            # Rows first: Pillow 13 would choose the order by the sizes, which changes the roundings.
            how = Image.Resampling[name.upper()]
            resized = photo.resize((width, photo.height), how).resize((width, height), how)
            out[f"{name}{width}"] = np.array(resized).flatten()[::101]
    return {name: torch.from_numpy(np.ascontiguousarray(values)).half() for name, values in out.items()}


def open_model(name):
    """The model, and its own library's preprocessing of the photo."""
    photo = Image.open(io.BytesIO((FILES / "photo.jpg").read_bytes()))
    local = Path(name).is_dir()
    if "architecture" in json.loads((Path(name) / "config.json").read_text()) if local else name.startswith("timm/"):
        model = timm.create_model(f"{'local-dir' if local else 'hf-hub'}:{name}", pretrained=True)
        return model.eval(), timm.data.create_transform(**timm.data.resolve_model_data_config(model))(photo)[None]
    processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")
    return transformers.AutoModelForImageClassification.from_pretrained(name), processor(
        photo, return_tensors="pt"
    ).pixel_values


def pretrained():
    out = {}
    efficientnets = [
        "timm/efficientnet_b0.ra_in1k",
        "timm/tf_efficientnet_b0.ns_jft_in1k",
        "timm/efficientnet_b3.ra2_in1k",
    ]
    for name in ["timm/resnet18.a1_in1k", "microsoft/resnet-50", *efficientnets]:
        model, pixels = open_model(name)
        out[f"{name}.logits"] = logits_of(model.double(), pixels.double()).float()
        out[f"{name}.pixels"] = nhwc(pixels).flatten()[::499]
    for name in ("hf_efficientnet", "hf_resnet"):
        processor = transformers.AutoImageProcessor.from_pretrained(FILES / name, backend="pil")
        pixels = processor(Image.open(FILES / "photo.jpg"), return_tensors="pt").pixel_values
        out[f"{name}.pixels"] = nhwc(pixels).flatten()[::13]
    return out


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        print(folder, logits_of(*open_model(folder)).softmax(-1).flatten().tolist()[:10])
    if len(sys.argv) == 1:
        FILES.mkdir(exist_ok=True)
        everything = files() | layers() | models() | pretrained()
        tensors = {
            name: (t if t.is_floating_point() else t.double()).detach().contiguous() for name, t in everything.items()
        }
        save_file(tensors, DATA / "images.safetensors")
